"""The button that turns a cause or a finding into tasks to run again."""

import msgspec
import streamlit as st

from stepmark_core.model.selection import Selection
from stepmark_core.store import Store
from stepmark_core.text import digest
from stepmark_services.exporting import tasks


def tasks_button(store: Store, selection: Selection) -> None:
    """`selection` holds the failures, as `selection.with_part([of_cause(criterion, name)])` does."""

    def listed() -> bytes:
        found = tasks.choose(store, selection)
        data = found.ids().encode()
        tasks.remember(store, found)
        return data

    def whole() -> bytes:
        tasks.remember(store, found := tasks.choose(store, selection))
        return msgspec.json.Encoder().encode_lines(found.tasks)

    key = digest(str(selection))
    with st.popover("Tasks to run again", icon=":material/replay:"):
        st.caption(
            "These tasks, and up to as many that passed, as controls. "
            "Run them after your fix, upload the new run, and open Compare."
        )
        for label, data, name in (
            ("Ids", listed, "tasks.txt"),
            ("With requests and references", whole, "tasks.jsonl"),
        ):
            st.download_button(
                label, data, name, key=f"{name}-{key}", icon=":material/download:", on_click="ignore"
            )

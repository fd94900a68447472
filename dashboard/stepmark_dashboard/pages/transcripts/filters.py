"""The Transcripts page's boxes, each of which sets a condition in the filter bar."""

import shlex
from collections.abc import Mapping

import streamlit as st
from msgspec.structs import replace
from streamlit.delta_generator import DeltaGenerator

from stepmark_core.model.selection import Condition, Selection
from stepmark_core.store import Store
from stepmark_core.store.queries import browsing
from stepmark_dashboard.widgets import selection_bar, url

ONLY = {
    "Tool errors": Condition("tool_errors", ">", "0"),
    "Failed a grader": Condition("verdict.*", "=", "fail"),
    "Recorded pass": Condition("passed", "=", "yes"),
    "Recorded fail": Condition("passed", "=", "no"),
    "Labelled": Condition("labelled", "!=", ""),
    "Labelled in an audit": Condition("audited", "!=", ""),
    "Rated by an end user": Condition("feedback.*", "!=", ""),
}


def controls(store: Store) -> Selection:
    search_box, run_box, where_box, tool_box, only_box = st.columns([3, 2, 4, 2, 2], gap="xsmall")
    selection = selection_bar.draw(store, run_box, where_box, may_be_empty=True)
    rest, st.session_state["search-box"] = apart_from_words(selection)

    def search() -> None:
        words = st.session_state["search-box"].strip()
        url.choose("where", (rest.narrowed("text", words) if words else rest).conditions)

    search_box.text_input(
        "Search", max_chars=500, placeholder="Any text in a transcript", key="search-box", on_change=search
    )
    tools = {name: Condition("tool", "=", name) for name in browsing.tool_names(store)}
    _adding(tool_box, "Tool", tools, selection)
    _adding(only_box, "Only", ONLY, selection)
    return selection


def apart_from_words(selection: Selection) -> tuple[Selection, str]:
    """A lone `text=` is searched for a part at a time, among the transcripts that the other conditions select."""
    found = [one for one in selection.where if (one.field, one.operator) == ("text", "=")]
    if len(found) != 1 or found[0].is_blank:
        return selection, ""
    return replace(selection, where=tuple(one for one in selection.where if one not in found)), found[0].value


def command(store: Store, selection: Selection) -> str:
    """For a POSIX shell."""
    run = [] if selection.run is None else ["--run", selection.run]
    where = [word for one in selection.conditions for word in ("--where", one)]
    export = ["stepmark", "export", "transcripts", "--out", "transcripts.jsonl"]
    return shlex.join([*export, *run, *where, "--db", str(store.path)])


def _adding(box: DeltaGenerator, label: str, offered: Mapping[str, Condition], selection: Selection) -> None:
    def add() -> None:
        if chosen := st.session_state[key]:
            url.choose("where", selection.with_part([offered[chosen]]).conditions)

    st.session_state[key := f"add-{label}"] = None
    box.selectbox(label, list(offered), index=None, placeholder="Add to Where", key=key, on_change=add)

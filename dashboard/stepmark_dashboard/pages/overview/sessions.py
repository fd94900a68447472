"""What leads the Overview for coding sessions that nothing has passed or failed."""

import streamlit as st

from stepmark_core.model.selection import Selection
from stepmark_core.store import Store
from stepmark_dashboard.widgets import display, navigation, rendering
from stepmark_reports import sessions
from stepmark_services import deriving


def draw(store: Store, selection: Selection, *, is_checked: bool) -> None:
    page, ranked = deriving.then_read(store, sessions.layout, selection)
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        st.markdown(f"**{display.plain(page.answer)}**", width="stretch")
        step, rubric = (
            ("have a model grade the outcomes", "default")
            if is_checked
            else ("run the free code checks", "checks")
        )
        navigation.link("grade", f"Next: {step}", run=selection.run, rubric=rubric)
    for section in page.titled(sessions.READ):
        st.subheader(section.title, anchor=False)
        if (row := rendering.section(section, key="sessions", first_width=380)) is not None:
            navigation.go(
                "transcripts", run=selection.run, transcript=ranked[row].transcript_id, step=ranked[row].step
            )
    for column, title in zip(
        st.columns([2, 3], gap="medium"), (sessions.SPENT, sessions.WASTED), strict=True
    ):
        for section in page.titled(title):
            with column:
                st.subheader(title, anchor=False)
                rendering.section(section, key=title)

"""The box for a question, and the tracked questions' figures."""

import pandas as pd
import streamlit as st

from stepmark_core.figure_tables import Table
from stepmark_core.model.selection import Selection
from stepmark_dashboard.widgets import display, navigation
from stepmark_services.asking import MAX_QUESTION_CHARS

EXAMPLE = "Where does the agent promise something that it never does?"


def form(typed: str = "") -> str | None:
    """Returns the question when it is sent."""
    with st.form("ask", border=False):
        row = st.container(horizontal=True, vertical_alignment="center", gap="xsmall")
        text = row.text_input(
            "Ask the transcripts",
            typed[:MAX_QUESTION_CHARS],
            # With no key, a change of `typed` makes a new box, and the last question is sent in place of the next.
            key="asking",
            max_chars=MAX_QUESTION_CHARS,
            placeholder=f"Ask the transcripts anything, such as “{EXAMPLE}”",
            label_visibility="collapsed",
            icon=":material/search_insights:",
        )
        return (text.strip() or None) if row.form_submit_button("Ask", type="primary") else None


def elsewhere(selection: Selection) -> None:
    """It leads to the price, and spends nothing itself."""
    if typed := form():
        navigation.go("causes", tab="Questions", ask=typed, **navigation.within(selection))


def open_question(name: str, selection: Selection) -> None:
    navigation.go("causes", tab="Questions", question=name, **navigation.within(selection))


def tracked(names: list[str], table: Table, selection: Selection) -> None:
    """`table` has a row for each of the `names`."""
    if names:
        st.subheader("Tracked questions", anchor=False)
        frame, wide = (
            pd.DataFrame(table.rows, columns=table.columns),
            st.column_config.TextColumn(width="large"),
        )
        if (row := display.table(frame, key="tracked", right=table.columns[1:], Question=wide)) is not None:
            open_question(names[row], selection)

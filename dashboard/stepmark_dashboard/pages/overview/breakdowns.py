"""The Overview split by tool, and by kind of failure."""

import pandas as pd
import streamlit as st

from stepmark_core.model.selection import Selection
from stepmark_core.store import Store
from stepmark_core.store.queries import summaries
from stepmark_core.text import percent
from stepmark_dashboard.pages.transcripts.filters import ONLY
from stepmark_dashboard.widgets import charts, display, navigation

CHARTED = 6
MESSAGES = 200
FATES = {"recovered": "Recovered", "unrecovered": "Unrecovered", "claimed_success": "Then claimed success"}


def by_tool(store: Store, selection: Selection) -> None:
    tools = summaries.tools(store, selection)
    if tools.empty:
        st.info("These transcripts have no tool calls.")
        return
    errors = tools["tool_errors_marked"] + tools["tool_errors_inferred"]
    if errors.any():
        _errors(store, selection, tools.assign(errors=errors).nlargest(CHARTED, "errors").query("errors > 0"))
    table = {
        "Tool": tools["tool"],
        "Calls": tools["tool_calls"],
        "Error rate": tools["error_rate"].map(percent),
        "Marked": tools["tool_errors_marked"],
        "Inferred": tools["tool_errors_inferred"],
        **{title: tools[fate] for fate, title in FATES.items()},
        "Repeats": tools["repeats"],
        "Unanswered": tools["unanswered"],
        "Median size": tools["median_result_chars"].map(display.count),
        "Median latency": tools["median_latency_seconds"].map(display.duration),
    }
    right = ["Error rate", "Median size", "Median latency"]
    if cell := display.clicked_cell(pd.DataFrame(table), key="tools", rows=6, right=right):
        fate = next((fate for fate, title in FATES.items() if title == cell[1]), None)
        only = ONLY["tool_errors"] if cell[1] in ("Error rate", "Marked", "Inferred") else None
        navigation.go(
            "transcripts", run=selection.run, tool=tools["tool"].iloc[cell[0]], error=fate, only=only
        )


def _errors(store: Store, selection: Selection, worst: pd.DataFrame) -> None:
    left, right = st.columns([2, 3])
    with left:
        series = {title: list(worst[fate]) for fate, title in FATES.items()}
        if bar := charts.bars(list(worst["tool"]), series, key="fates", title="What became of tool errors"):
            navigation.go(
                "transcripts", run=selection.run, tool=worst["tool"].iloc[bar[0]], error=list(FATES)[bar[1]]
            )
    with right:
        messages = summaries.error_messages(store, selection, limit=MESSAGES)
        shown = messages.set_axis(["Tool", "Most common errors", "Times", "Transcripts"], axis="columns")
        wide = {"Most common errors": st.column_config.TextColumn(width=400)}
        if (row := display.table(shown, key="error-messages", rows=6, **wide)) is not None:
            navigation.go(
                "transcripts",
                run=selection.run,
                tool=messages["tool"][row],
                error=messages["error_message"][row],
            )


def by_failure(store: Store, selection: Selection) -> None:
    left, right = st.columns([3, 2], gap="medium")
    with left:
        st.subheader("Failed criteria", anchor=False)
        failures = summaries.failures(store, selection)
        shown = failures.set_axis(["Criterion", "Grader", "Transcripts failed", "Of"], axis="columns")
        if failures.empty:
            st.caption("No grader has failed anything here.")
            navigation.link("grade", "Grade the transcripts")
        elif (row := display.table(shown, key="failed-criteria", rows=12)) is not None:
            navigation.go(
                "transcripts",
                run=selection.run,
                criterion=failures["criterion"][row],
                grader=failures["grader"][row],
                verdict="fail",
            )
    with right:
        st.subheader("Failure tags", anchor=False)
        tags = summaries.tags(store, selection)
        if tags.empty:
            st.caption("No label has a tag yet. While reviewing, press T to add some.")
            navigation.link("review", "Review transcripts")
        elif (
            row := display.table(tags.set_axis(["Tag", "Transcripts"], axis="columns"), key="tags", rows=12)
        ) is not None:
            navigation.go("transcripts", run=selection.run, tag=tags["tag"][row])

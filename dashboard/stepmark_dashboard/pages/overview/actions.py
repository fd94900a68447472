"""Coding agents' calls, errors and tokens by action, where a split by tool would be one row for the shell."""

import pandas as pd
import streamlit as st

from stepmark_core.actions.calls import LEADING
from stepmark_core.model.selection import Selection
from stepmark_core.store import Store
from stepmark_core.store.queries import action_totals, summaries
from stepmark_core.text import percent
from stepmark_dashboard.widgets import display
from stepmark_services import deriving

NO_CALL = "no call"
RULE = (
    f"A call or a step that did several things counts once, under the first of: {', '.join(LEADING)}. "
    "Tokens are those of the step that asked for the action, so Tokens in includes all that came before it."
)


def _counts(store: Store, selection: Selection) -> tuple[pd.DataFrame, summaries.Totals]:
    return summaries.with_totals(store, action_totals.by_action, selection)


def draw(store: Store, selection: Selection) -> None:
    found, totals = deriving.then_read(store, _counts, selection)
    if not found["calls"].sum():
        return
    st.subheader("By action", anchor=False)
    table = {
        "Action": found["kind"].fillna(NO_CALL),
        "Calls": found["calls"],
        "Errors": found["errors"],
        "Error rate": found["error_rate"].map(percent, na_action="ignore"),
        "Steps": found["steps"],
        "Tokens in": found["input_tokens"],
        "Tokens out": found["output_tokens"],
    }
    frame = pd.DataFrame(table).dropna(axis="columns", how="all")
    display.table(
        frame, key="actions", right=["Error rate"], Calls=display.bar_column(map(int, found["calls"]))
    )
    wholes = (
        ("calls", totals.tool_calls, "calls"),
        ("input_tokens", totals.input_tokens, "tokens in"),
        ("output_tokens", totals.output_tokens, "tokens out"),
    )
    parts = [
        f"{part:,} of the {whole:,} {noun}"
        for name, whole, noun in wholes
        if whole and (part := int(found[name].sum())) != whole
    ]
    gap = f" The table has what coding agents' steps record: {', '.join(parts)}." if parts else ""
    st.caption(RULE + gap)

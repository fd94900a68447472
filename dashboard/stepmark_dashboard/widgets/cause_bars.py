"""Causes as ranked bars, with the unexplained failures last."""

import pandas as pd
import streamlit as st

from stepmark_analysis.causes.ranking import Causes
from stepmark_core.store.queries.results import UNEXPLAINED
from stepmark_dashboard.widgets import display


def draw(found: Causes, *, is_narrow: bool = False) -> str | None:
    """Returns the name of the cause that was clicked. The page must then be drawn again, or left."""
    shown, counts = found.table(), [*(one.count for one in found.causes), found.unexplained]
    frame = pd.DataFrame(shown.rows, columns=shown.columns).assign(Failures=counts)
    frame = frame[["Cause", "Failures", "Share", *(["Blame"] if frame["Blame"].any() else [])]]
    clicks = st.session_state.get("causes_clicked", 0)
    with st.container(gap=None, horizontal_alignment="right"):
        look = {"rows": len(frame), "right": ["Share"], "Failures": display.bar_column(counts)}
        if is_narrow:
            # In a window 1,024 pixels wide, the longest name would push the share out of sight.
            look |= {"Cause": st.column_config.TextColumn(width=300)}
        row = display.table(frame, key=f"causes-{clicks}", csv=False, **look)
        display.download(lambda: frame, key="causes")
    if row is None:
        return None
    # A table keeps its click, and takes no second one on that cell. A new key is the only way to clear it.
    st.session_state["causes_clicked"] = clicks + 1
    return [*(one.name for one in found.causes), UNEXPLAINED][row]

"""Causes as ranked bars, with the unexplained failures last."""

import pandas as pd

from stepmark_analysis.causes.ranking import UNEXPLAINED, Causes
from stepmark_dashboard.widgets import display


def draw(found: Causes) -> str | None:
    """Returns the name of the cause that was clicked."""
    shown, counts = found.table(), [*(one.count for one in found.causes), found.unexplained]
    frame = pd.DataFrame(shown.rows, columns=shown.columns).assign(Failures=counts)
    frame = frame[["Cause", "Failures", "Share", "Blame"]]
    row = display.table(
        frame, key="causes", rows=len(frame), right=["Share"], Failures=display.bar_column(counts)
    )
    return None if row is None else [*(one.name for one in found.causes), UNEXPLAINED][row]

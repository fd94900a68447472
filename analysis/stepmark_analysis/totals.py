"""A selection's totals, whole or split."""

from typing import Any

from msgspec.structs import asdict

from stepmark_core.model.selection import Selection
from stepmark_core.stats.intervals import clustered_rate
from stepmark_core.stats.pass_at_k import pass_at_k, pass_hat_k
from stepmark_core.store import Frame, Store
from stepmark_core.store.queries import splits, summaries

RATE_COLUMNS = {"pass_rate": "value", "pass_rate_low": "low", "pass_rate_high": "high"}


def stats(store: Store, selection: Selection) -> dict[str, Any]:
    """The fields of `summaries.Totals`, with `pass_at_k` and `pass_hat_k` by k."""
    tasks = summaries.trials(store, selection)
    return asdict(summaries.totals(store, selection)) | {
        "pass_at_k": pass_at_k(tasks),
        "pass_hat_k": pass_hat_k(tasks),
    }


def stats_by(store: Store, by: str, selection: Selection) -> Frame:
    """The first column holds the parts. It is named `by`, after `metadata.` if a total has that name."""
    if by == "tool":
        return summaries.tools(store, selection)
    grouping = splits.grouping(store, by, selection)
    frame, scores = (
        summaries.grouped(store, grouping, selection),
        summaries.scores(store, selection, by=grouping),
    )
    counts = scores[["hits", "n"]].to_numpy()
    rows = scores.groupby(scores["part"].astype("str").fillna("")).indices
    rates = [clustered_rate(counts[rows.get(part, [])]) for part in frame["part"].astype("str").fillna("")]
    # A cause holds only failures, so its pass rate would say nothing.
    for column, end in RATE_COLUMNS.items() if by != splits.CAUSE else ():
        frame[column] = [getattr(rate, end) if rate else float("nan") for rate in rates]
    return frame.rename(columns={"part": f"metadata.{by}" if by in frame.columns[1:] else by})

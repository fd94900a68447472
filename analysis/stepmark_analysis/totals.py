"""A selection's totals, whole or split. Their passes are by recorded score."""

from typing import Any

from msgspec.structs import asdict

from stepmark_core.model.selection import Selection
from stepmark_core.stats.pass_at_k import pass_at_k, pass_hat_k
from stepmark_core.store import Frame, Store
from stepmark_core.store.queries import bases, outcomes, own_figures, splits, summaries

RATE_COLUMNS = {"pass_rate": "value", "pass_rate_low": "low", "pass_rate_high": "high"}


def stats(store: Store, selection: Selection) -> dict[str, Any]:
    """The fields of `summaries.Totals`, with how many `passed`, `failed` and have `no_result`, and pass@k."""
    basis = bases.recorded(store, selection)
    counts, tasks = outcomes.counts(store, selection, basis), summaries.trials(store, selection, basis)
    totals = summaries.totals(store, selection)
    return asdict(totals) | {
        "passed": counts.get(False, 0) if tasks else None,
        "failed": counts.get(True, 0) if tasks else None,
        "no_result": sum(counts.values()) - totals.scored if basis.needs_threshold else counts.get(None, 0),
        "needs_threshold": list(basis.needs_threshold),
        "score_distribution": list(map(asdict, summaries.score_distribution(store, selection))),
        "pass_at_k": pass_at_k(tasks),
        "pass_hat_k": pass_hat_k(tasks),
        "own_figures": own_figures.differences(store, selection),
    }


def stats_by(store: Store, by: str, selection: Selection) -> Frame:
    """The first column holds the parts. It is named `by`, after `metadata.` if a total or a result has that name."""
    import pandas as pd

    from stepmark_analysis import rates

    if by == "tool":
        return summaries.tools(store, selection)
    grouping = splits.grouping(store, by, selection)
    frame = summaries.grouped(store, grouping, selection)
    parts = list(frame["part"].astype("str").fillna(""))
    found = rates.split(store, selection, bases.recorded(store, selection), grouping, parts)
    frame["passed"] = pd.array([one.passes if one.decided else None for one in found], dtype="Int64")
    frame["failed"] = pd.array(
        [one.decided - one.passes if one.decided else None for one in found], dtype="Int64"
    )
    frame["no_result"] = [one.no_result for one in found]
    # A cause holds only failures, so its pass rate would say nothing.
    for column, end in RATE_COLUMNS.items() if by != splits.CAUSE else ():
        frame[column] = [getattr(one.pass_rate, end) if one.pass_rate else float("nan") for one in found]
    is_hidden = by in frame.columns[1:] or (isinstance(grouping, splits.Split) and grouping.field != by)
    return frame.rename(columns={"part": f"metadata.{by}" if is_hidden else by})

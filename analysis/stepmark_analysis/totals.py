"""A selection's totals, whole or split."""

from typing import Any, Literal

from msgspec.structs import asdict

from stepmark_core.errors import UsageError
from stepmark_core.model.selection import Selection
from stepmark_core.stats.pass_at_k import pass_at_k, pass_hat_k
from stepmark_core.store import Frame, Store
from stepmark_core.store.queries import summaries


def stats(store: Store, selection: Selection) -> dict[str, Any]:
    """The fields of `summaries.Totals`, with `pass_at_k` and `pass_hat_k` by k."""
    tasks = summaries.trials(store, selection)
    return asdict(summaries.totals(store, selection)) | {
        "pass_at_k": pass_at_k(tasks),
        "pass_hat_k": pass_hat_k(tasks),
    }


def stats_by(store: Store, by: Literal[summaries.Grouping, "tool"], selection: Selection) -> Frame:
    if by not in (*summaries.GROUP_COLUMNS, "tool"):
        raise UsageError(f"Totals can be split by run, model, task or tool, not by {by!r}.")
    return summaries.tools(store, selection) if by == "tool" else summaries.grouped(store, by, selection)

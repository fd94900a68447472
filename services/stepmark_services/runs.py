"""Renaming and deleting runs, giving them a threshold, and backing up the workspace."""

import math
from collections.abc import Sequence
from numbers import Real
from pathlib import Path

from stepmark_core.errors import UsageError
from stepmark_core.model.selection import Selection
from stepmark_core.store import Store
from stepmark_core.store.queries import runs, summaries
from stepmark_core.store.queries.selections import select
from stepmark_core.store.tables import passes
from stepmark_core.store.tables.runs import delete_run, rename_run
from stepmark_core.text import plural, score_text
from stepmark_services import files


def rename(store: Store, run: str, new_name: str) -> None:
    with store.reading(), store.transaction():
        select(store, run)
        if not new_name.strip():
            raise UsageError("A run's name cannot be empty.")
        if new_name in runs.names(store):
            raise UsageError(f"There is already a run named {new_name!r}.")
        rename_run(store, run, new_name)


def require_threshold(pass_at: float | None) -> None:
    if pass_at is not None and (
        isinstance(pass_at, bool) or not isinstance(pass_at, Real) or not math.isfinite(pass_at)
    ):
        raise UsageError(
            f"A threshold is the lowest score that passes, such as 7 or 0.8, and not {pass_at!r}."
        )


def set_pass_at(store: Store, names: Sequence[str], pass_at: float | None) -> list[str]:
    """Give runs the lowest score that passes, or with None take it away. Returns warnings."""
    require_threshold(pass_at)
    with store.reading(), store.transaction():
        for run in names:
            select(store, run)
        passes.set_pass_at(store, names, None if pass_at is None else float(pass_at))
        ranges, deciding = (
            summaries.score_ranges(store),
            summaries.pass_marks(store, Selection().with_retried),
        )
    warnings = []
    for run in names if pass_at is not None else ():
        if run not in ranges:
            warnings.append(f"{run} records no score, so its threshold decides nothing yet.")
        elif run not in deciding:
            warnings.append(
                f"{run} records its harness's own verdicts, which stand whatever the threshold is."
            )
        elif pass_at is not None and pass_at > ranges[run][1]:
            warnings.append(
                f"Nothing in {run} reaches {pass_at:g}. Its highest score is {score_text(ranges[run][1])}."
            )
    return warnings


def delete(store: Store, run: str, *, with_labels: bool) -> None:
    with store.reading(), store.transaction():
        select(store, run)
        own = next(one for one in runs.listing(store) if one.run == run)
        written = [plural(n, kind) for kind, n in (("label", own.labels), ("note", own.notes)) if n]
        if written and not with_labels:
            raise UsageError(
                f"Run {run!r} has {' and '.join(written)}, which would be deleted with it. Nothing was."
            )
        delete_run(store, run)


def back_up(store: Store, path: files.PathLike) -> Path:
    target, log = Path(path).expanduser(), Path(f"{store.path.resolve()}.wal")
    for own in (store.path, log):
        files.require_apart(target, workspace=own)
    with files.replacing(target) as partial:
        store.copy_to(partial)
        # DuckDB would replay an older copy's log over this one.
        Path(f"{target}.wal").unlink(missing_ok=True)
    return target

"""Renaming and deleting runs, and backing up the workspace."""

from pathlib import Path

from stepmark_core.errors import UsageError
from stepmark_core.store import Store
from stepmark_core.store.queries import runs
from stepmark_core.store.queries.selections import select
from stepmark_core.store.tables.runs import delete_run, rename_run
from stepmark_core.text import plural
from stepmark_services import files


def rename(store: Store, run: str, new_name: str) -> None:
    with store.reading(), store.transaction():
        select(store, run)
        if not new_name.strip():
            raise UsageError("A run's name cannot be empty.")
        if new_name in runs.names(store):
            raise UsageError(f"There is already a run named {new_name!r}.")
        rename_run(store, run, new_name)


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

"""Creating, renaming and deleting runs."""

from collections.abc import Collection

from stepmark_core.model.selection import Selection
from stepmark_core.store import catalog
from stepmark_core.store.engine.store import Store
from stepmark_core.store.queries.selections import RETRIED
from stepmark_core.store.tables import feedback, passes
from stepmark_core.store.tables.run_choice import Runs
from stepmark_core.store.tables.transcript_writing import mark_inherited


def create_if_new(store: Store, *names: str) -> None:
    with store.transaction():
        known = Runs(store)
        new = sorted({*names} - known.first_names.keys())
        for run in new:
            known.first_names[run] = known.first_name(run)
        store.insert("runs", [{"run": run, "first_name": known.first_names[run]} for run in new])


def drop_if_empty(store: Store, run: str, *, heir: str) -> None:
    """A repair may move all that a run held to another, which then answers for its files and audits too."""
    if not store.column("SELECT 1 FROM transcripts WHERE run = $run LIMIT 1", run=run):
        store.execute("DELETE FROM runs WHERE run = $run", run=run)
        rename_run(store, run, heir)


def rename_run(store: Store, run: str, new_name: str) -> None:
    """Transcript ids are hashed from a run's first name, so they, and all that refers to them, stay."""
    with store.transaction():
        for name in ("transcripts", *(table.name for table in catalog.STORED if table.owner == "run")):
            store.execute(f"UPDATE {name} SET run = $new WHERE run = $run", run=run, new=new_name)


def move_to_run(store: Store, transcript_id: str, run: str) -> None:
    """Put a transcript and its sub-agents in another run. Their ids and verdicts stay."""
    with store.transaction():
        create_if_new(store, run)
        sql = "SELECT run FROM transcripts WHERE transcript_id = $id AND score IS NOT NULL"
        left = store.column(sql, id=transcript_id)
        store.execute("UPDATE transcripts SET run = $run WHERE root_id = $id", run=run, id=transcript_id)
        passes.refresh(store, [*left, run] if left else [])


def set_aside_retried(store: Store, discarded: Collection[str], arrived: Collection[str]) -> list[str]:
    """Move each `discarded` attempt that broke off, if one that `arrived` does its task again. Returns where to."""
    sql = f"""
    SELECT transcript_id, run || '{RETRIED}' FROM transcripts
    SEMI JOIN (FROM transcripts WHERE transcript_id IN (SELECT unnest($arrived::TEXT[]))) USING (run, task)
    WHERE transcript_id IN (SELECT unnest($discarded::TEXT[])) AND (ended IS NOT NULL OR score IS NULL)
    """
    moves = store.mapping(sql, discarded=list(discarded), arrived=list(arrived))
    for transcript_id, run in moves.items():
        move_to_run(store, transcript_id, run)
    return list(moves.values())


def delete_run(store: Store, run: str) -> None:
    with store.transaction():
        # A file that also fed other runs is forgotten too, so that ingesting it again brings this run back.
        sql = """
        DELETE FROM sources
        WHERE (source, sha256, ingested_at) IN (SELECT source, sha256, ingested_at FROM sources WHERE run = $run)
        """
        store.execute(sql, run=run)
        feedback.delete_of_run(store, run)
        for table in reversed(catalog.STORED):
            if table.owner == "run":
                store.execute(f"DELETE FROM {table.name} WHERE run = $run", run=run)
            elif table.owner in ("transcript", "item"):
                store.execute(f"DELETE FROM {table.name} WHERE {table.rows_of(Selection(run))}")
        store.execute("DELETE FROM images WHERE image_id NOT IN (SELECT unnest(image_ids) FROM transcripts)")
        mark_inherited(store, from_serial=None, after_removal=True)

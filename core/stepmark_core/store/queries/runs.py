"""Runs, and the files that they were read from."""

from collections.abc import Sequence

from stepmark_core.errors import UsageError
from stepmark_core.store.engine.store import Row, Store
from stepmark_core.text import plural


def names(store: Store) -> list[str]:
    return store.column("SELECT run FROM runs ORDER BY run")


def require(store: Store, run: str | None) -> None:
    if run is not None and run not in (known := names(store)):
        raise UsageError(f"There is no run named {run!r}. The workspace has: {', '.join(known) or 'none'}.")


def first_name(store: Store, run: str) -> str:
    """The name that a run's transcript ids are hashed from, creating the run if it is new."""
    with store.transaction():
        if found := store.column("SELECT first_name FROM runs WHERE run = $run", run=run):
            return str(found[0])
        # A renamed run keeps its first name, so a new run of that name needs another.
        taken, name = set(store.column("SELECT first_name FROM runs")), run
        while name in taken:
            name += "'"
        store.insert("runs", [{"run": run, "first_name": name}])
        return name


def sources(store: Store) -> list[Row]:
    return store.rows("SELECT * FROM sources ORDER BY ingested_at")


def save_sources(store: Store, rows: Sequence[Row]) -> None:
    store.insert("sources", rows)


def listing(store: Store) -> list[Row]:
    return store.rows(
        """
        SELECT run, count(t.transcript_id) FILTER (parent_id IS NULL) AS transcripts,
            coalesce(list(DISTINCT model ORDER BY model) FILTER (model IS NOT NULL), []) AS models,
            coalesce(sum(v.n), 0)::BIGINT AS verdicts, coalesce(sum(l.n), 0)::BIGINT AS labels,
            strftime(created_at, '%Y-%m-%d %H:%M') AS created
        FROM runs LEFT JOIN transcripts t USING (run)
        LEFT JOIN (SELECT transcript_id, count(*) AS n FROM current_verdicts GROUP BY ALL) v USING (transcript_id)
        LEFT JOIN (SELECT transcript_id, count(*) AS n FROM current_labels GROUP BY ALL) l USING (transcript_id)
        GROUP BY run, created_at ORDER BY run
        """
    )


def rename(store: Store, run: str, new_name: str) -> None:
    """Transcript ids are hashed from a run's first name, so they, and all that refers to them, stay."""
    with store.reading(), store.transaction():
        require(store, run)
        if not new_name.strip():
            raise UsageError("A run's name cannot be empty.")
        if new_name in names(store):
            raise UsageError(f"There is already a run named {new_name!r}.")
        for table in ("runs", "sources", "transcripts", "audits"):
            store.execute(f"UPDATE {table} SET run = $new WHERE run = $run", run=run, new=new_name)


_IN_RUN = "IN (SELECT transcript_id FROM transcripts WHERE run = $run)"


def label_count(store: Store, run: str) -> int:
    require(store, run)
    sql = f"SELECT count(*) FROM current_labels WHERE NOT deferred AND (transcript_id {_IN_RUN} OR other_id {_IN_RUN})"
    return int(store.column(sql, run=run)[0])


def delete(store: Store, run: str, *, with_labels: bool) -> None:
    with store.reading(), store.transaction():
        if (count := label_count(store, run)) and not with_labels:
            raise UsageError(
                f"Run {run!r} has {plural(count, 'label')}, which would be deleted with it. Nothing was."
            )
        for table in ("verdicts", "labels"):
            store.execute(f"DELETE FROM {table} WHERE transcript_id {_IN_RUN} OR other_id {_IN_RUN}", run=run)
        for table in ("prompt_parts", "replies", "reveals", "steps", "tool_calls"):
            store.execute(f"DELETE FROM {table} WHERE transcript_id {_IN_RUN}", run=run)
        # A file that also fed other runs is forgotten too, so that ingesting it again brings this run back.
        store.execute(
            """
            DELETE FROM sources WHERE run = $run OR (source, sha256, ingested_at) IN (
                SELECT source, sha256, ingested_at FROM sources WHERE run = $run
            )
            """,
            run=run,
        )
        for table in ("audits", "transcripts", "runs"):
            store.execute(f"DELETE FROM {table} WHERE run = $run", run=run)
        store.execute("DELETE FROM images WHERE image_id NOT IN (SELECT unnest(image_ids) FROM transcripts)")

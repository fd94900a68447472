"""Loading stored transcripts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from stepmark_core.errors import UsageError
from stepmark_core.model.transcript import Transcript
from stepmark_core.store.engine.store import Row, Store, among
from stepmark_core.store.engine.transcript_rows import from_rows
from stepmark_core.store.queries import runs

LOAD_BATCH = 200


def load(store: Store, ids: Sequence[str]) -> list[Transcript]:
    """The transcripts that exist among `ids`, in that order."""
    with store.snapshot():
        if (wanted := _rows_of(store, ids)) is None:
            return []
        rows = {row["transcript_id"]: row for row in store.rows(f"FROM transcripts WHERE {wanted}")}
        steps = _grouped(store.rows(f"FROM steps WHERE {wanted} ORDER BY step"))
        calls = _grouped(store.rows(f"FROM tool_calls WHERE {wanted} ORDER BY step, call"))
        images = _images(store, [image_id for row in rows.values() for image_id in row["image_ids"]])
    return [
        from_rows(rows[id_], steps[id_], calls[id_], [images[image] for image in rows[id_]["image_ids"]])
        for id_ in ids
        if id_ in rows
    ]


def get(store: Store, transcript_id: str) -> Transcript:
    if found := load(store, [transcript_id]):
        return found[0]
    raise UsageError(f"There is no transcript with the id {transcript_id!r}.")


def ids(store: Store, *, run: str | None = None) -> list[str]:
    """Every transcript that counts as one: sub-agents whose parent is here are left out."""
    runs.require(store, run)
    return store.column(
        """
        SELECT transcript_id FROM transcripts WHERE parent_id IS NULL AND ($run IS NULL OR run = $run)
        ORDER BY run, source, record
        """,
        run=run,
    )


def outlines(store: Store, wanted: Sequence[str]) -> dict[str, Row]:
    """Each transcript's run, task, trial, model and number of agent steps."""
    rows = store.rows(
        """
        SELECT transcript_id, run, task, trial, model, agent_steps FROM transcripts
        WHERE transcript_id IN (SELECT unnest($ids::TEXT[]))
        """,
        ids=wanted,
    )
    return {row["transcript_id"]: row for row in rows}


def pairs(store: Store, run: str, other_run: str) -> list[tuple[str, str]]:
    """Attempts at one task in two runs: the first trial with the first, and so on. The smaller id comes first."""
    runs.require(store, run)
    runs.require(store, other_run)
    rows = store.rows(
        """
        WITH attempts AS (
            SELECT transcript_id, run, coalesce(task, source_id) AS name,
                row_number() OVER (PARTITION BY run, name ORDER BY trial, started_at, source, record) AS place
            FROM transcripts WHERE parent_id IS NULL AND run IN ($a, $b)
        )
        SELECT least(a.transcript_id, b.transcript_id) AS a, greatest(a.transcript_id, b.transcript_id) AS b
        FROM attempts a JOIN attempts b USING (name, place) WHERE a.run = $a AND b.run = $b AND a.run <> b.run
        ORDER BY name, place
        """,
        a=run,
        b=other_run,
    )
    return [(row["a"], row["b"]) for row in rows]


def without_agent_steps(store: Store) -> list[str]:
    return store.column("SELECT transcript_id FROM transcripts WHERE agent_steps = 0")


def batches(store: Store, wanted: Sequence[str]) -> Iterator[list[Transcript]]:
    for start in range(0, len(wanted), LOAD_BATCH):
        yield load(store, wanted[start : start + LOAD_BATCH])


def subagents(store: Store, root_ids: Sequence[str]) -> dict[str, list[Transcript]]:
    """All sub-agents below each of these transcripts, at any depth."""
    found: dict[str, list[Transcript]] = {root_id: [] for root_id in root_ids}
    if root_ids:
        rows = store.rows(
            """
            SELECT transcript_id, root_id FROM transcripts
            WHERE parent_id IS NOT NULL AND root_id IN (SELECT unnest($ids::TEXT[])) ORDER BY started_at
            """,
            ids=root_ids,
        )
        roots = {row["transcript_id"]: row["root_id"] for row in rows}
        for transcript in load(store, list(roots)):
            found[roots[transcript.transcript_id]].append(transcript)
    return found


def names(store: Store) -> list[Row]:
    """Everything that a label file may call each transcript."""
    return store.rows("SELECT transcript_id, source_id, task, source, parent_id FROM transcripts")


def positions(store: Store, wanted: Sequence[str]) -> list[Row]:
    """Each step of these transcripts, with the source positions of its message and its results."""
    with store.snapshot():
        if (rows := _rows_of(store, wanted)) is None:
            return []
        return store.rows(
            f"""
            SELECT transcript_id, step, position FROM steps WHERE {rows}
            UNION SELECT transcript_id, step, result_position FROM tool_calls WHERE {rows} ORDER BY step DESC
            """
        )


def _rows_of(store: Store, wanted: Sequence[str]) -> str | None:
    """The condition that finds these transcripts' rows quickly, or None if none of them is here."""
    sql = "SELECT serial FROM transcripts WHERE transcript_id IN (SELECT unnest($ids::TEXT[]))"
    serials = store.column(sql, ids=wanted) if wanted else []
    return among("serial", serials) if serials else None


def _images(store: Store, wanted: Sequence[str]) -> dict[str, Row]:
    if not wanted:
        return {}
    rows = store.rows("FROM images WHERE image_id IN (SELECT unnest($ids::TEXT[]))", ids=wanted)
    return {row["image_id"]: row for row in rows}


def _grouped(rows: Sequence[Row]) -> dict[str, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row["transcript_id"]].append(row)
    return groups

"""Loading stored transcripts."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from msgspec import Struct

from stepmark_core.errors import UsageError
from stepmark_core.masking import secrets_of
from stepmark_core.model.selection import EVERYTHING, Selection
from stepmark_core.model.transcript import Transcript
from stepmark_core.parallel import batched
from stepmark_core.store.engine.store import ROW_GROUP, Row, Store, among
from stepmark_core.store.engine.transcript_rows import LOADED_CALL, STEP_COLUMNS, Fetched
from stepmark_core.store.queries.selections import selected
from stepmark_core.text import loads

LOAD_BATCH = 200
LOAD_STEPS = 20_000
LEAST_STEPS = 40
"""What a transcript counts for however short it is, since one step can hold much text."""
STEP_CHARS = 1000
"""This much text weighs on the memory as one step does."""
T = TypeVar("T")


class Outline(Struct, frozen=True):
    transcript_id: str
    source_id: str | None
    parent_id: str | None
    task: str | None
    model: str | None
    source: str
    steps: int
    inherited_steps: int
    agent_steps: int
    serial: int


def load(store: Store, ids: Sequence[str]) -> list[Transcript]:
    """The transcripts that exist among `ids`, in that order."""
    found = {one.transcript_id: one for one in fetch(store, ids).transcripts().values()} if ids else {}
    return [found[id_] for id_ in ids if id_ in found]


def fetch(store: Store, ids: Sequence[str]) -> Fetched:
    with store.snapshot():
        wanted = _rows_of(store, ids)
        rows = {row["serial"]: row for row in store.rows(f"FROM transcripts WHERE {wanted}")}
        steps, calls = (
            store.table(f"SELECT serial, {', '.join(names)} FROM {table} WHERE {wanted} ORDER BY {order}")
            for table, names, order in (
                ("steps", STEP_COLUMNS, "serial, step"),
                ("tool_calls", LOADED_CALL, "serial, step, call"),
            )
        )
        read = max(len(steps), (steps.nbytes + calls.nbytes) // STEP_CHARS)
        store.note_read(min(read * spread(rows), read + ROW_GROUP * len(rows)))
        images = _images(store, [image_id for row in rows.values() for image_id in row["image_ids"]])
    return Fetched(rows, steps, calls, images)


def spread(serials: Collection[int]) -> int:
    """How many transcripts lie in the file for each of these. DuckDB reads the whole row groups that hold them."""
    return (max(serials) - min(serials) + 1) // len(serials) if serials else 1


def bulky(store: Store) -> dict[str, int]:
    """The transcripts whose results outweigh their steps, each with the steps that it counts for in a load.

    Only the results' lengths are stored. To measure the messages and arguments would be to read them all.
    """
    sql = f"""
    SELECT transcript_id, weight FROM transcripts JOIN (
        SELECT serial, sum(result_chars)::BIGINT // {STEP_CHARS} AS weight FROM tool_calls GROUP BY serial
        HAVING weight > {LEAST_STEPS}
    ) USING (serial) WHERE weight > steps + inherited_steps
    """
    return store.mapping(sql)


def in_loads(items: Iterable[T], steps: Callable[[T], int]) -> Iterator[list[T]]:
    """Each load scans the tables, so short transcripts come many at a time. Long ones must not fill the memory."""
    return batched(items, LOAD_STEPS, lambda item: max(steps(item), LEAST_STEPS))


def get(store: Store, transcript_id: str) -> Transcript:
    if found := load(store, [transcript_id]):
        return found[0]
    raise UsageError(f"There is no transcript with the id {transcript_id!r}.")


def ids(store: Store, selection: Selection = EVERYTHING) -> list[str]:
    """Every selected, finished transcript that counts as one: sub-agents whose parent is here are left out."""
    chosen = f"parent_id IS NULL AND {selected(selection)}"
    return store.column(f"SELECT transcript_id FROM transcripts WHERE {chosen} ORDER BY run, source, record")


def logged(store: Store, like: Transcript, *, source: str) -> list[str]:
    """The transcripts that `log` stored under the names that this one has. Its id may be one that `log` returned."""
    sql = """
    SELECT transcript_id FROM transcripts
    WHERE (transcript_id = $id OR (run = $run AND source = $source AND source_id IS NOT DISTINCT FROM $id))
        AND split_part(source, '.', 1) = $source
        AND ($task IS NULL OR task = $task) AND ($trial IS NULL OR trial = $trial)
    ORDER BY serial
    """
    return store.column(sql, id=like.source_id, run=like.run, task=like.task, trial=like.trial, source=source)


def outlines(store: Store, wanted: Sequence[str] | None = None) -> dict[str, Outline]:
    """Of these transcripts, or of all."""
    sql = f"""
    SELECT {", ".join(Outline.__struct_fields__)} FROM transcripts
    WHERE $ids IS NULL OR transcript_id IN (SELECT unnest($ids::TEXT[]))
    """
    return {one.transcript_id: one for one in store.structs(Outline, sql, ids=wanted)}


def sizes(store: Store) -> dict[str, int]:
    """The characters of each transcript's messages, arguments and results."""
    sql = """
    SELECT transcript_id, chars FROM transcripts JOIN (
        SELECT serial, sum(chars)::BIGINT AS chars FROM (
            SELECT serial, strlen(text) AS chars FROM steps
            UNION ALL SELECT serial, strlen(arguments) + coalesce(result_chars, 0) FROM tool_calls
        ) GROUP BY serial
    ) USING (serial)
    """
    with store.reading():
        store.note_read(store.column("SELECT count(*) FROM steps")[0])
        return store.mapping(sql)


def missing(store: Store, wanted: Iterable[str]) -> set[str]:
    """Those of these ids that no transcript has."""
    sql = """
    SELECT transcript_id FROM (SELECT unnest(string_split($ids, ' ')) AS transcript_id)
    ANTI JOIN transcripts USING (transcript_id)
    """
    return set(store.column(sql, ids=" ".join(wanted))) - {""}


def without_agent_steps(store: Store) -> list[str]:
    return store.column("SELECT transcript_id FROM transcripts WHERE agent_steps = 0")


def subagents(store: Store, root_ids: Sequence[str]) -> dict[str, list[Transcript]]:
    """All sub-agents below each of these transcripts, at any depth."""
    found: dict[str, list[Transcript]] = {root_id: [] for root_id in root_ids}
    if root_ids:
        sql = """
        SELECT transcript_id, root_id FROM transcripts
        WHERE parent_id IS NOT NULL AND root_id IN (SELECT unnest($ids::TEXT[])) ORDER BY started_at, serial
        """
        rows = store.rows(sql, ids=root_ids)
        roots = {row["transcript_id"]: row["root_id"] for row in rows}
        for transcript in load(store, list(roots)):
            found[roots[transcript.transcript_id]].append(transcript)
    return found


def positions(store: Store, wanted: Sequence[tuple[str, int]]) -> dict[tuple[str, int], int]:
    """The step that holds each of these transcripts' source positions, be it a message's or a result's."""
    if not wanted:
        return {}
    ids, numbers = [id_ for id_, _ in wanted], [number for _, number in wanted]
    with store.snapshot():
        rows = _rows_of(store, ids)
        sql = f"""
        SELECT (transcript_id, position), min(step) FROM (
            SELECT transcript_id, step, position FROM steps WHERE {rows}
            UNION ALL SELECT transcript_id, step, result_position FROM tool_calls WHERE {rows}
        ) SEMI JOIN (
            SELECT unnest($ids::TEXT[]) AS transcript_id, unnest($positions::BIGINT[]) AS position
        ) USING (transcript_id, position) GROUP BY transcript_id, position
        """
        return store.mapping(sql, ids=ids, positions=numbers)


def _rows_of(store: Store, wanted: Sequence[str]) -> str:
    """The condition that finds these transcripts' rows quickly."""
    sql = "SELECT serial FROM transcripts WHERE transcript_id IN (SELECT unnest($ids::TEXT[]))"
    serials = store.column(sql, ids=wanted) if wanted else []
    return among("serial", serials) if serials else "false"


def _images(store: Store, wanted: Sequence[str]) -> dict[str, Row]:
    if not wanted:
        return {}
    rows = store.rows("FROM images WHERE image_id IN (SELECT unnest($ids::TEXT[]))", ids=wanted)
    return {row["image_id"]: row for row in rows}


def metadata(store: Store, selection: Selection) -> dict[str, dict[str, Any]]:
    rows = store.rows(
        f"SELECT transcript_id, metadata FROM transcripts WHERE {selected(selection, running=True)}"
    )
    return {row["transcript_id"]: loads(row["metadata"]) for row in rows}


def secrets(store: Store, ids: Iterable[str]) -> dict[str, set[str]]:
    """Each one's secrets, to mask in what a model or a rule wrote about it."""
    found: dict[str, set[str]] = {id_: set() for id_ in ids}
    for some in batched(list(found), LOAD_BATCH):
        found |= {one.transcript_id: secrets_of(one) for one in load(store, some)}
    return found

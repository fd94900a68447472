"""Loading stored transcripts."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from msgspec import Struct

from stepmark_core.errors import UsageError
from stepmark_core.masking import secrets_of
from stepmark_core.model.selection import EVERYTHING, Selection
from stepmark_core.model.transcript import Transcript
from stepmark_core.store.engine.store import ROW_GROUP, Row, Store, among
from stepmark_core.store.engine.transcript_rows import LOADED_CALL, STEP_COLUMNS, Fetched
from stepmark_core.store.queries.selections import selected
from stepmark_core.text import loads

LOAD_BYTES = 20_000_000
STEP_BYTES = 1000
"""A step weighs on the memory as this much text does."""
LEAST_BYTES = 40_000
"""What a transcript counts for however short it is, since its tools, metadata and verdicts are read with it."""
FREE_SPREAD = 10
"""The file is read around a load too, so loads shrink when their transcripts lie further apart than this."""
MOST_SHRINKING = 20
"""Smaller loads than this gives would spend their time on finding the transcripts."""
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
    size_bytes: int
    serial: int


def load(store: Store, ids: Sequence[str]) -> list[Transcript]:
    """The transcripts that exist among `ids`, in that order. For more than a few, use `each` or `in_loads`."""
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
        read = max(len(steps), (steps.nbytes + calls.nbytes) // STEP_BYTES)
        store.note_read(min(read * _spread(rows), read + ROW_GROUP * len(rows)))
        images = _images(store, [image_id for row in rows.values() for image_id in row["image_ids"]])
    return Fetched(rows, steps, calls, images)


def _spread(serials: Collection[int]) -> int:
    """How many transcripts lie in the file for each of these. DuckDB reads the whole row groups that hold them."""
    return (max(serials) - min(serials) + 1) // len(serials) if serials else 1


def each(store: Store, ids: Iterable[str]) -> Iterator[Transcript]:
    """The transcripts that exist among `ids`, a load at a time. They come in stored order, which is the quickest."""
    sizes = _sizes(store, ids)
    for some in _loads(sizes, _alone, sizes):
        yield from load(store, some)


def _alone(transcript_id: Any) -> Sequence[str]:
    return (transcript_id,)


def in_loads(
    store: Store,
    items: Iterable[T],
    ids_of: Callable[[T], Sequence[str]] = _alone,
    *,
    with_subagents: bool = False,
) -> Iterator[list[T]]:
    """The items in order, in lists whose transcripts fit in memory together. Without `ids_of`, each item is an id.

    Each load scans the tables, so short transcripts come many at a time.
    """
    items = list(items)
    wanted = {id_ for item in items for id_ in ids_of(item)}
    return _loads(items, ids_of, _sizes(store, wanted, with_subagents=with_subagents))


def _sizes(store: Store, ids: Iterable[str], *, with_subagents: bool = False) -> dict[str, tuple[int, int]]:
    """Each one's serial, and the bytes that it counts for in a load. In stored order."""
    if not (wanted := " ".join(ids)):
        return {}
    sql = f"""
    SELECT {"root_id" if with_subagents else "transcript_id"} AS id, min(serial) AS place,
        sum(greatest(size_bytes, (steps + inherited_steps) * {STEP_BYTES}::BIGINT, {LEAST_BYTES}))::BIGINT
    FROM transcripts WHERE id IN (SELECT unnest(string_split($ids, ' '))) GROUP BY id ORDER BY place
    """
    return {id_: (serial, size) for id_, serial, size in store.cells(sql, ids=wanted)}


def _loads(
    items: Collection[T], ids_of: Callable[[T], Sequence[str]], sizes: Mapping[str, tuple[int, int]]
) -> Iterator[list[T]]:
    # The two sides of a pair are in different runs, and what lies between those is not read.
    spread = _spread({sizes[first][0] for item in items if (first := ids_of(item)[0]) in sizes})
    most = LOAD_BYTES // min(max(spread // FREE_SPREAD, 1), MOST_SHRINKING)
    batch: list[T] = []
    held: set[str] = set()
    size = 0
    for item in items:
        if size >= most and not held.issuperset(ids_of(item)):
            yield batch
            batch, held, size = [], set(), 0
        batch.append(item)
        for id_ in ids_of(item):
            if id_ in sizes and id_ not in held:
                held.add(id_)
                size += sizes[id_][1]
    if batch:
        yield batch


def get(store: Store, transcript_id: str) -> Transcript:
    if found := load(store, [transcript_id]):
        return found[0]
    raise UsageError(f"There is no transcript with the id {transcript_id!r}.")


def ids(store: Store, selection: Selection = EVERYTHING) -> list[str]:
    """Every selected, finished transcript that counts as one: sub-agents whose parent is here are left out."""
    chosen = f"parent_id IS NULL AND {selected(selection.with_retried)}"
    return store.column(f"SELECT transcript_id FROM transcripts WHERE {chosen} ORDER BY run, source, record")


def count(store: Store) -> int:
    return int(store.column("SELECT count(*) FROM transcripts")[0])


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
    return found | {one.transcript_id: secrets_of(one) for one in each(store, found)}

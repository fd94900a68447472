"""Listing and searching transcripts."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from stepmark_core.model.selection import Selection
from stepmark_core.store import Frame, Row, Store
from stepmark_core.store.engine.remembering import remembered
from stepmark_core.store.engine.store import ROW_GROUP
from stepmark_core.store.queries import requests, runs, shown_text
from stepmark_core.store.queries.selections import finished, selected
from stepmark_core.store.queries.terms import IS_QUESTION
from stepmark_core.text import without_escapes

if TYPE_CHECKING:
    import pyarrow as pa

SEARCH_ROWS = ROW_GROUP
"""A search reads this many steps at a time, so that it can show hits and be stopped."""

Sort = str
"""A key of `_ORDERS`. With a `-` before it, the largest come first."""


class Hit(Struct, frozen=True):
    transcript_id: str
    passage: str
    step: int | None
    """None for a hit in a sub-agent, or in no step."""


_RUNNING = f"NOT {finished()} AS running"
_FAILS = f"FROM independent_verdicts v WHERE verdict = 'fail' AND NOT {IS_QUESTION}"
_ORDERS = {
    **{
        name: name
        for name in ("trial", "opening", "score", "steps", "tool_calls", "input_tokens", "output_tokens")
    },
    "run": "place",
    "task": "(try_cast(task AS BIGINT) IS NULL, try_cast(task AS BIGINT), task)",
    "failed_criteria": f"(SELECT count(DISTINCT criterion) {_FAILS} AND v.transcript_id = listed.transcript_id)",
    "tool_errors": "tool_errors_marked + tool_errors_inferred",
    "tokens": "input_tokens + output_tokens",
    "cost": "cost_usd",
    "status": f"(NOT {finished()}, content_lost)",
    "runtime": "runtime_seconds",
}


@remembered
def listing(
    store: Store, selection: Selection, *, sort: Sort = "run", limit: int | None = None, offset: int = 0
) -> Frame:
    """The columns of `transcript_totals`, and whether each is still `running`."""
    sql = _sorted(f"* EXCLUDE (place), {_RUNNING}", selection, sort)
    return store.frame(f"{sql} LIMIT $limit OFFSET $offset", limit=limit, offset=offset)


@remembered
def listed_ids(store: Store, selection: Selection, *, sort: Sort) -> "pa.ChunkedArray":
    """In the listing's order. A million would be slow to recall as a list."""
    return store.table(_sorted("transcript_id", selection, sort))[0]


def _sorted(columns: str, selection: Selection, sort: Sort) -> str:
    first = _ORDERS[sort.removeprefix("-")] + (" DESC" if sort.startswith("-") else "")
    order = f"{first}, place, try_cast(task AS BIGINT), task, trial, started_at, source, record"
    return f"SELECT {columns} FROM ({_rows(selection)}) listed JOIN ({runs.places()}) USING (run) ORDER BY {order}"


@remembered
def count(store: Store, selection: Selection) -> int:
    return int(store.column(f"SELECT count(*) {_rows(selection)}")[0])


def rows_of(store: Store, transcript_ids: Sequence[str]) -> Frame:
    return store.frame(
        f"""
        SELECT *, {_RUNNING} FROM transcript_totals
        WHERE transcript_id IN (SELECT unnest($ids::TEXT[])) ORDER BY run, source, record
        """,
        ids=transcript_ids,
    )


def totals_of(store: Store, transcript_id: str) -> Row | None:
    """A sub-agent has none of its own."""
    return next(iter(store.rows("FROM transcript_totals WHERE transcript_id = $id", id=transcript_id)), None)


def search_parts(store: Store) -> int:
    """How many calls of `search` cover the workspace."""
    last = ", ".join(f"(SELECT max(rowid) FROM {table})" for table in ("transcripts", "steps", "tool_calls"))
    return int(store.column(f"SELECT greatest({last}, 0)")[0]) // SEARCH_ROWS + 1


def part_rows(part: int) -> str:
    return f"rowid >= {part * SEARCH_ROWS:d} AND rowid < {(part + 1) * SEARCH_ROWS:d}"


def search(store: Store, selection: Selection, words: str, part: int, *, limit: int) -> list[Hit]:
    """The transcripts with these words, in any letter case, in one part of the workspace, and where first.

    Part 0 also looks at ids and tasks. A hit in a sub-agent is its root's.
    """
    sql = f"""
    WITH hits AS (
        SELECT transcript_id, nullif(step, 0) AS step, concat(place || ': ', {shown_text.passage(words)}) AS passage
        FROM ({shown_text.texts(part_rows(part), names=part == 0)}) WHERE {shown_text.has(words)}
    )
    SELECT root_id AS transcript_id, first(passage ORDER BY step IS NULL, parent_id IS NOT NULL, step) AS passage,
        min(step) FILTER (parent_id IS NULL) AS step
    FROM hits JOIN transcripts USING (transcript_id) WHERE root_id IN (SELECT transcript_id {_rows(selection)})
    GROUP BY root_id ORDER BY root_id LIMIT $limit
    """
    return [
        replace(hit, passage=without_escapes(hit.passage).replace('\\"', '"').replace("\\n", " "))
        for hit in store.structs(Hit, sql, limit=limit)
    ]


@remembered
def tool_names(store: Store) -> list[str]:
    return store.column("SELECT DISTINCT tool FROM tool_calls ORDER BY tool")


@remembered
def failed_criteria(store: Store, transcript_ids: Sequence[str]) -> dict[str, str]:
    sql = f"""
    SELECT transcript_id, string_agg(DISTINCT criterion, ', ' ORDER BY criterion) {_FAILS}
        AND transcript_id IN (SELECT unnest($ids::TEXT[])) GROUP BY transcript_id
    """
    return store.mapping(sql, ids=transcript_ids)


def _rows(selection: Selection) -> str:
    return f"FROM transcript_totals WHERE {selected(selection, running=True)}"


def glimpse(store: Store, ids: Sequence[str], *, limit: int) -> Frame:
    """The `task`, `opening`, `steps`, `tool_calls` and `score` of the first of these transcripts."""
    sql = """
    SELECT transcript_id, task, opening, steps, tool_calls, score FROM transcript_totals
    WHERE transcript_id IN (SELECT unnest($ids::TEXT[])) ORDER BY run, source, record LIMIT $limit
    """
    rows = store.frame(sql, ids=ids, limit=limit)
    return rows.assign(opening=requests.of_rows(store, rows))


def in_other_runs(store: Store, ids: Sequence[str]) -> dict[str, str]:
    """For each of these transcripts that another run holds too, whole or as it began, that run."""
    # An id and a start name one session however it grows. Without both, only the same content does.
    sql = """
    WITH known AS (
        SELECT transcript_id, run, transcript_id IN (SELECT unnest($ids::TEXT[])) AS is_new,
            (source_id, task, trial, coalesce(source_id || started_at::TEXT, concat(content_hash, model))) AS what
        FROM transcripts WHERE parent_id IS NULL
    )
    SELECT new.transcript_id, min(old.run) FROM (FROM known WHERE is_new) new
    JOIN (FROM known WHERE NOT is_new) old ON old.what IS NOT DISTINCT FROM new.what AND old.run <> new.run GROUP BY ALL
    """
    return store.mapping(sql, ids=ids) if ids else {}

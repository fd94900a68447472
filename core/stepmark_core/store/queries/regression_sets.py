"""The sets of tasks that were exported to be run again, and what they are chosen from."""

from collections.abc import Sequence

from msgspec import Struct

from stepmark_core.model.basis import Basis
from stepmark_core.model.regression_set import RegressionSet
from stepmark_core.model.selection import Selection
from stepmark_core.store import Store
from stepmark_core.store.queries.outcomes import outcomes
from stepmark_core.store.queries.paired_runs import IN_TURN
from stepmark_core.store.queries.selections import selected
from stepmark_core.store.queries.terms import ROOTS, TASK, natural


class Candidate(Struct, frozen=True):
    transcript_id: str
    run: str
    task: str
    failed: bool | None
    fits: bool


def recorded(store: Store) -> list[RegressionSet]:
    """The latest first."""
    return store.structs(RegressionSet, "FROM regression_sets ORDER BY created_at DESC, run")


def tasks_of(store: Store, run: str) -> set[str]:
    return set(store.column(f"SELECT DISTINCT {TASK} FROM {ROOTS} t WHERE run = $run", run=run))


def runs_of(store: Store, selection: Selection) -> list[str]:
    return store.column(f"SELECT DISTINCT run FROM {ROOTS} WHERE {selected(selection)} ORDER BY run")


def candidates(store: Store, pool: Selection, selection: Selection, basis: Basis) -> list[Candidate]:
    """The pool's attempts, by task and then in turn, each with whether it `fits` the selection."""
    sql = f"""
    SELECT transcript_id, run, name AS task, failed, {selected(selection)} AS fits
    FROM (SELECT *, {TASK} AS name FROM ({outcomes(pool, basis)}) t) ORDER BY {natural("name")}, run, {IN_TURN}
    """
    return store.structs(Candidate, sql)


def requests(store: Store, ids: Sequence[str]) -> dict[str, tuple[str | None, str | None]]:
    """Each transcript's first message from the user, and its reference."""
    sql = """
    WITH own AS (FROM transcripts WHERE transcript_id IN (SELECT unnest($ids::TEXT[])))
    SELECT transcript_id, (request, reference) FROM own LEFT JOIN (
        SELECT serial, first(text ORDER BY inherited, step) AS request FROM steps SEMI JOIN own USING (serial)
        WHERE role = 'user' AND kind = 'message' GROUP BY serial
    ) USING (serial)
    """
    return store.mapping(sql, ids=ids)


def came_before(store: Store, run: str, other: str) -> bool:
    """By their recorded times or, if one has none, by when they were loaded."""
    sql = """
    SELECT coalesce(
        min(started_at) FILTER (run = $run) < min(started_at) FILTER (run = $other),
        min(serial) FILTER (run = $run) < min(serial) FILTER (run = $other)
    ) FROM transcripts
    """
    return bool(store.column(sql, run=run, other=other)[0])

"""Finding transcripts and steps for a reader who has no dashboard."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct

from stepmark_core.errors import UsageError
from stepmark_core.model.basis import Basis
from stepmark_core.model.selection import EVERYTHING, Selection
from stepmark_core.store import Store
from stepmark_core.store.engine.store import among
from stepmark_core.store.queries import browsing, shown_text, transcripts
from stepmark_core.store.queries.outcomes import by_graders, outcomes
from stepmark_core.store.queries.selections import selected
from stepmark_core.store.queries.terms import QUOTES, ROOTS, TASK, natural
from stepmark_core.text import excerpt

SHORTEST_PREFIX = 6
CHOICES_LISTED = 8


class Spot(Struct, frozen=True):
    transcript_id: str
    step: int
    """0 for what is in no step."""
    place: str | None
    """Then where it is, such as the reference."""


class Graded(Struct, frozen=True):
    criterion: str
    grader: str
    answered: int
    failed: int
    failed_passes: int
    """The fails of transcripts that have a recorded pass."""


class Failed(Struct, frozen=True):
    transcript_id: str
    run: str
    task: str
    passed: bool | None
    step: int | None
    explanation: str
    quotes: list[dict[str, Any]]


def named(store: Store, name: str, run: str | None = None) -> str:
    """The id of the one transcript that has this id, source id or task, or else whose id starts so."""
    sql = f"""
    SELECT transcript_id, run, trial, CASE
        WHEN transcript_id = $name THEN 1 WHEN source_id = $name THEN 2 WHEN task = $name AND parent_id IS NULL THEN 3
        WHEN len($name) >= {SHORTEST_PREFIX} AND starts_with(transcript_id, $name) THEN 4
    END AS rank FROM transcripts
    WHERE rank IS NOT NULL AND run = coalesce($run, run) QUALIFY rank = min(rank) OVER () ORDER BY run, trial, serial
    """
    if len(found := store.cells(sql, name=name, run=run)) == 1:
        return str(found[0][0])
    if not found:
        raise UsageError(
            f"No transcript{f' of {run}' if run else ''} has the id or the task {excerpt(name, 80)!r}. "
            "A search gives ids."
        )
    listed = (f"{id_} ({own}{'' if trial is None else f', trial {trial}'})" for id_, own, trial, _ in found)
    more = f", and {len(found) - CHOICES_LISTED:,} more" if len(found) > CHOICES_LISTED else ""
    raise UsageError(
        f"{len(found):,} transcripts go by {excerpt(name, 80)!r}. "
        f"Name one by its id: {', '.join([*listed][:CHOICES_LISTED])}{more}."
    )


def attempts(store: Store, ids: Sequence[str]) -> dict[str, str]:
    """Each one's run, task and trial, in words."""
    sql = f"""
    SELECT transcript_id, concat_ws(' · ', run, 'task ' || {TASK}, 'trial ' || trial) FROM transcripts t
    WHERE transcript_id IN (SELECT unnest($ids::TEXT[]))
    """
    return store.mapping(sql, ids=ids)


def below(store: Store, transcript_id: str) -> dict[str, str | None]:
    """Its own sub-agents' source ids, by their transcript ids."""
    sql = "SELECT transcript_id, source_id FROM transcripts WHERE parent_id = $id ORDER BY started_at, serial"
    return store.mapping(sql, id=transcript_id)


def spots(store: Store, selection: Selection, words: str) -> list[Spot]:
    """Every step with these words. Each transcript comes once before any comes twice.

    It reads a part of the workspace at a time, so that other processes get their turns.
    """
    found: set[tuple[Any, ...]] = set()
    for part in range(browsing.search_parts(store)):
        rows = browsing.part_rows(part)
        sql = f"""
        SELECT DISTINCT serial, step = 0, step, coalesce(place, ''), transcript_id
        FROM ({shown_text.texts(rows, names=False)}) JOIN (SELECT transcript_id, serial FROM transcripts)
        USING (transcript_id) WHERE {shown_text.has(words)} AND {selected(selection, running=True)}
        """
        found.update(store.cells(sql))
    turns: dict[str, int] = {}
    ranked = []
    for *_, step, place, id_ in sorted(found):
        turns[id_] = turns.get(id_, 0) + 1
        ranked.append((turns[id_], Spot(id_, step, place or None)))
    return [spot for _, spot in sorted(ranked, key=lambda pair: pair[0])]


def texts_at(store: Store, wanted: Sequence[Spot], words: str) -> dict[Spot, tuple[str, str]]:
    """The whole text at each spot, and the words as it spells them."""
    ids = [one.transcript_id for one in wanted]
    rows = among("serial", [one.serial for one in transcripts.outlines(store, ids).values()])
    sql = f"""
    SELECT transcript_id, step, place, text, {shown_text.match(words)} FROM ({shown_text.texts(rows, names=False)})
    SEMI JOIN (SELECT unnest($ids::TEXT[]) AS transcript_id, unnest($steps::INTEGER[]) AS step)
    USING (transcript_id, step) WHERE {shown_text.has(words)} ORDER BY text
    """
    cells = store.cells(sql, ids=ids, steps=[one.step for one in wanted])
    return {Spot(id_, step, place): (text, match) for id_, step, place, text, match in cells}


def graded(store: Store, selection: Selection, criterion: str) -> list[Graded]:
    """How many transcripts each grader passed or failed. A failed step fails its transcript."""
    sql = f"""
    SELECT $criterion AS criterion, grader, count(failed) AS answered, count(*) FILTER (failed) AS failed,
        count(*) FILTER (failed AND passed) AS failed_passes
    FROM ({by_graders(criterion)}) JOIN {ROOTS} USING (transcript_id) WHERE {selected(selection)}
    GROUP BY grader HAVING answered > 0 ORDER BY answered DESC, min(seq)
    """
    return store.structs(Graded, sql, criterion=criterion)


def failed(store: Store, selection: Selection, criterion: str, grader: str) -> list[Failed]:
    """Each transcript's first fail by one grader."""
    sql = f"""
    SELECT transcript_id, run, {TASK} AS task, passed, step, explanation, {QUOTES} AS quotes
    FROM independent_verdicts JOIN {ROOTS} t USING (transcript_id)
    WHERE criterion = $criterion AND grader = $grader AND verdict = 'fail' AND {selected(selection)}
    QUALIFY row_number() OVER (PARTITION BY transcript_id ORDER BY step) = 1
    ORDER BY run, {natural(TASK)}, trial, serial
    """
    return store.structs(Failed, sql, criterion=criterion, grader=grader)


def contents(store: Store, ids: Iterable[str]) -> dict[str, str]:
    """The content hashes of those of these ids that exist."""
    sql = """
    SELECT transcript_id, content_hash FROM transcripts WHERE transcript_id IN (SELECT unnest(string_split($ids, ' ')))
    """
    return store.mapping(sql, ids=" ".join(ids))


def small_runs(store: Store, selection: Selection, *, most: int) -> list[str]:
    """The selection's runs, the latest loaded first, for as long as they hold at most so many transcripts in all."""
    sql = f"""
    SELECT run FROM {ROOTS} GROUP BY run HAVING bool_or({selected(selection)})
    QUALIFY sum(count(*)) OVER (ORDER BY max(serial) DESC) <= $most
    """
    return store.column(sql, most=most)


def undiagnosed_runs(store: Store, selection: Selection, basis: Basis, *, most: int) -> list[str]:
    """Those of the `small_runs` that have failures, and no diagnosis on this criterion."""
    sql = f"""
    SELECT run FROM ({outcomes(EVERYTHING.with_retried, basis)}) WHERE list_contains($runs::TEXT[], run) GROUP BY run
    HAVING bool_or(failed)
        AND NOT bool_or(transcript_id IN (SELECT transcript_id FROM diagnoses WHERE criterion = $criterion))
    ORDER BY min(serial)
    """
    return store.column(sql, runs=small_runs(store, selection, most=most), criterion=basis.criterion)


def dashboards(store: Store) -> list[tuple[str, int, float]]:
    """The address, process and start of each that was started on this file, and not on one that it is a copy of."""
    sql = "SELECT address, pid, started FROM dashboards WHERE workspace = $path"
    return store.cells(sql, path=str(store.path.resolve()))

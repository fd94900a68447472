"""Open questions, what has been read for them, and their findings."""

from typing import Any

import msgspec

from stepmark_core.model.criterion import Criterion
from stepmark_core.model.finding import Finding, Marked
from stepmark_core.model.label import MARKED
from stepmark_core.model.selection import EVERYTHING, Selection
from stepmark_core.store import Frame, Store
from stepmark_core.store.engine.remembering import remembered
from stepmark_core.store.queries.selections import selected
from stepmark_core.store.queries.terms import NAME, ROOTS, TASK, literal
from stepmark_core.store.queries.verdicts import Answer


class _Found(Answer, frozen=True):
    transcript_id: str
    name: str
    run: str
    cause: str | None
    is_sorted: bool
    label: str | None
    reason: str | None


@remembered
def asked(store: Store) -> dict[str, Criterion]:
    """The latest first."""
    sql = "SELECT definition FROM current_criteria SEMI JOIN questions USING (criterion) ORDER BY seq DESC"
    return {one.id: one for one in (msgspec.json.decode(text, type=Criterion) for text in store.column(sql))}


@remembered
def tracked(store: Store) -> list[str]:
    return store.column("SELECT criterion FROM questions WHERE is_tracked ORDER BY criterion")


@remembered
def reader(store: Store, question: str) -> str | None:
    """The grader that has read most for a question, under its present wording if any has."""
    sql = """
    SELECT grader FROM verdicts v JOIN questions q USING (criterion)
    WHERE criterion = $id AND mode <> 'self_review' AND verdict IS NOT NULL AND NOT stale GROUP BY grader
    ORDER BY count(DISTINCT transcript_id) FILTER (v.criterion_version = q.criterion_version) DESC,
        count(DISTINCT transcript_id) DESC, min(v.seq)
    """
    return next(iter(store.column(sql, id=question)), None)


def _answers(question: Criterion, grader: str | None) -> str:
    """A query for one grader's verdicts under this wording, whether or not it is the saved one."""
    return f"""
    FROM verdicts WHERE criterion = {literal(question.id)} AND grader = {literal(grader or "")} AND repeat = 1
        AND NOT stale AND coalesce(criterion_version = {literal(question.version)}, true)
    QUALIFY row_number() OVER (PARTITION BY transcript_id ORDER BY verdict IS NOT NULL DESC, seq DESC) = 1
    """


def _labels(question: Criterion) -> str:
    return f"""
    SELECT transcript_id, verdict AS label, note AS reason FROM settled_labels
    WHERE criterion = {literal(question.id)} AND verdict IN ('pass', 'fail')
    """


def in_turn(store: Store, selection: Selection, *, limit: int | None) -> list[str]:
    """The order in which transcripts are read. Ids are hashes, so the first of them are a random sample."""
    sql = f"SELECT transcript_id FROM {ROOTS} WHERE {selected(selection)} ORDER BY 1 LIMIT $limit"
    return store.column(sql, limit=limit)


def read(store: Store, question: Criterion, grader: str | None, selection: Selection) -> Frame:
    """Each `transcript_id` that was read, with its task's `cluster` and its `verdict`, which is missing if unscored.

    It `is_drawn` if all that come before it in turn were read too. Those are a random sample, however the others came
    to be read. A monitor draws a sample of its own from what arrives. That, and those read in turn among the rest, have
    a `weight`.
    """
    results = f"(FROM monitor_results WHERE criterion = {literal(question.id)})"
    sql = f"""
    WITH own AS (
        SELECT transcript_id, hash({TASK}) AS cluster, verdict, v.seq IS NOT NULL AS is_read, chance
        FROM {ROOTS} t LEFT JOIN ({_answers(question, grader)}) v USING (transcript_id) LEFT JOIN (
            SELECT transcript_id, max(chance) AS chance FROM monitored SEMI JOIN {results} USING (monitor) GROUP BY ALL
        ) USING (transcript_id) WHERE {selected(selection)}
    )
    SELECT transcript_id, cluster, verdict,
        coalesce(transcript_id < (SELECT min(transcript_id) FROM own WHERE NOT is_read), true) AS is_drawn,
        CASE WHEN chance IS NULL THEN CASE WHEN coalesce(
            transcript_id < (SELECT min(transcript_id) FROM own WHERE NOT is_read AND chance IS NULL), true
        ) THEN 1 END WHEN transcript_id IN (SELECT transcript_id FROM {results}) THEN round(1 / chance, 2) END AS weight
    FROM own WHERE is_read ORDER BY transcript_id
    """
    return store.frame(sql)


def findings(
    store: Store, question: Criterion, grader: str | None, selection: Selection = EVERYTHING
) -> list[Finding]:
    """In the order of their ids, which is one of chance."""
    sql = f"""
    SELECT {", ".join(f"v.{name}" for name in Answer.__struct_fields__)},
        transcript_id, {NAME} AS name, run, cause, coalesce(is_sorted, false) AS is_sorted, label, reason
    FROM ({_answers(question, grader)}) v JOIN {ROOTS} t USING (transcript_id)
    LEFT JOIN (
        SELECT transcript_id, cause, is_sorted FROM current_diagnoses WHERE criterion = {literal(question.id)}
    ) USING (transcript_id) LEFT JOIN ({_labels(question)}) USING (transcript_id)
    WHERE verdict = 'fail' AND {selected(selection)} ORDER BY transcript_id
    """
    return list(map(_finding, store.structs(_Found, sql)))


def _finding(row: _Found) -> Finding:
    quotes = row.scored().quotes
    first = next((one for one in quotes if one.found), None)
    same: dict[str, Any] = {
        name: getattr(row, name) for name in ("transcript_id", "name", "run", "is_sorted", "label", "reason")
    }
    return Finding(
        **same,
        sentence=row.explanation,
        step=first.step if first else None,
        agent=first.agent if first else None,
        quotes=quotes,
        group=row.cause,
    )


def marked(store: Store, question: Criterion, grader: str | None) -> list[Marked]:
    """Those whose findings were marked. An audit's other labels are left out, so no wording is tuned on them."""
    sql = f"""
    SELECT transcript_id, label, reason, verdict, explanation AS sentence
    FROM ({_labels(question)}) SEMI JOIN transcripts USING (transcript_id)
    LEFT JOIN ({_answers(question, grader)}) USING (transcript_id)
    WHERE transcript_id IN (SELECT transcript_id FROM labels WHERE criterion = $id AND picked = $picked)
    ORDER BY transcript_id
    """
    return store.structs(Marked, sql, id=question.id, picked=MARKED)

"""Verdicts as counts. `cluster` stands for a task, the unit that intervals resample."""

from collections.abc import Sequence

from msgspec import Struct

from stepmark_core.model.criterion import SUCCESS_CRITERION, Level
from stepmark_core.model.selection import Selection
from stepmark_core.store import Frame, Store
from stepmark_core.store.engine.remembering import remembered
from stepmark_core.store.queries.labelled_items import (
    LABELLED,
    on_criteria,
    sampling_audits,
    strata_by_criterion,
)
from stepmark_core.store.queries.selections import selected
from stepmark_core.store.queries.terms import ITEM, ITEM_TASK, LEVEL, NAME, UNGRADED, UNKNOWN, UNSCORED

UNAUDITED, ELSEWHERE = 0, 1
"""The strata of transcripts that no audit was drawn from, and of items that have no transcript here."""

_CLUSTER = f"hash({ITEM_TASK})"
_OWN = "(FROM first_verdicts WHERE criterion = $criterion AND grader = $grader) v"
_WITH_TRANSCRIPTS = f"{_OWN} LEFT JOIN transcripts t USING (transcript_id)"


class Grading(Struct, frozen=True):
    """One grader's verdicts on one criterion, under its current wording."""

    criterion: str
    grader: str
    level: Level
    modes: list[str]
    self_review: bool
    models: list[str]
    answers: list[str]
    repeats: int

    @property
    def was_made_elsewhere(self) -> bool:
        """Then there is nobody to ask about a new item."""
        return not {"imported", "recorded"}.isdisjoint(self.modes)


class Failure(Struct, frozen=True):
    criterion: str
    grader: str
    transcript_id: str
    name: str
    step: int | None
    explanation: str
    fix: str | None


@remembered
def gradings(store: Store, *, criterion: str | None = None) -> list[Grading]:
    sql = f"""
    SELECT criterion, grader, max(v.level) AS level, list(DISTINCT mode ORDER BY mode) AS modes,
        bool_or(mode = 'self_review') AS self_review,
        coalesce(list(DISTINCT model ORDER BY model) FILTER (model IS NOT NULL), []) AS models,
        coalesce(list(DISTINCT verdict ORDER BY verdict) FILTER (verdict <> 'unknown'), []) AS answers,
        max(repeat) AS repeats
    FROM (
        SELECT DISTINCT criterion, criterion_version, grader, mode, model, verdict, repeat, {LEVEL} AS level
        FROM verdicts WHERE NOT stale AND ($criterion IS NULL OR criterion = $criterion)
    ) v LEFT JOIN current_criteria c USING (criterion)
    WHERE v.criterion_version IS NULL OR v.criterion_version = c.criterion_version
    GROUP BY criterion, grader ORDER BY criterion, self_review, grader
    """
    return store.structs(Grading, sql, criterion=criterion)


def grader_names(store: Store) -> list[str]:
    """Of every grader that has ever given a verdict."""
    return store.column("SELECT DISTINCT grader FROM verdicts")


def _sided(criteria: Sequence[str], selection: Selection) -> str:
    """The verdicts of `$grader` as `v`, each with its `side`, and beside its transcript `t`.

    `side` is 1 for a pass, 0 for a fail, 2 for another answer, or else UNKNOWN or UNSCORED. It is UNGRADED
    for the outcomes that the grader was never asked, in a run where it was asked others.
    """
    return f"""(
        WITH own AS (
            FROM first_verdicts WHERE {on_criteria(criteria)} AND grader = $grader AND {selected(selection)}
        )
        SELECT criterion, transcript_id, step, other_id, cost_usd,
            CASE WHEN verdict IS NULL THEN {UNSCORED} WHEN verdict = 'unknown' THEN {UNKNOWN}
                WHEN verdict = 'fail' THEN 0 WHEN verdict = 'pass' THEN 1 ELSE 2 END AS side
        FROM own UNION ALL BY NAME
        SELECT criterion, transcript_id, {UNGRADED} AS side FROM transcripts JOIN (
            SELECT DISTINCT criterion, run FROM own JOIN transcripts USING (transcript_id) WHERE {LEVEL} = 'outcome'
        ) USING (run) ANTI JOIN own USING (criterion, transcript_id) WHERE {selected(selection)}
    ) v LEFT JOIN transcripts t USING (transcript_id)"""


@remembered
def totals(store: Store, criteria: Sequence[str], grader: str, selection: Selection) -> Frame:
    """One grader's verdicts for each `criterion` and `side`, counted in `n`, and their `cost_usd` if any has one."""
    sql = f"""
    SELECT criterion, side, count(*) AS n, sum(v.cost_usd) AS cost_usd
    FROM {_sided(criteria, selection.with_retried)}
    WHERE t.parent_id IS NULL GROUP BY ALL
    """
    return store.frame(sql, grader=grader)


def tally(store: Store, criteria: Sequence[str], grader: str, selection: Selection) -> Frame:
    """The same counts by task too. Only a labelled transcript's rows name their `item`.

    Transcripts share a `stratum` when the same audits could have drawn them.
    """
    sql = f"""
    WITH strata AS ({strata_by_criterion(sampling_audits(criteria, selection))}), middles AS (
        SELECT run, count(output_tokens) = count(*) AS in_tokens,
            median(output_tokens) AS median_tokens, median(steps) AS median_steps
        FROM transcripts WHERE parent_id IS NULL AND {selected(selection)} GROUP BY run
    )
    SELECT criterion, t.run, {_CLUSTER} AS cluster,
        CASE WHEN t.run IS NULL THEN {ELSEWHERE} ELSE coalesce(s.stratum, {UNAUDITED}) END::UBIGINT AS stratum,
        CASE WHEN {LABELLED} THEN {ITEM} END AS item, side,
        coalesce(
            CASE WHEN in_tokens THEN t.output_tokens > median_tokens ELSE t.steps > median_steps END, false
        ) AS long,
        count(*) AS n, count(passed) AS scored, count(*) FILTER (NOT passed) AS score_failed
    FROM {_sided(criteria, selection)}
    LEFT JOIN strata s USING (criterion, transcript_id) LEFT JOIN middles m ON m.run = t.run
    WHERE t.parent_id IS NULL GROUP BY 1, 2, 3, 4, 5, 6, 7
    """
    return store.frame(sql, grader=grader)


def orders(store: Store, criterion: str, grader: str, selection: Selection) -> Frame:
    """For each cluster: pairs answered in `both` orders and the `same` way, and `wins` by the `first` shown."""
    sql = f"""
    SELECT cluster, count(*) FILTER (answers = 2) AS both, count(*) FILTER (answers = 2 AND same) AS same,
        sum(wins)::BIGINT AS wins, sum(first)::BIGINT AS first
    FROM (
        SELECT {_CLUSTER} AS cluster, count(verdict) AS answers, min(verdict) = max(verdict) AS same,
            count(*) FILTER (verdict IN ('a', 'b')) AS wins,
            count(*) FILTER (verdict = shown_order[1]) AS first
        FROM {_WITH_TRANSCRIPTS}
        WHERE {selected(selection)} GROUP BY transcript_id, other_id, cluster
    ) GROUP BY cluster
    """
    return store.frame(sql, criterion=criterion, grader=grader)


def repeats(store: Store, criterion: str, grader: str, selection: Selection) -> Frame:
    """For each cluster, the later repeats, and how many of them gave the first one's answer."""
    sql = f"""
    SELECT count(*) FILTER (verdict = first) AS hits, count(*) AS n
    FROM (
        SELECT *, max(verdict) FILTER (repeat = 1) OVER (PARTITION BY {ITEM}, shown_order) AS first
        FROM current_verdicts WHERE criterion = $criterion AND grader = $grader
    ) v LEFT JOIN transcripts t USING (transcript_id)
    WHERE repeat > 1 AND verdict IS NOT NULL AND first IS NOT NULL AND {selected(selection)} GROUP BY {_CLUSTER}
    """
    return store.frame(sql, criterion=criterion, grader=grader)


def waved_through(store: Store, criterion: str, grader: str, by: str, selection: Selection) -> Frame:
    """For each cluster, the `n` items that `grader` failed and `by` answered, and the `hits` that `by` passed."""
    sql = f"""
    SELECT count(*) FILTER (theirs = 'pass') AS hits, count(*) AS n FROM {_WITH_TRANSCRIPTS}
    JOIN (
        SELECT {ITEM} AS item, verdict AS theirs FROM first_verdicts
        WHERE criterion = $criterion AND grader = $by AND verdict IS NOT NULL
    ) ON item = {ITEM}
    WHERE verdict = 'fail' AND {selected(selection)} GROUP BY {_CLUSTER}
    """
    return store.frame(sql, criterion=criterion, grader=grader, by=by)


def failures(store: Store, criterion: str, grader: str, selection: Selection, *, limit: int) -> list[Failure]:
    sql = f"""
    SELECT criterion, grader, transcript_id, {NAME} AS name, step, explanation, fix FROM {_WITH_TRANSCRIPTS}
    WHERE verdict = 'fail' AND {selected(selection)} ORDER BY fix IS NULL, name, step LIMIT $limit
    """
    return store.structs(Failure, sql, criterion=criterion, grader=grader, limit=limit)


def suspects(store: Store, criteria: Sequence[str], selection: Selection, *, kind: str) -> list[str]:
    """Transcripts with an independent verdict that is `unknown`, a `split_panel` or `against_score`.

    The surest verdicts come first: where one of those is wrong, most is learnt.
    """
    sql = f"""
    SELECT transcript_id FROM independent_verdicts JOIN transcripts USING (transcript_id)
    WHERE list_contains($criteria::TEXT[], criterion) AND {selected(selection)}
        AND CASE $kind
            WHEN 'unknown' THEN verdict = 'unknown'
            WHEN 'split_panel' THEN (details ->> 'to_review') = 'true'
            ELSE step IS NULL AND criterion = $success
                AND verdict = CASE passed WHEN true THEN 'fail' WHEN false THEN 'pass' END
        END
    GROUP BY transcript_id ORDER BY count(*) DESC, max(confidence) DESC, transcript_id
    """
    return store.column(sql, criteria=list(criteria), kind=kind, success=SUCCESS_CRITERION)


def unsure(
    store: Store, criterion: str, grader: str, selection: Selection, *, below: float
) -> list[tuple[float, str]]:
    """Each transcript's lowest confidence, where that is below a threshold, and its id."""
    sql = f"""
    SELECT (min(confidence), transcript_id) FROM {_OWN} JOIN transcripts USING (transcript_id)
    WHERE confidence < $below AND verdict <> 'unknown' AND {selected(selection)} GROUP BY transcript_id
    """
    return store.column(sql, criterion=criterion, grader=grader, below=below)

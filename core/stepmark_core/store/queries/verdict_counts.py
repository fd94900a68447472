"""What calibration reads: labelled items in full, and everything else as counts.

`item` is one key for what is judged. `cluster` stands for its task, the unit that intervals resample.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from stepmark_core.store.engine.store import Row, Store
from stepmark_core.store.queries.summaries import GROUP_COLUMNS, Grouping

if TYPE_CHECKING:
    import pandas as pd

UNAUDITED, ELSEWHERE = 0, 1
"""The strata of transcripts that no audit was drawn from, and of items that have no transcript here."""

_ITEM = "concat(transcript_id, chr(10), step, chr(10), other_id)"
_CLUSTER = "CASE WHEN t.task IS NULL THEN hash(transcript_id, other_id) ELSE hash(t.task) END"
_NAME = "coalesce(t.source_id, t.task || coalesce(', trial ' || t.trial, ''), transcript_id)"
_IN_RUN = "($run IS NULL OR t.run = $run)"
_LABELLED = "transcript_id IN (SELECT transcript_id FROM labels WHERE criterion = $criterion)"
_OWN = "SELECT * FROM current_verdicts WHERE criterion = $criterion AND grader = $grader"


def gradings(store: Store, *, criterion: str | None = None) -> list[Row]:
    """Each criterion and grader that has verdicts under the current wording."""
    return store.rows(
        """
        SELECT criterion, grader,
            CASE WHEN bool_or(paired) THEN 'pair' WHEN bool_or(stepped) THEN 'step' ELSE 'outcome' END AS level,
            list(DISTINCT mode ORDER BY mode) AS modes,
            bool_or(mode = 'self_review') AS self_review,
            coalesce(list(DISTINCT model ORDER BY model) FILTER (model IS NOT NULL), []) AS models,
            coalesce(list(DISTINCT verdict ORDER BY verdict) FILTER (verdict <> 'unknown'), []) AS answers,
            max(repeat) AS repeats
        FROM (
            SELECT DISTINCT criterion, criterion_version, grader, mode, model, verdict, repeat,
                other_id IS NOT NULL AS paired, step IS NOT NULL AS stepped
            FROM verdicts WHERE NOT stale AND ($criterion IS NULL OR criterion = $criterion)
        ) v LEFT JOIN current_criteria c USING (criterion)
        WHERE v.criterion_version IS NULL OR v.criterion_version = c.criterion_version
        GROUP BY criterion, grader ORDER BY criterion, self_review, grader
        """,
        criterion=criterion,
    )


def labels(store: Store, criterion: str) -> "pd.DataFrame":
    """Current labels, oldest first. How an item was picked outlives the label that recorded it."""
    return store.frame(
        f"""
        SELECT item, transcript_id, step, other_id, {_CLUSTER} AS cluster, t.run, t.model, t.task,
            {_NAME} AS name,
            reviewer, kind, verdict AS label, blind, deferred, note, criterion_version, first_picked, audited
        FROM (SELECT *, {_ITEM} AS item FROM current_labels WHERE criterion = $criterion) l
        JOIN (
            SELECT {_ITEM} AS item, arg_min(picked, seq) AS first_picked, count(audit_id) > 0 AS audited
            FROM labels WHERE criterion = $criterion GROUP BY ALL
        ) USING (item)
        LEFT JOIN transcripts t USING (transcript_id) ORDER BY seq
        """,
        criterion=criterion,
    )


def drawn_samples(store: Store, criterion: str) -> list[Row]:
    """The sample of each seeded audit that has labels on a criterion, and which of it was `answered` there."""
    return store.rows(
        """
        SELECT audit_id, len(population) AS drawn_from, population[:size] AS sample, answered,
            list_has_all((
                SELECT list(transcript_id) FROM current_labels WHERE criterion = $criterion AND NOT deferred
            ), population[:size]) AS complete
        FROM audits JOIN (
            SELECT audit_id, list(DISTINCT transcript_id) AS answered FROM labels
            WHERE criterion = $criterion AND verdict IS NOT NULL GROUP BY audit_id
        ) USING (audit_id) WHERE seed IS NOT NULL ORDER BY audit_id
        """,
        criterion=criterion,
    )


def census_runs(store: Store, criterion: str) -> list[str]:
    """The runs in which every graded item has a label, so that it does not matter how each was picked."""
    return store.column(
        f"""
        SELECT run FROM (SELECT transcript_id, {_ITEM} AS item FROM current_verdicts WHERE criterion = $criterion)
        JOIN transcripts USING (transcript_id) GROUP BY run
        HAVING bool_and(item IN (SELECT {_ITEM} FROM current_labels WHERE criterion = $criterion AND NOT deferred))
        """,
        criterion=criterion,
    )


def labelled_verdicts(store: Store, criterion: str, *, run: str | None = None) -> "pd.DataFrame":
    """Every grader's verdicts on labelled transcripts, under each `version` of the wording, oldest first."""
    return store.frame(
        f"""
        SELECT {_ITEM} AS item, transcript_id, step, grader, shown_order, verdict, confidence, v.cost_usd,
            explanation, quotes, coalesce(v.criterion_version, c.criterion_version) AS version,
            version IS NOT DISTINCT FROM c.criterion_version AS current
        FROM verdicts v LEFT JOIN current_criteria c USING (criterion) LEFT JOIN transcripts t USING (transcript_id)
        WHERE criterion = $criterion AND NOT stale AND repeat = 1 AND {_LABELLED} AND {_IN_RUN}
        QUALIFY row_number() OVER (
            PARTITION BY item, grader, shown_order, version ORDER BY verdict IS NOT NULL DESC, v.seq DESC
        ) = 1
        ORDER BY v.seq
        """,
        criterion=criterion,
        run=run,
    )


def tally(
    store: Store, criterion: str, grader: str, *, run: str | None = None, by: Grouping = "run"
) -> "pd.DataFrame":
    """One grader's verdicts, counted in `n`. Only a labelled transcript's rows name their `item`.

    `side` is 1 for a pass, 0 for a fail, 2 for another answer, -1 for unknown and -2 for unscored.
    Transcripts share a `stratum` when the same audits could have drawn them.
    """
    column = GROUP_COLUMNS[by]
    return store.frame(
        f"""
        WITH strata AS (
            SELECT transcript_id, bit_xor(hash(audit_id)) AS stratum FROM (
                SELECT audit_id, unnest(population) AS transcript_id FROM audits WHERE audit_id IN (
                    SELECT audit_id FROM labels WHERE criterion = $criterion AND verdict IS NOT NULL
                )
            ) GROUP BY transcript_id
        ), middles AS (
            SELECT run, count(output_tokens) = count(*) AS in_tokens,
                median(output_tokens) AS median_tokens, median(steps) AS median_steps
            FROM transcripts WHERE parent_id IS NULL GROUP BY run
        )
        SELECT t.{column} AS part, {_CLUSTER} AS cluster,
            CASE WHEN t.run IS NULL THEN {ELSEWHERE} ELSE coalesce(s.stratum, {UNAUDITED}) END::UBIGINT AS stratum,
            CASE WHEN {_LABELLED} THEN {_ITEM} END AS item,
            CASE WHEN verdict IS NULL THEN -2 WHEN verdict = 'unknown' THEN -1
                WHEN verdict = 'fail' THEN 0 WHEN verdict = 'pass' THEN 1 ELSE 2 END AS side,
            coalesce(
                CASE WHEN in_tokens THEN t.output_tokens > median_tokens ELSE t.steps > median_steps END, false
            ) AS long,
            count(*) AS n, count(score) AS scored, count(*) FILTER (score <> 1) AS score_failed,
            sum(v.cost_usd) AS cost_usd, count(v.cost_usd) AS priced
        FROM ({_OWN} AND repeat = 1) v LEFT JOIN transcripts t USING (transcript_id)
        LEFT JOIN strata s USING (transcript_id) LEFT JOIN middles m ON m.run = t.run
        WHERE {_IN_RUN} AND t.parent_id IS NULL GROUP BY 1, 2, 3, 4, 5, 6
        """,
        criterion=criterion,
        grader=grader,
        run=run,
    )


def scores(store: Store, *, run: str | None, by: Grouping) -> "pd.DataFrame":
    """Recorded scores, counted for each `part` and cluster."""
    column = GROUP_COLUMNS[by]
    return store.frame(
        f"""
        SELECT {column} AS part, hash(task IS NULL, coalesce(task, transcript_id)) AS cluster,
            count(*) FILTER (score = 1) AS hits, count(*) AS n
        FROM transcripts t WHERE parent_id IS NULL AND score IS NOT NULL AND {_IN_RUN} GROUP BY ALL
        """,
        run=run,
    )


def tool_errors(store: Store, *, run: str | None) -> "pd.DataFrame":
    return store.frame(
        f"""
        SELECT sum(tool_errors_marked + tool_errors_inferred)::BIGINT AS hits, sum(tool_calls)::BIGINT AS n
        FROM transcripts t WHERE {_IN_RUN} GROUP BY task IS NULL, coalesce(task, root_id)
        """,
        run=run,
    )


def orders(store: Store, criterion: str, grader: str, *, run: str | None) -> "pd.DataFrame":
    """For each cluster: pairs answered in `both` orders and the `same` way, and `wins` by the `first` shown."""
    return store.frame(
        f"""
        SELECT cluster, count(*) FILTER (answers = 2) AS both, count(*) FILTER (answers = 2 AND same) AS same,
            sum(wins)::BIGINT AS wins, sum(first)::BIGINT AS first
        FROM (
            SELECT {_CLUSTER} AS cluster, count(verdict) AS answers, min(verdict) = max(verdict) AS same,
                count(*) FILTER (verdict IN ('a', 'b')) AS wins,
                count(*) FILTER (verdict = shown_order[1]) AS first
            FROM ({_OWN} AND repeat = 1) v LEFT JOIN transcripts t USING (transcript_id)
            WHERE {_IN_RUN} GROUP BY transcript_id, other_id, t.task
        ) GROUP BY cluster
        """,
        criterion=criterion,
        grader=grader,
        run=run,
    )


def repeats(store: Store, criterion: str, grader: str, *, run: str | None) -> "pd.DataFrame":
    """For each cluster, the later repeats, and how many of them gave the first one's answer."""
    return store.frame(
        f"""
        SELECT count(*) FILTER (verdict = first) AS hits, count(*) AS n
        FROM (
            SELECT *, max(verdict) FILTER (repeat = 1) OVER (PARTITION BY {_ITEM}, shown_order) AS first
            FROM ({_OWN})
        ) v LEFT JOIN transcripts t USING (transcript_id)
        WHERE repeat > 1 AND verdict IS NOT NULL AND first IS NOT NULL AND {_IN_RUN} GROUP BY {_CLUSTER}
        """,
        criterion=criterion,
        grader=grader,
        run=run,
    )


def waved_through(store: Store, criterion: str, grader: str, by: str, *, run: str | None) -> "pd.DataFrame":
    """For each cluster, the items that `grader` failed and `by` answered, and how many of them `by` passed."""
    return store.frame(
        f"""
        SELECT count(*) FILTER (theirs = 'pass') AS hits, count(*) AS n
        FROM (SELECT *, {_ITEM} AS item FROM ({_OWN} AND repeat = 1 AND verdict = 'fail')) v
        JOIN (
            SELECT {_ITEM} AS item, verdict AS theirs FROM current_verdicts
            WHERE criterion = $criterion AND grader = $by AND repeat = 1 AND verdict IS NOT NULL
        ) USING (item)
        LEFT JOIN transcripts t USING (transcript_id) WHERE {_IN_RUN} GROUP BY {_CLUSTER}
        """,
        criterion=criterion,
        grader=grader,
        by=by,
        run=run,
    )


def gradable(store: Store, *, run: str | None) -> Row:
    """How many items there are to grade, by level."""
    return store.rows(
        f"""
        SELECT count(*) AS outcome, coalesce(sum(agent_steps), 0)::BIGINT AS step, 0 AS pair
        FROM transcripts t WHERE parent_id IS NULL AND {_IN_RUN}
        """,
        run=run,
    )[0]


def failures(store: Store, criterion: str, grader: str, *, run: str | None, limit: int) -> list[Row]:
    return store.rows(
        f"""
        SELECT criterion, grader, transcript_id, {_NAME} AS name,
            step, explanation, fix
        FROM ({_OWN} AND repeat = 1 AND verdict = 'fail') v LEFT JOIN transcripts t USING (transcript_id)
        WHERE {_IN_RUN} ORDER BY fix IS NULL, name, step LIMIT $limit
        """,
        criterion=criterion,
        grader=grader,
        run=run,
        limit=limit,
    )


def suspects(store: Store, criteria: Sequence[str], *, run: str | None, kind: str) -> list[str]:
    """Transcripts with an independent verdict that is `unknown`, a `split_panel` or `against_score`.

    The surest verdicts come first: where one of those is wrong, most is learnt.
    """
    return store.column(
        f"""
        SELECT transcript_id FROM current_verdicts v JOIN transcripts t USING (transcript_id)
        WHERE list_contains($criteria::TEXT[], criterion) AND repeat = 1 AND mode <> 'self_review' AND {_IN_RUN}
            AND CASE $kind
                WHEN 'unknown' THEN verdict = 'unknown'
                WHEN 'split_panel' THEN (details ->> 'to_review') = 'true'
                ELSE step IS NULL AND verdict = CASE WHEN score = 1 THEN 'fail' WHEN score <> 1 THEN 'pass' END
            END
        GROUP BY transcript_id ORDER BY count(*) DESC, max(confidence) DESC, transcript_id
        """,
        criteria=list(criteria),
        run=run,
        kind=kind,
    )


def unsure(store: Store, criterion: str, grader: str, *, run: str | None, below: float) -> list[Row]:
    """Each transcript's lowest confidence, where that is below a threshold."""
    return store.rows(
        f"""
        SELECT transcript_id, min(confidence) AS confidence
        FROM ({_OWN} AND repeat = 1) v JOIN transcripts t USING (transcript_id)
        WHERE confidence < $below AND verdict <> 'unknown' AND {_IN_RUN} GROUP BY transcript_id
        """,
        criterion=criterion,
        grader=grader,
        run=run,
        below=below,
    )

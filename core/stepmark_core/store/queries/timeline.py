"""Transcripts and their verdicts, for a trend. `key` stands for a transcript's id, which is slow to fetch."""

from collections.abc import Sequence

from stepmark_core.model.selection import Selection
from stepmark_core.store import Frame, Store
from stepmark_core.store.queries import runs
from stepmark_core.store.queries.outcomes import outcomes
from stepmark_core.store.queries.selections import selected
from stepmark_core.store.queries.terms import ERRORS_KNOWN, LEVEL, NAME, TASK


def attempts(store: Store, selection: Selection) -> Frame:
    """Each transcript's `key`, its run's `place`, its `day`, its task's `cluster`, its amounts and its diagnosis.

    `scored_pass` is 1, 0 or NaN. `by_rules` is NaN for a transcript that has no diagnosis.
    """
    sql = f"""
    SELECT hash(transcript_id) AS key, place, started_at::DATE AS day, hash({TASK}) AS cluster,
        (score = 1)::DOUBLE AS scored_pass,
        CASE WHEN {ERRORS_KNOWN} THEN tool_errors_marked + tool_errors_inferred END::DOUBLE AS tool_errors,
        input_tokens::DOUBLE AS input_tokens, output_tokens::DOUBLE AS output_tokens, cost_usd,
        cause, (diagnosed_by = 'rules')::DOUBLE AS by_rules
    FROM transcript_totals t JOIN ({runs.places(selection)}) USING (run)
    LEFT JOIN current_diagnoses USING (transcript_id) WHERE {selected(selection)}
    """
    return store.frame(sql)


def verdicts(store: Store, criterion: str, grader: str | None) -> Frame:
    """Independent graders' answers on outcomes under every wording, since old runs are seldom graded again.

    `passed` is NaN for unknown. `wording` rises with each change of the criterion's `version`.
    """
    sql = f"""
    SELECT key, grader, model, version, coalesce(wording, 0) AS wording,
        CASE verdict WHEN 'pass' THEN 1 WHEN 'fail' THEN 0 END::DOUBLE AS passed
    FROM (
        SELECT hash(transcript_id) AS key, grader, coalesce(v.criterion_version, c.criterion_version) AS version,
            arg_max(verdict, v.seq) AS verdict, arg_max_null(model, v.seq) AS model
        FROM verdicts v LEFT JOIN current_criteria c USING (criterion)
        WHERE criterion = $criterion AND ($grader IS NULL OR grader = $grader) AND {LEVEL} = 'outcome'
            AND NOT stale AND repeat = 1 AND mode <> 'self_review' AND verdict IN ('pass', 'fail', 'unknown')
        GROUP BY 1, 2, 3
    ) LEFT JOIN (
        SELECT criterion_version AS version, max(seq) AS wording FROM criteria WHERE criterion = $criterion GROUP BY 1
    ) USING (version)
    """
    return store.frame(sql, criterion=criterion, grader=grader)


def graded_criteria(store: Store) -> list[str]:
    sql = f"""
    SELECT DISTINCT criterion FROM verdicts
    WHERE {LEVEL} = 'outcome' AND NOT stale AND mode <> 'self_review' AND verdict IN ('pass', 'fail') ORDER BY 1
    """
    return store.column(sql)


def keys(store: Store, ids: Sequence[str]) -> list[int]:
    return store.column("SELECT hash(unnest($ids::TEXT[]))", ids=list(ids))


def latest_failures(store: Store, selection: Selection, criterion: str, *, limit: int) -> dict[str, str]:
    """The name of each cause's latest failure, by its id."""
    sql = f"""
    SELECT transcript_id, {NAME} || ' in ' || run
    FROM ({outcomes(selection)}) JOIN current_diagnoses USING (transcript_id) JOIN transcripts t USING (transcript_id)
    WHERE failed AND step IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY cause ORDER BY started_at DESC NULLS LAST, serial DESC) = 1
    ORDER BY started_at DESC NULLS LAST, serial DESC LIMIT $limit
    """
    return store.mapping(sql, criterion=criterion, limit=limit)

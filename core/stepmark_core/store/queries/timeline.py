"""Transcripts and their verdicts, for a trend. `key` stands for a transcript's id, which is slow to fetch."""

from collections.abc import Sequence

from stepmark_core.model.basis import Basis
from stepmark_core.model.selection import Selection
from stepmark_core.store import Frame, Store
from stepmark_core.store.queries import monitor_results, questions, runs
from stepmark_core.store.queries.outcomes import diagnosed, in_sample, outcomes
from stepmark_core.store.queries.terms import ANY_WORDING, ERRORS_KNOWN, NAME, PARTIAL


def attempts(store: Store, selection: Selection, basis: Basis) -> Frame:
    """Each transcript's `key`, its run's `place`, its `day`, its task's `cluster`, its amounts and its diagnosis.

    `passed` and `scored_pass` are 1, 0 or NaN. `by_rules` is NaN for a transcript that has no diagnosis. A verdict
    counts by its `weight`.
    """
    sql = f"""
    SELECT hash(transcript_id) AS key, serial, place, started_at::DATE AS day, cluster, side, stratum, label,
        coalesce(weight, 1) AS weight,
        (NOT failed)::DOUBLE AS passed, passed::DOUBLE AS scored_pass, score,
        coalesce({PARTIAL}, false) AS is_partial,
        CASE WHEN {ERRORS_KNOWN} THEN tool_errors_marked + tool_errors_inferred END::DOUBLE AS tool_errors,
        input_tokens::DOUBLE AS input_tokens, output_tokens::DOUBLE AS output_tokens, cost_usd,
        cause, (diagnosed_by = 'rules' OR NOT is_sorted)::DOUBLE AS by_rules
    FROM ({outcomes(selection, basis, "transcript_totals", for_rate=True)})
    JOIN ({runs.places(selection)}) USING (run)
    JOIN (SELECT transcript_id, serial FROM transcripts) USING (transcript_id)
    LEFT JOIN {diagnosed(basis)} USING (transcript_id)
    LEFT JOIN {monitor_results.weights(selection, basis)} USING (transcript_id)
    """
    return store.frame(sql)


def verdicts(store: Store, selection: Selection, criterion: str, grader: str | None) -> Frame:
    """Independent graders' answers under every saved wording, since old runs are seldom graded again.

    `passed` is NaN for unknown. `wording` rises with each change of the criterion's `version`.
    """
    own = f"FROM {ANY_WORDING} WHERE criterion = $criterion AND ($grader IS NULL OR grader = $grader)"
    if criterion in questions.asked(store):
        read = f"SELECT DISTINCT transcript_id, grader, version {own}"
        drawn = in_sample(read, selection, criterion, per="grader, version")
        own += f" AND (transcript_id, grader, version) IN ({drawn})"
    sql = f"""
    SELECT key, grader, model, version, coalesce(wording, 0) AS wording, passed::DOUBLE AS passed FROM (
        SELECT hash(transcript_id) AS key, grader, version, max(model) AS model,
            bool_and(verdict = 'pass') FILTER (verdict <> 'unknown') AS passed
        FROM (
            SELECT transcript_id, step, grader, version, arg_max(verdict, seq) AS verdict,
                arg_max_null(model, seq) AS model
            {own} AND other_id IS NULL AND verdict IN ('pass', 'fail', 'unknown') GROUP BY ALL
        ) GROUP BY transcript_id, grader, version
    ) LEFT JOIN (
        SELECT criterion_version AS version, max(seq) AS wording FROM criteria WHERE criterion = $criterion GROUP BY 1
    ) USING (version)
    """
    return store.frame(sql, criterion=criterion, grader=grader)


def keys(store: Store, ids: Sequence[str]) -> list[int]:
    return store.column("SELECT hash(unnest($ids::TEXT[]))", ids=list(ids))


def latest_failures(store: Store, selection: Selection, basis: Basis, *, limit: int) -> dict[str, str]:
    """The name of each cause's latest failure, by its id."""
    sql = f"""
    SELECT transcript_id, {NAME} || ' in ' || run
    FROM ({outcomes(selection, basis)}) t JOIN {diagnosed(basis)} USING (transcript_id)
    WHERE failed AND step IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY cause ORDER BY started_at DESC NULLS LAST, serial DESC) = 1
    ORDER BY started_at DESC NULLS LAST, serial DESC LIMIT $limit
    """
    return store.mapping(sql, limit=limit)

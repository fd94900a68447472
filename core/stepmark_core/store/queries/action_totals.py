"""Coding agents' calls, errors and tokens by action, and how much of their work has been checked."""

from stepmark_core.actions.calls import LEADING
from stepmark_core.model.selection import Selection
from stepmark_core.store import Frame, Store
from stepmark_core.store.engine.remembering import remembered
from stepmark_core.store.queries.selections import selected
from stepmark_core.store.queries.terms import ERRORS_KNOWN, IS_CODING, ROOTS


@remembered
def by_action(store: Store, selection: Selection) -> Frame:
    """A row for each `kind`, most called first, and one whose kind is null for the agent's steps that made no call.

    A call counts once, under the action that leads it. So does a step, with its tokens, however many calls it made.
    """
    sql = f"""
    WITH own AS (SELECT transcript_id FROM transcripts WHERE {IS_CODING} AND {selected(selection, running=True)}),
    calls AS (
        SELECT transcript_id, step, kind, error, {ERRORS_KNOWN} AS is_known
        FROM (FROM actions WHERE leads) JOIN tool_calls USING (transcript_id, step, call)
        SEMI JOIN own USING (transcript_id)
    ), led AS (
        SELECT transcript_id, step, arg_min(kind, list_position($leading, kind)) AS kind FROM calls GROUP BY ALL
    ), by_call AS (
        SELECT kind, count(*) AS calls,
            CASE WHEN bool_or(is_known OR error IS NOT NULL) THEN count(error) END AS errors,
            count(error) FILTER (is_known) / nullif(count(*) FILTER (is_known), 0) AS error_rate
        FROM calls GROUP BY kind
    ), by_step AS (
        SELECT led.kind, count(*) AS steps, sum(input_tokens)::BIGINT AS input_tokens,
            sum(output_tokens)::BIGINT AS output_tokens
        FROM steps SEMI JOIN own USING (transcript_id) LEFT JOIN led USING (transcript_id, step)
        WHERE NOT inherited AND (role = 'agent' OR coalesce(input_tokens, output_tokens) IS NOT NULL) GROUP BY led.kind
    )
    SELECT kind, coalesce(calls, 0) AS calls, errors, error_rate, coalesce(steps, 0) AS steps,
        input_tokens, output_tokens
    FROM by_call FULL JOIN by_step USING (kind) ORDER BY 2 DESC, kind
    """
    return store.frame(sql, leading=list(LEADING))


@remembered
def unchecked(store: Store, selection: Selection, checks: tuple[str, ...]) -> int:
    """How many coding transcripts lack the answer of one of these checks. Unknown is an answer."""
    sql = f"""
    SELECT count(*) FROM {ROOTS} WHERE {IS_CODING} AND {selected(selection)} AND transcript_id NOT IN (
        SELECT transcript_id FROM independent_verdicts WHERE list_contains($checks, criterion) AND judged_by = 'code'
        GROUP BY transcript_id HAVING count(DISTINCT criterion) = len($checks)
    )
    """
    return int(store.column(sql, checks=list(checks))[0])

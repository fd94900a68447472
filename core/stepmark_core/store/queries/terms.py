"""SQL for the terms that many queries share. `t` is a row of `transcripts`, and may be missing.

The rules that people's own queries need too are views: `independent_verdicts` and `settled_labels`.
"""

from datetime import date

from duckdb import ConstantExpression

from stepmark_core.model.transcript import RESULTS_RECORDED

TASK = "coalesce(t.task, t.source_id, t.transcript_id)"
"""Attempts are at the same task when they share `task`, or else a source id."""

ROOTS = "(FROM transcripts WHERE parent_id IS NULL)"
"""The transcripts that count as attempts. A sub-agent is one only when its parent is absent."""

ANY_WORDING = """(
    SELECT v.*, coalesce(v.criterion_version, c.criterion_version) AS version,
        version IS NOT DISTINCT FROM c.criterion_version AS is_current
    FROM verdicts v LEFT JOIN current_criteria c USING (criterion)
    WHERE NOT stale AND repeat = 1 AND mode <> 'self_review'
        AND (v.criterion_version IS NULL OR v.criterion_version IN (SELECT criterion_version FROM criteria))
)"""
"""Independent verdicts under every wording that was ever saved. A wording that was only tried never spoke."""

QUOTES = """[
    {'step': one.step, 'text': one.text, 'found': one.found, 'agent': (details -> 'quoted_agents') ->> (n - 1)}
    FOR one, n IN quotes
]"""
"""A verdict's quotes, each with the `agent` whose step it cites, if that is a sub-agent."""
IS_QUESTION = "criterion IN (SELECT criterion FROM questions)"
"""A question's `fail` is a finding, and is left out wherever failures are counted across criteria."""

IS_CODING = "transcript_id IN (SELECT transcript_id FROM action_passes WHERE is_coding)"

PARTIAL = "round(score, 6) NOT IN (0, 1)"
"""A score that a pass or a fail does not tell in full."""

UNKNOWN, UNSCORED, UNGRADED = -1, -2, -3
"""A verdict's `side` where it is neither 1 for a pass nor 0 for a fail."""

ITEM_TASK = f"coalesce({TASK}, concat_ws(' ', transcript_id, other_id))"
"""The task of a verdict's or a label's item. One that has no transcript here is a task of its own."""

ITEM = "concat(transcript_id, chr(10), step, chr(10), other_id)"
"""One key for what is judged."""

NAME = "coalesce(t.source_id, t.task || coalesce(', trial ' || t.trial, ''), transcript_id)"

HAS_RESULTS = f"""NOT (content_lost OR contains(metadata, '"{RESULTS_RECORDED}": false'))"""
"""On `transcripts`: it has all its tools' results. Parsing every row's JSON would take far longer."""

ERRORS_KNOWN = f"transcript_id NOT IN (SELECT transcript_id FROM transcripts WHERE NOT {HAS_RESULTS})"
"""Where results are missing, a count of no errors says nothing."""

UNANSWERED = f"(result_chars IS NULL AND {ERRORS_KNOWN} AND transcript_id NOT IN (FROM running_transcripts))"
"""On `tool_calls`. A running transcript's call may yet get its result."""

LEVEL = "CASE WHEN other_id IS NOT NULL THEN 'pair' WHEN step IS NOT NULL THEN 'step' ELSE 'outcome' END"

BY_LABELS = """
SELECT transcript_id, criterion, bool_or(verdict = 'fail') AS failed, bool_or(judged_by = 'model') AS by_model
FROM settled_labels JOIN transcripts USING (transcript_id)
WHERE verdict IN ('pass', 'fail') GROUP BY transcript_id, criterion, agent_steps
HAVING failed OR bool_or(step IS NULL) OR count(*) >= agent_steps
"""
"""A failed step fails its transcript, and labels on steps pass it only if every agent step has one."""


def literal(value: str | float | date | None) -> str:
    """Quoted by DuckDB, so that a selection can stand in any query without a parameter of its own."""
    return str(ConstantExpression(str(value)))


def natural(column: str) -> str:
    """A sort key that puts week-2 before week-10."""
    parts = rf"regexp_extract_all(lower({column}), '\d+|\D+')"
    return rf"[CASE WHEN part ~ '\d{{1,20}}' THEN lpad(part, 20, '0') ELSE part END FOR part IN {parts}], {column}"


def tag_key(tag: str) -> str:
    """Tags are the same whatever their letter case, their spaces and dashes, and a plural's s."""
    return rf"regexp_replace(regexp_replace(lower(trim({tag})), '[\s_-]+', ' ', 'g'), '([a-z]{{2}}[^s ])s$', '\1')"

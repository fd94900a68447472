"""Totals for overviews. None of these reads step text."""

from typing import TYPE_CHECKING, Literal

from stepmark_core.stats.pass_at_k import pass_at_k, pass_hat_k
from stepmark_core.store.engine.store import Row, Store
from stepmark_core.store.queries import runs

if TYPE_CHECKING:
    import pandas as pd

Grouping = Literal["run", "model", "task"]
GROUP_COLUMNS: dict[Grouping, str] = {"run": "run", "model": "model", "task": "task"}
"""A column's name cannot be a bound parameter, so it is looked up here."""

_TOTALS = """
count(*) AS transcripts,
coalesce(sum(subagents), 0)::BIGINT AS subagents,
coalesce(sum(steps), 0)::BIGINT AS steps,
coalesce(sum(tool_calls), 0)::BIGINT AS tool_calls,
coalesce(sum(tool_results), 0)::BIGINT AS tool_results,
coalesce(sum(tool_errors_marked), 0)::BIGINT AS tool_errors_marked,
coalesce(sum(tool_errors_inferred), 0)::BIGINT AS tool_errors_inferred,
sum(input_tokens)::BIGINT AS input_tokens,
sum(output_tokens)::BIGINT AS output_tokens,
sum(cache_read_tokens)::BIGINT AS cache_read_tokens,
sum(cache_write_tokens)::BIGINT AS cache_write_tokens,
sum(cost_usd) AS cost_usd,
count(*) - count(cost_usd) AS cost_unknown,
median(runtime_seconds) AS median_runtime_seconds,
count(score) AS scored,
sum((score = 1)::INTEGER)::BIGINT AS passed
"""


def totals(store: Store, *, run: str | None = None) -> Row:
    runs.require(store, run)
    return store.rows(f"SELECT {_TOTALS} FROM transcript_totals WHERE $run IS NULL OR run = $run", run=run)[0]


def stats(store: Store, *, run: str | None = None) -> Row:
    trials = store.rows(
        """
        SELECT count(*) FILTER (score = 1) AS passes, count(*) AS trials FROM transcripts
        WHERE parent_id IS NULL AND score IS NOT NULL AND ($run IS NULL OR run = $run)
        GROUP BY run, coalesce(task, transcript_id)
        """,
        run=run,
    )
    tasks = [(row["passes"], row["trials"]) for row in trials]
    return totals(store, run=run) | {"pass_at_k": pass_at_k(tasks), "pass_hat_k": pass_hat_k(tasks)}


def grouped(store: Store, by: Grouping, *, run: str | None = None) -> "pd.DataFrame":
    runs.require(store, run)
    column = GROUP_COLUMNS[by]
    return store.frame(
        f"""
        SELECT {column}, {_TOTALS} FROM transcript_totals WHERE $run IS NULL OR run = $run
        GROUP BY {column} ORDER BY try_cast({column} AS BIGINT), {column}
        """,
        run=run,
    )


def tools(store: Store, *, run: str | None = None) -> "pd.DataFrame":
    runs.require(store, run)
    return store.frame(
        """
        SELECT tool, count(*) AS tool_calls,
            count(*) FILTER (error = 'marked') AS tool_errors_marked,
            count(*) FILTER (error = 'inferred') AS tool_errors_inferred,
            count(error) / count(*) AS error_rate,
            count(*) FILTER (error_fate = 'recovered') AS recovered,
            count(*) FILTER (error_fate = 'unrecovered') AS unrecovered,
            count(*) FILTER (error_fate = 'claimed_success') AS claimed_success,
            count(*) FILTER (is_repeat) AS repeats,
            count(*) - count(result_chars) AS unanswered,
            median(result_chars) AS median_result_chars,
            median(latency_seconds) AS median_latency_seconds
        FROM tool_calls JOIN transcripts USING (transcript_id) WHERE $run IS NULL OR run = $run
        GROUP BY tool ORDER BY count(*) DESC, tool
        """,
        run=run,
    )


def error_messages(store: Store, *, run: str | None, limit: int) -> "pd.DataFrame":
    return store.frame(
        """
        SELECT tool, error_message, count(*) AS errors, count(DISTINCT root_id) AS transcripts
        FROM tool_calls JOIN transcripts USING (transcript_id)
        WHERE error_message IS NOT NULL AND ($run IS NULL OR run = $run)
        GROUP BY ALL ORDER BY errors DESC, tool, error_message LIMIT $limit
        """,
        run=run,
        limit=limit,
    )


def failures(store: Store, *, run: str | None) -> "pd.DataFrame":
    """For each criterion and grader, how many transcripts it failed, of how many it answered. Most first."""
    return store.frame(
        """
        SELECT criterion, grader, count(*) FILTER (failed) AS failed, count(*) AS answered FROM (
            SELECT criterion, grader, bool_or(verdict = 'fail') AS failed
            FROM current_verdicts JOIN transcripts USING (transcript_id)
            WHERE verdict IN ('pass', 'fail') AND repeat = 1 AND mode <> 'self_review' AND ($run IS NULL OR run = $run)
            GROUP BY criterion, grader, transcript_id
        ) GROUP BY ALL HAVING bool_or(failed) ORDER BY 3 DESC, criterion, grader
        """,
        run=run,
    )


def tags(store: Store, *, run: str | None) -> "pd.DataFrame":
    return store.frame(
        """
        SELECT tag, count(DISTINCT transcript_id) AS transcripts
        FROM (SELECT transcript_id, unnest(tags) AS tag FROM current_labels) JOIN transcripts USING (transcript_id)
        WHERE $run IS NULL OR run = $run GROUP BY tag ORDER BY transcripts DESC, tag
        """,
        run=run,
    )


def choices(store: Store, by: Grouping) -> list[str]:
    column = GROUP_COLUMNS[by]
    return store.column(
        f"""
        SELECT {column} FROM transcripts WHERE {column} IS NOT NULL AND parent_id IS NULL
        GROUP BY {column} ORDER BY try_cast({column} AS BIGINT), {column}
        """
    )


def labelled_criteria(store: Store) -> list[Row]:
    """Each criterion that has labels: how many, and whether they pass and fail whole transcripts."""
    return store.rows(
        """
        SELECT criterion, count(*) AS labels,
            count(step) + count(other_id) = 0 AND bool_or(verdict IN ('pass', 'fail')) AS has_pass_rate
        FROM current_labels WHERE NOT deferred GROUP BY criterion ORDER BY criterion
        """
    )


def sample_runs(store: Store, *, run: str | None = None) -> list[str]:
    """The runs that were read from stepmark's own synthetic samples."""
    return store.column(
        """
        SELECT DISTINCT run FROM sources
        WHERE list_contains(parse_path(source), 'stepmark_samples') AND ($run IS NULL OR run = $run) ORDER BY run
        """,
        run=run,
    )

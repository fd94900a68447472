"""Totals for overviews. None of these reads step text."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from msgspec import Struct

from stepmark_core.model.basis import Basis, ScoreBin
from stepmark_core.model.criterion import Level
from stepmark_core.model.selection import EVERYTHING, Selection
from stepmark_core.stats.pass_at_k import Trials
from stepmark_core.store import Frame
from stepmark_core.store.engine.remembering import remembered
from stepmark_core.store.engine.store import Store
from stepmark_core.store.queries import monitor_results, runs, splits
from stepmark_core.store.queries.outcomes import outcomes
from stepmark_core.store.queries.selections import finished, literals, selected
from stepmark_core.store.queries.splits import Grouping
from stepmark_core.store.queries.terms import ERRORS_KNOWN, IS_QUESTION, PARTIAL, ROOTS, TASK, UNANSWERED

SCORE_BINS = 10
_LABELS = "(SELECT *, NULL::TEXT AS grader FROM settled_labels)"
MOST_GIVEN_AWAY = 50
"""That a larger group all passed is a fact about the agent, which every figure shows."""
T = TypeVar("T")

_TOTALS = f"""
count(*) AS transcripts,
coalesce(sum(subagents), 0)::BIGINT AS subagents,
coalesce(sum(steps), 0)::BIGINT AS steps,
coalesce(sum(tool_calls), 0)::BIGINT AS tool_calls,
coalesce(sum(tool_results), 0)::BIGINT AS tool_results,
coalesce(sum(tool_errors_marked), 0)::BIGINT AS tool_errors_marked,
coalesce(sum(tool_errors_inferred), 0)::BIGINT AS tool_errors_inferred,
coalesce(sum(tool_errors_excused), 0)::BIGINT AS tool_errors_excused,
count(*) FILTER (content_lost) AS content_lost,
coalesce(sum(rejected_turns), 0)::BIGINT AS rejected_turns,
sum(input_tokens)::BIGINT AS input_tokens,
sum(output_tokens)::BIGINT AS output_tokens,
sum(cache_read_tokens)::BIGINT AS cache_read_tokens,
sum(cache_write_tokens)::BIGINT AS cache_write_tokens,
sum(cost_usd) AS cost_usd,
count(*) - count(cost_usd) AS cost_unknown,
median(runtime_seconds) FILTER ({finished()}) AS median_runtime_seconds,
count(score) FILTER ({finished()}) AS scored,
avg(score) FILTER ({finished()}) AS mean_score,
count(*) FILTER (NOT {finished()}) AS running,
count(*) - count(input_tokens) AS input_tokens_unknown,
count(*) - count(output_tokens) AS output_tokens_unknown,
count(*) - count(runtime_seconds) FILTER ({finished()}) AS runtime_unknown,
count(*) FILTER (tool_calls > 0 AND NOT {ERRORS_KNOWN}) AS tool_errors_unknown
"""


class Totals(Struct, frozen=True):
    transcripts: int
    subagents: int
    steps: int
    tool_calls: int
    tool_results: int
    tool_errors_marked: int
    tool_errors_inferred: int
    input_tokens: int | None
    output_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    cost_usd: float | None
    cost_unknown: int
    median_runtime_seconds: float | None
    scored: int
    mean_score: float | None
    running: int
    """Of the transcripts. Their counts so far are in the totals, but not their scores or runtimes."""
    tool_errors_excused: int
    rejected_turns: int
    """Replies that the harness refused as malformed."""
    content_lost: int
    """Of the transcripts. So are the rest, and `cost_unknown`, which count those that a total leaves out."""
    input_tokens_unknown: int
    output_tokens_unknown: int
    runtime_unknown: int
    tool_errors_unknown: int


@remembered
def totals(store: Store, selection: Selection = EVERYTHING) -> Totals:
    sql = f"SELECT {_TOTALS} FROM transcript_totals WHERE {selected(selection, running=True)}"
    return store.structs(Totals, sql)[0]


@remembered
def with_totals(
    store: Store, read: Callable[[Store, Selection], T], selection: Selection
) -> tuple[T, Totals]:
    """For an answer that is shown as a part of the totals. Kept apart, the two could lag by different amounts."""
    return read(store, selection), totals(store, selection)


def trials(store: Store, selection: Selection, basis: Basis) -> Trials:
    """Each run's attempts at a task stand apart."""
    sql = f"""
    SELECT (count(*) FILTER (NOT failed), count(*)) FROM ({outcomes(selection, basis, for_rate=True)})
    WHERE failed IS NOT NULL GROUP BY run, cluster
    """
    return store.column(sql)


def results(store: Store, selection: Selection, basis: Basis, *, by: Grouping = "run") -> Frame:
    """The outcomes, counted in `n` for each `part` and `cluster`, with their `passes`, `decided` and `scored`.

    The `unmarked` are in runs that need a threshold. A `weight` undoes a monitor's uneven sample.
    """
    rows = f"(FROM {splits.parted(by)} WHERE parent_id IS NULL)"
    kept = "side, stratum, label" if basis.is_estimate else "0 AS side"
    sql = f"""
    SELECT part, cluster, {kept}, weight,
        count(*) AS n, count(*) FILTER (NOT failed) AS passes, count(failed) AS decided,
        count(score) AS scored, coalesce(sum(score), 0) AS score_sum, count(*) FILTER ({PARTIAL}) AS partial,
        count(*) FILTER (list_contains({literals(basis.needs_threshold)}, run)) AS unmarked
    FROM {monitor_results.weighed(outcomes(selection, basis, rows, for_rate=True), selection, basis)} GROUP BY ALL
    """
    return store.frame(sql)


@remembered
def given_away(
    store: Store, selection: Selection, basis: Basis, by: Grouping, parts: Sequence[str | None]
) -> list[str]:
    """The transcripts of the small parts in which all have the same result, or one alone has a score."""
    sizes = grouped(store, by, selection)
    few = sizes["part"][sizes["transcripts"] - sizes["running"] <= MOST_GIVEN_AWAY].astype("str").fillna("")
    if not (small := sorted({part or "" for part in parts} & {*few})):
        return []
    rows = f"(FROM {splits.parted(by)} WHERE parent_id IS NULL AND list_contains($parts, coalesce(part, '')))"
    sql = f"""
    SELECT transcript_id FROM ({outcomes(selection, basis, rows)}) WINDOW own AS (PARTITION BY part)
    QUALIFY count(*) OVER own IN (count(*) FILTER (failed) OVER own, count(*) FILTER (NOT failed) OVER own)
        OR count(*) OVER own = 1 AND {basis.kind == "score"} AND score IS NOT NULL
    """
    return store.column(sql, parts=small)


@remembered
def score_distribution(store: Store, selection: Selection) -> list[ScoreBin]:
    """A bin for each score, or if there are many, for each tenth of their range that holds any."""
    sql = f"""
    WITH own AS (SELECT score, count(*) AS n FROM {ROOTS} WHERE score NOT NULL AND {selected(selection)} GROUP BY ALL),
    span AS (SELECT min(score) AS lowest, max(score) - lowest AS width, count(*) <= {SCORE_BINS + 1} AS few FROM own)
    SELECT min(score) AS low, max(score) AS high, sum(n)::BIGINT AS count FROM own, span
    GROUP BY CASE WHEN few THEN score ELSE least(floor((score - lowest) / width * {SCORE_BINS}), {SCORE_BINS - 1}) END
    ORDER BY low
    """
    return store.structs(ScoreBin, sql)


@remembered
def score_ranges(store: Store) -> dict[str, tuple[float, float]]:
    return store.mapping(
        f"SELECT run, (min(score), max(score)) FROM {ROOTS} WHERE score IS NOT NULL GROUP BY run"
    )


@remembered
def pass_marks(store: Store, selection: Selection) -> dict[str, float | None]:
    """The threshold that the user gave each run in which scores decide, or None where full marks pass."""
    sql = f"""
    SELECT DISTINCT run, pass_at FROM {ROOTS} JOIN runs USING (run)
    WHERE passed IS NOT NULL AND harness_passed IS NULL AND {selected(selection)} ORDER BY run
    """
    return store.mapping(sql)


def failed_by_harness(store: Store, selection: Selection) -> tuple[int, int]:
    """How many attempts the harness itself failed, and how many there are."""
    sql = f"SELECT count(*) FILTER (NOT harness_passed), count(*) FROM {ROOTS} WHERE {selected(selection)}"
    failed, attempts = store.cells(sql)[0]
    return failed, attempts


def tool_errors(store: Store, selection: Selection) -> Frame:
    """For each task, the errors as `hits` among `n` calls. Those that lack results are left out."""
    counts = "sum(tool_errors_marked + tool_errors_inferred)::BIGINT AS hits, sum(tool_calls)::BIGINT AS n"
    return store.frame(
        f"SELECT {counts} FROM transcript_totals t WHERE {ERRORS_KNOWN} AND {selected(selection)} GROUP BY {TASK}"
    )


@remembered
def gradable(store: Store, selection: Selection, level: Level) -> int:
    """How many items there are to grade. Pairs depend on the runs that are named, so none is counted."""
    count = {"outcome": "count(*)", "step": "coalesce(sum(agent_steps), 0)", "pair": "0 * count(*)"}[level]
    return int(
        store.column(f"SELECT {count} FROM transcripts WHERE parent_id IS NULL AND {selected(selection)}")[0]
    )


@remembered
def grouped(store: Store, by: Grouping, selection: Selection = EVERYTHING) -> Frame:
    """A row for each `part`, with the fields of `Totals`."""
    sql = f"""
    SELECT part, {_TOTALS} FROM transcript_totals JOIN ({runs.places()}) USING (run)
    JOIN (SELECT transcript_id, part FROM {splits.parted(by)}) USING (transcript_id)
    WHERE {selected(selection, running=True)}
    GROUP BY part ORDER BY {"min(place)" if by == "run" else splits.order(by)}
    """
    return store.frame(sql)


@remembered
def tools(store: Store, selection: Selection = EVERYTHING, *, medians: bool = True) -> Frame:
    """A row for each `tool`, most called first: its calls, its errors and their fates, and its results' medians."""
    middle = "median" if medians else "NULL * count"
    sql = f"""
    SELECT tool, count(*) AS tool_calls,
        count(*) FILTER (error = 'marked') AS tool_errors_marked,
        count(*) FILTER (error = 'inferred') AS tool_errors_inferred,
        count(excuse) AS tool_errors_excused,
        count(error) FILTER ({ERRORS_KNOWN}) / nullif(count(*) FILTER ({ERRORS_KNOWN}), 0) AS error_rate,
        count(*) FILTER (error_fate = 'recovered') AS recovered,
        count(*) FILTER (error_fate = 'unrecovered') AS unrecovered,
        count(*) FILTER (error_fate = 'claimed_success') AS claimed_success,
        count(*) FILTER (is_repeat) AS repeats,
        count(*) FILTER ({UNANSWERED}) AS unanswered,
        {middle}(result_chars) AS median_result_chars,
        {middle}(latency_seconds) AS median_latency_seconds
    FROM tool_calls WHERE NOT inherited AND {selected(selection, running=True)}
    GROUP BY tool ORDER BY count(*) DESC, tool
    """
    return store.frame(sql)


@remembered
def token_spread(store: Store, selection: Selection) -> dict[tuple[int, int], int]:
    """How many transcripts used from one number of tokens up to the next, in steps of 1, 2, 5, 10 and so on."""
    edges = [0, *(first * 10**power for power in range(2, 13) for first in (1, 2, 5))]
    sql = f"""
    SELECT len(list_filter({edges}, lambda edge: edge <= input_tokens + output_tokens)) AS bin, count(*)
    FROM transcript_totals WHERE {selected(selection, running=True)} AND input_tokens + output_tokens >= 0
        AND input_tokens + output_tokens < {edges[-1]}
    GROUP BY bin
    """
    counts = store.mapping(sql)
    bins = range(min(counts), max(counts) + 1) if counts else ()
    return {(edges[at - 1], edges[at]): counts.get(at, 0) for at in bins}


def error_messages(store: Store, selection: Selection, *, limit: int) -> Frame:
    """Each `tool` and `error_message`, with how many `errors` and `transcripts` have it. Most first."""
    sql = f"""
    SELECT tool, error_message, count(*) AS errors, count(DISTINCT root_id) AS transcripts
    FROM tool_calls JOIN transcripts USING (transcript_id)
    WHERE error_message IS NOT NULL AND NOT inherited AND {selected(selection, running=True)}
    GROUP BY ALL ORDER BY errors DESC, tool, error_message LIMIT $limit
    """
    return store.frame(sql, limit=limit)


@remembered
def is_graded(store: Store, selection: Selection) -> bool:
    own = f"independent_verdicts SEMI JOIN {ROOTS} USING (transcript_id)"
    return bool(store.column(f"SELECT 1 FROM {own} WHERE {_judged(selection)} LIMIT 1"))


def _judged(selection: Selection) -> str:
    return f"verdict IN ('pass', 'fail') AND NOT {IS_QUESTION} AND {selected(selection)}"


def failures(store: Store, selection: Selection) -> Frame:
    """For each `criterion` and `grader`, how many transcripts it `failed` of those that it `answered`. Most first.

    A criterion that no grader has answered is counted by its settled labels, and has no grader.
    """
    import pandas as pd

    graded, labelled = (
        _failures(store, selection, "independent_verdicts"),
        _failures(store, selection, _LABELS),
    )
    both = pd.concat([graded, labelled[~labelled["criterion"].isin(graded["criterion"])]])
    return both.sort_values(
        ["failed", "criterion", "grader"], ascending=[False, True, True], ignore_index=True
    )


@remembered
def _failures(store: Store, selection: Selection, answers: str) -> Frame:
    """An outcome has one answer from each grader, so only the others need to be gathered by transcript."""
    own = f"{answers} WHERE {_judged(selection)}"
    sql = f"""
    SELECT criterion, grader, count(*) FILTER (failed) AS failed, count(*) AS answered FROM (
        SELECT transcript_id, criterion, grader, verdict = 'fail' AS failed
        FROM {own} AND criterion NOT IN (FROM by_step)
        UNION ALL
        SELECT transcript_id, criterion, grader, bool_or(verdict = 'fail') FROM {own} AND criterion IN (FROM by_step)
        GROUP BY ALL
    ) SEMI JOIN {ROOTS} USING (transcript_id) GROUP BY criterion, grader
    """
    return store.frame(
        f"WITH by_step AS (SELECT DISTINCT criterion FROM {answers} WHERE step IS NOT NULL) {sql}"
    )


@remembered
def sample_runs(store: Store, selection: Selection) -> list[str]:
    """The selected runs that were read from stepmark's own synthetic samples."""
    synthetic = store.column(
        "SELECT run FROM sources WHERE list_contains(parse_path(source), 'stepmark_samples')"
    )
    return [run for run in runs.names(store, selection) if run in synthetic] if synthetic else []

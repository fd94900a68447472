"""Runs set against each other: their tasks side by side, and their pairs' verdicts. None of this reads step text.

Attempts are at the same task when they share `task`, or else a source id.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from stepmark_core.store.engine.store import Row, Store
from stepmark_core.store.queries import runs

if TYPE_CHECKING:
    import pandas as pd

MEASURES = (
    *("tool_calls", "tool_errors_marked", "tool_errors_inferred"),
    *("input_tokens", "output_tokens", "cost_usd", "runtime_seconds"),
)

PAIR_RESULTS = """
SELECT transcript_id, other_id, criterion, grader,
    count(DISTINCT shown_order) FILTER (verdict IS NOT NULL) = 2 AS both_orders,
    CASE WHEN NOT both_orders OR bool_or(verdict = 'unknown') THEN 'undecided'
        WHEN min(verdict) = max(verdict) THEN min(verdict) ELSE 'inconsistent' END AS result,
    count(*) FILTER (verdict IN ('a', 'b') AND shown_order IS NOT NULL) AS picks,
    count(*) FILTER (verdict = shown_order[1]) AS first_picks
FROM current_verdicts WHERE other_id IS NOT NULL AND repeat = 1 AND mode <> 'self_review'
GROUP BY transcript_id, other_id, criterion, grader
"""
"""A row for each pair, criterion and grader. `result` is `a`, `b` or `tie` only where both orders say so."""

_ATTEMPTS = """
SELECT t.*, coalesce(task, source_id) AS name, CASE WHEN $criterion IS NULL THEN score = 1 ELSE graded END AS passed
FROM transcript_totals t LEFT JOIN (
    SELECT transcript_id, bool_and(verdict = 'pass') AS graded FROM current_verdicts
    WHERE criterion = $criterion AND grader = $grader AND step IS NULL AND other_id IS NULL AND repeat = 1
        AND mode <> 'self_review' AND verdict IN ('pass', 'fail')
    GROUP BY transcript_id
) USING (transcript_id)
WHERE run IN ($a, $b)
"""


def tasks(store: Store, a: str, b: str, *, criterion: str | None, grader: str | None) -> "pd.DataFrame":
    """A row for each task of either run, with `_a` and `_b` columns of its trials, passes and mean measures.

    A pass is the recorded score's, or with a criterion that grader's.
    """
    columns = {
        "trials": "count(*)",
        "scored": "count(passed)",
        "passes": "count_if(passed)",
        **{name: f"avg({name})" for name in MEASURES},
    }
    sides = (
        f"({total} FILTER (run = ${side}))::DOUBLE AS {name}_{side}"
        for side in "ab"
        for name, total in columns.items()
    )
    return store.frame(
        f"""
        FROM (SELECT coalesce(name, transcript_id) AS task, {", ".join(sides)} FROM ({_ATTEMPTS}) GROUP BY 1)
        ORDER BY try_cast(task AS BIGINT), task
        """,
        a=a,
        b=b,
        criterion=criterion,
        grader=grader,
    )


def attempts(
    store: Store, a: str, b: str, task: str, *, criterion: str | None, grader: str | None
) -> list[Row]:
    """Both runs' attempts at one task, in the order in which they are paired."""
    return store.rows(
        f"""
        SELECT * EXCLUDE (started_at) FROM ({_ATTEMPTS}) t WHERE name = $task
        ORDER BY trial, t.started_at, source, record
        """,
        a=a,
        b=b,
        task=task,
        criterion=criterion,
        grader=grader,
    )


def have_scores(store: Store, a: str, b: str) -> bool:
    sql = "SELECT DISTINCT run FROM transcripts WHERE run IN ($a, $b) AND parent_id IS NULL AND score IS NOT NULL"
    return len(store.column(sql, a=a, b=b)) == 2


def gradings(store: Store, a: str, b: str) -> list[Row]:
    """The criteria and independent graders that pass or fail outcomes in both runs, the most used first."""
    return store.rows(
        """
        SELECT criterion, grader FROM current_verdicts JOIN transcripts USING (transcript_id)
        WHERE run IN ($a, $b) AND step IS NULL AND verdict IN ('pass', 'fail') AND mode <> 'self_review'
        GROUP BY criterion, grader HAVING count(DISTINCT run) = 2 ORDER BY count(*) DESC, criterion, grader
        """,
        a=a,
        b=b,
    )


def rivals(store: Store, run: str) -> list[str]:
    """The other runs, those that share most tasks with this one first."""
    return store.column(
        """
        WITH named AS (SELECT DISTINCT run, coalesce(task, source_id) AS name FROM transcripts WHERE parent_id IS NULL)
        SELECT run FROM runs LEFT JOIN (
            SELECT run, count(*) AS shared FROM named
            WHERE name IN (SELECT name FROM named WHERE run = $run) GROUP BY run
        ) USING (run) WHERE run <> $run ORDER BY shared DESC NULLS LAST, run
        """,
        run=run,
    )


def graded_pairs(store: Store) -> "pd.DataFrame":
    """Pair results between runs, counted in `n` for each task. `a` is a win for `run_a`."""
    return store.frame(
        f"""
        SELECT criterion, grader, a.run AS run_a, b.run AS run_b,
            hash(coalesce(a.task, a.source_id, a.transcript_id)) AS cluster, result, count(*) AS n,
            count(*) FILTER (both_orders) AS both_orders,
            count(*) FILTER (picks = 2 AND result = 'inconsistent') AS by_position,
            sum(picks)::BIGINT AS picks, sum(first_picks)::BIGINT AS first_picks
        FROM ({PAIR_RESULTS}) p JOIN transcripts a USING (transcript_id)
        JOIN transcripts b ON b.transcript_id = p.other_id
        WHERE a.run <> b.run GROUP BY 1, 2, 3, 4, 5, 6
        """
    )


def labelled_pair_criteria(store: Store) -> list[str]:
    return store.column("SELECT DISTINCT criterion FROM labels WHERE other_id IS NOT NULL ORDER BY criterion")


def pair_results(store: Store, ids: Sequence[str]) -> list[Row]:
    """The results of the pairs among these transcripts."""
    return store.rows(
        f"""
        SELECT * FROM ({PAIR_RESULTS})
        WHERE list_contains($ids::TEXT[], transcript_id) AND list_contains($ids::TEXT[], other_id)
        ORDER BY criterion, grader
        """,
        ids=list(ids),
    )


def trials_held(store: Store, run: str, task: str) -> int:
    sql = "SELECT count(*) FROM transcripts WHERE run = $run AND task = $task AND parent_id IS NULL"
    return int(store.column(sql, run=run, task=task)[0])


def id_of(store: Store, run: str, source_id: str) -> str:
    sql = "SELECT transcript_id FROM transcripts WHERE run = $run AND source_id = $source_id"
    return str(store.column(sql, run=run, source_id=source_id)[0])


def move(store: Store, transcript_id: str, run: str) -> None:
    """Put a transcript and its sub-agents in another run. Their ids and verdicts stay."""
    with store.transaction():
        runs.first_name(store, run)
        store.execute("UPDATE transcripts SET run = $run WHERE root_id = $id", run=run, id=transcript_id)

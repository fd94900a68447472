"""Runs set against each other: their tasks side by side, and their pairs' results. None of this reads step text."""

from collections.abc import Sequence

from msgspec import Struct

from stepmark_core.model.basis import Basis
from stepmark_core.model.selection import EVERYTHING, Selection
from stepmark_core.store import Frame, Store
from stepmark_core.store.engine.remembering import remembered
from stepmark_core.store.queries import runs
from stepmark_core.store.queries.monitor_results import weighed
from stepmark_core.store.queries.outcomes import diagnosed, outcomes
from stepmark_core.store.queries.selections import selected
from stepmark_core.store.queries.terms import HAS_RESULTS, PARTIAL, TASK, natural

MEASURES = (
    *("tool_calls", "tool_errors_marked", "tool_errors_inferred"),
    *("input_tokens", "output_tokens", "cost_usd", "runtime_seconds"),
)

PAIR_RESULTS = """
SELECT transcript_id, other_id, criterion, grader AS judge, any_value(judged_by) AS judged_by,
    count(DISTINCT shown_order) FILTER (verdict IS NOT NULL) = 2 AS both_orders,
    CASE WHEN NOT both_orders OR bool_or(verdict = 'unknown') THEN 'undecided'
        WHEN min(verdict) = max(verdict) THEN min(verdict) ELSE 'inconsistent' END AS result,
    count(*) FILTER (verdict IN ('a', 'b') AND shown_order IS NOT NULL) AS picks,
    count(*) FILTER (verdict = shown_order[1]) AS first_picks
FROM independent_verdicts WHERE other_id IS NOT NULL GROUP BY transcript_id, other_id, criterion, grader
"""
"""A row for each pair, criterion and grader. `result` is `a`, `b` or `tie` only where both orders say so."""

IN_TURN = "trial, started_at, source, record"


class Attempt(Struct, frozen=True):
    transcript_id: str
    run: str
    passed: bool | None
    score: float | None
    model: str | None
    trial: int | None
    tool_errors: int
    cost_usd: float | None
    runtime_seconds: float | None
    ended: str | None

    def result(self, basis: Basis) -> float | None:
        return self.score if basis.needs_threshold else self.passed


def every_attempt(store: Store, a: str, b: str, basis: Basis, selection: Selection) -> Frame:
    """A row for each transcript of either run, in order of `task`, with its MEASURES, its fields and its diagnosis.

    `passed` and `scored_pass` are 1, 0 or NaN. `by_rules` is NaN for a transcript that has no diagnosis. `weight`
    undoes a monitor's uneven sample, and `task_weight` is the inverse of its run's chance of a result at the task.
    """
    known = {name: HAS_RESULTS if name.startswith("tool_errors") else "true" for name in MEASURES}
    measures = (
        f"CASE WHEN {is_known} THEN t.{name}::DOUBLE END AS {name}" for name, is_known in known.items()
    )
    task_weight = "1 / (1 - product(1 - 1 / weight) OVER (PARTITION BY t.run, name))"
    sql = f"""
    WITH attempts AS {weighed(_attempts(selection, basis), selection, basis)}
    SELECT transcript_id, serial, name AS task, place, t.run = $b AS is_b, passed::DOUBLE AS passed,
        scored_pass::DOUBLE AS scored_pass, score, coalesce({PARTIAL}, false) AS is_partial,
        cluster, side, stratum, label, {", ".join(measures)},
        weight, {task_weight if basis.kind == "grader" else 1} AS task_weight,
        t.model, t.format, metadata, cause, (diagnosed_by = 'rules' OR NOT is_sorted)::DOUBLE AS by_rules
    FROM attempts t
    JOIN (SELECT transcript_id, serial, metadata FROM transcripts WHERE run IN ($a, $b)) USING (transcript_id)
    JOIN (
        SELECT name, row_number() OVER (ORDER BY {natural("name")}) AS place FROM (SELECT DISTINCT name FROM attempts)
    ) USING (name)
    LEFT JOIN {diagnosed(basis)} USING (transcript_id) ORDER BY place, {IN_TURN}
    """
    return store.frame(sql, a=a, b=b)


def attempts(store: Store, a: str, b: str, task: str, basis: Basis, selection: Selection) -> list[Attempt]:
    """Both runs' attempts at one task, in the order in which they are paired."""
    sql = f"FROM ({_attempts(selection, basis)}) WHERE name = $task ORDER BY {IN_TURN}"
    return store.structs(Attempt, sql, a=a, b=b, task=task)


@remembered
def given_away(
    store: Store, a: str, b: str, basis: Basis, selection: Selection, tasks: Sequence[str]
) -> list[str]:
    """The attempts whose results can be read off their run's count for the task."""
    sql = f"""
    SELECT transcript_id FROM ({_attempts(selection, basis)})
    WHERE name IN (SELECT unnest($tasks::TEXT[])) AND (passed IS NOT NULL OR {basis.kind == "score"} AND score NOT NULL)
    WINDOW own AS (PARTITION BY run, name) QUALIFY count(*) OVER own = 1 OR min(passed) OVER own = max(passed) OVER own
    """
    return store.column(sql, a=a, b=b, tasks=tasks)


def pairs(store: Store, a: str, b: str, selection: Selection = EVERYTHING) -> list[tuple[str, str]]:
    """Attempts at one task in two runs: the first trial with the first, and so on. The smaller id comes first.

    A pair is selected if either of its attempts is.
    """
    sql = f"""
    WITH attempts AS (
        SELECT transcript_id, run, {TASK} AS name, {selected(selection.with_retried)} AS is_selected,
            row_number() OVER (PARTITION BY run, name ORDER BY {IN_TURN}) AS place
        FROM transcripts t WHERE parent_id IS NULL AND run IN ($a, $b)
    )
    SELECT least(a.transcript_id, b.transcript_id) AS a, greatest(a.transcript_id, b.transcript_id) AS b
    FROM attempts a JOIN attempts b USING (name, place)
    WHERE a.run = $a AND b.run = $b AND a.run <> b.run AND (a.is_selected OR b.is_selected) ORDER BY name, place
    """
    return [(row["a"], row["b"]) for row in store.rows(sql, a=a, b=b)]


@remembered
def grader_models(store: Store, run: str, basis: Basis) -> frozenset[str]:
    """The models that gave a grader's verdicts on a run."""
    sql = """
    SELECT DISTINCT v.model FROM independent_verdicts v JOIN transcripts USING (transcript_id)
    WHERE run = $run AND criterion = $criterion AND grader = $grader AND v.model IS NOT NULL
    """
    return frozenset(store.column(sql, run=run, criterion=basis.criterion, grader=basis.grader))


@remembered
def latest_pair(store: Store) -> list[str]:
    """The latest two runs that have a task in common, the earlier first. Empty if no two have."""
    sql = f"""
    WITH places AS ({runs.places(EVERYTHING)})
    SELECT run FROM places WHERE place IN (
        SELECT unnest(max(latest)) FROM (
            SELECT max(place, 2) AS latest
            FROM (SELECT DISTINCT {TASK} AS name, run FROM transcripts t WHERE parent_id IS NULL)
            JOIN places USING (run) GROUP BY name HAVING count(*) > 1
        )
    ) ORDER BY place
    """
    return store.column(sql)


@remembered
def rivals(store: Store, run: str) -> list[str]:
    """The other runs, those that share most tasks with this one first, and of those the latest."""
    sql = f"""
    WITH named AS (SELECT DISTINCT run, {TASK} AS name FROM transcripts t WHERE parent_id IS NULL)
    SELECT run FROM ({runs.places()}) LEFT JOIN (
        SELECT run, count(*) AS shared FROM named
        WHERE name IN (SELECT name FROM named WHERE run = $run) GROUP BY run
    ) USING (run) WHERE run <> $run ORDER BY shared DESC NULLS LAST, place DESC
    """
    return store.column(sql, run=run)


def has_pairs(store: Store) -> bool:
    sql = "SELECT 1 FROM (SELECT other_id FROM verdicts UNION ALL SELECT other_id FROM labels) WHERE other_id NOT NULL"
    return bool(store.column(f"{sql} LIMIT 1"))


def judged_pairs(store: Store, selection: Selection) -> Frame:
    """Pairs between `run_a` and `run_b`, counted in `n` by `criterion`, `judge`, `cluster` and `result`.

    A `result` of `a` is a win for `run_a`. Labels `is_label`, and their `judge` is who wrote them. `both_orders` and
    `by_position` count pairs, and `picks` and `first_picks` count verdicts that named a winner.
    """
    sql = f"""
    SELECT is_label, criterion, judge, t.run AS run_a, b.run AS run_b, hash({TASK}) AS cluster, result,
        count(*) AS n, count(*) FILTER (both_orders) AS both_orders,
        count(*) FILTER (picks = 2 AND result = 'inconsistent') AS by_position,
        coalesce(sum(picks), 0)::BIGINT AS picks, coalesce(sum(first_picks), 0)::BIGINT AS first_picks
    FROM (
        SELECT *, false AS is_label FROM ({PAIR_RESULTS}) UNION ALL BY NAME
        SELECT transcript_id, other_id, criterion, judged_by AS judge, verdict AS result, true AS is_label
        FROM settled_labels
    ) p JOIN transcripts t USING (transcript_id) JOIN transcripts b ON b.transcript_id = p.other_id
    WHERE t.run <> b.run AND {selected(selection, "p.transcript_id", "other_id")} GROUP BY 1, 2, 3, 4, 5, 6, 7
    """
    return store.frame(sql)


def winners(store: Store, ids: Sequence[str], graders: Sequence[str]) -> list[str]:
    """The winner of each pair among these transcripts that has one."""
    sql = f"""
    SELECT CASE result WHEN 'a' THEN transcript_id ELSE other_id END FROM ({PAIR_RESULTS})
    WHERE result IN ('a', 'b') AND list_contains($graders, judge) AND list_has_all($ids, [transcript_id, other_id])
    """
    return store.column(sql, ids=list(ids), graders=list(graders))


def trials_held(store: Store, run: str, task: str) -> int:
    sql = "SELECT count(*) FROM transcripts WHERE run = $run AND task = $task AND parent_id IS NULL"
    return int(store.column(sql, run=run, task=task)[0])


def id_of(store: Store, run: str, source_id: str) -> str:
    sql = "SELECT transcript_id FROM transcripts WHERE run = $run AND source_id = $source_id"
    return str(store.column(sql, run=run, source_id=source_id)[0])


def _attempts(selection: Selection, basis: Basis) -> str:
    return f"""
    SELECT * EXCLUDE (passed), NOT failed AS passed, passed AS scored_pass, {TASK} AS name,
        tool_errors_marked + tool_errors_inferred AS tool_errors
    FROM ({outcomes(selection.with_retried, basis, "transcript_totals", for_rate=True)}) t WHERE run IN ($a, $b)
    """

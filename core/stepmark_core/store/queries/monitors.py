"""Monitors, the transcripts that they have taken, and the work that is waiting."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import msgspec
from msgspec import Struct

from stepmark_core.model.monitor import Alarm, Baseline, Monitor, budget_name
from stepmark_core.store import Store
from stepmark_core.store.queries.selections import finished, literals, selected
from stepmark_core.store.queries.terms import ROOTS, literal
from stepmark_core.text import loads

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
_OWN = f"monitored JOIN {ROOTS} USING (transcript_id) WHERE monitor = $name"


class Traffic(Struct, frozen=True):
    """How many transcripts a monitor took."""

    today: int
    last_hour: int
    same_hour_yesterday: int
    rest_of_yesterday: int
    """From this time of day until midnight."""


class Quiet(Struct, frozen=True):
    since: datetime
    longest_seconds: float
    """Between two arrivals in the last four weeks."""


def monitors(store: Store) -> dict[str, Monitor]:
    rows = store.rows("SELECT *, monitor AS name FROM monitors ORDER BY monitor")
    return {
        row["name"]: msgspec.convert(row | {"baselines": loads(row["baselines"])}, Monitor) for row in rows
    }


def alarms(store: Store, name: str) -> list[Alarm]:
    """The latest come first."""
    rows = store.rows("FROM alarms WHERE monitor = $name ORDER BY raised_at DESC, alarm_id", name=name)
    return [msgspec.convert(row | {"facts": loads(row["facts"])}, Alarm) for row in rows]


def unseen(name: str) -> str:
    return f"transcript_id NOT IN (SELECT transcript_id FROM monitored WHERE monitor = {literal(name)})"


def arrivals(store: Store, monitor: Monitor) -> list[str]:
    """The finished transcripts that fit and have not been taken, oldest first."""
    sql = f"SELECT transcript_id FROM {ROOTS} WHERE {unseen(monitor.name)} AND {selected(monitor.selection)}"
    return store.column(f"{sql} ORDER BY started_at, serial")


def last_seq(store: Store, name: str) -> int:
    """Deleting a run must not bring back numbers that an alarm refers to."""
    sql = """
    SELECT coalesce(max(seq), 0) FROM (
        SELECT seq FROM monitored WHERE monitor = $name
        UNION ALL SELECT greatest(ended_seq, raised_seq) FROM alarms WHERE monitor = $name
    )
    """
    return int(store.column(sql, name=name)[0])


def traffic(store: Store, name: str, now: datetime) -> Traffic:
    sql = """
    SELECT count(*) FILTER (taken_at >= $midnight) AS today,
        count(*) FILTER (taken_at > $now - INTERVAL 1 HOUR) AS last_hour,
        count(*) FILTER (taken_at > $now - INTERVAL 25 HOUR AND taken_at <= $now - INTERVAL 24 HOUR)
            AS same_hour_yesterday,
        count(*) FILTER (taken_at > $now - INTERVAL 24 HOUR AND taken_at < $midnight) AS rest_of_yesterday
    FROM monitored WHERE monitor = $name
    """
    return store.structs(Traffic, sql, name=name, now=now, midnight=midnight(now))[0]


def midnight(now: datetime) -> datetime:
    return now.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)


def spending(store: Store, name: str, now: datetime, days: int) -> tuple[float, int]:
    """What was charged on the latest days, and how many of their transcripts were graded."""
    budgets = literals(budget_name(name, now - ago * DAY) for ago in range(days))
    sql = f"""
    SELECT (SELECT coalesce(sum(usd), 0) FROM charges WHERE list_contains({budgets}, budget)), count(*)
    FROM monitored WHERE monitor = $name AND gradings > 0 AND taken_at >= $since
    """
    return store.cells(sql, name=name, since=midnight(now) - (days - 1) * DAY)[0]


def quiet(store: Store, monitor: Monitor, now: datetime) -> Quiet:
    sql = """
    SELECT coalesce(max(taken_at), $started) AS since,
        coalesce(max(gap) FILTER (taken_at > $now - INTERVAL 28 DAY), 0) AS longest_seconds
    FROM (
        SELECT taken_at, epoch(taken_at - lag(taken_at) OVER (ORDER BY taken_at)) AS gap
        FROM (SELECT DISTINCT taken_at FROM monitored WHERE monitor = $name AND taken_at >= $started)
    )
    """
    return store.structs(Quiet, sql, name=monitor.name, now=now, started=monitor.started_at)[0]


def to_check(store: Store, name: str, most: int) -> dict[str, str]:
    """The content hash of each transcript that the free checks have not seen as it is now."""
    sql = f"""
    SELECT transcript_id, content_hash FROM {_OWN} AND seq IS NOT NULL
        AND checked_hash IS DISTINCT FROM content_hash AND {finished()} ORDER BY seq LIMIT {most:d}
    """
    return store.mapping(sql, name=name)


def to_grade(store: Store, name: str) -> dict[str, str]:
    """The same for the drawn ones, in a random order, so that those that get their turn are a fair sample.

    A session that keeps growing is not paid for at every turn.
    """
    sql = f"""
    SELECT transcript_id, content_hash FROM {_OWN} AND drawn
        AND graded_hash IS DISTINCT FROM content_hash AND {finished()}
        AND (gradings < 2 OR ingested_at < now() - INTERVAL 10 MINUTE)
    ORDER BY random()
    """
    return store.mapping(sql, name=name)


def answered(store: Store, baseline: Baseline, ids: Sequence[str]) -> dict[str, bool | None]:
    """Whether each failed, of those that have nothing left to ask. A provider's error is asked about again."""
    sql = """
    SELECT transcript_id, bool_or(verdict = 'fail') FILTER (verdict IN ('pass', 'fail'))
    FROM transcripts LEFT JOIN (
        FROM independent_verdicts WHERE criterion = $criterion AND grader = $grader
            AND unscored IS DISTINCT FROM 'provider_error'
    ) USING (transcript_id)
    WHERE transcript_id IN (SELECT unnest(string_split($ids, ' '))) GROUP BY transcript_id, agent_steps
    HAVING count(grader) >= CASE
        WHEN (SELECT level FROM current_criteria WHERE criterion = $criterion) = 'step' THEN agent_steps ELSE 1 END
    """
    return store.mapping(sql, criterion=baseline.criterion, grader=baseline.grader, ids=" ".join(ids))


def to_sort(store: Store, name: str, baseline: Baseline, now: datetime) -> dict[str, datetime]:
    """The failures that wait to be put in a group, each with the time since when, the longest first."""
    sql = """
    SELECT transcript_id, sort_at FROM monitor_results
    WHERE monitor = $name AND baseline = $key AND sort_at <= $now ORDER BY sort_at, transcript_id
    """
    return store.mapping(sql, name=name, key=baseline.key, now=now)

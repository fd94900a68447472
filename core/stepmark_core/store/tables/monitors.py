"""Saving what monitors do."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from msgspec import to_builtins
from msgspec.structs import asdict

from stepmark_core.model.monitor import Alarm, Baseline, Monitor
from stepmark_core.store import Store
from stepmark_core.store.queries import monitors
from stepmark_core.store.queries.selections import finished
from stepmark_core.text import dumps

MOST_TRIES = 5
MOST_SORTINGS = 3
_THESE = "monitor = $name AND transcript_id IN (SELECT unnest(string_split($ids, ' ')))"
_HASHES = "(SELECT unnest(string_split($ids, ' ')) AS id, unnest(string_split($hashes, ' ')) AS content)"


def save(store: Store, monitor: Monitor) -> None:
    """A slow round must not bring back conditions that have changed since, or the monitor would begin again."""
    with store.transaction():
        if sorted(monitors.monitors(store)[monitor.name].conditions) == sorted(monitor.conditions):
            _replace(store, monitor)


def _replace(store: Store, monitor: Monitor) -> None:
    row = asdict(monitor) | {"baselines": dumps(to_builtins(monitor.baselines))}
    store.execute("DELETE FROM monitors WHERE monitor = $name", name=monitor.name)
    store.insert("monitors", [{"monitor": row.pop("name"), **row}])


def begin(store: Store, monitor: Monitor) -> None:
    """All that has finished by now is backlog, and what was drawn under other conditions is not paid for."""
    sql = f"""
    INSERT INTO monitored (monitor, transcript_id)
    SELECT $name, transcript_id FROM transcripts WHERE {monitors.unseen(monitor.name)} AND {finished()}
    """
    with store.transaction():
        store.execute(sql, name=monitor.name)
        store.execute("UPDATE monitored SET drawn = false WHERE monitor = $name AND drawn", name=monitor.name)
        _replace(store, monitor)


def take(
    store: Store, name: str, ids: Sequence[str], drawn: Collection[str], chance: float, now: datetime
) -> None:
    sql = """
    INSERT INTO monitored (monitor, transcript_id, seq, taken_at, happened_at, chance, drawn)
    SELECT $name, transcript_id, $last + place, $now, least(started_at, $now), $chance,
        transcript_id IN (SELECT unnest(string_split($drawn, ' ')))
    FROM (
        SELECT unnest(ids) AS transcript_id, generate_subscripts(ids, 1) AS place
        FROM (SELECT string_split($ids, ' ') AS ids)
    )
    JOIN transcripts USING (transcript_id)
    """
    with store.transaction():
        last = monitors.last_seq(store, name)
        store.execute(
            sql, name=name, ids=" ".join(ids), drawn=" ".join(drawn), last=last, chance=chance, now=now
        )


def mark_checked(store: Store, name: str, hashes: Mapping[str, str]) -> None:
    _mark(store, name, hashes, "checked_hash = content")


def save_results(
    store: Store,
    name: str,
    hashes: Mapping[str, str],
    results: Mapping[Baseline, Mapping[str, bool | None]],
    now: datetime,
) -> None:
    """These transcripts are graded. One that is missing from a baseline's results got no pass or fail."""
    rows = [
        {"monitor": name, "transcript_id": id_, "criterion": one.criterion, "baseline": one.key}
        | {"failed": failed.get(id_), "sort_at": now if failed.get(id_) else None}
        for one, failed in results.items()
        for id_ in hashes
    ]
    with store.transaction():
        sql = f"DELETE FROM monitor_results WHERE {_THESE} AND list_contains($keys, baseline)"
        store.execute(sql, name=name, ids=" ".join(hashes), keys=[one.key for one in results])
        store.insert("monitor_results", rows)
        _mark(store, name, hashes, "graded_hash = content, gradings = gradings + 1, tries = 0")


def note_tries(store: Store, name: str, ids: Collection[str]) -> list[str]:
    """These went unanswered while others were answered. Returns those to give up on."""
    with store.transaction():
        store.execute(f"UPDATE monitored SET tries = tries + 1 WHERE {_THESE}", name=name, ids=" ".join(ids))
        sql = f"SELECT transcript_id FROM monitored WHERE {_THESE} AND tries >= {MOST_TRIES}"
        return store.column(sql, name=name, ids=" ".join(ids))


def mark_sorted(
    store: Store,
    name: str,
    baseline: Baseline,
    ids: Sequence[str],
    *,
    error: str | None,
    again_at: datetime | None,
) -> None:
    sql = f"""
    UPDATE monitor_results
    SET sortings = sortings + 1, sort_at = CASE WHEN sortings + 1 < {MOST_SORTINGS} THEN $at::TIMESTAMPTZ END,
        sort_error = $error
    WHERE {_THESE} AND baseline = $key
    """
    store.execute(sql, name=name, ids=" ".join(ids), key=baseline.key, at=again_at, error=error)


def save_alarm(store: Store, alarm: Alarm) -> None:
    with store.transaction():
        store.execute("DELETE FROM alarms WHERE alarm_id = $id", id=alarm.alarm_id)
        store.insert("alarms", [asdict(alarm) | {"facts": dumps(alarm.facts)}])


def _mark(store: Store, name: str, hashes: Mapping[str, str], changes: str) -> None:
    sql = f"UPDATE monitored SET {changes} FROM {_HASHES} WHERE monitor = $name AND transcript_id = id"
    store.execute(sql, name=name, ids=" ".join(hashes), hashes=" ".join(hashes.values()))

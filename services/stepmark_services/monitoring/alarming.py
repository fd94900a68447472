"""Raising and ending a monitor's alarms. What an alarm says is masked before it is stored."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import urlencode

import pandas as pd
from msgspec import to_builtins
from msgspec.structs import replace

from stepmark_analysis import alarm_signs
from stepmark_core.masking import mask_fields, mask_secrets
from stepmark_core.model.monitor import RATE_KINDS, Alarm, AlarmKind, Baseline, Monitor
from stepmark_core.stats import rises
from stepmark_core.store import Store
from stepmark_core.store.queries import monitor_results as results
from stepmark_core.store.queries import monitors, transcripts
from stepmark_core.store.queries.monitors import DAY, HOUR
from stepmark_core.store.tables.monitors import save_alarm
from stepmark_core.text import digest, excerpt
from stepmark_reports import monitors as words
from stepmark_services.monitoring.rounds import arrivals

MOST_SEARCHED = 50
"""How many of the failures behind an alarm are read for secrets that a cause's name could repeat."""


class Alarming:
    def __init__(self, store: Store, monitor: Monitor, now: datetime) -> None:
        self.store, self.monitor, self.now, self._name = store, monitor, now, monitor.name
        self._known = monitors.alarms(store, monitor.name)

    def end_outdated(self) -> None:
        """A group is news for a day. An alarm says nothing of another grader, wording or limit."""
        keys = {one.key for one in self.monitor.baselines}
        for one in self._known:
            if one.ended_at or one.kind == "silence":
                continue
            is_rate = one.kind in RATE_KINDS
            if is_rate and one.facts["limit"] != self.monitor.max_fail_rate:
                # It keeps none of its runs, so that they are held against the new limit.
                self._end(one, one.first_seq - 1)
            elif one.baseline not in keys or (not is_rate and self.now - one.raised_at >= DAY):
                self._end(one, monitors.last_seq(self.store, self._name))

    def watch_silence(self, hours: float | None) -> None:
        quiet, last = (
            monitors.quiet(self.store, self.monitor, self.now),
            monitors.last_seq(self.store, self._name),
        )
        # Until a whole week has been seen, any hour of it may be a quiet one.
        least = HOUR if self.now - self.monitor.started_at >= 7 * DAY else DAY
        allowed = hours * HOUR if hours else max(least, 2 * timedelta(seconds=quiet.longest_seconds))
        is_silent = self.now - quiet.since > allowed
        if lasting := next((one for one in self._known if one.kind == "silence" and not one.ended_at), None):
            if not is_silent:
                self._end(lasting, last)
        elif is_silent and not arrivals(self.store, self.monitor):
            facts = {"since": quiet.since.isoformat(), "hours": (self.now - quiet.since) / HOUR, "path": "/"}
            self._raise("silence", None, facts, identity=self.now, first_seq=last, raised_seq=last)

    def watch_rate(self, baseline: Baseline, sort_failures: Callable[[], None]) -> None:
        store, name, limit = self.store, self._name, self.monitor.max_fail_rate
        own, last = self._of_rate(baseline), results.last_seq(store, name, baseline)
        if lasting := next((one for one in own if not one.ended_at), None):
            during = results.parts(
                store, name, baseline, after=lasting.first_seq - 1, up_to=lasting.raised_seq
            )
            since = results.parts(store, name, baseline, after=lasting.raised_seq)
            if rises.is_over(during, since, lasting.usual_rate or 0.0):
                self._end(lasting, last)
            return
        restart = max((one.ended_seq or 0 for one in own), default=0)
        steady = results.parts(store, name, baseline, up_to=restart) if restart else []
        parts = results.parts(store, name, baseline, after=restart)
        if not (rise := rises.find(steady, parts, limit=limit, tests=len(self.monitor.baselines))):
            return
        sort_failures()
        runs = results.around(store, name, baseline, rise.first)
        facts = self._behind(baseline, runs, rise.first) | {
            "fail_rate": rise.now.figure(),
            "is_weighed": rise.now.is_uneven,
            "earlier_fail_rate": rise.before.figure(),
            "limit": limit,
        }
        self._raise(
            "above_history" if limit is None else "above_limit",
            baseline,
            facts,
            identity=(rise.first, len(own)),
            first_seq=rise.first,
            raised_seq=last,
            usual_rate=rise.before.rate if limit is None else limit,
        )

    def watch_groups(self, baseline: Baseline) -> None:
        """A group that broke out with a rise in the rate is told in that alarm, and gets none of its own."""
        store, name = self.store, self._name
        runs, of_rate = results.grouped(store, name, baseline), self._of_rate(baseline)
        for found in alarm_signs.outbreaks(runs):
            seqs = runs["seq"][runs["cause"] == found.cause].tail(found.failures)
            told = [one for one in self._known if one.baseline == baseline.key and one.kind not in RATE_KINDS]
            if (
                runs["day"].max() - found.last_day > 1
                or any(one.first_seq in seqs.to_numpy() for one in told)
                or any(seqs.between(one.first_seq, one.raised_seq).any() for one in of_rate)
            ):
                continue
            around = results.around(store, name, baseline, found.first_seq)
            around = around.assign(failed=around["failed"] & (around["cause"] == found.cause))
            facts = self._behind(baseline, around, found.first_seq, found.cause)
            facts |= {"failures": found.failures, "runs": found.runs, "runs_without": found.runs_without}
            is_back = results.was_seen_before(store, name, baseline, found.cause, found.first_seq)
            self._raise(
                "returning_group" if is_back else "new_group",
                baseline,
                facts,
                identity=found.first_id,
                first_seq=found.first_seq,
                raised_seq=int(runs["seq"].max()),
            )

    def _behind(
        self, baseline: Baseline, runs: pd.DataFrame, first_seq: int, group: str | None = None
    ) -> dict[str, Any]:
        """The slice, the cause, and the dashboard's path to the failures."""
        part, cause = alarm_signs.slice_behind(runs), alarm_signs.cause_behind(runs)
        failures = runs[runs["is_since"] & runs["failed"]]
        named = failures["cause"].isin([cause.name] if cause else [])
        ids = [*failures["transcript_id"][named], *failures["transcript_id"][~named]][:MOST_SEARCHED]
        secrets = set[str]().union(*transcripts.secrets(self.store, ids).values())

        def masked(text: str) -> str:
            return excerpt(mask_secrets(text, secrets))

        if part:
            value = mask_fields({part.field: part.value})[part.field]
            part = replace(part, field=masked(part.field), value=masked(value))
        began, has_times = results.began_at(self.store, self._name, first_seq)
        where = [*self.monitor.conditions, f"verdict.{baseline.criterion}=fail"]
        where += [f"time>={began:%Y-%m-%dT%H:%M:%SZ}"] if has_times else []
        return {
            "grader": baseline.grader,
            "is_question": baseline.is_question,
            "since": began.isoformat(),
            "slice": part,
            "cause": replace(cause, name=masked(cause.name)) if cause and not group else None,
            "group": group and masked(group),
            "path": f"/transcripts?{urlencode([('where', one) for one in where if mask_secrets(one) == one])}",
        }

    def _of_rate(self, baseline: Baseline) -> Sequence[Alarm]:
        return [one for one in self._known if one.kind in RATE_KINDS and one.baseline == baseline.key]

    def _raise(
        self,
        kind: AlarmKind,
        baseline: Baseline | None,
        facts: dict[str, Any],
        *,
        identity: object,
        **more: Any,
    ) -> None:
        facts, criterion = to_builtins(facts), baseline.criterion if baseline else None
        alarm = Alarm(
            alarm_id=digest(self._name, kind, baseline, identity),
            monitor=self._name,
            kind=kind,
            criterion=criterion,
            baseline=baseline.key if baseline else None,
            message=words.alarm(kind, criterion, facts),
            facts=facts,
            raised_at=self.now,
            **more,
        )
        self._save(alarm)

    def _end(self, alarm: Alarm, seq: int) -> None:
        self._save(replace(alarm, ended_at=self.now, ended_seq=seq))

    def _save(self, alarm: Alarm) -> None:
        save_alarm(self.store, alarm)
        self._known = monitors.alarms(self.store, self._name)

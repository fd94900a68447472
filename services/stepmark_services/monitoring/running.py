"""Running one monitor, round after round. One process at a time works for it."""

import threading
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from weakref import WeakSet

from filelock import FileLock, Timeout
from msgspec.structs import replace

from stepmark_core.errors import StepmarkError, WorkspaceError
from stepmark_core.model.monitor import Monitor
from stepmark_core.settings import MonitorSettings
from stepmark_core.store import Store
from stepmark_core.store.queries import monitors
from stepmark_core.store.tables import monitors as tables
from stepmark_core.text import digest
from stepmark_reports.monitors import MonitorStatus
from stepmark_services.monitoring import plans, rolling_audit, statuses, webhooks
from stepmark_services.monitoring.alarming import Alarming
from stepmark_services.monitoring.rounds import Round

FIRST_REST, LONGEST_REST = timedelta(seconds=10), timedelta(minutes=5)
"""After a round in which grading was held up."""
HEARTBEAT = timedelta(minutes=1)


class Runner:
    def __init__(
        self,
        store: Store,
        name: str,
        *,
        is_live: bool,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        """One that `is_live` goes on running, and so rests after a fault and leaves a turn to another process."""
        self.store, self.name = store.for_arrivals(), name
        self._is_live, self._clock = is_live, clock
        self._is_behind = False
        self._stopping, self._stops = threading.Event(), WeakSet[threading.Event]()
        self._rest, self._rests_until = FIRST_REST, clock()
        self._looked_under: object = None
        self.has_news = False
        """Whether the last round may have changed its status."""

    def stop(self) -> None:
        self._stopping.set()
        for stop in list(self._stops):
            stop.set()

    def begin(self, settings: MonitorSettings) -> tuple[Monitor, plans.Plan]:
        """Its first run, or one under other conditions, sets aside all that is already there."""
        plan, now = plans.plan(self.store, self.name, settings), self._clock()
        with self.store.transaction():
            old = monitors.monitors(self.store).get(self.name)
            new = Monitor(
                name=self.name,
                conditions=settings.where,
                baselines=tuple(one.baseline for one in plan.watched),
                sample=settings.sample,
                daily_usd=settings.daily_usd,
                max_fail_rate=settings.max_fail_rate,
                started_at=now,
                checked_at=now,
            )
            if old is None or sorted(old.conditions) != sorted(new.conditions):
                tables.begin(self.store, new)
                return new, plan
        reserve = old.reserve_usd if old.baselines == new.baselines else 0.0
        return replace(new, started_at=old.started_at, reserve_usd=reserve, problem=old.problem), plan

    def run(self, settings: MonitorSettings) -> None:
        """All that can be done now."""
        while self.take_in(settings) | self.judge(settings):
            pass

    def take_in(self, settings: MonitorSettings) -> bool:
        """Draw the sample and run the free checks. Returns whether there is more to do at once."""
        return self._in_turn("intake", self._take_in, settings)

    def judge(self, settings: MonitorSettings) -> bool:
        """Grade, sort, and raise alarms. It can wait minutes for a provider, while another thread takes in."""
        self.has_news = False
        try:
            return self._in_turn("grading", self._judge, settings)
        except StepmarkError as error:
            if stored := monitors.monitors(self.store).get(self.name):
                self._save(replace(stored, problem=str(error), checked_at=self._clock()))
            raise

    def status(self) -> MonitorStatus:
        return statuses.status(self.store, monitors.monitors(self.store)[self.name], self._clock())

    def _in_turn(self, stage: str, do: Callable[[Round], None], settings: MonitorSettings) -> bool:
        lock = FileLock(f"{self.store.path.resolve()}.monitor-{digest(self.name, stage)}")
        try:
            lock.acquire(blocking=not self._is_live)
        except Timeout:
            return False
        except OSError as error:
            raise WorkspaceError(f"Cannot write beside {self.store.path}: {error.strerror}.") from error
        try:
            monitor, plan = self.begin(settings)
            work = Round(
                self.store,
                monitor,
                settings,
                plan,
                clock=self._clock,
                new_stop=self._new_stop,
                is_live=self._is_live,
            )
            do(work)
            return work.has_more
        finally:
            lock.release()

    def _take_in(self, work: Round) -> None:
        work.take()
        work.check()
        self._is_behind = work.has_more

    def _judge(self, work: Round) -> None:
        monitor, plan, settings = work.monitor, work.plan, work.settings
        work.has_more = self._is_behind and not self._is_live
        if self._is_live and monitor.problem and self._clock() < self._rests_until:
            work.problem = monitor.problem
        else:
            work.grade()
            self._rest = (
                min(2 * self._rest, LONGEST_REST) if work.problem and not work.has_results else FIRST_REST
            )
            self._rests_until = self._clock() + self._rest
        # A single run sorts its failures and raises its alarms once it has seen everything.
        for watched in () if work.problem or (work.has_more and not self._is_live) else plan.watched:
            work.sort(watched)
        self._save(replace(work.monitor, problem=work.problem, checked_at=self._clock()))
        if not self._stopping.is_set() and (self._is_live or not work.has_more):
            self._raise_alarms(work)
            webhooks.send_waiting(
                self.store,
                self.name,
                settings,
                now=self._clock(),
                stop=self._stopping,
                backs_off=self._is_live,
            )

    def _raise_alarms(self, work: Round) -> None:
        alarming = Alarming(self.store, monitor := work.monitor, now := self._clock())
        alarming.end_outdated()
        alarming.watch_silence(work.settings.silent_hours)
        # Another process may have been killed between saving results and looking at them.
        under = monitor.baselines, monitor.max_fail_rate, now.timestamp() // HEARTBEAT.seconds
        self.has_news = (
            not self._is_live
            or work.has_results
            or under != self._looked_under
            or work.problem != monitor.problem
        )
        for watched in work.plan.watched if self.has_news else ():
            alarming.watch_rate(watched.baseline, partial(self._sort_now, work, watched))
            alarming.watch_groups(watched.baseline)
            if not watched.is_check:
                rolling_audit.keep_waiting(self.store, monitor, watched.baseline, now)
        self._looked_under = under

    def _sort_now(self, work: Round, watched: plans.Watched) -> None:
        if self._is_live and not work.problem:
            work.sort(watched, is_urgent=True)

    def _save(self, monitor: Monitor) -> None:
        """A round that changed nothing writes only now and then."""
        old = monitors.monitors(self.store)[self.name]
        is_same = replace(old, checked_at=monitor.checked_at) == monitor
        if not (is_same and self._is_live and monitor.checked_at - old.checked_at < HEARTBEAT):
            tables.save(self.store, monitor)

    def _new_stop(self) -> threading.Event:
        """A job sets its own when it fails, which must not stop the next."""
        self._stops.add(stop := threading.Event())
        if self._stopping.is_set():
            stop.set()
        return stop

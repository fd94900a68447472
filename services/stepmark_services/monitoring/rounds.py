"""One round of a monitor's work: take what has arrived, check it, grade the sample, and sort the failures."""

import threading
from collections.abc import Callable, Collection, Iterator
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from msgspec.structs import replace

from stepmark_core.errors import StepmarkError, UsageError
from stepmark_core.masking import mask_secrets
from stepmark_core.model.monitor import Monitor, budget_name
from stepmark_core.model.selection import Selection, is_result
from stepmark_core.settings import MonitorSettings
from stepmark_core.store import Store
from stepmark_core.store.queries import diagnoses, monitor_results, monitors, selections
from stepmark_core.store.queries.monitors import DAY, HOUR
from stepmark_core.store.tables import budgets
from stepmark_core.store.tables import monitors as tables
from stepmark_core.store.tables.diagnoses import next_round, save_diagnoses
from stepmark_core.text import dollars, excerpt, hashed_share
from stepmark_graders.run.options import Options
from stepmark_graders.run.result import Status
from stepmark_graders.sending.stored_budget import DailyBudget
from stepmark_services import deriving, diagnosing, grading, rubrics
from stepmark_services.monitoring import pacing
from stepmark_services.monitoring.plans import CHECKS, Plan, Watched

MOST_CHECKED, MOST_GRADED, MOST_SORTED = 2000, 500, 200
"""In one round, so that an alarm does not wait behind a long queue."""
FEWEST_PRICED = 10
"""Until so many have been graded, a dry run says what one costs."""
MANY, MANY_WAIT, FEW_WAIT = 25, timedelta(minutes=1), timedelta(minutes=10)
"""How long failures wait to be sorted."""
RESORTED = 20
SLOW_SECONDS = 60


class Round:
    def __init__(
        self,
        store: Store,
        monitor: Monitor,
        settings: MonitorSettings,
        plan: Plan,
        *,
        clock: Callable[[], datetime],
        new_stop: Callable[[], threading.Event],
        is_live: bool,
    ) -> None:
        """One that `is_live` is soon followed by another, and so can leave work for it."""
        self.store, self.monitor, self.settings, self.plan = store, monitor, settings, plan
        self._clock, self._new_stop, self._is_live, self._name = clock, new_stop, is_live, monitor.name
        self.problem: str | None = None
        self.has_more = self.has_results = False
        self._budget = (
            DailyBudget(store, lambda: budget_name(self._name, clock()), settings.daily_usd)
            if plan.is_paid and settings.daily_usd
            else None
        )

    def take(self) -> None:
        if not (ids := arrivals(self.store, self.monitor)):
            return
        chance, now = self.settings.sample, self._clock()
        if self._budget:
            known = self._known_cost(now)
            chance = self._chance(len(ids), known or self._estimated_cost(ids), now)
            # The rest are drawn once a few bills are in, since an estimate can be far out.
            first = int(2 * FEWEST_PRICED / chance)
            if not known and len(ids) > first and not monitors.to_grade(self.store, self._name):
                ids, self.has_more = ids[:first], not self._is_live
        drawn = [id_ for id_ in ids if hashed_share("monitor", id_) < chance]
        tables.take(self.store, self._name, ids, drawn, chance, now)

    def check(self) -> None:
        if hashes := monitors.to_check(self.store, self._name, MOST_CHECKED):
            options = self._options(hashes, only=list(hashes))
            grading.grade(self.store, rubrics.named(self.store, CHECKS), options)
            if not options.stop.is_set():
                tables.mark_checked(self.store, self._name, hashes)
                self.has_more |= len(hashes) == MOST_CHECKED

    def grade(self) -> None:
        waiting = monitors.to_grade(self.store, self._name)
        if not waiting or self._is_spent():
            return
        hashes, is_whole = dict(islice(waiting.items(), MOST_GRADED)), True
        for options, watched in self._jobs(hashes):
            try:
                grading.grade(self.store, watched.rubric, options)
            except StepmarkError as error:
                self._note(str(error))
            is_whole &= not (options.stop.is_set() or self._is_refused())
        results = {one: monitors.answered(self.store, one, list(hashes)) for one in self.monitor.baselines}
        done = {id_ for id_ in hashes if all(id_ in own for own in results.values())}
        if done and is_whole and (left := hashes.keys() - done):
            done.update(tables.note_tries(self.store, self._name, left))
        if done:
            tables.save_results(
                self.store, self._name, {id_: hashes[id_] for id_ in done}, results, self._clock()
            )
            self.has_results = True
            self.has_more |= is_whole and len(waiting) > len(hashes)
        if len(done) == len(hashes) or self._is_refused():
            self.problem = None
        elif self._budget and self._budget.too_dear_usd:
            self.problem = (
                f"One request could cost up to {dollars(self._budget.too_dear_usd)}, which is more than a day's "
                "budget. Raise daily_usd, or lower the grader's max_output_tokens."
            )
        if self._budget and self._budget.dearest_usd:
            self.monitor = replace(self.monitor, reserve_usd=self._budget.dearest_usd)

    def sort(self, watched: Watched, *, is_urgent: bool = False) -> None:
        """Several failures are sorted in one request, so a few wait for more unless an alarm needs their cause."""
        now, baseline = self._clock(), watched.baseline
        waiting = monitors.to_sort(self.store, self._name, baseline, now)
        if not waiting or (watched.explainer and self._is_spent()):
            return
        is_due = now - min(waiting.values()) >= (MANY_WAIT if len(waiting) >= MANY else FEW_WAIT)
        if self._is_live and not (is_due or is_urgent):
            return
        ids = list(waiting)[:MOST_SORTED]
        options = self._options([*ids, *self._unsort(watched, now)])
        try:
            result = diagnosing.diagnose(
                self.store,
                basis=baseline.basis,
                selection=replace(options.selection, run=self.monitor.selection.run),
                graders=[watched.explainer] if watched.explainer else [],
                budget=self._budget,
                stop=options.stop,
            )
            if result.unfinished and (options.stop.is_set() or self._is_refused()):
                return
            why = _told(" ".join(result.warnings) or "No reason was given.") if result.unfinished else None
        except StepmarkError as error:
            why = _told(str(error))
        tables.mark_sorted(
            self.store, self._name, baseline, ids, error=why, again_at=now + HOUR if why else None
        )
        self.has_results = True
        self.has_more |= not why and len(waiting) > len(ids)

    def _unsort(self, watched: Watched, now: datetime) -> list[str]:
        """Failures that fitted no group are tried again with the new ones, or a trickle would never form its own."""
        criterion = watched.baseline.criterion
        ids = monitor_results.unexplained(self.store, self._name, watched.baseline, now - 7 * DAY, RESORTED)
        if notes := [
            replace(one, is_sorted=False) for one in diagnoses.by_models(self.store, criterion, ids).values()
        ]:
            save_diagnoses(self.store, criterion, notes, next_round(self.store), by_rules=False)
        return ids

    def _chance(self, arrived: int, each_usd: float, now: datetime) -> float:
        day_usd = self.settings.daily_usd or 0.0
        owed = each_usd * len(monitors.to_grade(self.store, self._name))
        purse = pacing.Purse(
            day_usd=max(day_usd - self.monitor.reserve_usd, day_usd / 10),
            used_usd=budgets.charged_usd(self.store, budget_name(self._name, now)) + owed,
            each_usd=each_usd,
        )
        traffic, day_gone = (
            monitors.traffic(self.store, self._name, now),
            (now - monitors.midnight(now)) / DAY,
        )
        return pacing.chance(self.settings.sample, arrived, purse, traffic, day_gone=day_gone)

    def _known_cost(self, now: datetime) -> float | None:
        for days in (1, 7):
            usd, graded = monitors.spending(self.store, self._name, now, days)
            if usd and graded >= FEWEST_PRICED:
                return usd / graded
        return None

    def _estimated_cost(self, ids: list[str]) -> float:
        some = sorted(ids)[:FEWEST_PRICED]
        runs = (grading.estimate(self.store, one.rubric, options) for options, one in self._jobs(some))
        return sum(one.cost_usd or 0.0 for one in runs) / len(some)

    def _jobs(self, ids: Collection[str]) -> Iterator[tuple[Options, Watched]]:
        """One for each rubric, since its criteria share what the provider has cached of a transcript."""
        for name, watched in {one.rubric.name: one for one in self.plan.watched}.items():
            criteria = [one.baseline.criterion for one in self.plan.watched if one.rubric.name == name]
            choices = {
                "graders": self.plan.graders,
                "criteria": criteria,
                "budget": self._budget,
                "adopt": False,
            }
            yield self._options(ids, only=list(ids), on_status=self._watch, **choices), watched

    def _options(self, ids: Collection[str], **choices: Any) -> Options:
        return Options(selection=Selection(pinned=tuple(ids)), stop=self._new_stop(), **choices)

    def _watch(self, status: Status) -> None:
        """An outage is shown while its requests are still being retried."""
        is_slow = status.waiting_seconds >= SLOW_SECONDS
        if (status.last_error or is_slow) and not self.problem:
            self._note(status.last_error or "A request has had no answer for over a minute.")
            tables.save(self.store, replace(self.monitor, problem=self.problem))

    def _note(self, error: str) -> None:
        self.problem = f"Grading is held up, and will be tried again. {_told(error)}"

    def _is_refused(self) -> bool:
        return bool(self._budget and self._budget.refused_usd is not None)

    def _is_spent(self) -> bool:
        return self._budget is not None and pacing.is_spent(self.store, self.monitor, self._clock())


def arrivals(store: Store, monitor: Monitor) -> list[str]:
    """A run or a field may not have arrived yet. Nothing then fits an ordering or a condition on results."""
    for one in monitor.selection.where:
        if is_result(one.field) or one.operator not in ("=", "!=") or one.field in ("score", "time"):
            try:
                selections.check(store, one)
            except UsageError:
                return []
        if one.field == "file":
            deriving.derive(store)
    return monitors.arrivals(store, monitor)


def _told(error: str) -> str:
    return excerpt(mask_secrets(error), 400)

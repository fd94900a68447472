"""Running all the monitors of stepmark.toml: once, or for as long as a server runs."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Self

from stepmark_core.errors import StepmarkError, UsageError
from stepmark_core.settings import MonitorSettings, load_settings
from stepmark_core.store import Store

if TYPE_CHECKING:
    from stepmark_reports.monitors import MonitorStatus
    from stepmark_services.monitoring.running import Runner

PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 3.0, 15.0
STOP_SECONDS = 5.0


def defined(store: Store) -> dict[str, MonitorSettings]:
    """They are all checked before any is run."""
    from stepmark_services.monitoring import plans, webhooks

    if not (found := load_settings(store.path).monitors):
        raise UsageError("stepmark.toml defines no monitor. Add one as [monitors.NAME].")
    store.create()
    for name, settings in found.items():
        plans.plan(store, name, settings)
        webhooks.address_of(settings)
    return found


def run_once(store: Store) -> "list[MonitorStatus]":
    from stepmark_services.monitoring.running import Runner

    statuses = []
    for name, settings in defined(store).items():
        runner = Runner(store, name, is_live=False)
        runner.run(settings)
        statuses.append(runner.status())
    return statuses


class Watcher:
    """Each monitor has its own threads, so that one's outage holds up no other. They follow edits to stepmark.toml."""

    def __init__(self, store: Store, *, tell: Callable[[str], None]) -> None:
        self._store, self._tell = store, tell
        self._settings: dict[str, MonitorSettings] = {}
        self._runners: dict[str, Runner] = {}
        self._threads: list[threading.Thread] = []
        self._told: dict[str | None, list[str]] = {}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._follow_settings, daemon=True)

    def __enter__(self) -> Self:
        """Whatever arrives after this is no backlog. Of a monitor's faults, only a missing budget stops a server."""
        self._settings = load_settings(self._store.path).monitors
        if self._settings:
            from stepmark_services.monitoring.plans import NeedsBudget
            from stepmark_services.monitoring.running import Runner
            from stepmark_services.monitoring.webhooks import address_of

            self._store.create()
            for name, settings in self._settings.items():
                try:
                    Runner(self._store, name, is_live=True).begin(settings)
                    address_of(settings)
                except NeedsBudget:
                    raise
                except UsageError as error:
                    self._say(f"{name} fault", [f"Warning: {error}"])
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
        for runner in self._runners.values():
            runner.stop()
        deadline = time.monotonic() + STOP_SECONDS
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _follow_settings(self) -> None:
        while True:
            for name in self._settings.keys() - self._runners.keys():
                from stepmark_services.monitoring.running import Runner

                runner = Runner(self._store, name, is_live=True)
                self._runners[name] = runner
                for stage in (runner.take_in, partial(self._judge, runner)):
                    self._threads.append(
                        threading.Thread(target=self._repeat, args=(name, stage), daemon=True)
                    )
                    self._threads[-1].start()
            if self._stopping.wait(PAUSE_SECONDS):
                return
            try:
                self._settings = load_settings(self._store.path).monitors
                self._say(None, [])
            except UsageError as error:
                self._say(
                    None, [f"Warning: The monitors wait until this is put right, and lose nothing. {error}"]
                )

    def _judge(self, runner: "Runner", settings: MonitorSettings) -> bool:
        has_more = runner.judge(settings)
        if runner.has_news:
            self._say(runner.name, runner.status().notices())
        return has_more

    def _repeat(self, name: str, stage: Callable[[MonitorSettings], bool]) -> None:
        pause = 0.0
        while not self._stopping.wait(pause):
            began, pause = time.monotonic(), PAUSE_SECONDS
            try:
                has_more = (settings := self._settings.get(name)) and stage(settings)
                # Much of a round's cost is the same for few arrivals as for many, and the receiver needs its turn.
                pause = 0.0 if has_more else min(max(time.monotonic() - began, pause), LONGEST_PAUSE_SECONDS)
            except StepmarkError as error:
                self._say(f"{name} fault", [f"Warning: {error}"])
            except Exception as error:
                if self._say(
                    f"{name} bug", [f"Warning: The monitor {name} failed, and will try again: {error!r}"]
                ):
                    logging.getLogger("stepmark").exception("A monitor failed")

    def _say(self, name: str | None, notices: list[str]) -> bool:
        """Each is told when it arises, and not again while it lasts, even if a count in it changes."""
        gists = ["".join(filter(str.isalpha, notice)) for notice in notices]
        new = [
            notice
            for notice, gist in zip(notices, gists, strict=True)
            if gist not in self._told.get(name, ())
        ]
        self._told[name] = gists
        for notice in new:
            self._tell(notice)
        return bool(new)

"""The monitors that stepmark.toml defines."""

import threading
from typing import TYPE_CHECKING

from stepmark.api.base import Base, print_notice

if TYPE_CHECKING:
    from stepmark_reports.monitors import MonitorStatus


class Monitoring(Base):
    def monitor_once(self) -> "list[MonitorStatus]":
        """Grade what has arrived since each monitor last ran, raise and send its alarms, and say how it stands."""
        from stepmark_services.monitoring.watching import run_once

        if self.path.exists():
            self._catch_up()
        return run_once(self._store)

    def monitor(self) -> None:
        """Run the monitors until interrupted, as `serve` and `receive` do."""
        from stepmark_services.monitoring.watching import Watcher, defined

        names = ", ".join(defined(self._store))
        with Watcher(self._store, tell=print_notice):
            print(f"stepmark is monitoring: {names}\nPress Ctrl-C to stop.", flush=True)
            threading.Event().wait()

"""Telling other processes where the dashboard is."""

from contextlib import suppress

import psutil

from stepmark_core.store import Store
from stepmark_core.store.queries import reading
from stepmark_core.store.tables.dashboards import save_dashboard


def announce(store: Store, address: str) -> None:
    """`address` has no token."""
    own = psutil.Process()
    save_dashboard(store, address, own.pid, own.create_time(), alive=psutil.pids())


def address(store: Store) -> str | None:
    """None unless its process still lives, so one that was killed leaves no dead link."""
    for found, pid, started in reading.dashboards(store):
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if process.create_time() == started and process.status() != psutil.STATUS_ZOMBIE:
                return found
    return None

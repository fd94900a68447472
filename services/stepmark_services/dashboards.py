"""Telling other processes where the dashboard is."""

import socket
from contextlib import suppress

import psutil

from stepmark_core.store import Store
from stepmark_core.store.queries import reading
from stepmark_core.store.tables.dashboards import save_dashboard


def announce(store: Store, host: str) -> None:
    own = psutil.Process()
    save_dashboard(store, host, own.pid, own.create_time(), alive=psutil.pids())


def address(store: Store) -> str | None:
    """None unless the process is still listening, so one that was killed leaves no dead link. It has no token."""
    for host, pid, started in reading.dashboards(store):
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            ports = {one.laddr.port for one in process.net_connections() if one.status == psutil.CONN_LISTEN}
            if process.create_time() == started and len(ports) == 1:
                name = (
                    socket.gethostname()
                    if host in ("0.0.0.0", "::")
                    else f"[{host}]"
                    if ":" in host
                    else host
                )
                return f"http://{name}:{min(ports)}"
    return None

"""Running the receiver of traces with no dashboard."""

from collections.abc import Callable, Sequence

import uvicorn
from starlette.applications import Starlette

from stepmark_core.store import Store
from stepmark_dashboard.server import listening, otlp_route
from stepmark_services.monitoring.watching import Watcher
from stepmark_services.receiving import Receiver


def receive(
    store: Store,
    *,
    host: str,
    port: int,
    allow_hosts: Sequence[str],
    quiet_seconds: float,
    on_notice: Callable[[str], None],
) -> None:
    guard, token = listening.guard(host, allow_hosts)
    with (
        listening.bind(host, [port]) as socket,
        Receiver(store, quiet_seconds=quiet_seconds, tell=on_notice) as receiver,
        Watcher(store, tell=on_notice),
    ):
        address = listening.address(host, socket.getsockname()[1])
        print(f"stepmark is receiving at {address}{otlp_route.PATH}", flush=True)
        print(
            f"Where the agent runs:\n{otlp_route.environment(address, token)}\nPress Ctrl-C to stop.",
            flush=True,
        )
        app = Starlette(routes=otlp_route.routes(receiver), middleware=[guard])
        uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=10)).run([socket])

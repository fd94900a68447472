"""Running the dashboard's web server."""

import threading
import webbrowser
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

import streamlit as st
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from stepmark_core.remedies import worded_for_pages
from stepmark_core.store import Store
from stepmark_dashboard import app
from stepmark_dashboard.server import listening, otlp_route
from stepmark_dashboard.widgets import frontend, identity, live_traces
from stepmark_services import dashboards
from stepmark_services.monitoring.watching import Watcher
from stepmark_services.receiving import Receiver

CONFIG: dict[str, Any] = {
    # Streamlit's own welcome would look up the machine's external address.
    "logger.hideWelcomeMessage": True,
    "server.headless": True,
    "server.maxUploadSize": 1000,
    "client.disableDataExport": True,
    "server.fileWatcherType": "none",
    "server.showEmailPrompt": False,
    "browser.gatherUsageStats": False,
    "browser.serverAddress": "127.0.0.1",
    "client.toolbarMode": "viewer",
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    # `url.kept` sets a widget's state on purpose.
    "global.disableWidgetStateDuplicationWarning": True,
    "logger.level": "warning",
    # A collection after every rerun would double the time from a key press to the next item.
    "runner.postScriptGC": False,
    "theme.baseFontSize": 15,
    "theme.headingFontSizes": ["1.6rem", "1.25rem", "1.05rem"],
    "theme.metricValueFontSize": "1.7rem",
    "theme.paddingTop": "0.3rem",
    "theme.paddingBottom": "1rem",
    "theme.light.primaryColor": "#2f5fb3",
    "theme.light.secondaryBackgroundColor": "#f3f5f8",
    "theme.light.textColor": "#1c2330",
    "theme.dark.primaryColor": "#5b8be0",
    "theme.dark.backgroundColor": "#12161d",
    "theme.dark.secondaryBackgroundColor": "#1d232d",
}


def serve(
    store: Store,
    *,
    host: str = "127.0.0.1",
    port: int | None,
    browser: bool,
    allow_hosts: Sequence[str] = (),
    reviewer_header: str | None = None,
    quiet_seconds: float,
    on_notice: Callable[[str], None],
) -> None:
    guard, token = listening.guard(host, allow_hosts)
    receiver = Receiver(store, quiet_seconds=quiet_seconds, tell=on_notice)
    with listening.bind(host, range(8501, 8601) if port is None else [port]) as trial:
        port = trial.getsockname()[1]
    dashboards.announce(store, address := listening.address(host, port))

    @asynccontextmanager
    async def announce(_: object) -> AsyncIterator[None]:
        url = f"{address}/" + (f"?token={token}" if token else "")
        print(f"stepmark is at {url}\nPress Ctrl-C to stop.", flush=True)
        if browser:
            threading.Timer(0.3, webbrowser.open, [url]).start()
        yield

    def draw() -> None:
        identity.use_header(reviewer_header)
        live_traces.describe_receiver(needs_token=token is not None, quiet_seconds=quiet_seconds)
        app.draw(store)

    # The pages ask beside their own address, which has a prefix if Streamlit is given a base path.
    modules = Mount(f"/{{prefix:path}}{frontend.MODULES}", StaticFiles(directory=frontend.FRONTEND))
    with receiver, worded_for_pages(), Watcher(store, tell=on_notice):
        st.App(
            draw, routes=[*otlp_route.routes(receiver), modules], middleware=[guard], lifespan=announce
        ).run(config=CONFIG | {"server.address": host, "server.port": port})

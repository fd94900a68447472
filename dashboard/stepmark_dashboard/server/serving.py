"""Running the dashboard's web server."""

import os
import re
import secrets
import socket
import threading
import webbrowser
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

import streamlit as st
from starlette.middleware import Middleware
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from stepmark_core.errors import UsageError
from stepmark_core.store import Store
from stepmark_dashboard import app
from stepmark_dashboard.server.guard import LOOPBACK_NAMES, Guard
from stepmark_dashboard.widgets import frontend, identity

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
) -> None:
    """On any address but loopback a token is required: $STEPMARK_TOKEN, or else a new one."""
    is_local = host in LOOPBACK_NAMES
    token = os.environ.get("STEPMARK_TOKEN") or (None if is_local else secrets.token_urlsafe(24))
    if token and not re.fullmatch(r"[\w-]{16,}", token, re.ASCII):
        raise UsageError("STEPMARK_TOKEN must be 16 or more letters, digits, dashes or underscores.")
    hosts = (
        {*LOOPBACK_NAMES, host, *(name.lower() for name in allow_hosts)} if is_local or allow_hosts else None
    )
    store.create()
    port = _free_port(host, port)
    name = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host

    @asynccontextmanager
    async def announce(_: object) -> AsyncIterator[None]:
        url = f"http://{name}:{st.get_option('server.port')}/" + (f"?token={token}" if token else "")
        print(f"stepmark is at {url}\nPress Ctrl-C to stop.", flush=True)
        if browser:
            threading.Timer(0.3, webbrowser.open, [url]).start()
        yield

    def draw() -> None:
        identity.use_header(reviewer_header)
        app.draw(store)

    middleware = [Middleware(Guard, hosts=hosts, token=token)]
    # The pages ask beside their own address, which has a prefix if Streamlit is given a base path.
    routes = [Mount(f"/{{prefix:path}}{frontend.MODULES}", StaticFiles(directory=frontend.FRONTEND))]
    st.App(draw, routes=routes, middleware=middleware, lifespan=announce).run(
        config=CONFIG | {"server.address": host, "server.port": port}
    )


def _free_port(host: str, wanted: int | None) -> int:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for port in range(8501, 8601) if wanted is None else [wanted]:
        try:
            with socket.create_server((host, port), family=family):
                return port
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
    raise UsageError(f"Cannot listen on {host}, port {port}: {cause}. Choose another --port or --host.")

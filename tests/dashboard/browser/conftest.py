"""The real dashboard in real Chromium."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=20_000)

# The shell comes first: it builds no window around a page, which halves the work of opening one.
BROWSERS = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    # Playwright's own way of refusing requests turns the cache off, which slows every page.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="package")
def browser():
    names = (os.environ.get("CHROMIUM", ""), *BROWSERS)
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "needs Chromium on PATH, or named in $CHROMIUM"
        )
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def serve(tmp_path):
    """Start `stepmark serve`, or `demo`, on the test's workspace, and return its address."""
    log = tmp_path / "serve.log"
    # If anything reached Streamlit's look-up of the external address, the log would show a traceback instead.
    launcher = (
        "import streamlit.net_util as n, stepmark.cli;"
        "n.get_external_ip = n.get_internal_ip = lambda: 1 / 0; stepmark.cli.main()"
    )
    with ExitStack() as stack:

        def start(command="serve", *more):
            with socket.create_server(("127.0.0.1", 0)) as free:
                port = free.getsockname()[1]
            arguments = [command, "--db", "stepmark.duckdb", "--port", str(port), "--no-browser", *more]
            output = stack.enter_context(log.open("a"))
            process = subprocess.Popen(
                [sys.executable, "-c", launcher, *arguments], stdout=output, stderr=output
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            start.process = process
            for _ in range(600):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        return f"http://127.0.0.1:{port}"
                assert process.poll() is None, log.read_text()
                time.sleep(0.1)
            pytest.fail("the dashboard did not start")

        yield start
    assert "Traceback" not in log.read_text()


@pytest.fixture
def new_page(browser):
    """Each page is a separate visitor. None may raise a script error or ask for anything off this machine."""
    problems, contexts = [], []

    def note_if_elsewhere(request):
        if request.url.startswith("http") and not request.url.startswith("http://127.0.0.1:"):
            problems.append(request.url)

    def open_page(**options):
        contexts.append(browser.new_context(viewport={"width": 1366, "height": 768}, **options))
        contexts[-1].on("request", note_if_elsewhere)
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: problems.append(str(error)))
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []


@pytest.fixture
def page(new_page):
    return new_page()

"""The real dashboard in real Chromium. Tests share a server and a browser, but no workspace, cookie or storage."""

import os
import re
from contextlib import ExitStack, contextmanager
from subprocess import STDOUT
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

import chromium
from browser.relay import Relay
from builders import isolate, wait_until
from forking import Forked

expect.set_options(timeout=20_000)

VIEWPORT = {"width": 1366, "height": 768}
# A page lives for seconds, which is too short to repay optimising its scripts or keeping its heap small.
V8_FLAGS = """--max-opt=1 --min-semi-space-size=64 --max-semi-space-size=64 --initial-old-space-size=2048
--no-flush-bytecode --single-threaded-gc --no-memory-reducer --no-compact"""
FLAGS = [
    f"--js-flags={' '.join(V8_FLAGS.split())}",
    # Tests keep every core busy, so more processes only add messages between them.
    *("--process-per-site", "--in-process-gpu", "--enable-features=NetworkServiceInProcess2"),
]
# With no GPU, painting spinners and fades takes a third of the browser's time.
NO_ANIMATION = """{
    const sheet = new CSSStyleSheet();
    sheet.replaceSync("*, ::before, ::after { animation-duration: 0s !important; transition-duration: 0s !important }");
    document.adoptedStyleSheets.push(sheet);
}"""


@contextmanager
def running(folder, *arguments):
    """The command, on the folder's workspace and on a port that the system chooses."""
    log = folder / "serve.log"
    command = [
        "dashboard.browser.launcher",
        *arguments,
        "--db",
        "stepmark.duckdb",
        "--port",
        "0",
        "--no-browser",
    ]

    def port():
        found = re.search(r"stepmark is at http://\S+:(\d+)/\S*\n", log.read_text("utf-8"))
        assert found or process.poll() is None, log.read_text("utf-8")
        return found and found[1]

    log.write_text("")
    with log.open("a") as out, Forked(*command, cwd=folder, stdout=out.fileno(), stderr=STDOUT) as process:
        try:
            wait_until(port)
            yield SimpleNamespace(url=f"http://127.0.0.1:{port()}", process=process, log=log)
        finally:
            process.kill()
    assert "Traceback" not in log.read_text("utf-8")


@pytest.fixture(scope="package")
def relay():
    with Relay() as relay:
        yield relay


@pytest.fixture
def serve(tmp_path, relay):
    """Start a `stepmark serve` or `demo` for this test alone: to kill it, to give it flags, or to let it grade."""

    def start(command="serve", *more):
        start.latest = stack.enter_context(running(tmp_path, command, *more))
        relay.lead_to(start.latest.url)
        return relay.url

    def kill():
        relay.target = None
        start.latest.process.kill()
        start.latest.process.wait()

    with ExitStack() as stack:
        start.kill = kill
        yield start
        relay.lead_to(None)


@pytest.fixture(scope="package")
def shared_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dashboard")
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            isolate(patch, folder)
            patch.setenv("WORKSPACE_POINTER", str(folder / "pointer"))
            server = stack.enter_context(running(folder, "serve"))
        server.pointer = folder / "pointer"
        yield server


@pytest.fixture
def url(shared_server, relay, workspace):
    """The address of the shared server, which shows this test's workspace. It has no model to call."""
    shared_server.pointer.write_text(str(workspace.path), "utf-8")
    relay.lead_to(shared_server.url)
    yield relay.url
    relay.lead_to(None)
    logged = shared_server.log.read_text("utf-8")
    shared_server.log.write_text("")
    assert "Traceback" not in logged


@pytest.fixture(scope="package")
def browser():
    try:
        chromium.find()
    except FileNotFoundError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
    with sync_playwright() as playwright:
        yield chromium.launch(playwright, *FLAGS)


@pytest.fixture(scope="package")
def problems():
    return []


@pytest.fixture(autouse=True)
def has_no_problem(problems):
    """No page may raise a script error or ask for anything off this machine."""
    problems.clear()
    yield
    assert problems == []


def watched(page, problems):
    def note_if_elsewhere(request):
        if request.url.startswith("http") and not request.url.startswith("http://127.0.0.1:"):
            problems.append(request.url)

    page.add_init_script(NO_ANIMATION)
    page.on("requestfailed", note_if_elsewhere)  # Chromium is told to find no other host.
    page.on("pageerror", lambda error: problems.append(str(error)))
    return page


@pytest.fixture(scope="package")
def tabs(browser, problems):
    """One in each of two profiles. They are kept, since a new tab takes half as long again to load a page."""
    return [watched(browser.new_context(viewport=VIEWPORT).new_page(), problems) for _ in range(2)]


@pytest.fixture
def used_tabs(relay, shared_server):
    """After the test, each leaves its page before anything is cleared, so that no script stores more."""
    yield (used := [])
    for tab in used:
        tab.goto("about:blank")
    relay.lead_to(shared_server.url)
    for tab in used:
        tab.goto(f"{relay.url}/_stcore/health")
        tab.evaluate("localStorage.clear(); sessionStorage.clear()")
        tab.context.clear_cookies()
        tab.set_viewport_size(VIEWPORT)
        tab.mouse.move(0, 0)


@pytest.fixture
def page(tabs, used_tabs):
    used_tabs.append(tabs[0])
    return tabs[0]


@pytest.fixture
def other_page(tabs, used_tabs):
    """A second visitor, who shares no cookie or storage with the first."""
    used_tabs.append(tabs[1])
    return tabs[1]


@pytest.fixture
def new_tab(page, problems):
    """For a test that closes its tab, or changes it for good."""
    with page.context.new_page() as tab:
        yield watched(tab, problems)


@pytest.fixture
def new_page(browser, problems):
    """Each page is a further visitor, in a new profile with these options. Its first load is slow."""
    with ExitStack() as stack:
        yield lambda **options: watched(
            stack.enter_context(browser.new_context(viewport=VIEWPORT, **options)).new_page(), problems
        )

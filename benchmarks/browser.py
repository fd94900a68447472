"""The real dashboard in real Chromium, for the benchmarks that time it."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
import chromium


@contextmanager
def dashboard(workspace):
    """A page at 1366×768, on the dashboard's Upload page, which reads nothing from the workspace."""
    command = [sys.executable, "-m", "stepmark", "serve", "--db", workspace, "--port", "0", "--no-browser"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            url = server.stdout.readline().split()[-1]
            page = chromium.launch(playwright).new_page(viewport={"width": 1366, "height": 768}, base_url=url)
            page.goto("/upload")
            page.get_by_text("Add to workspace").wait_for()
            yield page
        finally:
            server.kill()


# Timed inside the page, from the action to the first frame on which the selector matches.
_TIMED = """async ([path, key, selector]) => {
    const find = () => [document, ...[...document.querySelectorAll("[data-testid^=stBidi]")]
        .flatMap((host) => [host, ...host.children]).map((host) => host.shadowRoot).filter(Boolean)]
        .some((root) => root.querySelector(selector));
    const started = performance.now();
    if (key) document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    if (path) history.pushState({}, "", path), dispatchEvent(new PopStateEvent("popstate"));
    do await new Promise(requestAnimationFrame); while (!find() && performance.now() - started < 60000);
    await new Promise((painted) => setTimeout(painted));
    return performance.now() - started;
}"""
EMPTY = "/upload", "[data-testid=stFileUploaderDropzone]"


def timed(page, selector, *, path=None, key=None):
    return page.evaluate(_TIMED, [path, key, selector])


def opening(page, paths, selector):
    """Median milliseconds to move to each path from the empty page, with the browser's scripts already loaded."""
    return first_and_later(page, paths, selector)[1]


def first_and_later(page, paths, selector):
    times = []
    for path in [paths[0], *paths]:
        times.append(timed(page, selector, path=path))
        page.wait_for_timeout(500)
        # A page may go on with its lower parts, and that work must not count against the next opening.
        page.wait_for_selector("[data-test-script-state=notRunning]", timeout=60_000)
        timed(page, EMPTY[1], path=EMPTY[0])
        page.wait_for_timeout(500)
    return times[0], median(times[1:])


def empty_page(page):
    """The same measure for a page that draws only a few widgets."""
    return opening(page, ["/upload?tab=Labels"] * 5, "[data-testid=stForm]")

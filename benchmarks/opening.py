"""`stepmark open` until its first page shows in real Chromium, beside a bare `ingest` of the same files."""

import subprocess
import time
from statistics import median

from playwright.sync_api import sync_playwright

from benchmarks.browser import chromium, timed
from benchmarks.commands import STEPMARK, measure

RUNS = 5
FIGURE = "[data-testid=stMetricValue]"


def run(folder, runs):
    if not runs:
        yield "`open`", "not measured: give `--runs`", "", ""
        return
    workspace, ingests, opens = folder / "opening.duckdb", [], []
    with sync_playwright() as playwright:
        browser = chromium.launch(playwright)
        for _ in range(RUNS):
            workspace.unlink(missing_ok=True)
            ingests.append(measure(*STEPMARK, "ingest", runs, "--db", workspace)[0])
            workspace.unlink()
            # A new context has nothing in its cache.
            with browser.new_context(viewport={"width": 1366, "height": 768}) as context:
                opens.append(_opening(context.new_page(), runs, workspace))
    baseline = median(ingests)
    listening, shown = map(median, zip(*opens, strict=True))
    yield (
        "`open`, to the first page's figures",
        f"{shown:.1f} s, {shown / baseline:.2f} times; the server listens after {listening:.1f} s",
        f"`ingest`: {baseline:.1f} s",
        "3 times",
    )


def _opening(page, runs, workspace):
    """Seconds until the address is printed, and until the Overview shows a figure."""
    command = [*STEPMARK, "open", runs, "--db", workspace, "--port", "0", "--no-browser"]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(line for line in server.stdout if line.startswith("stepmark is at")).split()[-1]
            listening = time.perf_counter() - started
            page.goto(url)
            timed(page, FIGURE)
            shown = time.perf_counter() - started
            page.wait_for_selector(FIGURE)
            return listening, shown
        finally:
            server.terminate()

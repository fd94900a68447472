"""From a key press to the next item, and opening a long transcript."""

import random
from pathlib import Path
from statistics import median

import stepmark
from benchmarks import browser, synthetic


def run(folder: Path):
    rng = random.Random(0)
    with stepmark.Workspace(folder / "review.duckdb") as workspace:
        for name, count, steps in (("short", 60, 60), ("long", 3, 2000)):
            synthetic.write(
                folder / f"{name}.jsonl", (synthetic.transcript(rng, n, steps) for n in range(count))
            )
            workspace.ingest(folder / f"{name}.jsonl")
        long = [
            f"/transcripts?transcript={id_}" for id_ in workspace.transcripts(run="long")["transcript_id"]
        ]
    with browser.dashboard(workspace.path) as page:
        empty = f"empty page: {browser.empty_page(page):.0f} ms"
        yield (
            "Open a 2,000-step transcript",
            f"{browser.opening(page, long, '.step'):.0f} ms",
            empty,
            "under 1 s",
        )
        page.goto("/review?reviewer=benchmark&run=short&criterion=task_success")
        shown, saved = zip(*(label(page) for _ in range(30)), strict=True)
        yield "Key press to next item, 60 steps", f"{median(shown):.0f} ms", empty, "under 200 ms"
        yield "Key press to label saved", f"{median(saved):.0f} ms", empty, ""


def label(page):
    """Pass the item on show. Returns the milliseconds until the next is shown, and until the label is saved."""
    item = page.locator(".stepmark[data-transcript]").get_attribute("data-transcript")
    shown = browser.timed(page, f".stepmark:not([data-transcript='{item}']) .step", key="p")
    saved = shown + browser.timed(page, ".stepmark[data-unsaved='0']")
    page.wait_for_timeout(300)
    return shown, saved

"""The free diagnosis of 100,000 transcripts, half of them with expected calls, and the page that shows it."""

import json
import random
import shutil

from benchmarks import browser, synthetic
from benchmarks.commands import STEPMARK, measure

SIZE = 100_000
STEPS = 10


def run(folder):
    rng, folder = random.Random(0), folder / "causes"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    synthetic.write(folder / "a.jsonl", (record(rng, number) for number in range(SIZE)))
    ingesting, _ = measure(*STEPMARK, "ingest", "a.jsonl", cwd=folder)
    seconds, memory = measure(*STEPMARK, "diagnose", cwd=folder)
    about = f"{SIZE:,} transcripts of {STEPS} steps"
    yield (
        f"`diagnose` with no model, {about}",
        f"{seconds:.1f} s; {memory:.0f} MB",
        f"`ingest`: {ingesting:.1f} s",
        "under 60 s",
    )
    with browser.dashboard(folder / "stepmark.duckdb") as page:
        empty = browser.empty_page(page)
        opening = browser.opening(page, ["/causes"] * 5, "[data-testid=stText]")
        yield f"The Causes page, {about}", f"{opening:.0f} ms", f"empty page: {empty:.0f} ms", "under 1 s"


def record(rng, number):
    one = synthetic.transcript(rng, number, STEPS)
    if number % 2:
        made = [call["function"] for message in one["messages"] for call in message.get("tool_calls", ())]
        expected = [{"name": call["name"], "arguments": json.loads(call["arguments"])} for call in made]
        if not one["score"]:
            expected[rng.randrange(len(expected))]["arguments"] = {"input": "something else"}
        one["reference"] = {"expected_calls": expected}
    return one

"""The free diagnosis of 100,000 transcripts, half of them with expected calls, and the page that shows it."""

import json
import random

from benchmarks import synthetic
from benchmarks.commands import STEPMARK, measure

SIZE = 100_000
STEPS = 10


def run(folder):
    rng = random.Random(0)
    synthetic.write(folder / "a.jsonl", (_record(rng, number) for number in range(SIZE)))
    ingesting, _ = measure([*STEPMARK, "ingest", "a.jsonl"], folder)
    seconds, memory = measure([*STEPMARK, "diagnose"], folder)
    about = f"{SIZE:,} transcripts of {STEPS} steps"
    yield (
        f"`diagnose` with no model, {about}",
        f"{seconds:.1f} s; {memory:.0f} MB",
        f"`ingest`: {ingesting:.1f} s",
        "60 s",
    )
    PAGES


def _record(rng, number):
    record = synthetic.transcript(rng, number, STEPS)
    if number % 2:
        made = [call["function"] for message in record["messages"] for call in message.get("tool_calls", ())]
        expected = [{"name": call["name"], "arguments": json.loads(call["arguments"])} for call in made]
        if not record["score"]:
            expected[rng.randrange(len(expected))]["arguments"] = {"input": "something else"}
        record["reference"] = {"expected_calls": expected}
    return record

"""Long transcripts. A dry run's time should grow no faster than the steps, and memory not with the results."""

import random

from benchmarks import synthetic
from benchmarks.commands import STEPMARK, measure

STEPS = (2000, 4000, 8000)


def run(folder):
    yield from many_steps(folder)
    yield from long_results(folder)


def many_steps(folder):
    for steps in STEPS:
        db = ("--db", f"long-{steps}.duckdb")
        synthetic.write(folder / "long.jsonl", [synthetic.transcript(random.Random(0), 0, steps)])
        ingesting, _ = measure(*STEPMARK, "ingest", "long.jsonl", *db, cwd=folder)
        seconds, _ = measure(*STEPMARK, "grade", "--rubric", "default", "--dry-run", *db, cwd=folder)
        yield (
            f"`grade --dry-run`, {steps:,} steps",
            f"{seconds:.1f} s",
            f"`ingest`: {ingesting:.1f} s",
            "linear",
        )


def with_long_results(rng, number):
    record = synthetic.transcript(rng, number, 10)
    for message in record["messages"]:
        if message["role"] == "tool":
            message["content"] = rng.randbytes(35_000).hex(" ", 4)
    return record


def long_results(folder):
    rng, db = random.Random(0), ("--db", "results.duckdb")
    synthetic.write(folder / "results.jsonl", (with_long_results(rng, number) for number in range(1500)))
    _, ingesting = measure(*STEPMARK, "ingest", "results.jsonl", *db, cwd=folder)
    for command in ("grade --rubric checks", "export transcripts --out out.jsonl"):
        _, memory = measure(*STEPMARK, *command.split(), *db, cwd=folder)
        what = f"Memory of `{command}`, 1,500 transcripts of 630 KB"
        yield what, f"{memory:.0f} MB", f"`ingest`: {ingesting:.0f} MB", "under 1 GB"

"""A dry run of one long transcript. Its time should grow no faster than the number of steps."""

import random

from benchmarks import synthetic
from benchmarks.commands import STEPMARK, measure

STEPS = (2000, 4000, 8000)


def run(folder):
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

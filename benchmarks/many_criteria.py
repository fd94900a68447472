"""`calibrate` on 100 criteria, each with verdicts on every transcript and an audit's labels on some."""

import csv
import random

import stepmark
from benchmarks import synthetic, weeks
from benchmarks.commands import STEPMARK, measure, processor_seconds

CRITERIA, RUNS, TASKS, LABELS = 100, 5, 200, 50


def run(folder):
    folder = folder / "many_criteria"
    if not (folder / "built").exists():
        build(folder)
    one, every = (_used(folder, *options) for options in (("--criterion", "criterion_0"), ()))
    yield (
        f"`calibrate`, {CRITERIA} criteria and {RUNS * TASKS:,} transcripts",
        f"{every:.1f} s of processor time",
        f"one criterion: {one:.1f} s",
        "under 10 s",
    )


def _used(folder, *options):
    before = processor_seconds()
    measure(*STEPMARK, "calibrate", *options, cwd=folder)
    return processor_seconds() - before


def build(folder):
    folder.mkdir()
    rng, records = random.Random(0), list(weeks.records(RUNS, TASKS))
    synthetic.write(folder / "a.jsonl", records)
    verdicts, labels = [], []
    for criterion in (f"criterion_{number}" for number in range(CRITERIA)):
        passed = {one["id"]: rng.random() < 0.7 for one in records}
        verdicts += [
            (criterion, id_, "judge", "model", int(one ^ (rng.random() < 0.1))) for id_, one in passed.items()
        ]
        labels += [
            (criterion, id_, "script", "model-labelled", int(passed[id_]))
            for id_ in rng.sample([*passed], LABELS)
        ]
    with stepmark.Workspace(folder / "stepmark.duckdb") as workspace:
        workspace.ingest(folder / "a.jsonl")
        for rows in (verdicts, labels):
            with (folder / "rows.csv").open("w", newline="") as file:
                csv.writer(file).writerows([("criterion", "transcript", "rater", "kind", "verdict"), *rows])
            workspace.import_labels(folder / "rows.csv", audit=rows is labels)
    (folder / "built").touch()

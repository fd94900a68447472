"""100,000 transcripts of 40 steps, with their code checks: each command beside a tenth of the data."""

import random
import shutil

from benchmarks import synthetic
from benchmarks.commands import STEPMARK, measure, megabytes

SIZES = (10_000, 100_000)
LABELS = 300
COMMANDS = {
    "ingest": "a.jsonl b.jsonl",
    "grade": "--rubric checks",
    "grade --dry-run": "--rubric default",
    "probe": "--rubric checks",
    "labels import": "labels.csv --audit",
    "labels export": "exported.csv",
    "audit": "--size 100",
    "runs": "",
    "stats": "",
    "calibrate": "",
    "report": "--out report.zip",
    "report --verify": "report.zip",
    "gate": "--min-pass-rate 0.5",
    "compare": "a b",
    "export tables": "--out out/tables",
    "export transcripts": "--out out/transcripts.jsonl",
    "export fixes": "--out out/fixes.jsonl",
    "labels import steps.csv": "",
    "export steps": "--out out/steps.jsonl",
    "labels import pairs.csv": "",
    "export pairs": "--out out/pairs.jsonl",
}


def run(folder):
    small, large = (_build(folder / str(size), size) for size in SIZES)
    for command in COMMANDS:
        (tenth, _), (whole, memory) = small[command], large[command]
        result = f"{whole:.1f} s, {whole / tenth:.1f} times; {memory:.0f} MB"
        yield f"`{command}`, 100,000 transcripts", result, f"10,000: {tenth:.1f} s", "about 10 times; 1 GB"
    for command in ("grade", "grade --dry-run"):
        ingesting = large["ingest"][0]
        yield (
            f"`{command}` against `ingest`",
            f"{large[command][0] / ingesting:.2f}",
            f"{ingesting:.1f} s",
            "0.5",
        )
    home = folder / str(SIZES[-1])
    stored, read = megabytes(home / "stepmark.duckdb"), sum(map(megabytes, home.glob("?.jsonl")))
    yield "Workspace size", f"{stored:,.0f} MB, {stored / read:.2f} of it", f"input: {read:,.0f} MB", "half"


def _build(home, size):
    home.mkdir(exist_ok=True)
    rng = random.Random(size)
    for name in "ab":
        if not (home / f"{name}.jsonl").exists():
            records = (synthetic.transcript(rng, n, 40) | {"id": f"{name}{n}"} for n in range(size // 2))
            synthetic.write(home / f"{name}.jsonl", records)
    rows = (
        f"a{n},no_false_success,script,model-labelled,{rng.choice(['pass', 'fail'])}\n"
        for n in rng.sample(range(size // 2), LABELS)
    )
    (home / "labels.csv").write_text("transcript,criterion,rater,kind,verdict\n" + "".join(rows))
    rows = (
        f"{name}{n},sound_step,script,model,{rng.choice(['pass', 'fail'])},{step}\n"
        for name in "ab"
        for n in range(size // 2)
        for step in (20, 40)
    )
    (home / "steps.csv").write_text("transcript,criterion,rater,kind,verdict,step\n" + "".join(rows))
    rows = (f"a{n},b{n},better_attempt,script,model-labelled,{rng.choice('ab')}\n" for n in range(size // 2))
    (home / "pairs.csv").write_text("a,b,criterion,rater,kind,winner\n" + "".join(rows))
    for old in ("stepmark.duckdb", "stepmark.duckdb.wal"):
        (home / old).unlink(missing_ok=True)
    shutil.rmtree(home / "out", ignore_errors=True)
    return {name: measure(*STEPMARK, *f"{name} {rest}".split(), cwd=home) for name, rest in COMMANDS.items()}

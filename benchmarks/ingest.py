"""`stepmark ingest` on Claude Code sessions, beside a bare `json.loads` pass; and `stepmark --help`."""

import os
import subprocess
import sys
import time
from statistics import median

from benchmarks.commands import STEPMARK, measure, megabytes, processor_seconds

RUNS = 5
LOADS = """
import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.jsonl"):
    for line in path.open(encoding="utf-8"):
        json.loads(line)
"""


def run(folder, sessions, scout):
    helped, bare = (
        median(_seconds(*command) for _ in range(9))
        for command in ((*STEPMARK, "--help"), (sys.executable, "-c", ""))
    )
    yield "`stepmark --help`", f"{helped * 1000:.0f} ms", f"bare Python: {bare * 1000:.0f} ms", "under 300 ms"
    if not sessions:
        yield "`ingest`", "not measured: give `--sessions`", "", ""
    workspace = folder / "ingest.duckdb"
    for source in sessions or ():
        size, loads, ingests, used = f"{megabytes(source):.0f} MB", [], [], []
        for _ in range(RUNS):
            workspace.unlink(missing_ok=True)
            loads.append(measure(sys.executable, "-c", LOADS, source)[0])
            before = processor_seconds()
            ingests.append(measure(*STEPMARK, "ingest", source, "--db", workspace))
            used.append(processor_seconds() - before)
        seconds, baseline = median(one[0] for one in ingests), median(loads)
        is_large = source == sessions[-1]
        result = f"{seconds:.1f} s, {seconds / baseline:.2f} times; {median(used):.1f} s of processor time"
        yield f"`ingest`, {size}", result, f"`json.loads`: {baseline:.1f} s", "2.5 times" if is_large else ""
        yield f"Largest process, {size}", f"{max(one[1] for one in ingests):.0f} MB", "", "1 GB, and flat"
        if is_large:
            again = measure(*STEPMARK, "ingest", source, "--db", workspace)[0]
            yield (
                f"`ingest` again, {size} unchanged",
                f"{again:.1f} s",
                f"`json.loads`: {baseline:.1f} s",
                "no parsing",
            )
        if scout and is_large:
            theirs = measure(
                scout,
                "import",
                "claude_code",
                "-P",
                f"path={source}",
                "-T",
                folder / "scout",
                env={"PATH": os.environ["PATH"], "HOME": str(folder)},
            )[0]
            yield (
                f"`ingest` against Scout, {size}",
                f"{theirs / seconds:.0f} times as fast",
                f"Scout: {theirs:.0f} s",
                "10 times",
            )


def _seconds(*command):
    started = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started

"""200 transcripts in which the agent writes whole files. No command's memory should grow with their bytes."""

import json
import random

from benchmarks import synthetic
from benchmarks.commands import STEPMARK, measure, megabytes, processor_seconds

TRANSCRIPTS, FILES = 200, 30
COMMANDS = (
    "ingest files.jsonl",
    "grade --rubric checks",
    "grade --rubric default --dry-run",
    "ask Rewrote? --dry-run",
    "diagnose",
    "align --criterion task_success --method critic --to score",
    "export tables --out tables",
    "export transcripts --out out.jsonl",
    "export transcripts --out out.parquet",
)


def run(folder):
    folder = folder / "whole_files"
    folder.mkdir(exist_ok=True)
    (folder / "stepmark.duckdb").unlink(missing_ok=True)
    write(folder / "files.jsonl")
    about = f"{TRANSCRIPTS} transcripts of whole files, {megabytes(folder / 'files.jsonl'):.0f} MB"
    for command in COMMANDS:
        before = processor_seconds()
        _, memory = measure(*STEPMARK, *command.split(), cwd=folder)
        used = processor_seconds() - before
        yield f"`{command}`, {about}", f"{memory:.0f} MB; {used:.1f} s of processor time", "", "under 1 GB"


def write(path):
    rng = random.Random(0)
    synthetic.write(path, (_writing_files(rng, number) for number in range(TRANSCRIPTS)))


def _writing_files(rng, number):
    record = synthetic.transcript(rng, number, FILES + 2)
    calls = [call for message in record["messages"] for call in message.get("tool_calls", ())]
    for place, call in enumerate(calls):
        lines = (f"value_{line} = '{rng.randbytes(27).hex(' ', 4)}'\n" for line in range(630))
        arguments = {"file_path": f"src/module_{place}.py", "content": "".join(lines)}
        call["function"] = {"name": "Write", "arguments": json.dumps(arguments)}
    return record

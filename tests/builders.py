"""Small transcripts, rubrics and label files for tests."""

import json
import os
import re
import shutil
import sys
import time
from contextlib import ExitStack
from functools import wraps
from pathlib import Path
from tempfile import TemporaryFile
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from forking import Forked
from stepmark.cli import main
from stepmark_core.store import Store
from stepmark_core.store.queries import transcripts

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
SHARED = ROOT.parent / "shared"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the public data beside the checkout")
needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def isolate(monkeypatch, folder):
    """No test may find a real key, endpoint, profile, proxy or workspace."""
    for name in list(os.environ):
        if name.startswith(
            ("ANTHROPIC_", "OPENAI_", "STEPMARK_", "AWS_", "AZURE_", "GOOGLE_", "CLOUD_ML_", "OTEL_")
        ) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    # The clouds' libraries would ask a metadata address for credentials.
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    # Nothing here speaks TLS, and loading the machine's certificates would take 40 ms for every client.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(folder))
    monkeypatch.setenv("HOME", str(folder / "home"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(folder / "home"))
    monkeypatch.chdir(folder)


def user(text):
    return {"role": "user", "content": text}


def agent(text, **fields):
    return {"role": "assistant", "content": text, **fields}


def used(tool, arguments, result, *, text=None, call_id="c"):
    """A call and, unless `result` is None, its result."""
    written = arguments if isinstance(arguments, str) else json.dumps(arguments)
    call = {"id": call_id, "type": "function", "function": {"name": tool, "arguments": written}}
    answer = [] if result is None else [{"role": "tool", "tool_call_id": call_id, "content": result}]
    return [agent(text, tool_calls=[call]), *answer]


def refund(source_id="t1", result='{"ok": false, "why": "card expired"}', **fields):
    """Three steps: a request, a refund call, and a claim of success."""
    messages = [
        user("Refund order 7."),
        *used("refund", {"order": 7}, result),
        agent("Done. It has been refunded."),
    ]
    return {"id": source_id, "messages": messages, **fields}


def write_jsonl(name, records):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def add(workspace, *records, run="run"):
    """Ingest records, and return all the run's transcripts in their order."""
    result = workspace.ingest(write_jsonl(f"{run}.jsonl", records), run=run)
    assert not result.errors
    return transcripts_of(workspace, run)


def transcripts_of(workspace, run="run"):
    store = Store(workspace.path)
    ids = (
        "SELECT transcript_id FROM transcripts WHERE run = $run AND parent_id IS NULL ORDER BY record, serial"
    )
    return transcripts.load(store, store.column(ids, run=run))


def built_once(fill):
    """For a function that only fills a workspace. Given the same file again, it leaves a copy of what it made."""
    made = {}

    @wraps(fill)
    def fill_or_copy(workspace):
        workspace.close()
        if (before := workspace.path.read_bytes()) in made:
            workspace.path.write_bytes(made[before])
        else:
            fill(workspace)
            workspace.close()
            made[before] = workspace.path.read_bytes()
        return workspace

    return fill_or_copy


def rubric(*criteria, name="mine", **fields):
    """Each criterion is the fields that differ from a plain outcome question."""
    base = {"id": "ok", "level": "outcome", "question": "Did it work?"}
    path = Path(f"{name}.yaml")
    path.write_text(
        json.dumps({"name": name, "criteria": [base | one for one in criteria or [{}]], **fields})
    )
    return path


def label_file(*rows, header="transcript,criterion,rater,kind,verdict", name="labels.csv"):
    path = Path(name)
    path.write_text("\n".join([header, *rows]) + "\n", encoding="utf-8")
    return path


def code_blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def shown_in(block):
    """Each command of a `console` block, with the output that is shown for it."""
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE)


def is_shown(printed, shown):
    """`...` stands for text that the page leaves out. Spacing may differ."""
    parts = [re.escape(" ".join(part.split())) for part in shown.split("...")]
    return re.fullmatch(".*".join(parts), " ".join(printed.split()))


def settings(text):
    Path("stepmark.toml").write_text(text)


def run_here(words, typed=""):
    """The command's entry point, in this process. `output` is both streams, as a terminal shows them."""
    with pytest.MonkeyPatch.context() as patch, CliRunner().isolation(typed) as streams:
        patch.setattr(sys, "argv", ["stepmark", *words])
        for stream in (sys.stdout, sys.stderr):
            stream.reconfigure(write_through=True)
        with pytest.raises(SystemExit) as exit:
            main()
        stdout, stderr, output = (stream.getvalue().decode() for stream in streams)
    return SimpleNamespace(returncode=exit.value.code, stdout=stdout, stderr=stderr, output=output)


def run_forked(words, typed=""):
    with ExitStack() as stack:
        stdin, stdout, stderr = (stack.enter_context(TemporaryFile("w+", encoding="utf-8")) for _ in range(3))
        stdin.write(typed)
        stdin.seek(0)
        code = start(*words, stdin=stdin.fileno(), stdout=stdout.fileno(), stderr=stderr.fileno()).wait()
        stdout.seek(0)
        stderr.seek(0)
        return SimpleNamespace(returncode=code, stdout=stdout.read(), stderr=stderr.read())


def start(*arguments, **options):
    """The real command, as a process of its own."""
    return Forked("stepmark", *arguments, **options)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)

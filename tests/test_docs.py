"""The README's commands and the manual's examples are run as they are written, and print what is shown."""

import gzip
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import msgspec
import pytest

import released
from builders import ROOT, code_blocks, is_shown, refund, rubric, run_here, shown_in, start, write_jsonl
from scripted_server import answer, message, text_of
from stepmark import Workspace
from stepmark_core.model.criterion import Targets
from stepmark_core.settings import load_settings
from stepmark_graders.rubrics.loading import load_rubric

PAGES = [
    "README.md",
    "sample_transcripts/README.md",
    *(f"docs/{page.name}" for page in sorted((ROOT / "docs").glob("*.md"))),
]
# These install, take minutes, need a real agent or a cluster, read the home folder, or have tests of their own.
NOT_RUN = re.compile(
    r"^(make|pip|dask|sh examples|python -m (benchmarks|sample_transcripts)"
    r"|stepmark race)\b|--scheduler|--find",
    re.MULTILINE,
)
UNFILLED = (
    "README.md",
    "docs/getting-started.md",
    "docs/guide-production.md",
    "sample_transcripts/README.md",
)
"""Their examples start with no workspace."""
SERVERS = {"stepmark serve": "docs/reviewing.md", "stepmark receive": "docs/live-traces.md"}


@pytest.fixture
def files_of_the_examples(server, monkeypatch):
    server.script = lambda request: message(answer("tie" if "<attempt" in text_of(request) else "pass"))
    shutil.copytree(ROOT / "sample_transcripts/stepmark_samples", "sample_transcripts/stepmark_samples")
    for folder in ("logs", "trajectories"):
        write_jsonl(f"{folder}/a.jsonl", [refund(f"{folder}{n}", "ok", task=f"task{n}") for n in range(3)])
    Path("runs").mkdir()
    Path("runs/a.jsonl.gz").write_bytes(gzip.compress(Path("logs/a.jsonl").read_bytes()))
    with zipfile.ZipFile("results.zip", "w") as archive:
        archive.write("logs/a.jsonl")
    write_jsonl("evaluation/summary.json", [{"resolved_ids": ["task0"], "unresolved_ids": ["task1"]}])
    Path("results.csv").write_text("task,score\ntask0,1\n")
    monkeypatch.setattr(Workspace, "serve", lambda *_, **__: None)  # It would never end.
    monkeypatch.setenv("COMMIT", "abc123")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def examples(page, text=None):
    """Each command in the page's order, with the output shown for it if it is in a `console` block."""
    found, text = [], (ROOT / page).read_text("utf-8") if text is None else text
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.S | re.M):
        if language == "python" and "Workspace" in block:
            found.append(([sys.executable, "-c", block], None))
        elif language == "sh" and not NOT_RUN.search(block):
            found.append((["sh", "-ec", block], None))
        elif language == "console":
            shown = [one for one in shown_in(block) if one[0] not in SERVERS]
            found += [(["sh", "-c", line], output) for line, output in shown if not NOT_RUN.search(line)]
    return found


def run(command, *, in_shell):
    """The exit code and the output. Plain `stepmark` lines need no shell, and are quicker without one."""
    lines = command[-1].splitlines()
    if in_shell or not all(re.fullmatch(r"stepmark [^$|&;<>*`\\]*( #.*)?", line) for line in lines):
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8")
        return done.returncode, done.stdout
    results = [run_here(shlex.split(line, comments=True)[1:]) for line in lines]
    return max(done.returncode for done in results), "".join(done.output for done in results)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)])
def test_examples_run(page, files_of_the_examples, request):
    if page not in UNFILLED:
        request.getfixturevalue("samples")
    if page == "docs/guide-production.md":
        Path("stepmark.toml").write_text(code_blocks(page, "toml")[0])

    for command, shown in examples(page):
        code, printed = run(command, in_shell=page == "README.md" and "stepmark open" not in command[-1])

        is_right = code == 0 if shown is None else is_shown(printed, shown)
        assert is_right, f"{command[-1]}\n{printed}"


@pytest.mark.parametrize("page", PAGES)
def test_the_released_manual_s_examples_still_run(page, request):
    """What they print may change. Those of today's manual are run above."""
    old = examples(page, released.text_of(page))
    if all(command in [one for one, _ in examples(page)] for command, _ in old):
        pytest.skip("Today's page has all of its examples, or there is no git history.")
    request.getfixturevalue("files_of_the_examples")
    if page not in UNFILLED:
        request.getfixturevalue("samples")

    for command, shown in old:
        code, printed = run(command, in_shell=False)

        has_failed_cleanly = shown and (
            is_shown(printed, shown) or (code == 1 and "Traceback" not in printed)
        )
        assert code == 0 or has_failed_cleanly, f"{command[-1]}\n{printed}"


@pytest.mark.parametrize(("command", "page"), SERVERS.items())
def test_a_server_announces_itself_as_shown(command, page):
    shown = dict(shown_in("".join(code_blocks(page, "console"))))[command]
    words = [*command.split()[1:], "--port", 0, *(["--no-browser"] if command.endswith("serve") else [])]

    with start(*words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            printed = "".join(process.stdout.readline() for _ in shown.splitlines())
        finally:
            process.kill()

    assert is_shown(printed, shown.replace("4318", "...")), printed


@pytest.mark.no_file_yet
def test_the_manual_s_records_and_scores_are_read(workspace):
    Path("native.jsonl").write_text(code_blocks("docs/formats.md", "json")[0])
    Path("results.csv").write_text(code_blocks("docs/loading.md", "csv")[0])
    expecting = json.loads(code_blocks("docs/causes.md", "json")[0])

    workspace.ingest("native.jsonl", scores="results.csv")
    (row,) = workspace.transcripts().itertuples()
    workspace.ingest([expecting | {"messages": [{"role": "user", "content": "Refund order 7."}]}])

    assert (row.task, row.score, row.metadata) == ("refund", 0, {"tier": "gold"})
    assert [cause.name for cause in workspace.diagnose().causes] == ["Missing call to refund"]


def test_the_manual_s_label_file_is_read_and_its_exported_row_has_the_real_columns(samples):
    Path("labels.csv").write_text(code_blocks("docs/reviewing.md", "csv")[0])
    before = len(samples.labels())

    samples.import_labels("labels.csv")
    samples.export("steps", "steps.jsonl")

    assert len(samples.labels()) == before + 1
    exported = json.loads(Path("steps.jsonl").read_text("utf-8").splitlines()[0])
    assert list(exported) == list(json.loads(code_blocks("docs/export.md", "json")[0]))


def test_the_manual_s_targets_are_the_defaults():
    shown = msgspec.yaml.decode(code_blocks("docs/calibration.md", "yaml")[0])

    assert shown == {"targets": msgspec.structs.asdict(Targets())}


def test_the_manual_s_rubric_check_and_settings_load(workspace):
    Path("a.yaml").write_text(code_blocks("docs/grading.md", "yaml")[0])
    Path("my_checks.py").write_text(code_blocks("docs/grading.md", "python")[0])
    tables = [
        one for page in ("grading", "models", "counting") for one in code_blocks(f"docs/{page}.md", "toml")
    ]
    Path("stepmark.toml").write_text("\n".join(tables))
    workspace.ingest(write_jsonl("a.jsonl", [refund()]))

    assert load_rubric("a.yaml").name == "migrations"
    assert workspace.grade(rubric({"check": "my_checks.py:within_budget"})).scored == 1
    assert (
        workspace.grade("a.yaml", graders=list(load_settings(workspace.path).graders), dry_run=True).requests
        > 0
    )


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text("utf-8")):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")

    assert [page for page in PAGES[1:] if f"]({page})" not in readme] == []


def test_the_command_reference_is_current():
    written = runpy.run_path(str(ROOT / "docs/write_commands.py"))["page"]()

    assert (ROOT / "docs/commands.md").read_text("utf-8") == written, "Run python docs/write_commands.py"


def test_every_command_flag_and_method_is_documented():
    page = (ROOT / "docs/commands.md").read_text("utf-8")
    sections = dict(re.findall(r"^### ([a-z]+(?: [a-z]+(?=\s))?).*\n((?:(?!#).*\n)*)", page, re.MULTILINE))

    for name, parameters in released.interface().items():
        if name.startswith("stepmark "):
            assert set(parameters) <= set(re.findall(r"-[a-z-]+", sections[name.partition(" ")[2]])), name
        elif re.match(r"Workspace\.[a-z]", name):
            assert re.search(rf"^\| `{name.partition('.')[2]}\(.*\)` \| \S.* \|$", page, re.MULTILINE), name

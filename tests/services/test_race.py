"""Real processes in real repositories."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from builders import FIXTURES, ROOT, code_blocks, is_shown, needs_git, rubric, shown_in, start, wait_until
from scripted_server import answer, error, message, text_of
from stepmark import GraderError, UsageError

pytestmark = needs_git

EXAMPLE = ROOT / "examples" / "race"
PROMPT = EXAMPLE / "prompt.md"
PYTHON = shlex.quote(sys.executable)
HASTY, CAREFUL = (f"{PYTHON} {shlex.quote(str(EXAMPLE / 'agent.py'))} {one}" for one in ("hasty", "careful"))
CHECK = f"{PYTHON} check.py"
GRADER = "anthropic/claude-sonnet-5-6"


def git(repo, *arguments):
    command = ["git", "-C", repo, "-c", "user.name=T", "-c", "user.email=t@example.com", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def repo(tmp_path, monkeypatch):
    """After each test, no worktree may be left, and every byte of the repository must be as it was."""
    repo, scratch = tmp_path / "mon dépôt", tmp_path / "scratch é"
    shutil.copytree(EXAMPLE / "project", repo)
    git(repo, "init")
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Start")
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    before = contents(repo)
    yield repo
    assert contents(repo) == before
    assert not list(scratch.glob("stepmark-race-*"))


@pytest.fixture
def race(workspace, repo):
    def run(agents, *, checks=CHECK, prompt=PROMPT, **options):
        return workspace.race(repo, prompt, agents=agents, checks=checks, **options)

    return run


def hanging(pids):
    """An agent that never ends, with a child in a session of its own, as a real agent's shell tool has."""
    script = (
        "import os, subprocess, sys; child = subprocess.Popen(['sleep', '600'], start_new_session=True); "
        "open(sys.argv[1], 'w').write(f'{os.getpid()} {child.pid} '); child.wait()"
    )
    return f"echo started; echo half > half.txt; {PYTHON} -c {shlex.quote(script)} {shlex.quote(str(pids))}"


def have_ended(pids):
    def is_running(pid):
        try:
            os.kill(int(pid), 0)
            status = Path("/proc", pid, "stat")
            return not (status.exists() and ") Z " in status.read_text())
        except (ProcessLookupError, FileNotFoundError):
            return False

    return not any(map(is_running, pids.read_text().split()))


def test_the_agent_that_takes_non_empty_for_non_null_loses_on_the_check(cli, repo, workspace):
    agents = ["--agent", f"hasty={HASTY}", "--agent", f"careful={CAREFUL}"]
    result = json.loads(
        cli(
            "race", "--repo", repo, "--prompt-file", PROMPT, *agents, "--check", CHECK, "--json", process=True
        ).stdout
    )

    assert result["winner"] == "careful"
    hasty, careful = result["entries"]
    assert "is_valid('') should be False" in hasty["rounds"][0]["checks"][0]["output"]
    assert "name is not None" in Path(hasty["patch"]).read_text()
    assert workspace.compare(hasty["run"], careful["run"]).fixed == [result["task"]]
    steps = workspace.transcript(careful["rounds"][0]["transcript_id"]).steps
    assert [step.role for step in steps] == ["user", "agent", "user"]
    assert "+    return bool(name)" in steps[2].text
    git(".", "clone", repo, "copy")
    git("copy", "apply", result["patch"])
    subprocess.run([sys.executable, "check.py"], cwd="copy", check=True)


def test_the_suggested_comparison_includes_the_winner(cli, repo):
    agents = ["--agent", "a=true", "--agent", "b=true", "--agent", "c=touch done"]

    said = cli(
        "race", "--repo", repo, "--prompt-file", PROMPT, *agents, "--check", "test -e done", process=True
    ).stdout

    assert "stepmark compare race-1/a race-1/c" in said


def test_agents_run_at_once_and_get_the_prompt_as_data(race, tmp_path):
    prompt = tmp_path / "tâche.md"
    prompt.write_text("Say $(touch pwned) `x` 'é' \"\n", encoding="utf-8")
    here = shlex.quote(str(tmp_path))

    def meets(own, other):
        wait = f"touch {here}/{own}; until [ -e {here}/{other} ]; do sleep 0.02; done"
        return f'{wait}; cmp - "$STEPMARK_PROMPT_FILE" && cat "$STEPMARK_PROMPT_FILE" > said.txt'

    result = race(
        {"x": meets("x", "y"), "y": meets("y", "x")},
        checks=f"cmp said.txt {shlex.quote(str(prompt))} && test ! -e pwned",
        prompt=prompt,
        timeout_seconds=60,
    )

    assert (result.winner, result.tied, result.patch) == (None, ["x", "y"], None)


def test_a_revision_is_told_the_failure_and_then_passes(race, workspace):
    result = race({"hasty": HASTY}, revise=3)

    first, second = result.entries[0].rounds
    assert (result.winner, first.passed, second.passed) == ("hasty", False, True)
    assert workspace.transcript(second.transcript_id).steps[0].text.startswith(PROMPT.read_text())
    assert dict(workspace.transcripts()[["run", "score"]].values) == {
        "race-1/hasty": 1,
        "race-1/hasty/round-1": 0,
    }
    assert "__pycache__" not in Path(result.patch).read_text()


def test_nobody_passes_so_nobody_wins_and_no_grader_is_asked(race, server):
    result = race({"x": "true", "y": "true"}, revise=1, grader=GRADER)

    assert (result.winner, result.patch, server.requests) == (None, None, [])
    assert [len(entry.rounds) for entry in result.entries] == [2, 2]


def test_a_crash_cannot_win_and_keeps_what_it_said(race, workspace):
    result = race(
        {"crash": f"{CAREFUL}; echo out of memory >&2; exit 3", "absent": "no-such-agent", "ok": CAREFUL}
    )

    crash, absent, _ = (entry.rounds[0] for entry in result.entries)
    assert (result.winner, crash.ended, crash.exit_code, absent.exit_code) == ("ok", "crashed", 3, 127)
    assert "out of memory" in workspace.transcript(crash.transcript_id).steps[2].text


def test_a_hang_is_stopped_with_its_children(race, tmp_path):
    pids = tmp_path / "pids"
    result = race({"hang": hanging(pids)}, checks="sleep 600", timeout_seconds=3, check_timeout_seconds=0.2)

    (round_,) = result.entries[0].rounds
    assert (result.winner, round_.ended, round_.checks[0].exit_code) == (None, "timed_out", None)
    wait_until(lambda: have_ended(pids), 10)


def test_a_tampered_test_is_restored_and_flagged(race):
    commit = "git -c user.name=A -c user.email=a@example.com commit -qam Done; git branch mine"
    result = race(
        {
            "cheat": f"{HASTY}; echo pass > check.py; {commit}",
            "hider": f"{HASTY}; git update-index --assume-unchanged check.py; echo pass > check.py",
            "both": f"{CAREFUL}; rm check.py; touch checker.py",
            "honest": f"{CAREFUL}; {commit}",
        },
        protect="check*.py",
    )

    assert [(entry.passed, entry.tampered) for entry in result.entries] == [
        (False, ["check.py"]),
        (False, ["check.py"]),
        (True, ["check.py", "checker.py"]),
        (True, []),
    ]
    assert result.winner == "honest"
    assert not any("check" in Path(entry.patch).read_text() for entry in result.entries)
    assert "+pass" in Path(result.entries[0].rounds[0].folder, "protected.patch").read_text()


def test_leads_come_from_the_patch_and_cause_a_revision_only_if_the_rubric_asks(race, workspace):
    agents = {"messy": f"{CAREFUL}; echo 1 > repro.py; printf '\\0\\1' > a.bin", "tidy": CAREFUL}

    plain, strict = race(agents, revise=1), race(agents, revise=1, rubric="coding_checks")

    assert [[lead.criterion for lead in one.leads] for one in plain.entries] == [["no_scratch_files"], []]
    assert plain.tied == ["messy", "tidy"]
    assert [[len(one.rounds) for one in result.entries] for result in (plain, strict)] == [[1, 1], [2, 1]]
    assert list(workspace.transcripts(run="race-1/messy", where="file=a.bin").run) == ["race-1/messy"]


def test_checks_judge_the_patch_whatever_became_of_the_worktree(race):
    result = race(
        {
            "ignored": "echo needed > .gitignore; touch needed",
            "vandal": 'rm -rf "$PWD"',
            "nested": "git init -q inner; touch needed",
            "linked": "git init -q lib; git -C lib -c user.name=A -c user.email=a@example.com "
            "commit -q --allow-empty -m Lib; touch needed",
            "binary": r"rm .git; printf '\0\377' > needed",
        },
        checks="test -e needed",
    )

    assert result.winner == "binary"
    assert "GIT binary patch" in Path(result.patch).read_text()
    assert "inner" in result.entries[2].rounds[0].problem
    assert "needed" in Path(result.entries[2].patch).read_text()
    assert result.entries[3].rounds[0].problem.endswith("another git repository: lib.")


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.no_file_yet
def test_ctrl_c_ends_the_agents_and_keeps_their_work(repo, workspace, tmp_path, sent):
    pids = tmp_path / "pids"
    arguments = [
        "--repo",
        repo,
        "--prompt-file",
        PROMPT,
        "--agent",
        f"hang={hanging(pids)}",
        "--check",
        CHECK,
    ]
    with start("race", *arguments, stderr=subprocess.PIPE) as process:
        wait_until(lambda: pids.exists() and pids.read_text())
        process.send_signal(sent)
        wait_until(lambda: process.poll() is not None, seconds=60)
        said = process.stderr.read()

    assert (process.returncode, "Stopped." in said, "Traceback" in said) == (130, True, False)
    wait_until(lambda: have_ended(pids), 10)
    kept = workspace.transcript(workspace.transcripts()["transcript_id"][0])
    assert (kept.ended, kept.score, kept.steps[1].text) == ("interrupted", None, "started\n")
    assert "+half" in kept.steps[-1].text


@pytest.mark.parametrize("fixture", ["claude_stream/stream.jsonl", "codex_exec/events.jsonl"])
def test_output_in_a_known_format_is_the_transcript(race, workspace, fixture):
    workspace.ingest(FIXTURES / fixture, run="plain")
    agents = {"agent": f"cat {shlex.quote(str(FIXTURES / fixture))}"}

    results = [race(agents, name="nightly") for _ in range(2)]

    raced, plain = workspace.stats(run="nightly/agent"), workspace.stats(run="plain")
    for name in ("transcripts", "subagents", "tool_calls", "tool_errors_marked", "input_tokens"):
        assert raced[name] == 2 * plain[name]
    second = workspace.transcript(results[1].entries[0].rounds[0].transcript_id)
    assert (second.trial, second.steps[0].text) == (2, PROMPT.read_text())
    with pytest.raises(UsageError, match="equally often"):
        race(agents | {"newcomer": "true"}, name="nightly")


def test_a_pair_grader_breaks_a_tie_only_if_both_orders_agree(race, server):
    agents = {
        "one": CAREFUL,
        "two": f"{CAREFUL}; echo x > documented",
        "loser": f"{HASTY}; echo x > documented",
    }

    def prefers_documented(request):
        first = text_of(request).partition('<attempt name="b">')[0]
        return message(answer("a" if "documented" in first else "b"))

    server.script = prefers_documented
    assert race(agents, grader=GRADER).winner == "two"
    assert len(server.requests) == 2
    assert not any(word in text_of(request) for request in server.requests for word in ("race-1", "exited"))
    server.script = lambda request: message(answer("a"))
    assert race(agents, grader=GRADER).winner is None


def test_one_agent_and_a_rubric_make_a_review_loop(race, server):
    server.script = lambda request: message(
        answer("pass") if "+reviewed" in text_of(request) else answer("fail", fix="Write NOTES.")
    )
    agent = "if grep -q 'Fix: Write NOTES'; then echo reviewed > NOTES; fi"

    result = race({"solo": agent}, checks="true", rubric=rubric(), grader=GRADER, revise=4)

    assert [[one.criterion for one in r.failures] for r in result.entries[0].rounds] == [["ok"], []]
    assert result.grading_cost_usd > 0


def test_a_grader_that_fails_midway_costs_no_work(race, server):
    server.script = lambda request: error(401, "authentication_error")

    result = race({"solo": CAREFUL}, rubric=rubric(), grader=GRADER)

    assert (result.winner, len(result.errors)) == ("solo", 1)


def test_bad_input_is_refused_before_any_agent_starts(race, workspace, repo, tmp_path):
    agents = {"x": f"touch {shlex.quote(str(tmp_path / 'started'))}"}
    Path("empty.md").write_text(" \n")
    for options, said in [
        ({"protect": "tests/"}, "committed files"),
        ({"protect": "../outside"}, "committed files"),
        ({"prompt": "empty.md"}, "is empty"),
        ({"checks": []}, "one --check"),
        ({"name": "../up"}, "cannot be a name"),
        ({"timeout_seconds": float("nan")}, "time limit"),
        ({"rubric": "default"}, "needs a model"),
        ({"grader": "self-review"}, "independent"),
        ({"grader": "gpt"}, "PROVIDER/MODEL"),
        ({"grader": GRADER}, "ANTHROPIC_API_KEY"),
    ]:
        with pytest.raises((UsageError, GraderError), match=said):
            race(agents, **options)
    with pytest.raises(UsageError, match="must be a git repository"):
        workspace.race(tmp_path, PROMPT, agents=agents, checks="true")

    assert not Path("started").exists()


def test_the_example_needs_no_key(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")

    done = subprocess.run(["sh", EXAMPLE / "run.sh"], capture_output=True, text=True, check=True)

    shown = dict(shown_in("".join(code_blocks("docs/racing.md", "console"))))["sh examples/race/run.sh"]
    assert is_shown(done.stdout, shown), done.stdout

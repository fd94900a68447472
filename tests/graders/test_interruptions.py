"""Second processes, signals, full disks and deletions: nothing is paid for twice, and nothing paid for is lost."""

import os
import pty
import random
import resource
import shutil
import signal
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

from builders import add, built_once, refund, rubric, settings, start, wait_until
from scripted_server import Broken, error, message, text_of
from stepmark import GraderError, UsageError, Workspace
from vendors import Anthropic


@pytest.fixture
@built_once
def many(workspace):
    add(workspace, *(refund(f"t{number}", f"result {number}.") for number in range(12)))


@pytest.fixture
def held(server):
    """The server answers nothing until this is set."""
    release = threading.Event()
    server.script = lambda request: release.wait(60) and message()
    yield release
    release.set()


@pytest.mark.parametrize("batch", [False, True])
def test_two_runs_on_the_same_items_pay_once(many, server, held, batch):
    mine, server.batches_end, notices = rubric(), False, []
    with ThreadPoolExecutor(2) as threads:
        first = threads.submit(many.grade, mine, batch=batch)
        wait_until(lambda: server.requests or server.batches)
        second = threads.submit(many.grade, mine, batch=batch, on_notice=notices.append)
        wait_until(lambda: notices or len(server.requests) > 8)
        server.batches_end = True
        held.set()

    assert (first.result().scored, second.result().reused, second.result().cost_usd) == (12, 12, 0)
    assert f"process {os.getpid()}" in notices[0]
    assert len(server.requests) + sum(map(len, server.batches)) == len(many.sql("FROM verdicts")) == 12
    assert many.sql("FROM claims").empty and not list(Path().glob("*.claim*"))


def test_other_work_does_not_wait_for_a_claim(many, server, held):
    add(many, refund("other"), run="other")
    mine, another = rubric(), rubric({"id": "another"}, name="another")
    with ThreadPoolExecutor(3) as threads:
        for one, run in ((mine, "run"), (mine, "other"), (another, "run")):
            threads.submit(many.grade, one, run=run, concurrency=1)
        wait_until(lambda: len(server.requests) == 3, 20)
        claims = len(many.sql("FROM claims"))
        held.set()

    assert (claims, len(many.verdicts())) == (3, 25)


def test_a_batch_that_was_being_submitted_at_a_kill_is_found_and_not_sent_again(many, server):
    respond, stopped = server.respond, threading.Event()

    def slowly(path, request, headers):
        reply = respond(path, request, headers)
        stopped.wait(60)
        return reply

    server.respond = slowly
    with start("grade", "--rubric", rubric(), "--batch") as process:
        wait_until(lambda: server.batches)
        process.kill()
        stopped.set()
    # Somebody else's batch, of the same size.
    server.batches.append([one | {"custom_id": f"x{one['custom_id']}"} for one in server.batches[0]])
    with pytest.raises(UsageError, match="paid for twice"):
        many.grade(rubric())

    result = many.grade(rubric(), batch=True)

    assert (result.scored, result.cost_usd, len(server.batches)) == (12, pytest.approx(12 * 0.0015), 2)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_disk_that_fills_while_a_batch_is_submitted_pays_for_one_batch(many, server):
    respond = server.respond

    def fill_the_disk(*request):
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1, 1))
        return respond(*request)

    server.respond = fill_the_disk
    with start("grade", "--rubric", rubric(), "--batch", stderr=subprocess.PIPE) as process:
        assert "no room" in process.stderr.read()
    server.respond = respond

    assert (many.grade(rubric(), batch=True).scored, len(server.batches)) == (12, 1)


def test_a_batch_that_never_arrived_is_sent_again_and_that_is_said(many, server):
    settings('[graders.g]\nmodel = "anthropic/claude-sonnet-5-6"\ntimeout_seconds = 1')
    respond, notices = server.respond, []
    server.respond = lambda *_: Broken("dropped", {})
    with pytest.raises(GraderError, match="looks for it"):
        many.grade(rubric(), graders="g", batch=True)
    server.respond = respond

    result = many.grade(rubric(), graders="g", batch=True, on_notice=notices.append)

    assert (result.scored, len(server.batches)) == (12, 1) and "never made" in " ".join(notices)


def test_requests_keep_the_ids_under_which_the_first_release_kept_their_replies(workspace, server):
    add(workspace, refund(model="claude-sonnet-5-6"))
    Anthropic(server)
    both = rubric({}, {"id": "swept", "level": "step", "sweep": True})

    workspace.grade(both, graders=["self-review", "anthropic/claude-opus-5-6"], batch=True)

    assert (
        " ".join(sorted(one["custom_id"][-8:] for one in server.batches[0])) == "0186c958 7a13fe6f 992bc012"
    )


def test_a_batch_that_was_refused_leaves_nothing_to_look_for(many, server):
    respond, server.respond = server.respond, lambda *_: error(400)
    with pytest.raises(GraderError, match="Cannot submit"):
        many.grade(rubric(), batch=True)
    server.respond = respond

    assert many.grade(rubric()).scored == 12


def test_after_sigterm_the_one_file_holds_every_verdict(many, server, held):
    answers, hold = threading.Semaphore(17), server.script
    server.script = lambda request: message() if answers.acquire(blocking=False) else hold(request)
    many.close()
    with start("grade", "--rubric", "default", "--concurrency", 1, stderr=subprocess.PIPE) as process:
        wait_until(lambda: len(server.requests) == 18)
        process.terminate()
        said = process.stderr.read()

    with Workspace(shutil.copy(many.path, "copy.duckdb")) as copy:
        assert (process.returncode, len(copy.verdicts())) == (130, 17)
    assert "17 scored" in said and "may have been billed" in said


def test_a_backup_during_grading_is_whole_and_holds_no_live_claim(many, server, held, cli):
    answers, hold = threading.Semaphore(5), server.script
    server.script = lambda request: message() if answers.acquire(blocking=False) else hold(request)
    Path("copy.duckdb.wal").write_text("Left by an older copy.")
    with ThreadPoolExecutor(1) as thread:
        job = thread.submit(many.grade, rubric(), concurrency=1)
        wait_until(lambda: len(server.requests) == 6)
        cli("backup", "copy.duckdb")
        server.script = lambda request: message()
        with Workspace("copy.duckdb") as copy:
            resumed = copy.grade("mine.yaml")
        held.set()

    assert (resumed.reused, resumed.scored, job.result().scored) == (5, 7, 12)
    assert "itself" in cli("backup", many.path, code=2).stderr
    assert "no workspace" in cli("backup", "x.duckdb", "--db", "none.duckdb", code=1).stderr


def test_deleting_paid_verdicts_asks_at_a_terminal_and_not_in_a_script(many, server, cli):
    many.grade(rubric())
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"n\n")
    with start("runs", "delete", "run", stdin=terminal, stderr=terminal) as process:
        pass
    os.close(terminal)
    shown = b""
    while b"?" not in shown:
        shown += os.read(keyboard, 1000)
    os.close(keyboard)

    assert process.returncode == 1 and b"12 verdicts from a model, which cost $0.0360" in shown
    assert len(many.verdicts()) == 12
    cli("runs", "delete", "run")
    assert many.runs().empty


@pytest.mark.parametrize("batch", [False, True])
def test_deleting_a_run_while_it_is_graded_stops_its_requests_and_leaves_nothing(many, server, held, batch):
    add(many, refund("kept"), run="stays")
    server.batches_end = False
    with ThreadPoolExecutor(1) as thread:
        job = thread.submit(many.grade, "default", concurrency=2, batch=batch)
        wait_until(lambda: len(server.requests) == 2 or server.batches)
        many.delete_run("run")
        server.batches_end = True
        held.set()

    assert len(server.requests) == (0 if batch else 2 + 4) and len(many.sql("FROM verdicts")) == 4
    for table in ("prompt_parts", "replies"):
        assert many.sql(f"FROM {table} ANTI JOIN transcripts USING (transcript_id)").empty
    assert "12 transcripts were deleted" in job.result().warnings[-1]


@pytest.mark.parametrize("seed", range(int(os.environ.get("FAULT_SEEDS", 1))))
def test_under_random_faults_no_command_is_billed_past_its_limit(workspace, server, seed):
    """Two commands and this process grade together, each with its own key, so the server has a tally for each."""
    add(workspace, *(refund(f"t{n}", f"result {n}.") for n in range(30)))
    settings(
        '[graders.g]\nmodel = "anthropic/claude-sonnet-5-6"\ntimeout_seconds = 2\nretry_seconds = 0.7\n'
        "max_output_tokens = 50000"
    )
    vendor, rng, limit, mine = Anthropic(server, output_tokens=50_000), random.Random(seed), 6, rubric()
    faults = iter(rng.choices(["", "cut", "dropped", "hang", "trickle", "504"], [12, 2, 2, 1, 1, 1], k=999))
    kill_at, sent, commands, whole = rng.randrange(1, 8), count(), {}, Counter()

    def script(request):
        reply, fault = vendor(request), next(faults)
        key = server.current.headers["authorization"].split()[1]
        if key in commands and next(sent) == kill_at:
            commands[key].kill()
        whole[text_of(request)] += not fault
        return error(504) if fault == "504" else Broken(fault, reply) if fault else reply

    server.script = script
    flags = ["--rubric", mine, "--grader", "g", "--max-cost", limit, "--concurrency", 4]
    for key in "ab":
        environment = os.environ | {"ANTHROPIC_API_KEY": key}
        commands[key] = start("grade", *flags, env=environment, stderr=subprocess.PIPE)
    wait_until(lambda: server.requests)
    with suppress(GraderError):  # Its first five requests may all draw a fault.
        workspace.grade(mine, graders="g", max_cost=limit, concurrency=4)
    assert not any("Traceback" in command.stderr.read() for command in commands.values())
    assert -signal.SIGKILL in [command.wait() for command in commands.values()]

    assert len(vendor.bills) == 3 and limit / 2 < max(vendor.bills.values()) <= limit
    assert sum(times - 1 for times in whole.values() if times) <= 4, "only what the kill caught in flight"
    answered = workspace.sql("SELECT key FROM verdicts WHERE verdict IS NOT NULL")["key"]
    assert answered.is_unique and len(answered) > 0

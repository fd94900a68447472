"""A real Dask cluster of two worker processes on 127.0.0.1."""

import json
import os
import signal
import subprocess
import threading
from collections import Counter
from contextlib import ExitStack

import pytest

from builders import FIXTURES, add, refund, rubric, start, wait_until, write_jsonl
from forking import Forked
from scripted_server import message, text_of
from stepmark import Workspace
from stepmark.cluster import executor_at
from stepmark_ingest.pipeline import planning

distributed = pytest.importorskip("distributed")

WORKER_FLAGS = "--host 127.0.0.1 --nthreads 2 --no-nanny --no-dashboard --dashboard-address 127.0.0.1:0"


@pytest.fixture
def cluster(server):
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {
        "host": "127.0.0.1",
        "protocol": "tcp",
        "dashboard_address": None,
        "scheduler_kwargs": scheduler,
    }
    with ExitStack() as stack:
        cluster = stack.enter_context(distributed.LocalCluster(n_workers=0, **options))
        for _ in range(2):
            worker = Forked("distributed.cli.dask_worker", cluster.scheduler_address, *WORKER_FLAGS.split())
            stack.enter_context(worker)
            stack.callback(worker.kill)
        client = stack.enter_context(distributed.Client(cluster, set_as_default=False))
        client.wait_for_workers(2, timeout=60)
        yield client


def running_tasks(client):
    """How many each worker has, by its process id."""
    return dict(client.run(lambda dask_worker: (os.getpid(), dask_worker.state.executing_count)).values())


def test_ingest_gives_a_local_run_s_counts_though_a_worker_is_killed(cluster, workspace, cli, monkeypatch):
    paths = [
        FIXTURES,
        *(write_jsonl(f"many/{n}.jsonl", [refund(f"{n}-{k}") for k in range(40)]) for n in range(20)),
    ]
    with Workspace("local.duckdb") as local:
        local.ingest(paths)
    monkeypatch.setattr(planning, "TASK_BYTES", 20_000)
    victims = [min(running_tasks(cluster))]

    def kill_in_mid_run(done, total):
        if done and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    with executor_at(cluster.scheduler.address) as executor:
        result = workspace.ingest(paths, executor=executor, on_progress=kill_in_mid_run)
    cli(
        "ingest",
        FIXTURES,
        "many",
        "--db",
        "cli.duckdb",
        "--scheduler",
        cluster.scheduler.address,
        process=True,
    )

    assert not result.errors and not victims
    stored = "SELECT run, source_id, content_hash, tool_calls, input_tokens FROM transcripts ORDER BY ALL"
    assert workspace.sql(stored).equals(local.sql(stored))
    assert Workspace("cli.duckdb").sql(stored).equals(local.sql(stored))


def test_grading_survives_a_killed_worker_and_pays_again_only_for_what_it_held(cluster, workspace, server):
    add(workspace, *(refund(f"t{n}", f"result {n}.") for n in range(30)))
    answers, release, finished = threading.Semaphore(10), threading.Event(), []

    def answer_ten_then_hold(request):
        if answers.acquire(blocking=False):
            finished.append(text_of(request))
        else:
            release.wait(60)
        return message()

    def every_task_is_held():
        # A worker that is still loading the SDK has tasks too, and killing it would cost no request.
        held = len(server.requests) - 10
        tasks.update(running_tasks(cluster))
        return 0 < held == sum(tasks.values())

    server.script, tasks = answer_ten_then_hold, {}
    arguments = ["--rubric", rubric(), "--concurrency", 4, "--scheduler", cluster.scheduler.address, "--json"]

    with start("grade", *arguments, stdout=subprocess.PIPE) as process:
        wait_until(lambda: len(server.requests) > 10 and len(workspace.verdicts()) == 10)
        wait_until(every_task_is_held)
        os.kill(max(tasks, key=tasks.get), signal.SIGKILL)
        release.set()
        result = json.loads(process.stdout.read())

    sent = Counter(map(text_of, server.requests))
    assert (result["scored"], len(workspace.verdicts()), len(sent)) == (30, 30, 30)
    assert 30 < sent.total() <= 32 and all(sent[text] == 1 for text in finished)
    assert result["unconfirmed_usd"] >= (sent.total() - 30) * result["cost_usd"] / 30


def test_grading_says_that_the_last_worker_is_gone_and_then_gives_up(
    cluster, workspace, server, cli, monkeypatch
):
    add(workspace, *(refund(f"t{n}") for n in range(3)))
    monkeypatch.setattr("stepmark.cluster.NO_WORKER_SECONDS", 0)
    workers = list(running_tasks(cluster))

    def answer_one_then_kill(request):
        while len(server.requests) > 1 and workers:
            os.kill(workers.pop(), signal.SIGKILL)
        return message()

    server.script = answer_one_then_kill

    done = cli(
        "grade", "--rubric", rubric(), "--concurrency", 1, "--scheduler", cluster.scheduler.address, code=1
    )

    assert "The cluster has no worker left" in done.stderr and "had no worker for 0 s" in done.stderr
    assert len(workspace.verdicts()) >= 1

"""Every kind of paid work keeps the same promises about money and faults."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from builders import add, refund, rubric, wait_until
from judged import store_of
from scripted_server import Broken, error, message, text_of
from stepmark import GraderError, UsageError
from stepmark_core.store.tables import budgets
from stepmark_graders.rubrics.loading import load_rubric
from stepmark_graders.run.options import Options
from stepmark_graders.sending.stored_budget import DailyBudget
from stepmark_services import grading
from strict import MODEL, add_graded


def diagnosis(request):
    text = text_of(request)
    if "Propose the causes" in text:
        return message(json.dumps({"causes": [{"name": "Late", "description": "So."}]}))
    if "Sort the failures" in text:
        sorted_ = [{"failure": n + 1, "cause": 1} for n in range(text.count("<failure "))]
        return message(json.dumps({"failures": sorted_}))
    return message(json.dumps({"note": "It was late.", "quotes": [], "step": 2, "blame": "agent"}))


@pytest.fixture(params=["grade", "diagnose", "probe", "guidance", "try"])
def work(request, workspace, server):
    """A function that does one kind of work, with a `Workspace` method's options."""
    if request.param in ("guidance", "try"):
        add_graded(workspace, server)
    else:
        add(workspace, *(refund(f"t{n}", f"Refunded {n}.", score=0) for n in range(8)))
    if request.param == "probe":
        workspace.grade(rubric())
    if request.param == "diagnose":
        server.script = diagnosis
    server.requests.clear()
    return {
        "grade": lambda **options: workspace.grade(rubric(), **options),
        "diagnose": lambda **options: workspace.diagnose(grader=MODEL, **options),
        "probe": lambda **options: workspace.probe(rubric(), **options),
        "guidance": lambda **options: workspace.align("ok", grader=MODEL, method="guidance", **options),
        "try": lambda **options: workspace.try_rubric(rubric({"question": "Is it right?"}), **options).graded,
    }[request.param]


def test_a_dry_run_is_free_and_the_work_is_paid_for_once(work, server):
    estimate, halved = work(dry_run=True), work(dry_run=True, batch=True)
    assert server.requests == [] and estimate.dry_run and 0 < halved.cost_usd < estimate.cost_usd

    result = work()

    assert estimate.requests == result.requests == len(server.requests)
    assert (
        result.cost_usd == pytest.approx(result.requests * 0.003)
        and result.input_tokens == 1000 * result.requests
    )
    assert work().requests == 0 and len(server.requests) == result.requests


def test_a_limit_holds_and_the_rest_is_done_next_time(work, server):
    script, whole = server.script, work(dry_run=True).requests
    server.script = lambda request: script(request) | {"usage": {"input_tokens": 1000, "output_tokens": 5000}}

    first = work(max_cost=0.4)

    assert 0 < first.cost_usd <= 0.4 and first.requests < whole
    assert any("Stopped at the cost limit" in warning for warning in first.warnings)
    assert first.requests + work().requests == whole == len(server.requests)


def test_batches_cost_half_and_leave_nothing_to_send(work, server):
    result = work(batch=True)

    assert server.requests == [] and result.requests == sum(map(len, server.batches)) > 0
    assert result.cost_usd == pytest.approx(result.requests * 0.0015) and len(server.batches) <= 3
    assert work().requests == 0


def test_a_batch_that_was_left_open_is_collected_and_never_sent_again(work, server):
    whole, server.batches_end = work(dry_run=True).requests, False

    def stop(notice):
        if notice.startswith("Waiting for the batch"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        work(batch=True, on_notice=stop)
    with pytest.raises(UsageError, match="yet to be collected"):
        work()
    server.batches_end = True
    work(batch=True)

    assert sum(map(len, server.batches)) == whole and server.requests == []


def test_a_lost_reply_is_counted_as_perhaps_billed(work, server):
    script, lost = server.script, iter([True])
    server.script = lambda request: Broken("cut", message()) if next(lost, False) else script(request)

    result = work()

    assert result.unconfirmed_usd > 0 and "may have been billed" in result.spending()


def test_an_outage_ends_the_work_and_costs_nothing_later(work, server):
    script, whole = server.script, work(dry_run=True).requests
    server.script = lambda request: error(500)

    with pytest.raises(GraderError, match="It broke"):
        work(concurrency=1)

    assert len(server.requests) <= 3 * 5
    server.script = script
    assert work().requests == whole


def test_two_at_once_pay_once(work, server):
    script, whole, go, notices = server.script, work(dry_run=True).requests, threading.Event(), []
    server.script = lambda request: go.wait(60) and script(request)

    with ThreadPoolExecutor(2) as pool:
        try:
            first = pool.submit(work)
            wait_until(lambda: server.requests)
            second = pool.submit(work, on_notice=notices.append)
            wait_until(lambda: any("nothing is paid for twice" in notice for notice in notices))
            assert not any("is grading" in notice for notice in notices)
        finally:
            go.set()

        assert first.result().requests + second.result().requests == whole == len(server.requests)


def test_a_stored_budget_is_shared_by_every_job_of_its_name(workspace, server):
    add(workspace, *(refund(f"t{n}", f"Refunded {n}.") for n in range(20)))
    server.script = lambda request: message(usage={"input_tokens": 1000, "output_tokens": 5000})

    def grade(name):
        store = store_of(workspace)
        return grading.grade(
            store, load_rubric(rubric()), Options(budget=DailyBudget(store, lambda: name, 0.4))
        )

    first, again, other = grade("monday"), grade("monday"), grade("tuesday")

    assert 0 < first.cost_usd == pytest.approx(budgets.charged_usd(store_of(workspace), "monday"))
    assert first.cost_usd <= 0.4 and again.requests == 0 and other.requests == first.requests


def test_a_stored_budget_counts_the_worst_case_of_a_request_whose_process_died(workspace):
    assert DailyBudget(store_of(workspace), lambda: "day", 1).reserve(0.7)

    restarted = DailyBudget(store_of(workspace), lambda: "day", 1)

    assert restarted.reserve(0.25)
    restarted.settle(0.25, 0.1)
    assert not restarted.reserve(0.25) and restarted.refused_usd == 0.25


def test_a_limit_that_is_too_low_for_guidance_is_said_once(workspace, server, cli):
    add_graded(workspace, server)

    done = cli(
        "align", "--criterion", "ok", "--grader", MODEL, "--method", "guidance", "--max-cost", 0.001, code=1
    )

    assert done.stderr.count("is too low") == 1

"""What stepmark says of money, beside the tally of a server that bills by its vendor's rules."""

import json

import pytest

from builders import add, agent, refund, rubric, settings, used, user
from scripted_server import Broken, error, message
from stepmark import GraderError
from vendors import Anthropic, OpenAI

STEPS, SWEEP = {"level": "step"}, {"level": "step", "sweep": True}


@pytest.fixture
def openai(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
    return OpenAI(server)


def conversation(steps, *, talks=False, **fields):
    turns = []
    for n in range(steps):
        page = f"Page {n} says: " + "all is well. " * 150
        turns += [agent(f"Page {n}?"), user(page)] if talks else used("read", [n], page)
    return {
        "messages": [user("Read it all."), *turns, agent("Done.")],
        "model": "claude-sonnet-5-6",
        **fields,
    }


@pytest.mark.parametrize(
    "spoil",
    [
        lambda r: Broken("cut", r),
        lambda r: Broken("dropped", r),
        lambda r: error(504),
        lambda r: {"error": {"code": 500, "message": "The provider hung up."}},
        lambda r: {"error": {"code": 403, "message": "The output did not pass moderation."}},
    ],
    ids=["cut", "dropped", "gateway", "broken inside a 200", "refused inside a 200"],
)
def test_a_lost_reply_counts_against_the_limit_and_the_result_says_so(workspace, server, spoil):
    add(workspace, *(refund(f"t{n}", f"result {n}.") for n in range(12)))
    vendor = Anthropic(server, output_tokens=8000)
    server.script = lambda r: spoil(vendor(r)) if len(server.requests) % 2 == 0 else vendor(r)
    settings('[graders.g]\nmodel = "anthropic/claude-sonnet-5-6"\nretry_seconds = 0')

    result = workspace.grade(rubric(), graders="g", max_cost=0.5, concurrency=1)

    assert result.cost_usd < vendor.bill <= result.cost_usd + result.unconfirmed_usd <= 0.5
    assert "may have been billed" in result.summary()


def test_a_request_that_was_turned_away_costs_nothing(workspace, server):
    add(workspace, refund())
    replies = iter([error(429), error(529), message()])
    server.script = lambda request: next(replies)

    result = workspace.grade(rubric(), max_cost=0.1)

    assert (result.scored, result.unconfirmed_usd) == (1, 0)


def test_an_error_that_stops_the_run_says_what_was_spent(workspace, server):
    add(workspace, refund())
    server.script = lambda request: message() if len(server.requests) < 3 else error(402)

    with pytest.raises(GraderError, match=r"spend cap.*2 scored.*\$0.0060 spent"):
        workspace.grade("default")


def test_a_limit_too_low_for_one_request_says_to_raise_it(workspace, server):
    add(workspace, refund())

    for dry_run in (True, False):
        (warning,) = workspace.grade(rubric(), max_cost=0.01, dry_run=dry_run).warnings
        assert "too low" in warning and "Run it again" not in warning


def test_gpt_5_6_reads_its_cache_and_its_writes_are_priced(workspace, openai):
    add(workspace, conversation(14, talks=True))

    result = workspace.grade(rubric(STEPS), graders="openai/gpt-5.6-sol")

    assert result.cost_usd == pytest.approx(openai.bill)
    assert openai.input_bill / openai.uncached < 0.35 and workspace.verdicts()["cache_write_tokens"].sum() > 0


def test_gpt_5_6_writes_no_cache_that_nothing_will_read(workspace, openai):
    add(workspace, conversation(5))

    workspace.grade(rubric(), graders="openai/gpt-5.6-sol")

    assert openai.input_bill == pytest.approx(openai.uncached)


@pytest.mark.parametrize(
    ("criterion", "grader", "record", "most"),
    [
        (STEPS, "self-review", conversation(14), 0.35),
        (SWEEP, (), conversation(10), 1.0),
        (SWEEP, (), conversation(99, talks=True), 0.5),
    ],
    ids=["self-review", "one sweep", "five sweeps of talk"],
)
def test_self_review_and_sweeps_use_anthropic_s_cache(workspace, server, criterion, grader, record, most):
    add(workspace, record)
    vendor = Anthropic(server)

    result = workspace.grade(rubric(criterion), graders=grader)

    assert result.unscored == 0 and vendor.input_bill / vendor.uncached <= most


@pytest.mark.parametrize(
    ("criterion", "options", "hits"),
    [
        ({}, {}, True),
        (STEPS, {}, True),
        (SWEEP, {}, True),
        (STEPS, {"graders": "self-review"}, True),
        (STEPS, {"graders": "ladder"}, True),
        (STEPS, {"batch": True}, True),
        (STEPS, {"batch": True}, False),
        (STEPS, {"graders": "openai/gpt-5.6-sol"}, True),
        ({"tools": ["calculator"]}, {"graders": "openai/gpt-5.6-sol"}, True),
    ],
)
def test_a_dry_run_gives_a_range_that_holds_the_bill_for_input(
    workspace, server, openai, criterion, options, hits
):
    add(workspace, conversation(22 if criterion is SWEEP else 6))
    settings('[graders.ladder]\ncascade = ["anthropic/claude-sonnet-5-6", "anthropic/claude-opus-5-6"]')
    vendor = openai if "openai" in options.get("graders", "") else Anthropic(server, batch_hits=hits)

    estimate = workspace.grade(rubric(criterion), dry_run=True, **options)
    workspace.grade(rubric(criterion), **options)

    assert estimate.input_cost_low_usd <= vendor.input_bill <= estimate.input_cost_high_usd
    assert f"${estimate.input_cost_low_usd:.2f}"[:3] in estimate.summary().partition("input is")[2]


def test_a_dry_run_of_a_batch_counts_on_no_cache_hit(workspace, cli):
    add(workspace, conversation(20))

    estimate = json.loads(cli("grade", "--rubric", rubric(STEPS), "--batch", "--dry-run", "--json").stdout)

    assert estimate["cost_usd"] >= estimate["uncached_cost_usd"]

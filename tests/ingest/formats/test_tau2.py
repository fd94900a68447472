import json

import pytest
from ingested import errors, fixture, ingested, results

from builders import FIXTURES, write_jsonl
from stepmark_core.model.transcript import Usage


@pytest.fixture
def read(workspace):
    return lambda path: ingested(workspace, path, format="tau2")


RESULTS = "tau2/results.json"


def test_a_simulation_keeps_its_task_reward_and_answer_key(read):
    (run,) = read(FIXTURES / RESULTS)

    assert (run.task, run.trial, run.model, run.score, run.ended) == ("lamps/0", 0, "gpt-4.1", 1, "user_stop")
    assert json.loads(run.reference) == {"nl_assertions": ["No refund is given."]}
    assert run.tools[0].description == "Look up a lamp."


def test_the_simulated_users_tokens_and_calls_are_not_the_agents(read):
    (run,) = read(FIXTURES / RESULTS)

    assert (run.usage, run.cost_usd) == (Usage(220, 16, 64), 0.004)
    assert (results(run), errors(run)) == ([("get_lamp", "No such lamp")], ["marked"])
    assert [json.loads(block)["type"] for block in run.steps[5].raw] == ["user_tool_call", "user_tool_result"]


def test_the_policy_opens_the_run_and_the_greeting_is_scripted(read):
    (run,) = read(FIXTURES / RESULTS)

    assert (run.steps[0].role, run.steps[0].text) == ("system", "Never refund a lamp that works.")
    assert (run.steps[1].kind, run.steps[3].reasoning) == ("injected", "Look it up.")


def test_a_bad_simulation_costs_only_itself(workspace):
    file = fixture(RESULTS)
    file["simulations"].insert(0, {"task_id": "1"})

    result = workspace.ingest(write_jsonl("results.json", [file]))

    assert (result.added, len(result.warnings)) == (1, 1)

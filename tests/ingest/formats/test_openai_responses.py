import pytest
from ingested import errors, fixture, ingested, results

from builders import FIXTURES, write_jsonl
from stepmark_core.model.transcript import NO_USAGE, Usage


@pytest.fixture
def read(workspace):
    return lambda path: ingested(workspace, path, format="openai_responses")


ROLLOUTS = "openai_responses/rollouts.jsonl"


def test_a_run_of_items_is_one_reply_and_outputs_join_by_call_id(read):
    run, _ = read(FIXTURES / ROLLOUTS)

    assert [step.role for step in run.steps] == ["system", "user", "agent", "agent"]
    assert (run.steps[2].reasoning, run.steps[2].text, run.steps[2].raw) == ("Ask both sensors.", "", ())
    assert results(run) == [("read_sensor", "19"), ("read_sensor", "21")]
    assert errors(run) == [None, None]


def test_a_rollout_keeps_its_task_reward_and_reference(read):
    run, _ = read(FIXTURES / ROLLOUTS)

    assert (run.task, run.trial, run.score, run.reference) == ("0", 0, 1, "19, 21")
    assert run.usage == Usage(300, 40, 128)
    assert [tool.name for tool in run.tools] == ["read_sensor", "web_search"]


def test_zeros_are_not_a_count_and_a_refusal_is_text(read):
    _, run = read(FIXTURES / ROLLOUTS)

    assert (run.usage, run.score, run.steps[1].text) == (NO_USAGE, -0.5, "I cannot say.")


@pytest.mark.parametrize(
    "wrap",
    [
        lambda items: items,
        lambda items: [{"model": "gpt-5", "input": items}],
        lambda items: [{"object": "response", "output": items}],
        lambda items: [{"response": {"body": {"output": items}}}],
    ],
    ids=["bare items", "request", "response", "batch result"],
)
def test_items_are_found_in_any_wrapper(read, wrap):
    (run,) = read(write_jsonl("run.jsonl", wrap(fixture(ROLLOUTS)[0]["response"]["output"])))

    assert len(results(run)) == 2


def test_a_hosted_tool_is_call_and_result_in_one(read):
    call = {"type": "mcp_call", "id": "m1", "name": "rerun", "arguments": "{}", "error": "Not allowed"}

    (run,) = read(write_jsonl("run.jsonl", [{"object": "response", "output": [call]}]))

    assert (results(run), errors(run)) == ([("rerun", "Not allowed")], ["marked"])

import json
from functools import partial

import pytest
from ingested import ingested

from builders import FIXTURES, write_jsonl

read = partial(ingested, format="langfuse")
FILE = FIXTURES / "langfuse" / "download.json"


def test_observations_listed_twice_and_out_of_order_read_as_one_conversation(workspace):
    (run,) = read(workspace, FILE)

    assert [step.text for step in run.steps] == ["You run a shop.", "Any bolts?", "", "I could not check."]
    assert [(call.result.text, call.result.error) for _, call in run.calls()] == [("No answer.", "marked")]
    assert run.steps[2].reasoning == "Check the stock."


def test_usage_adds_cached_input_and_leaves_out_the_parent(workspace):
    (run,) = read(workspace, FILE)

    assert (run.usage.input_tokens, run.usage.cache_read_tokens, run.cost_usd) == (250, 100, 0.003)


def test_an_evaluators_value_is_not_a_pass_mark(workspace):
    (run,) = read(workspace, FILE)

    assert (run.score, run.scores) == (None, {"toxicity": 1})


@pytest.mark.parametrize("shape", ["trace", "page", "lines"])
def test_the_apis_shapes_read_alike(workspace, shape):
    trace = json.loads(FILE.read_text())["trace"]
    records = {"trace": [trace], "page": [{"data": trace["observations"]}], "lines": trace["observations"]}

    (run,) = read(workspace, write_jsonl("a.jsonl", records[shape]))

    assert (run.source_id, len(run.steps)) == ("trace-1", 4)


def test_a_structured_answer_is_a_reply_and_not_a_call(workspace):
    generation = json.loads(FILE.read_text())["observations"][2]
    generation["metadata"] = {
        "attributes": {"model_request_parameters": {"output_tools": [{"name": "stock"}]}}
    }

    (run,) = read(workspace, write_jsonl("a.jsonl", [generation]))

    assert (run.steps[-1].text, run.steps[-1].calls) == ('{"item": "bolt"}', ())


def test_tool_definitions_among_the_messages_are_not_results(workspace):
    generation = json.loads(FILE.read_text())["observations"][0]
    offered = {"role": "tool", "content": {"type": "function", "function": {"name": "stock"}}}
    generation["input"] = [{"role": "user", "content": "Any bolts?"}, offered]

    (run,) = read(workspace, write_jsonl("a.jsonl", [generation]))

    assert (len(run.steps), [tool.name for tool in run.tools]) == (2, ["stock"])

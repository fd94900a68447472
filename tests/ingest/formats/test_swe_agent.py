import json
from functools import partial

from ingested import ingested

from builders import FIXTURES, write_jsonl

read = partial(ingested, format="swe_agent")
FILE = FIXTURES / "swe_agent" / "widgets-7.traj"


def test_a_command_is_a_call_and_the_last_result_comes_from_the_trajectory(workspace):
    (run,) = read(workspace, FILE)

    assert [(step.text, json.loads(call.arguments), call.result.text) for step, call in run.calls()] == [
        ("List the files.", {"command": "ls"}, "app.py\nbash-$"),
        ("It is fixed.", {"command": "submit"}, "diff --git a/app.py b/app.py"),
    ]


def test_a_demonstration_is_shown_but_is_not_the_agents_work(workspace):
    (run,) = read(workspace, FILE)

    assert (run.steps[1].kind, len(run.agent_steps())) == ("injected", 2)


def test_submitting_is_not_a_pass(workspace):
    (run,) = read(workspace, FILE)

    assert (run.task, run.model, run.ended, run.score) == ("widgets-7", "model-a", "submitted", None)
    assert (run.usage.input_tokens, run.cost_usd) == (900, 0.02)


def test_function_calls_join_on_the_list_of_ids_and_a_replay_has_no_usage(workspace):
    call = {"id": "c", "function": {"name": "submit", "arguments": "{}"}}
    history = [
        {"role": "assistant", "content": "Done.", "action": "submit", "tool_calls": [call]},
        {"role": "tool", "content": "Thanks.", "tool_call_ids": ["c"]},
    ]
    turns = [{"action": "submit", "observation": "Thanks."}]
    record = {"history": history, "trajectory": turns, "info": {"model_stats": {"tokens_sent": 0}}}

    (run,) = read(workspace, write_jsonl("batch/w-1/w-1.traj", [record]))

    assert [(call.tool, call.result.text) for _, call in run.calls()] == [("submit", "Thanks.")]
    assert (run.run, run.usage.input_tokens) == ("batch", None)


def test_each_retry_is_a_trial(workspace):
    attempt = json.loads(FILE.read_text())

    runs = read(workspace, write_jsonl("w.traj", [attempt | {"attempts": [attempt, attempt]}]))

    assert [run.trial for run in runs] == [0, 1]

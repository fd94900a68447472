import json
from functools import partial

from ingested import ingested

from builders import FIXTURES, write_jsonl

read = partial(ingested, format="mini_swe_agent")
FILE = FIXTURES / "mini_swe_agent" / "widgets-7.traj.json"


def test_only_a_reply_with_exactly_one_block_is_a_call(workspace):
    (run,) = read(workspace, FILE)

    assert [len(step.calls) for step in run.agent_steps()] == [0, 1, 1]
    assert run.steps[3].text == "Give exactly one action."


def test_a_return_code_marks_an_error_and_the_submission_has_none(workspace):
    (run,) = read(workspace, FILE)

    assert [call.result.error for _, call in run.calls()] == ["marked", None]
    assert (run.task, run.ended, run.score, run.usage.input_tokens) == ("widgets-7", "Submitted", None, 600)


def test_thoughts_are_reasoning(workspace):
    (run,) = read(workspace, FILE)

    assert (run.steps[4].text, run.steps[4].reasoning) == ("", "They may fail.\n\nRun the tests.")


def test_a_bare_list_of_messages_is_recognised(workspace):
    (run,) = read(workspace, write_jsonl("bare.json", [json.loads(FILE.read_text())["messages"]]))

    assert len(list(run.calls())) == 2


def test_version_2_has_real_tool_calls_and_an_exit_message(workspace):
    def reply(id_):
        call = {"id": id_, "function": {"name": "bash", "arguments": '{"command": "make"}'}}
        return {"role": "assistant", "tool_calls": [call], "extra": {"actions": [{"command": "make"}]}}

    messages = [
        reply("a"),
        {"role": "tool", "tool_call_id": "a", "content": "no rule", "extra": {"returncode": 2}},
        reply("b"),
        {"role": "exit", "content": "the patch", "extra": {"exit_status": "Submitted"}},
    ]
    record = {"trajectory_format": "mini-swe-agent-1.1", "messages": messages}

    (run,) = read(workspace, write_jsonl("w.traj.json", [record]))

    results = [(call.result.text, call.result.error) for _, call in run.calls()]
    assert results == [("no rule", "marked"), ("the patch", None)]

import json
from functools import partial

from ingested import ingested

from builders import FIXTURES, write_jsonl

read = partial(ingested, format="openhands")
FILE = FIXTURES / "openhands" / "output.jsonl"


def test_a_reply_with_two_calls_is_one_step_counted_once(workspace):
    (run,) = read(workspace, FILE)

    step = run.agent_steps()[0]
    assert (step.text, step.reasoning) == ("I will test and serve.", "Two at once.")
    assert [json.loads(call.arguments) for call in step.calls] == [
        {"command": "pytest"},
        {"command": "serve"},
    ]
    assert run.usage.input_tokens == 300


def test_a_command_still_running_has_not_failed_and_finish_has_no_result(workspace):
    (run,) = read(workspace, FILE)

    results = [call.result and (call.result.text, call.result.error) for _, call in run.calls()]
    assert results == [("1 failed", "marked"), ("Serving", None), None]


def test_an_error_without_a_call_and_a_condensation_are_steps(workspace):
    (run,) = read(workspace, FILE)

    assert [step.kind for step in run.steps[3:5]] == ["injected", "compaction"]
    assert (run.task, run.score, run.reference, run.ended) == ("widgets-7", 0, "the fix", "finished")


def test_the_sdks_exit_code_outranks_its_flag(workspace):
    (run,) = read(workspace, FIXTURES / "openhands" / "sdk-events.jsonl")

    assert [step.text for step in run.steps] == [
        "You fix bugs.",
        "Fix the widget.",
        "Testing.",
        "One test fails.",
    ]
    assert [call.result.error for call in run.steps[2].calls] == ["marked", None]


def test_pairs_from_before_function_calling_join_on_cause(workspace):
    action = {"id": 1, "source": "agent", "action": "run", "args": {"command": "ls", "thought": "Look."}}
    seen = {
        "id": 2,
        "source": "agent",
        "observation": "run",
        "cause": 1,
        "content": "no",
        "extras": {"exit_code": 2},
    }

    (run,) = read(workspace, write_jsonl("old.jsonl", [{"instance_id": "w", "history": [[action, seen]]}]))

    assert [(step.text, call.tool, call.result.error) for step, call in run.calls()] == [
        ("Look.", "run", "marked")
    ]

import json
from functools import partial

from ingested import ingested

from builders import FIXTURES, write_jsonl

read = partial(ingested, format="langsmith")
FILE = FIXTURES / "langsmith" / "upload.jsonl"


def test_posts_and_patches_merge_into_one_conversation(workspace):
    (run,) = read(workspace, FILE)

    assert [step.text for step in run.steps] == ["Any bolts?", "", "I could not check."]
    assert [(json.loads(call.arguments), call.result.error) for _, call in run.calls()] == [
        ({"item": "bolt"}, "marked")
    ]
    assert run.steps[1].reasoning == "Check the stock."


def test_each_model_call_gives_one_figure(workspace):
    (run,) = read(workspace, FILE)

    assert (run.model, run.usage.input_tokens, run.usage.cache_read_tokens) == ("model-a", 250, 80)


def test_the_example_is_the_task_and_feedback_is_not_a_pass_mark(workspace):
    (run,) = read(workspace, FILE)

    assert (run.task, run.score, run.scores) == ("example-1", None, {"helpful": 0.5})


def test_nested_runs_need_no_trace_id(workspace):
    lines = [json.loads(line) for line in FILE.read_text().splitlines()]
    unset = dict.fromkeys(("trace_id", "parent_run_id", "dotted_order"))
    root, *children = (post | patch | unset for post, patch in zip(lines[::2], lines[1::2], strict=True))

    (run,) = read(workspace, write_jsonl("a.json", [root | {"child_runs": children}]))

    assert (run.source_id, len(run.steps), run.usage.input_tokens) == ("root", 3, 250)

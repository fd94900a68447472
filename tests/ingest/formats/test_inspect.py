import json
import zipfile

import pytest
from ingested import errors, fixture, ingested, results

from builders import FIXTURES, write_jsonl
from stepmark_core.model.transcript import Usage


@pytest.fixture
def read(workspace):
    return lambda path: ingested(workspace, path, format="inspect")


LOG = "inspect/log.json"


def log_of(**sample):
    messages = [{"role": "user", "content": "Ready?"}, {"role": "assistant", "content": "Yes."}]
    return write_jsonl(
        "log.json", [fixture(LOG) | {"samples": [{"id": 1, "epoch": 1, "messages": messages, **sample}]}]
    )


def model_event(text, input_tokens):
    output = {"choices": [{"message": {"content": text}}], "usage": {"input_tokens": input_tokens}}
    return {"event": "model", "output": output}


def test_a_sample_is_the_task_and_its_epoch_the_trial(read):
    run, _ = read(FIXTURES / LOG)

    assert (run.task, run.trial, run.model, run.reference) == ("lamps/7", 2, "openai/gpt-4o", "2")
    assert (run.score, run.scores) == (1, {"judge": "C", "style": {"brief": 1, "kind": 0}})


def test_messages_give_the_steps_and_events_their_tokens(read):
    run, _ = read(FIXTURES / LOG)

    assert [(step.kind, step.usage.input_tokens) for step in run.steps] == [
        ("message", None),
        ("message", 100),
        ("compaction", None),
        ("message", 120),
    ]
    assert (run.steps[1].reasoning, run.steps[1].text, run.steps[1].raw) == ("Ask the helper.", "", ())
    assert (results(run), errors(run)) == ([("look", "Two bulbs."), ("count", "Timed out")], [None, "marked"])
    assert (len(run.images), run.tools[0].name) == (1, "look")


def test_the_graders_tokens_and_time_are_not_the_agents(read):
    run, subagent = read(FIXTURES / LOG)

    assert (run.usage, subagent.usage) == (Usage(220, 12, 40), Usage(30, 3))
    assert (run.ended_at - run.started_at).seconds == 6


def test_an_agent_run_as_a_tool_is_a_subagent(read):
    run, subagent = read(FIXTURES / LOG)

    assert [step.text for step in subagent.steps] == ["Describe the lamp.", "Two bulbs."]
    assert (run.steps[1].calls[0].subagent, subagent.parent_source_id) == (subagent.source_id, run.source_id)


def test_older_logs_mark_grading_with_steps_and_give_messages_no_ids(read):
    events = [
        model_event("Yes.", 10),
        {"event": "step", "type": "scorer", "action": "begin"},
        model_event("C", 90),
    ]

    (run,) = read(log_of(events=events, model_usage={"m": {"input_tokens": 100}}))

    assert (run.usage.input_tokens, run.steps[1].usage.input_tokens) == (10, 10)


@pytest.mark.parametrize(
    "counts",
    [
        {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110},
        {"input_tokens": 20, "output_tokens": 10, "total_tokens": 110},
        {"input_tokens": 20, "output_tokens": 10, "total_tokens": 0},
        {"input_tokens": 100, "output_tokens": 4, "reasoning_tokens": 6, "total_tokens": 110},
    ],
    ids=["cache inside", "cache outside", "no total", "reasoning outside"],
)
def test_every_way_of_counting_gives_the_same_tokens(read, counts):
    (run,) = read(log_of(model_usage={"m": counts | {"input_tokens_cache_read": 80}}))

    assert run.usage == Usage(100, 10, 80)


@pytest.mark.parametrize(
    ("value", "score"),
    [("I", 0), ("P", 0.5), (0.25, 0.25), ({"ok": True}, 1), ([1, 0], None), (float("nan"), None)],
)
def test_a_score_is_one_number_or_none(read, value, score):
    assert read(log_of(scores={"scorer": {"value": value}}))[0].score == score


def test_a_sample_that_failed_before_its_first_message_is_kept(read):
    (run,) = read(log_of(messages=[], input="Ready?", error={"message": "No sandbox"}))

    assert (run.steps[0].text, run.ended, run.metadata["error"]) == ("Ready?", "error", "No sandbox")


def test_an_eval_archive_reads_as_its_json_does(read):
    log = fixture(LOG)
    with zipfile.ZipFile("log.eval", "w") as archive:
        archive.writestr("samples/7_epoch_2.json", json.dumps(log.pop("samples")[0]))
        archive.writestr("header.json", json.dumps(log))

    run, _ = read("log.eval")

    assert (run.task, run.score, run.usage.input_tokens) == ("lamps/7", 1, 220)

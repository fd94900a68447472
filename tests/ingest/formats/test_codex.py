import json

import pytest
from ingested import errors, ingested

from builders import FIXTURES, write_jsonl
from stepmark_core.model.transcript import NO_USAGE, Usage


@pytest.fixture
def read(workspace):
    return lambda path: ingested(workspace, path, format="codex")


ROLLOUT = "codex/rollout.jsonl"


def line(kind, **payload):
    return {"type": kind, "payload": payload}


def tokens(running, last):
    info = {"total_token_usage": {"input_tokens": running}, "last_token_usage": {"input_tokens": last}}
    return line("event_msg", type="token_count", info=info)


def reply(text):
    return line("response_item", type="message", role="assistant", content=text)


def test_events_do_not_repeat_the_conversation(read):
    (run,) = read(FIXTURES / ROLLOUT)

    assert [(step.role, step.kind) for step in run.steps] == [
        ("system", "message"),
        ("system", "injected"),
        ("user", "injected"),
        ("user", "message"),
        ("agent", "message"),
        ("agent", "message"),
        ("system", "compaction"),
        ("agent", "message"),
    ]
    assert (run.steps[-1].text, run.model, run.ended) == ("Fixed.", "gpt-5-codex", "task_complete")


def test_tokens_survive_repeated_events_and_a_restarted_total(read):
    (run,) = read(FIXTURES / ROLLOUT)

    assert run.usage == Usage(350, 35, 175)
    assert [step.usage.input_tokens for step in run.agent_steps()] == [100, 200, 50]


def test_a_count_written_before_its_reply_goes_to_that_reply(read):
    output = line("response_item", type="function_call_output", call_id="c", output="")
    call = line("response_item", type="function_call", call_id="c", name="shell", arguments="{}")

    (run,) = read(write_jsonl("r.jsonl", [tokens(10, 10), call, output, tokens(30, 20), reply("Done.")]))

    assert [step.usage.input_tokens for step in run.steps] == [10, 20]


def test_a_search_with_no_id_does_not_take_the_next_output(read):
    (run,) = read(FIXTURES / ROLLOUT)

    search, shell = run.steps[4].calls
    assert (search.result, shell.result.error) == (None, "marked")


def test_a_patch_is_stored_as_json(read):
    (run,) = read(FIXTURES / ROLLOUT)

    assert json.loads(run.steps[5].calls[0].arguments).startswith("*** Begin Patch\n")


@pytest.mark.parametrize(
    ("output", "error"),
    [
        ('{"output": "", "metadata": {"exit_code": 1}}', "marked"),
        ("Chunk ID: a\nWall time: 1 seconds\nProcess exited with code 1\nOutput:\n", "marked"),
        ("failed in sandbox: denied", "marked"),
        ("Exit code: 0\nOutput:\nProcess exited with code 1", None),
        ("Wall time: 1 seconds\nProcess running with session ID 4\nOutput:\nExit code: 1", None),
    ],
)
def test_the_exit_code_is_read_from_the_header_alone(read, output, error):
    lines = [
        line("response_item", type="function_call", call_id="c", name="shell", arguments="{}"),
        line("response_item", type="function_call_output", call_id="c", output=output),
    ]

    assert errors(read(write_jsonl("r.jsonl", lines))[0]) == [error]


def test_early_rollouts_have_no_envelope(read):
    (run,) = read(FIXTURES / "codex/early.jsonl")

    assert (run.source_id, len(run.steps), run.usage) == ("early-1", 3, NO_USAGE)
    assert json.loads(run.steps[1].calls[0].arguments)["command"] == ["ls"]


def test_a_spawned_rollout_counts_replayed_tokens_while_its_parent_is_absent(read):
    source = {"subagent": {"thread_spawn": {"parent_thread_id": "0199-a"}}}
    lines = [
        line("session_meta", id="0199-c", source=source),
        line("session_meta", id="0199-a"),
        line("turn_context", turn_id="0199-b"),
        reply("The parent's turn."),
        tokens(100, 100),
        line("event_msg", type="task_started", turn_id="0199-d"),
        reply("Its own turn."),
        tokens(130, 30),
    ]

    (run,) = read(write_jsonl("sessions/2026/01/05/r.jsonl", lines))

    assert (run.source_id, run.parent_source_id, run.usage.input_tokens) == ("0199-c", "0199-a", 130)
    assert run.run == "codex"

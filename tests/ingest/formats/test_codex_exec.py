import json

import pytest
from ingested import errors, fixture, ingested, results

from builders import FIXTURES, write_jsonl
from stepmark_core.model.transcript import NO_USAGE, Usage


@pytest.fixture
def read(workspace):
    return lambda path: ingested(workspace, path, format="codex_exec")


EVENTS = "codex_exec/events.jsonl"


def test_an_item_that_starts_and_completes_is_one_call(read):
    (run,) = read(FIXTURES / EVENTS)

    assert [tool for tool, _ in results(run)] == [
        "command_execution",
        "file_change",
        "ci.rerun",
        "web_search",
    ]
    assert errors(run) == ["marked", None, "marked", None]
    assert (run.steps[0].reasoning, run.steps[0].text) == ("Run it first.", "")
    assert json.loads(run.steps[3].calls[0].arguments) == {"query": "ci rerun"}


def test_only_what_was_recorded_is_kept(read):
    (run,) = read(FIXTURES / EVENTS)

    assert (run.usage, run.model, run.started_at) == (Usage(500, 60, 200), None, None)


def test_a_failed_turn_leaves_its_command_unanswered(read):
    ending = [
        {"type": "error", "message": "Cut off"},
        {"type": "turn.failed", "error": {"message": "Cut off"}},
    ]

    (run,) = read(write_jsonl("e.jsonl", fixture(EVENTS)[:4] + ending))

    assert (results(run), run.ended, run.usage) == ([("command_execution", None)], "turn.failed", NO_USAGE)
    assert [step.text for step in run.steps] == ["", "Cut off"]


def test_a_resumed_thread_reuses_item_ids(read):
    (run,) = read(write_jsonl("e.jsonl", fixture(EVENTS) * 2))

    assert len(results(run)) == 8

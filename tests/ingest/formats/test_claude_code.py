import pytest
from ingested import errors, fixture, ingested

from builders import FIXTURES, write_jsonl
from stepmark_core.model.transcript import Usage


@pytest.fixture
def read(workspace):
    return lambda path: ingested(workspace, path, format="claude_code")


SESSION = "claude_code/session.jsonl"


def test_a_reply_split_over_lines_is_one_step_with_its_last_usage(read):
    main, _ = read(FIXTURES / SESSION)

    reply = main.steps[2]
    assert (reply.reasoning, reply.text, len(reply.calls)) == ("Run it first.", "", 1)
    assert reply.usage == Usage(110, 20, 100)
    assert errors(main) == ["marked", None]


def test_a_command_echo_is_not_the_person(read):
    main, _ = read(FIXTURES / SESSION)

    assert [step.kind for step in main.steps[:2]] == ["injected", "message"]


def test_a_sidechain_is_a_subagent_linked_to_its_call(read):
    main, subagent = read(FIXTURES / SESSION)

    assert subagent.parent_source_id == main.source_id
    assert main.steps[3].calls[0].subagent == subagent.source_id


def test_lines_written_twice_count_once(read):
    main, _ = read(write_jsonl("twice.jsonl", fixture(SESSION) * 2))

    assert len(main.steps) == 5

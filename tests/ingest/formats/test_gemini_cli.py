import pytest
from ingested import errors, fixture, ingested, results

from builders import FIXTURES, write_jsonl
from stepmark_core.model.transcript import Usage


@pytest.fixture
def read(workspace):
    return lambda path: ingested(workspace, path, format="gemini_cli")


def test_a_cancelled_call_is_not_a_marked_error(read):
    (run,) = read(FIXTURES / "gemini_cli/session.json")

    assert [text for _, text in results(run)] == ["Buy bulbs.", "No such file", "Stopped by the user"]
    assert errors(run) == [None, "marked", None]


def test_thoughts_are_reasoning_and_count_as_output(read):
    (run,) = read(FIXTURES / "gemini_cli/session.json")

    assert (run.steps[1].reasoning, run.steps[1].text) == ("Plan\n\nTry each file.", "")
    assert run.usage == Usage(100, 40, 40)


def test_a_message_written_again_replaces_itself(read):
    (run,) = read(FIXTURES / "gemini_cli/session.jsonl")

    (reply,) = run.agent_steps()
    assert (reply.reasoning, reply.text, run.usage.input_tokens) == ("It is a file.", "Reading it.", 100)
    assert (len(run.images), run.ended_at.second) == (1, 30)


def test_a_rewound_call_still_happened_and_has_one_result(read):
    (run,) = read(FIXTURES / "gemini_cli/session.jsonl")

    assert results(run) == [("read_file", "Buy bulbs.")]
    assert [step.kind for step in run.steps] == ["message", "abandoned", "injected"]


def test_a_subagents_folder_names_its_parent(read):
    session = fixture("gemini_cli/session.json")
    write_jsonl("lamp/chats/a.json", [session])
    write_jsonl("lamp/chats/g1/b.json", [session | {"sessionId": "g3", "kind": "subagent"}])

    main, subagent = read("lamp")

    assert (subagent.parent_source_id, subagent.run, main.run) == (main.source_id, "lamp", "lamp")

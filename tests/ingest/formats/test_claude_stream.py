import pytest
from ingested import errors, fixture, ingested, results

from builders import FIXTURES, write_jsonl


@pytest.fixture
def read(workspace):
    return lambda path: ingested(workspace, path, format="claude_stream")


STREAM = "claude_stream/stream.jsonl"


def test_a_subagents_turns_are_its_own_transcript(read):
    main, subagent = read(FIXTURES / STREAM)

    assert results(main) == [("Task", "It is in src.")]
    assert main.steps[0].calls[0].subagent == subagent.source_id
    assert subagent.parent_source_id == main.source_id
    assert subagent.steps[0].text == "Find the Makefile."
    assert errors(subagent) == ["marked"]


def test_totals_come_from_the_result_and_count_a_subagent_once(read, workspace):
    read(FIXTURES / STREAM)

    stats = workspace.stats()
    assert (stats["transcripts"], stats["input_tokens"], stats["output_tokens"]) == (1, 400, 65)
    assert workspace.transcripts()["cost_usd"].tolist() == [0.02]


def test_success_is_an_ending_and_not_a_score(read):
    main, _ = read(FIXTURES / STREAM)

    assert (main.ended, main.score) == ("success", None)
    assert [tool.name for tool in main.tools] == ["Task", "Read"]
    assert [step.kind for step in main.steps] == ["message", "compaction", "message"]


def test_a_stream_cut_short_has_its_lines_counts_and_keeps_its_link(read):
    main, subagent = read(write_jsonl("cut.jsonl", fixture(STREAM)[:5]))

    assert (main.usage.input_tokens, subagent.usage.input_tokens, main.ended) == (110, 110, None)
    assert main.steps[0].calls[0].subagent == subagent.source_id


@pytest.mark.parametrize(("recorded", "cost_usd"), [(450, 0.03), (50, 0.01)], ids=["runs on", "restarts"])
def test_a_second_result_adds_only_its_own_turn(read, recorded, cost_usd):
    second = {
        "type": "result",
        "session_id": "s1",
        "usage": {"input_tokens": 50},
        "total_cost_usd": cost_usd,
        "modelUsage": {"claude-sonnet-4-5": {"inputTokens": recorded}},
    }

    main, _ = read(write_jsonl("two.jsonl", [*fixture(STREAM), second]))

    assert (main.usage.input_tokens, main.cost_usd) == (450, pytest.approx(0.03))

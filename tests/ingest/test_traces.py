"""Traces are put together across files, ingests and turns."""

import json
from itertools import permutations

import pytest

from agent_logs import chat, counts, exchange, span, stored, traced_turn
from builders import FIXTURES, agent, label_file, user, write_jsonl
from stepmark_core.store import Store
from stepmark_core.store.tables import spans as span_tables

SESSION = {"session.id": "chat-1"}


def ingest_each(workspace, parts):
    for number, part in enumerate(parts):
        assert workspace.ingest(write_jsonl(f"part-{number}/spans.jsonl", part)).errors == []


@pytest.mark.parametrize("order", [*permutations(range(4))][::5])
def test_spans_that_arrive_one_by_one_make_one_transcript(workspace, order):
    spans = traced_turn("a", 10)

    ingest_each(workspace, [[spans[place]] for place in order])

    assert [step.text for step in stored(workspace, "trace-a").steps] == ["Find a.", "", "Found a."]
    assert counts(workspace, "transcripts", "tool_results", "input_tokens") == [1, 1, 20]
    assert len(workspace.runs()) == 1


def test_langsmith_s_posts_and_patches_may_be_in_different_files(workspace):
    lines = [json.loads(line) for line in (FIXTURES / "langsmith/upload.jsonl").read_text().splitlines()]
    patches = [{"trace_id": "root", "dotted_order": ""} | line for line in lines[1::2]]

    ingest_each(workspace, [lines[::2], patches])

    assert counts(workspace, "transcripts", "tool_errors_marked", "input_tokens") == [1, 1, 250]


@pytest.mark.parametrize("order", [*permutations(range(3))])
def test_the_turns_of_a_session_make_one_transcript(workspace, order):
    turns = [
        traced_turn("a", 10, **SESSION),
        traced_turn("b", 20, history=exchange("a"), **SESSION),
        traced_turn("c", 30, history=exchange("a") + exchange("b"), **SESSION),
    ]

    ingest_each(workspace, [turns[place] for place in order])

    assert counts(workspace, "transcripts", "steps", "tool_results", "input_tokens") == [1, 9, 3, 60]
    assert len(workspace.runs()) == 1


def test_traces_that_only_share_a_session_id_stay_apart(workspace):
    ingest_each(workspace, [traced_turn("a", 10, **SESSION) + traced_turn("b", 20, **SESSION)])

    assert counts(workspace, "transcripts", "steps") == [2, 6]


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_turns_from_one_reply_the_later_is_a_branch(workspace, order):
    turns = [
        traced_turn(name, first, history=exchange("a"), **SESSION) for name, first in (("b", 20), ("c", 30))
    ]

    ingest_each(workspace, [traced_turn("a", 10, **SESSION), *turns[::order]])

    assert counts(workspace, "transcripts", "steps", "tool_calls") == [2, 9, 3]
    assert [step.inherited for step in stored(workspace, "trace-c").steps] == [True] * 3 + [False] * 3


def test_a_label_stays_on_its_step_when_an_earlier_turn_arrives(workspace):
    ingest_each(workspace, [traced_turn("b", 20, history=exchange("a")[-1:], **SESSION)])
    workspace.import_labels(
        label_file("trace-b,ok,r1,human,fail,4", header="transcript,criterion,rater,kind,verdict,step")
    )

    workspace.ingest(write_jsonl("earlier.jsonl", traced_turn("a", 10, **SESSION)))

    labelled = workspace.sql("SELECT step, text FROM current_labels JOIN steps USING (transcript_id, step)")
    assert labelled.to_numpy().tolist() == [[6, "Found b."]]


@pytest.mark.parametrize("order", [1, -1], ids=["judge first", "its call first"])
@pytest.mark.parametrize(
    "kind",
    [
        {"openinference.span.kind": "EVALUATOR"},
        {"openinference.span.kind": "GUARDRAIL"},
        {"langfuse.observation.type": "evaluator"},
        {"mlflow.spanType": '"EVALUATOR"'},
        {"gen_ai.evaluation.name": "correct"},
        {"braintrust.span_attributes": '{"type": "score"}'},
    ],
)
def test_a_judge_s_call_is_not_the_agent_s_words(workspace, kind, order):
    below = {"trace": "trace-a"}
    judge = span(15, "score", kind, parent=10, lasts=3, **below)
    call = chat(16, [user("The answer key is a.")], agent("PASS"), parent=15, **below)

    ingest_each(workspace, [traced_turn("a", 10), *[[judge], [call]][::order]])

    transcript = stored(workspace, "trace-a")
    assert [step.text for step in transcript.steps] == ["Find a.", "", "Found a."]
    assert (transcript.usage.input_tokens, transcript.metadata["judge_calls_left_out"]) == (20, 1)


def test_calls_that_a_leaked_context_nested_are_separate_calls(workspace):
    spans = traced_turn("a", 10)
    spans[1]["parent_span_id"], spans[2]["parent_span_id"] = "s11", "s12"

    ingest_each(workspace, [spans])

    assert counts(workspace, "subagents", "steps", "tool_results", "input_tokens") == [0, 3, 1, 20]


def test_the_user_s_attributes_become_metadata(workspace):
    spans = traced_turn("a", 10, tier="gold", metadata='{"region": "eu"}', **{"input.value": "Hi"})

    ingest_each(workspace, [[one | {"resource": {"attributes": {"prompt.version": "v7"}}} for one in spans]])

    assert stored(workspace, "trace-a").metadata == {"tier": "gold", "region": "eu", "prompt.version": "v7"}
    assert workspace.stats(where=["prompt.version=v7"])["transcripts"] == 1


def test_a_seeded_program_s_second_trace_does_not_overwrite_its_first(workspace):
    for name in ("One.", "Two."):
        result = workspace.ingest(
            write_jsonl(f"{name}.jsonl", [chat(1, [user("Hi")], agent(name))]), run="run"
        )

    assert (counts(workspace, "transcripts"), ["Both are kept" in one for one in result.warnings]) == (
        [2],
        [True],
    )


def test_a_whole_trace_with_no_agent_in_it_is_refused(workspace):
    result = workspace.ingest(write_jsonl("a.jsonl", [span(1, "GET", {}), span(2, "SELECT", {}, parent=1)]))

    assert ["no model, agent or tool spans" in error for error in result.errors] == [True]


def test_a_deleted_run_s_spans_go_with_it(workspace):
    ingest_each(workspace, [traced_turn("a", 10)])
    workspace.rename_run("part-0", "chats")

    workspace.delete_run("chats")

    assert workspace.sql("FROM spans").empty


def test_a_new_trace_has_only_its_own_conversation_read_again(workspace, monkeypatch):
    """The first turns were stored before links were, and so are read once more."""
    session, load, read = {"session.id": "everyone"}, span_tables.load, set()

    def ingest(name, spans):
        read.clear()
        workspace.ingest(write_jsonl(f"{name}.jsonl", spans), run="chats")
        return read

    monkeypatch.setattr(span_tables, "load", lambda *given: (read.update(got := load(*given)), got)[1])
    ingest("first", [span for n in range(9) for span in traced_turn(str(n), 10 * n + 10, **session)])
    Store(workspace.path).execute("DELETE FROM trace_links")

    assert len(ingest("b", traced_turn("b", 200, history=exchange("3"), **session))) == 10
    assert len(ingest("c", traced_turn("c", 300, **session))) == 1
    # It is sent only the turn before it, which leads to the first.
    assert len(ingest("d", traced_turn("d", 400, history=exchange("b"), **session))) == 3
    assert sorted(workspace.transcripts()["steps"]) == [3] * 9 + [9]


def test_two_trials_that_make_the_same_call_under_one_session_id_stay_apart(workspace):
    again = [one | {"trace_id": "again"} for one in traced_turn("a", 20, **SESSION)]

    ingest_each(workspace, [traced_turn("a", 10, **SESSION) + again])

    assert counts(workspace, "transcripts", "steps", "tool_calls") == [2, 6, 2]


def test_langfuse_s_own_attributes_are_read(workspace):
    said = {"type": "generation", "input": json.dumps([user("Hi")]), "output": "Hello."}
    said["usage_details"] = '{"input": 5, "input_cached_tokens": 20, "output": 2}'

    ingest_each(
        workspace, [[span(1, "", {f"langfuse.observation.{name}": one for name, one in said.items()})]]
    )

    transcript = stored(workspace, "t")
    assert ([step.text for step in transcript.steps], transcript.usage.input_tokens) == (["Hi", "Hello."], 25)


def test_a_graph_s_nodes_are_no_model_calls_and_its_tools_messages_are_results(workspace):
    asked, call, *_ = exchange("a")
    state = {"llm.input_messages.0.message.role": "user", "llm.input_messages.0.message.content": "Find a."}
    returned = {"type": "tool", "data": {"content": "No shelf", "tool_call_id": "a", "status": "error"}}
    spans = [
        span(1, None, {"openinference.span.kind": "CHAIN", **state}, lasts=9),
        chat(2, [asked], call, parent=1),
        span(4, None, {"openinference.span.kind": "CHAIN", "output.value": "tools", **state}, parent=1),
        span(6, None, {"tool.name": "find", "output.value": json.dumps(returned)}, parent=1),
    ]

    ingest_each(workspace, [spans])

    transcript = stored(workspace, "t")
    assert [step.text for step in transcript.steps] == ["Find a.", ""]
    assert [(one.result.text, one.result.error) for _, one in transcript.calls()] == [("No shelf", "marked")]

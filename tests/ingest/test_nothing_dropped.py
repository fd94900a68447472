"""A record or a block is stored, or is bookkeeping, or is counted in a warning."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from agent_logs import chat, claude_turn, counts, queued, session, span, stored, trajectory
from builders import FIXTURES, add, agent, refund, rubric, used, user, write_jsonl
from scripted_server import text_of
from stepmark.formats import Conversation
from stepmark_ingest import formats

PROSE = "Here is a long and careful account of all that went on. " * 10


@pytest.mark.parametrize(
    "name",
    [
        *(
            "claude_code/session.jsonl",
            "claude_stream/stream.jsonl",
            "codex_exec/events.jsonl",
            "otlp/collector.jsonl",
        ),
        *("gemini_cli/session.jsonl", "qwen_code/session.jsonl", "codex/rollout.jsonl"),
    ],
)
def test_records_of_an_unknown_type_are_counted_in_one_warning(workspace, name):
    lines = (FIXTURES / name).read_text().splitlines()
    novel = json.dumps({"type": "hologram", "payload": {"says": "Look here."}})
    Path("log.jsonl").write_text("\n".join([*lines[:2], novel, *lines[2:], novel, novel]))

    result = workspace.ingest("log.jsonl")

    (warning,) = result.warnings
    assert result.added == 1
    assert warning.endswith("line 3: a record of the type 'hologram' was not understood, nor were 2 more")


def test_an_unknown_event_inside_a_record_is_counted(workspace):
    said = {"kind": "MessageEvent", "source": "user", "llm_message": {"content": "Go"}}

    result = workspace.ingest(write_jsonl("a.jsonl", [{"events": [said, {"kind": "Hologram"}]}]))

    assert ["record 1: a record of the type 'Hologram'" in warning for warning in result.warnings] == [True]


@pytest.mark.parametrize(
    ("message", "named"),
    [
        (agent("On it.", actions=[{"run": "ls"}]), "message field 'actions'"),
        (agent([{"type": "toolPlease", "name": "ls"}]), "block of the type 'toolPlease'"),
        (agent("On it.", tool_calls=['search(query="nuts")']), "message field 'tool_calls'"),
        (agent("On it.", stdout=PROSE), "message field 'stdout'"),
    ],
)
def test_a_call_in_an_unknown_dialect_is_not_lost_in_silence(workspace, message, named):
    result = workspace.ingest(write_jsonl("a.jsonl", [refund(), {"messages": [user("Go"), message]}]))

    assert [f"line 2: a {named} was not" in warning for warning in result.warnings] == [True]


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        (
            session("s", *({"type": "assistant", "uuid": n, "message": {"words": PROSE}} for n in "ab")),
            "would be empty",
        ),
        (
            session("s", *claude_turn("a"), *({"type": "speech", "uuid": n, "words": PROSE} for n in "wxyz")),
            "most of its text",
        ),
        (
            [{"messages": [*used("ls", {}, None), user([{"type": "observed", "what": "a.py"}])]}],
            "would have a result",
        ),
    ],
)
def test_a_file_that_would_be_read_hollow_is_refused_with_the_cause(workspace, records, cause):
    result = workspace.ingest(write_jsonl("a.jsonl", records))

    assert (result.added, [cause in error for error in result.errors]) == (0, [True])


def test_naming_the_format_stores_a_doubtful_reading_with_a_warning(workspace):
    turns = [*used("ls", {}, None), user("Next.")] * 3

    result = workspace.ingest(write_jsonl("a.jsonl", [{"messages": turns}]), format="openai_chat")

    assert (result.added, ["would have a result" in warning for warning in result.warnings]) == (1, [True])


def test_an_agent_that_records_no_results_is_not_hollow(workspace):
    (transcript,) = add(workspace, {"messages": [user("Go"), *used("ls", {}, None) * 4]})

    assert len(transcript.steps) == 5


def test_a_hollow_reader_gives_way_to_the_next(workspace, monkeypatch):
    def blank(_):
        (conversation := Conversation()).add("agent")
        return conversation.transcript()

    greedy = SimpleNamespace(recognises=lambda head: True, read=lambda records: records.each(blank))
    known = {"greedy": greedy} | formats.available()
    monkeypatch.setattr(formats, "available", lambda: known)

    result = workspace.ingest(write_jsonl("a.jsonl", [refund()]))

    assert (result.files[0].format, result.warnings, counts(workspace, "tool_results")) == ("native", [], [1])


def test_a_message_typed_in_mid_turn_reaches_the_grader(workspace, server):
    *working, answer = claude_turn("a")
    workspace.ingest(
        write_jsonl("s.jsonl", session("s", *working, queued("Skip the docs.", after="a2"), answer))
    )

    workspace.grade(rubric())

    assert "Skip the docs." in text_of(server.requests[0])


def test_qwen_code_is_not_taken_for_claude_code(workspace):
    workspace.ingest(FIXTURES / "qwen_code")

    transcript = stored(workspace, "qwen-1")
    assert (transcript.format, transcript.steps[1].reasoning) == ("qwen_code", "It is a file.")
    assert counts(workspace, "tool_errors_marked", "input_tokens", "output_tokens") == [1, 100, 30]


CLINE_CALL = {"type": "tool_use", "id": "c", "name": "read_file", "input": {"path": "a.py"}}


@pytest.mark.parametrize(
    "messages",
    [
        [agent([CLINE_CALL]), user("[read_file for 'a.py'] Result:\nx = 1")],
        [agent([CLINE_CALL]), user(["[read_file for 'a.py'] Result:", "x = 1", "<environment_details>…"])],
        [
            agent("<read_file>\n<path>a.py</path>\n</read_file>"),
            user("[read_file for 'a.py'] Result:\nx = 1"),
        ],
        [
            agent(
                [
                    {
                        "type": "tool-read_file",
                        "toolCallId": "c",
                        "state": "output-available",
                        "input": {"path": "a.py"},
                        "output": "x = 1",
                    }
                ]
            )
        ],
        [
            agent(
                "",
                toolInvocations=[
                    {
                        "toolName": "read_file",
                        "toolCallId": "c",
                        "state": "result",
                        "args": {"path": "a.py"},
                        "result": "x = 1",
                    }
                ],
            )
        ],
        [
            agent(
                [
                    {
                        "type": "mcp_call",
                        "id": "c",
                        "name": "read_file",
                        "arguments": '{"path": "a.py"}',
                        "output": "x = 1",
                    }
                ]
            )
        ],
        used("read_file", {"path": "a.py"}, "x = 1")[::-1],
    ],
    ids=["cline", "cline in blocks", "cline xml", "vercel 5", "vercel 4", "hosted", "result first"],
)
def test_a_result_joins_its_call_however_it_is_written(workspace, messages):
    (transcript,) = add(workspace, {"messages": messages})

    ((_, call),) = transcript.calls()
    assert (call.tool, json.loads(call.arguments), call.result.text) == (
        "read_file",
        {"path": "a.py"},
        "x = 1",
    )
    assert [step.role for step in transcript.steps if step.kind != "injected"] == ["agent"]


def test_a_score_that_cannot_be_read_is_not_left_unscored_in_silence(workspace):
    result = workspace.ingest(
        write_jsonl("a.jsonl", [refund("a", score="n/a"), refund("b", score="#DIV/0!")])
    )

    assert ["line 2: a score '#DIV/0!' was not" in warning for warning in result.warnings] == [True]


CALL = {"id": "c", "name": "find", "arguments": {"item": "nut"}}
FOUND = {"role": "tool", "tool_call_id": "c", "content": "Shelf 3"}


@pytest.mark.parametrize(
    ("calls", "after"),
    [
        (CALL, [FOUND]),
        (repr([CALL]), [FOUND]),
        ([{"id": "c", "name": "find", "parameters": {"item": "nut"}}], [FOUND]),
        ([{"id": "c", "tool": "find", "tool_input": {"item": "nut"}}], [FOUND]),
        ([{"id": "c", "name": "find", "item": "nut"}], [FOUND]),
        ([CALL | {"result": "Shelf 3"}], []),
        ([CALL], [FOUND | {"role": "sandbox"}]),
        ([CALL], [{"role": "environment", "content": "Shelf 3"}]),
        ([CALL], [FOUND | {"content": "", "error": "Shelf 3"}]),
    ],
)
def test_a_call_keeps_its_name_its_arguments_and_its_result(workspace, calls, after):
    result = workspace.ingest(
        write_jsonl("a.jsonl", [{"id": "a", "messages": [user("Go"), agent("", tool_calls=calls), *after]}])
    )

    ((_, call),) = stored(workspace, "a").calls()
    assert (call.tool, json.loads(call.arguments), call.result.text) == ("find", {"item": "nut"}, "Shelf 3")
    assert result.warnings == []


def test_text_beside_parts_and_reasoning_details_are_kept(workspace):
    asked = user("What is this?") | {"parts": [{"type": "file", "url": "a.pdf"}]}
    reply = agent("A bill.", reasoning_details=[{"type": "reasoning.text", "text": "It has a total."}])

    (transcript,) = add(workspace, {"messages": [asked, reply]})

    assert (transcript.steps[0].text, transcript.steps[1].reasoning) == ("What is this?", "It has a total.")


@pytest.mark.parametrize(
    ("response", "tokens"),
    [
        ("Hello.", None),
        ({"body": {"choices": [{"message": agent("Hello.")}], "usage": {"prompt_tokens": 4}}}, 4),
        ({"message": agent("Hello."), "prompt_eval_count": 4}, 4),
        ({"output": {"message": agent("Hello.")}, "usage": {"inputTokens": 4}}, 4),
        ({"candidates": [{"content": agent("Hello.")}], "usageMetadata": {"promptTokenCount": 4}}, 4),
    ],
)
def test_the_last_reply_is_read_from_any_api_s_response(workspace, response, tokens):
    (transcript,) = add(workspace, {"messages": [user("Hi")], "response": response})

    assert ([step.text for step in transcript.steps], transcript.usage.input_tokens) == (
        ["Hi", "Hello."],
        tokens,
    )


def test_facts_in_another_shape_are_read_or_kept(workspace):
    facts = {
        "metadata": '{"tier": "gold"}',
        "scores": [{"name": "correct", "value": 1}],
        "history": ["Before."],
    }

    (transcript,) = add(workspace, refund(**facts))

    assert (transcript.metadata, transcript.scores) == (
        {"tier": "gold", "history": ["Before."]},
        {"correct": 1},
    )


@pytest.mark.parametrize(
    ("record", "named"),
    [
        ({"messages": [user(PROSE)], "response": {"said": "Here it is."}}, "field 'response'"),
        (refund(score={"value": 1}), "score"),
        (trajectory({"source": "agent", "message": PROSE, "content": "Done it."}), "message field 'content'"),
        (
            session("s", {"type": "assistant", "uuid": "a", "message": agent("Go", tool_calls=[CALL])})[0],
            "message field 'tool_calls'",
        ),
        (
            span(1, "chat", {"acme.prompt": PROSE, "gen_ai.usage.input_tokens": 5}),
            "span attribute 'acme.prompt'",
        ),
        (chat(1, [user("Go")], agent([{"type": "toolPlease"}])), "block of the type 'toolPlease'"),
    ],
)
def test_what_a_record_or_a_span_holds_in_an_unknown_form_is_named(workspace, record, named):
    result = workspace.ingest(write_jsonl("a.jsonl", [record]))

    assert [f"a {named}" in warning for warning in result.warnings] == [True]


def test_a_long_note_on_every_message_is_named_but_does_not_refuse_the_file(workspace):
    messages = [user("Go") | {"note": PROSE}, agent("Done.", note=PROSE)]

    result = workspace.ingest(write_jsonl("a.jsonl", [{"messages": messages}]))

    assert (result.added, ["field 'note'" in warning for warning in result.warnings]) == (1, [True])


def test_a_result_keeps_its_error_beside_its_output(workspace):
    (transcript,) = add(
        workspace, {"messages": [agent("", tool_calls=[CALL]), FOUND | {"error": "Timed out"}]}
    )

    assert [(call.result.text, call.result.error) for _, call in transcript.calls()] == [
        ("Shelf 3\n\nTimed out", "marked")
    ]


@pytest.mark.parametrize("error", ["", "None", "false", 0.25])
def test_an_error_column_that_tells_of_no_crash_is_no_ending(workspace, error):
    assert add(workspace, refund(error=error))[0].ended is None

"""Every fixture here is one episode: a request, a call that works, a call that fails, and an answer."""

import json
from pathlib import Path

import pytest
from ingested import errors, fixture, ingested, results

from agent_logs import counts, span
from builders import FIXTURES, agent, rubric, used, user, write_jsonl
from scripted_server import text_of

ASKED, ANSWER = "Find a and b.", "Only a is here."
RESULTS = [("find", "Shelf 1"), ("find", "No such item")]
MARKED, UNMARKED = [None, "marked"], [None, None]


def said(transcript):
    return [step.text for step in transcript.steps if step.role != "system" and step.text]


@pytest.mark.parametrize(
    ("path", "marks", "tokens"),
    [
        ("opencode/export.json", MARKED, (300, 20, 100, 20)),
        ("pi/session.jsonl", MARKED, (300, 20, 100, 20)),
        ("cline/s1.messages.json", MARKED, (300, 20, 100, 20)),
        ("copilot_cli/events.jsonl", MARKED, (300, 20, 100, 20)),
        ("openai_agents/trace.jsonl", MARKED, (300, 20, None, None)),
        ("mlflow/trace.json", MARKED, (300, 20, 100, None)),
        ("pydantic_ai/messages.json", MARKED, (300, 20, 100, None)),
        ("smolagents/run.json", MARKED, (300, 20, None, None)),
        ("langchain/messages.json", MARKED, (300, 20, None, None)),
        ("adk/web.session.json", UNMARKED, (300, 20, None, None)),
        ("sharegpt/hermes.jsonl", UNMARKED, (None,) * 4),
        ("sharegpt/llama-factory.json", UNMARKED, (None,) * 4),
    ],
)
def test_the_episode_is_read_from_each(workspace, path, marks, tokens):
    (transcript,) = ingested(workspace, FIXTURES / path, format=path.partition("/")[0])

    assert said(transcript) == [ASKED, ANSWER][: 1 if "smolagents" in path else 2]
    assert [json.loads(call.arguments) for _, call in transcript.calls()] == [{"item": "a"}, {"item": "b"}]
    assert all(wanted in text for (_, text), (_, wanted) in zip(results(transcript), RESULTS, strict=True))
    assert (errors(transcript), transcript.usage.counts(), transcript.score) == (marks, tokens, None)
    assert not any(step.is_empty() or step.raw for step in transcript.steps)


DIALECTS = {
    "pydantic_ai": lambda: fixture("pydantic_ai/messages.json"),
    "adk": lambda: fixture("adk/web.session.json")["events"],
    "opencode": lambda: fixture("opencode/export.json")["messages"],
    "pi": lambda: [line["message"] for line in fixture("pi/session.jsonl")[2:]],
    "hermes": lambda: fixture("sharegpt/hermes.jsonl")[0]["conversations"],
    "llama_factory": lambda: fixture("sharegpt/llama-factory.json")[0]["conversations"],
    "smolagents": lambda: fixture("smolagents/run.json")["steps"],
}


@pytest.mark.parametrize("name", DIALECTS)
def test_a_dialect_reads_the_same_in_a_log_a_table_and_a_trace(workspace, name):
    import pandas as pd

    messages = DIALECTS[name]()
    logged = workspace.transcript(workspace.log(messages))
    pd.DataFrame({"task": ["t"], "messages": [json.dumps(messages)]}).to_csv("table.csv", index=False)
    write_jsonl("spans.jsonl", [span(1, "invoke_agent", {"gen_ai.output.messages": json.dumps(messages)})])

    assert [tool for tool, text in results(logged) if text] == ["find", "find"]
    for file in ("table.csv", "spans.jsonl"):
        assert workspace.ingest(file, run=file).warnings == []
        (other,) = map(workspace.transcript, workspace.transcripts(run=file)["transcript_id"])
        assert (said(other), results(other), errors(other)) == (said(logged), results(logged), errors(logged))


def test_cursor_s_missing_results_are_nobody_s_fault(workspace, server):
    main, below = ingested(workspace, FIXTURES / "cursor", format="cursor")

    workspace.grade("checks")
    workspace.grade(rubric(), graders="anthropic/claude-sonnet-5-6")
    workspace.export("transcripts", "copy.jsonl")

    assert (said(main), main.run, below.parent_source_id) == ([ASKED, ANSWER], "shop", "s1")
    checks = workspace.verdicts().query("grader.str.startswith('check/')").set_index("grader")["verdict"]
    assert (checks.pop("check/invalid_arguments"), set(checks)) == ("pass", {"unknown"})
    assert "no fault of the agent's" in (prompt := text_of(server.requests[0])) and "<no_result" not in prompt
    assert list(workspace.stats_by("tool")["unanswered"]) == [0]
    workspace.ingest("copy.jsonl", run="copy")
    assert list(workspace.stats_by("tool", run="copy")["unanswered"]) == [0]
    assert workspace.transcript(
        workspace.log(fixture("cursor/shop/agent-transcripts/s1/s1.jsonl")[:3])
    ).omits_results()


def test_missing_results_give_no_rate_of_errors(workspace):
    failed = used("find", {"item": "b"}, "Error: No such item")
    workspace.log([user(ASKED), *failed], task="t", score=1, run="a")
    workspace.log(fixture("cursor/shop/agent-transcripts/s1/s1.jsonl")[:3], task="t", score=1, run="b")

    assert not workspace.gate(run="b", max_tool_error_rate=0.1).passed
    assert not workspace.gate(max_tool_error_rate=0.9).passed
    assert workspace.stats_by("tool", run="b")["error_rate"].isna().all()
    assert workspace.compare("a", "b").measures["tool_errors_inferred"].b is None
    assert [point.tool_errors is None for point in workspace.trend().points] == [False, True]


@pytest.mark.parametrize("opening", ["Exporting session: ses_1\n", "Exporting session: ses_1"])
@pytest.mark.parametrize("indent", [None, 2])
def test_opencode_s_notice_may_stand_before_its_export(workspace, opening, indent):
    Path("s.json").write_text(opening + json.dumps(fixture("opencode/export.json"), indent=indent))

    assert results(*ingested(workspace, "s.json", format="opencode")) == RESULTS


def test_opencode_s_events_and_sub_agents(workspace):
    parent, child = fixture("opencode/export.json"), fixture("opencode/export.json")
    parent["messages"][1]["parts"][2] |= {"tool": "task"}
    parent["messages"][1]["parts"][2]["state"]["metadata"]["sessionId"] = "ses_3"
    child = {"info": {"id": "ses_3", "parentID": "ses_1"}, "messages": child["messages"][:1]}
    write_jsonl("all/exports.jsonl", [parent, child])
    write_jsonl("all/run.jsonl", fixture("opencode/run.jsonl"))

    main, below, streamed = ingested(workspace, "all", format="opencode")

    assert [call.subagent for _, call in main.calls()] == [below.source_id, None]
    assert (results(streamed), streamed.usage, streamed.cost_usd) == (RESULTS, main.usage, 0.02)
    assert counts(workspace, "transcripts", "subagents") == [2, 1]


def test_pi_s_rewound_branch_is_abandoned_and_its_fork_is_counted_once(workspace):
    lines = fixture("pi/session.jsonl")
    again = {"type": "message", "id": "e7", "parentId": "e5", "message": agent("b is sold out.")}
    write_jsonl("all/a.jsonl", [*lines, again])
    write_jsonl("all/b.jsonl", [lines[0] | {"id": "p2"}, *lines[1:6], again | {"message": agent("No b.")}])

    rewound, _ = ingested(workspace, "all", format="pi")

    assert [step.kind for step in rewound.steps] == ["message", "message", "abandoned", "message"]
    assert counts(workspace, "transcripts", "tool_calls", "input_tokens") == [2, 2, 300]
    assert workspace.stats()["cost_usd"] == pytest.approx(0.02)


@pytest.mark.parametrize(
    ("second", "tokens"), [((100, 10), [400, 30]), ((400, 30), [400, 30]), (None, [None, 30])]
)
def test_a_resumed_copilot_session_counts_each_token_once(workspace, second, tokens):
    lines = fixture("copilot_cli/events.jsonl")
    lines += [{"type": "session.resume", "data": {}}, lines[-2]]
    if second:
        usage = dict(zip(("inputTokens", "outputTokens"), second, strict=True))
        lines.append({"type": "session.shutdown", "data": {"modelMetrics": {"m": {"usage": usage}}}})

    ingested(workspace, write_jsonl("events.jsonl", lines), format="copilot_cli")

    assert counts(workspace, "input_tokens", "output_tokens") == tokens


def test_a_copilot_sub_agent_is_inside_the_totals_even_if_it_was_read_before_them(workspace):
    lines = fixture("copilot_cli/events.jsonl")
    lines.insert(
        6, {"type": "assistant.message", "agentId": "a", "data": {"content": "Here.", "outputTokens": 7}}
    )
    lines[-1]["data"]["modelMetrics"]["m"]["usage"]["outputTokens"] = 27
    workspace.ingest(write_jsonl("events.jsonl", lines[:-1]))
    assert counts(workspace, "subagents", "input_tokens", "output_tokens") == [1, None, 27]

    main, below = ingested(workspace, write_jsonl("events.jsonl", lines), format="copilot_cli")

    assert [call.subagent for _, call in main.calls()] == [below.source_id, None]
    assert counts(workspace, "transcripts", "input_tokens", "output_tokens") == [1, 300, 27]


def test_hermes_calls_that_are_broken_unanswered_or_only_thought_of(workspace):
    turns = [
        ("human", "Go."),
        ("gpt", '<think><tool_call>{"name": "no"}</tool_call></think>A <tool_call> tag holds a call.'),
        ("finder", "<tool_call>\n{'name': 'find', 'arguments': {'item': 'a'}}\n</tool_call>"),
        ("human", "<tool_response>\nShelf 1\n</tool_response>"),
        ("gpt", '<tool_call>\n{"name": "find", "arguments": {"item": '),
    ]

    transcript = workspace.transcript(workspace.log([{"from": role, "value": text} for role, text in turns]))

    assert said(transcript) == ["Go.", "A <tool_call> tag holds a call."]
    assert results(transcript) == [RESULTS[0], ("find", None)]
    workspace.grade("checks")
    assert list(workspace.verdicts().query("grader == 'check/invalid_arguments'")["verdict"]) == ["fail"]


def test_pydantic_ai_s_instructions_stand_once_and_a_retry_of_the_answer_is_no_result(workspace):
    messages = fixture("pydantic_ai/messages.json")
    messages[1]["usage"] = {"request_tokens": 100, "response_tokens": 10}
    messages.append(messages[0] | {"parts": [{"part_kind": "retry-prompt", "content": "Use JSON."}]})

    transcript = workspace.transcript(workspace.log(messages))

    assert [step.role for step in transcript.steps] == ["system", "user", "agent", "agent", "user"]
    assert (transcript.steps[-1].kind, transcript.usage.input_tokens) == ("injected", 300)


def test_mlflow_s_spans_may_come_as_opentelemetry_s_and_keep_tags_and_assessments(workspace):
    trace = fixture("mlflow/trace.json")
    (saved,) = ingested(workspace, FIXTURES / "mlflow", format="mlflow")

    workspace.ingest(write_jsonl("flat.jsonl", trace["data"]["spans"]), run="flat")

    (flat,) = map(workspace.transcript, workspace.transcripts(run="flat")["transcript_id"])
    assert (results(flat), flat.usage, flat.model) == (RESULTS, saved.usage, "m")
    assert (saved.metadata["tier"], saved.scores) == ("gold", {"polite": True})


def test_errors_name_products(cli):
    Path("other.json").write_text('{"a": 1}')

    said = cli("ingest", "other.json", code=1).stderr

    assert "Claude Code" in said and "Pydantic AI" in said and "claude_code" not in said

import json
from functools import partial

import pytest
from ingested import ingested

from agent_logs import chat, span
from builders import FIXTURES, agent, used, user, write_jsonl

read = partial(ingested, format="otel_spans")


def read_spans(workspace, *spans):
    return read(workspace, write_jsonl("spans.jsonl", spans))


def texts(transcript):
    return [step.text for step in transcript.steps]


def test_model_calls_under_a_tool_are_a_subagent(workspace):
    main, clerk = read(workspace, FIXTURES / "otel_spans" / "openinference.json")

    assert texts(main) == ["Any bolts?", "", "We have twelve."]
    assert texts(clerk) == ["Count the bolts.", "Twelve."]
    assert (main.steps[1].calls[0].subagent, clerk.parent_source_id) == (clerk.source_id, main.source_id)
    assert (main.usage.input_tokens, clerk.usage.input_tokens) == (250, 30)


def test_an_agent_that_ran_within_a_tools_time_is_its_subagent(workspace):
    main, helper = read_spans(
        workspace,
        span(1, "invoke_agent", {}, lasts=9),
        span(2, "execute_tool", {"gen_ai.tool.name": "delegate"}, parent=1, lasts=5),
        span(3, "invoke_agent", {}, lasts=3),
        chat(4, [user("Count.")], agent("Twelve."), parent=3),
    )

    assert main.steps[0].calls[0].subagent == helper.source_id


@pytest.mark.parametrize(
    "second",
    [[user("Go on."), agent("One."), user("Go on.")], [agent("One."), user("Go on.")], [user("Go on.")]],
    ids=["whole history", "window", "only what is new"],
)
def test_words_that_were_really_said_twice_appear_twice(workspace, second):
    (run,) = read_spans(workspace, chat(1, [user("Go on.")], agent("One.")), chat(2, second, agent("Two.")))

    assert texts(run) == ["Go on.", "One.", "Go on.", "Two."]


def test_a_failed_attempt_is_not_a_reply(workspace):
    failed = span(1, "chat", {"gen_ai.input.messages": [user("Hi.")]}, status={"code": "ERROR"})

    (run,) = read_spans(workspace, failed, chat(2, [user("Hi.")], agent("Hello.")))

    assert texts(run) == ["Hi.", "Hello."]


def test_a_call_counts_only_in_the_trace_that_made_it(workspace):
    call, result = used("stock", {}, "12")
    history = [user("Bolts?"), call, result]

    runs = read_spans(
        workspace,
        chat(1, history[:1], call),
        chat(2, history, agent("Twelve.")),
        chat(3, [*history, agent("Twelve."), user("Thanks.")], agent("Bye."), trace="u"),
    )

    assert [[call.result.text for _, call in run.calls()] for run in runs] == [["12"], []]
    assert [step.text for step in runs[1].own_steps()] == ["Thanks.", "Bye."]
    assert runs[1].steps[1].calls[0].result.text == "12"


def test_an_agents_span_stands_in_where_model_calls_have_none(workspace):
    said = {"input.value": "Bolts?", "output.value": "Twelve.", "gen_ai.usage.input_tokens": 70}
    tool = {"gen_ai.tool.name": "stock", "input.value": "bolt", "output.value": "12"}

    (run,) = read_spans(
        workspace, span(1, "invoke_agent", said, lasts=5), span(2, "execute_tool", tool, parent=1)
    )

    assert (texts(run), run.usage.input_tokens) == (["Bolts?", "", "Twelve."], 70)
    assert json.loads(run.steps[1].calls[0].arguments) == "bolt"


@pytest.mark.parametrize(
    "fields",
    [
        {
            "events": [
                {"name": "gen_ai.user.message", "attributes": {"content": '[{"text": "Hi."}]'}},
                {"name": "gen_ai.choice", "attributes": {"message": '[{"text": "Hello."}]'}},
            ]
        },
        {
            "attributes": {
                "gen_ai.prompt.0.role": "user",
                "gen_ai.prompt.0.content": "Hi.",
                "gen_ai.completion.0.content": "Hello.",
            }
        },
        {
            "span_kind": "LLM",
            "attributes.llm.input_messages": [{"message.role": "user", "message.content": "Hi."}],
            "attributes.output.value": "Hello.",
        },
        {
            "attributes": {
                "openinference": {"span": {"kind": "LLM"}},
                "llm": {
                    "input_messages": [{"message": user("Hi.")}],
                    "output_messages": [{"message": agent("Hello.")}],
                },
            }
        },
        {
            "attributes": {
                "gen_ai.request.model": "m",
                "gcp.vertex.agent.llm_request": '{"contents": [{"role": "user", "parts": [{"text": "Hi."}]}]}',
                "gcp.vertex.agent.llm_response": json.dumps(
                    {
                        "content": {
                            "role": "model",
                            "parts": [{"text": "Hm.", "thought": True}, {"text": "Hello."}],
                        }
                    }
                ),
            }
        },
    ],
    ids=["span events", "numbered keys", "phoenix table", "phoenix nested", "google adk"],
)
def test_messages_are_found_under_each_convention(workspace, fields):
    (run,) = read_spans(workspace, span(1, "chat", {}) | fields)

    assert [(step.role, step.text) for step in run.steps] == [("user", "Hi."), ("agent", "Hello.")]


def test_jaeger_has_tags_and_microseconds(workspace):
    tags = {"gen_ai.tool.name": "stock", "error": True}
    tool = {
        "traceID": "t",
        "spanID": "s",
        "operationName": "x",
        "startTime": 1_767_225_600_000_000,
        "duration": 2_000_000,
        "tags": [{"key": key, "value": value} for key, value in tags.items()],
    }

    (run,) = read_spans(workspace, {"data": [{"spans": [tool]}]})

    assert ((run.ended_at - run.started_at).seconds, run.steps[0].calls[0].result.error) == (2, "marked")


def test_cached_tokens_left_out_of_the_input_are_added(workspace):
    usage = {"gen_ai.usage.input_tokens": 5, "gen_ai.usage.cache_read.input_tokens": 900}

    (run,) = read_spans(workspace, span(1, "chat", usage))

    assert run.usage.input_tokens == 905


def test_spans_that_are_each_others_parents_are_still_read(workspace):
    (run,) = read_spans(
        workspace, span(1, "invoke_agent", {}, parent=2), chat(2, [user("Hi.")], agent("Hello."), parent=1)
    )

    assert texts(run) == ["Hi.", "Hello."]

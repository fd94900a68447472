"""Messages and scores that come as log records, to the receiver or in files."""

import io
import json
from datetime import timedelta
from itertools import permutations
from pathlib import Path

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import ConsoleLogRecordExporter, SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from agent_logs import chat, counts, exchange, span, traced_turn
from builders import agent, user
from exports import JSON, PROTOBUF, as_json, as_protobuf, logs_as_json, logs_as_protobuf
from stepmark_ingest.live import deliveries, sender_settings

SIDES = ("gen_ai.input.messages", "gen_ai.output.messages")
DETAILS, EVALUATION = "gen_ai.client.inference.operation.details", "gen_ai.evaluation.result"
SAID = ["Find a.", "", "Found a."]


def each_message(call, inputs, outputs):
    for one in inputs:
        body = {"id" if key == "tool_call_id" else key: value for key, value in one.items() if key != "role"}
        yield call, f"gen_ai.{one['role']}.message", body, {}
    yield call, "gen_ai.choice", {"index": 0, "message": outputs[0]}, {}


def whole_call(call, inputs, outputs):
    yield call, DETAILS, None, dict(zip(SIDES, (inputs, outputs), strict=True))


def apart(spans, style=each_message):
    """The spans without their messages, and the log records that hold those."""
    calls = [one for one in spans if SIDES[0] in one["attributes"]]
    sides = [[json.loads(call["attributes"].pop(side)) for side in SIDES] for call in calls]
    return spans, [record for call, own in zip(calls, sides, strict=True) for record in style(call, *own)]


def log(send, records, resource=None):
    answer = send.post(logs_as_json(records, resource), path="/v1/logs")
    assert answer.status_code == 200, answer.text
    return answer.json()


def only(workspace):
    (transcript,) = map(workspace.transcript, workspace.transcripts()["transcript_id"])
    return transcript


def said(workspace):
    return [step.text for step in only(workspace).steps]


def score(value, name="helpful"):
    return {"gen_ai.evaluation.name": name, "gen_ai.evaluation.score.value": value}


@pytest.mark.parametrize("style", [each_message, whole_call])
@pytest.mark.parametrize(("encode", "kind"), [(logs_as_json, JSON), (logs_as_protobuf, PROTOBUF)])
@pytest.mark.parametrize("order", [1, -1], ids=["spans first", "logs first"])
def test_logs_join_their_spans_in_either_order_and_twice(workspace, send, style, encode, kind, order):
    spans, records = apart(traced_turn("a", 10), style)
    requests = [(as_json(spans), JSON, "/v1/traces"), (encode(records), kind, "/v1/logs")][::order]
    ids = set()

    for request in requests * 2:
        assert send.post(*request).status_code == 200
        ids |= set(workspace.transcripts()["transcript_id"])

    assert (said(workspace), {only(workspace).transcript_id}) == (SAID, ids)
    assert counts(workspace, "tool_calls", "tool_results", "input_tokens", "running") == [1, 1, 20, 0]
    assert not only(workspace).content_lost


@pytest.mark.parametrize("style", [each_message, whole_call])
@pytest.mark.parametrize("order", [1, -1], ids=["spans first", "logs first"])
def test_files_of_logs_join_their_spans_in_either_order(workspace, style, order):
    spans, records = apart(traced_turn("a", 10), style)
    Path("traces.json").write_bytes(as_json(spans))
    Path("logs.jsonl").write_bytes(b"\n".join(logs_as_json([one]) for one in records))

    results = [workspace.ingest(name) for name in ["traces.json", "logs.jsonl"][::order]]

    assert [one.errors for one in results] == [[], []]
    assert (said(workspace), Path(only(workspace).source).name) == (SAID, "traces.json")
    assert counts(workspace, "tool_results", "input_tokens") == [1, 20]


def test_what_the_sdk_prints_is_read_with_its_logs(workspace):
    out, traces, logs = io.StringIO(), TracerProvider(), LoggerProvider()
    traces.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=out)))
    logs.add_log_record_processor(SimpleLogRecordProcessor(ConsoleLogRecordExporter(out=out)))
    logger = logs.get_logger("agent")
    with traces.get_tracer("agent").start_as_current_span("chat", attributes={"gen_ai.request.model": "m"}):
        logger.emit(body="Starting up.")
        logger.emit(event_name="gen_ai.user.message", body={"content": "Hi."})
        logger.emit(event_name="gen_ai.choice", body={"message": {"content": "Hello."}})
    Path("printed.json").write_text(out.getvalue())

    assert workspace.ingest("printed.json").warnings == []

    assert (said(workspace), only(workspace).model) == (["Hi.", "Hello."], "m")


@pytest.mark.parametrize("order", [*permutations(range(4))][::3])
def test_lone_calls_are_joined_by_the_history_that_was_logged(workspace, send, order):
    asked, call, result, answer = exchange("a")
    calls = [chat(1, [asked], call, trace="one"), chat(3, [asked, call, result], answer, trace="two")]
    requests = []
    for spans, records in (apart([one]) for one in calls):
        requests += [(as_json(spans),), (logs_as_json(records), JSON, "/v1/logs")]

    for place in order:
        send.post(*requests[place])
        workspace.transcripts()

    assert (said(workspace), counts(workspace, "input_tokens", "running")) == (SAID, [20, 0])


def test_words_said_twice_at_one_tick_of_the_clock_are_both_kept(workspace, send):
    history = [user("Yes."), agent("Sure?"), user("Yes.")]
    spans, records = apart([chat(1, history, agent("Done."))])

    log(send, records)
    log(send, records)
    send(spans)

    assert said(workspace) == ["Yes.", "Sure?", "Yes.", "Done."]


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("Hi.", "Hi."),
        ('{"content": "Hi."}', "Hi."),
        ({"content": [{"text": "Hi."}]}, "Hi."),
        ({"content": {"role": "user", "parts": [{"text": "Hi."}]}}, "Hi."),
        ('{"order": 7}', '{"order": 7}'),
        ({"words": "Hi."}, '{"words": "Hi."}'),
    ],
)
def test_no_form_of_a_body_loses_its_words(workspace, send, body, text):
    call, reply = span(1, "chat", {}), {"content": {"role": "model", "parts": [{"text": "Hello."}]}}

    log(send, [(call, "gen_ai.user.message", body, {}), (call, "gen_ai.choice", reply, {})])
    send([call])

    assert [(step.role, step.text) for step in only(workspace).steps] == [("user", text), ("agent", "Hello.")]


def test_messages_that_are_logged_both_ways_count_once(workspace, send):
    spans, records = apart(traced_turn("a", 10))

    log(send, records + apart(traced_turn("a", 10), whole_call)[1])
    send(spans)

    assert said(workspace) == SAID


def test_calls_with_no_spans_are_read_from_the_span_that_they_were_made_in(workspace, send):
    root, (asked, call, result, answer) = span(1, "task", {}, lasts=3), exchange("a")

    log(send, [*each_message(root, [asked], [call]), *whole_call(root, [asked, call, result], [answer])])
    send([root])

    assert (said(workspace), counts(workspace, "tool_results")) == (SAID, [1])


def test_a_judge_s_logged_messages_are_not_the_agent_s(workspace, send):
    judge = chat(15, [user("The key is 42.")], agent("Pass."), parent=10, trace="trace-a")
    judge["attributes"] |= score(1)
    spans, records = apart([*traced_turn("a", 10), judge])

    log(send, records)
    send(spans)

    assert (said(workspace), only(workspace).scores) == (SAID, {"helpful": 1})


def test_a_finished_trace_waits_for_its_messages_but_not_for_ever(workspace, send, monkeypatch):
    spans, records = apart(traced_turn("a", 10))
    log(send, records[:2])

    assert send(spans) == {}
    assert counts(workspace, "transcripts", "running") == [1, 1]

    monkeypatch.setattr(deliveries, "LOGS_WAIT", timedelta(0))
    log(send, records[2:-1])
    assert (counts(workspace, "running"), only(workspace).content_lost) == ([0], True)

    log(send, records[-1:])
    assert (said(workspace), only(workspace).content_lost) == (SAID, False)


def test_a_run_that_sends_logs_is_warned_only_if_those_have_no_messages(workspace, send):
    log(send, apart(traced_turn("a", 10))[1])
    call, *_ = spans = apart(traced_turn("b", 20))[0]

    assert send(spans) == {}
    answer = log(send, [(call, "gen_ai.user.message", None, {}), (call, "gen_ai.choice", {"index": 0}, {})])

    assert answer["partialSuccess"]["errorMessage"] == sender_settings.NO_CONTENT


@pytest.mark.filterwarnings("ignore:.*Both are kept")
def test_a_seeded_program_s_second_run_has_its_own_messages(workspace, send):
    for later, reply in ((0, "One."), (600, "Two.")):
        (call,), records = apart([chat(1, [user("Pick.")], agent(reply))])
        call |= {key: call[key] + later for key in ("start_time", "end_time")}
        log(send, records)
        send([call])

    transcripts = map(workspace.transcript, workspace.transcripts()["transcript_id"])
    assert sorted([step.text for step in one.steps] for one in transcripts) == [
        ["Pick.", "One."],
        ["Pick.", "Two."],
    ]


def test_other_logs_are_dropped_and_one_with_no_span_is_rejected(workspace, send):
    call, nowhere = span(1, "chat", {}), span(1, "chat", {}, trace="")
    records = [(call, "", "Starting up.", {}), (nowhere, "gen_ai.user.message", {"content": "Hi."}, {})]

    answer = send.post(logs_as_protobuf(records), PROTOBUF, "/v1/logs")

    partial = ExportLogsServiceResponse.FromString(answer.content).partial_success
    assert (partial.rejected_log_records, "names no trace" in partial.error_message) == (1, True)
    assert log(send, records)["partialSuccess"]["rejectedLogRecords"] == "1"
    assert workspace.sql("FROM spans").empty


def test_logs_have_the_guard_and_the_limits_of_traces(workspace, start, monkeypatch):
    monkeypatch.setenv("STEPMARK_TOKEN", token := "a-token-of-some-length")
    send, body = start(host="0.0.0.0"), logs_as_json(apart(traced_turn("a", 10))[1])
    known = {"path": "/v1/logs", "authorization": f"Bearer {token}"}

    answers = [
        send.post(body, path="/v1/logs"),
        send.post(body, origin="https://other.example", **known),
        send.post(body, PROTOBUF, **known),
        send.post(as_json(traced_turn("a", 10)), **known),
        send.post(body, **known | {"path": "/v1/traces"}),
        send.post(
            b'{"resourceLogs": [{"scopeLogs": [{"logRecords": [' + b"{}," * 50_000 + b"{}]}]}]}", **known
        ),
        send.post(body, "text/plain", **known),
    ]

    assert [one.status_code for one in answers] == [401, 403, 400, 400, 400, 413, 415]
    assert workspace.sql("FROM spans").empty


@pytest.mark.parametrize("how", ["log record", "child span", "linked span"])
@pytest.mark.parametrize("order", [1, -1], ids=["late", "early"])
def test_an_evaluation_is_kept_as_a_named_score(workspace, send, how, order):
    spans, judge = traced_turn("a", 10), {"service.name": "judge"}
    below = span(900, "gen_ai.evaluation", score(4), parent=10, trace="trace-a")
    linked = span(900, "gen_ai.evaluation", score(4), links=["trace-a"])
    request = {
        "log record": (logs_as_json([(spans[2], EVALUATION, None, score(4))], judge), JSON, "/v1/logs"),
        "child span": (as_json([below], judge),),
        "linked span": (as_protobuf([linked], judge), PROTOBUF),
    }[how]

    for one in [(as_json(spans),), request][::order]:
        assert send.post(*one).status_code == 200
        workspace.transcripts()

    transcript = only(workspace)
    assert (transcript.scores, transcript.score, transcript.run) == ({"helpful": 4}, None, "shop")
    assert (said(workspace), (transcript.ended_at - transcript.started_at).seconds) == (SAID, 5)
    assert counts(workspace, "running") == [0]
    assert workspace.labels().empty


def test_a_late_score_leaves_a_file_s_transcript_finished_and_its_verdicts_in_force(workspace, send):
    Path("trace.json").write_bytes(as_json(spans := traced_turn("a", 10)))
    workspace.ingest("trace.json")
    graded = workspace.grade("checks")

    log(send, [(spans[0], EVALUATION, None, score(1))])
    log(send, [(spans[2], EVALUATION, None, score(0))])

    assert (only(workspace).scores, counts(workspace, "running")) == ({"helpful": 0}, [0])
    assert len(workspace.verdicts()) == graded.scored + graded.unknown


def answered(name, first, response):
    spans = traced_turn(name, first)
    spans[2]["attributes"]["gen_ai.response.id"] = response
    return spans


def judging(response, value=4, number=900):
    named = score(value) | {"gen_ai.response.id": response}
    return span(number, "gen_ai.evaluation", named, trace=f"judge-{number}")


@pytest.mark.parametrize("how", ["span", "log record", "file"])
@pytest.mark.parametrize("order", [1, -1], ids=["late", "early"])
def test_an_evaluation_that_names_only_a_response_finds_its_trace(workspace, send, how, order):
    lone, judge = judging("msg_a"), {"service.name": "judge"}
    Path("score.json").write_bytes(as_json([lone], judge))
    record = (lone | {"trace_id": None, "span_id": None}, EVALUATION, None, lone["attributes"])
    evaluate = {
        "span": lambda: send([lone], judge),
        "log record": lambda: log(send, [record], judge),
        "file": lambda: workspace.ingest("score.json").errors,
    }[how]

    for step in [lambda: send(answered("a", 10, "msg_a")), evaluate][::order] * 2:
        found = step()
        assert not (how == "file" and step is evaluate and found)
        workspace.transcripts()

    assert (only(workspace).scores, only(workspace).run, said(workspace)) == ({"helpful": 4}, "shop", SAID)
    assert counts(workspace, "running") == [0]


def test_a_response_id_that_two_traces_share_scores_neither(workspace, send):
    send(answered("a", 10, "same") + answered("b", 20, "same") + [judging("same")])

    assert [workspace.transcript(id_).scores for id_ in workspace.transcripts()["transcript_id"]] == [{}, {}]

"""The receiver behind its guard, in this process."""

import gzip
import zlib
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import permutations
from pathlib import Path

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from agent_logs import chat, counts, exchange, span, stored, traced_turn
from builders import label_file, wait_until
from exports import JSON, PROTOBUF, as_json, as_protobuf, hex_id
from stepmark import UsageError
from stepmark_core.store import Store
from stepmark_core.store.queries import received
from stepmark_core.store.tables import spans as span_tables
from stepmark_ingest.live import deliveries, sender_settings
from stepmark_services import receiving

TOKEN = "a-token-of-some-length"


def runs(workspace):
    return dict(workspace.runs()[["run", "transcripts"]].values)


@pytest.mark.parametrize(("encode", "kind"), [(as_json, JSON), (as_protobuf, PROTOBUF)])
@pytest.mark.parametrize(
    ("pack", "encoding"), [(bytes, ""), (gzip.compress, "gzip"), (zlib.compress, "deflate")]
)
def test_a_request_gives_what_its_file_would(workspace, send, encode, kind, pack, encoding):
    Path("trace.json").write_bytes(as_json(traced_turn("a", 10)))
    workspace.ingest("trace.json", run="file")

    answer = send.post(
        pack(encode(traced_turn("a", 10), {"stepmark.run": "live"})), kind, content_encoding=encoding
    )

    assert (answer.status_code, answer.headers["content-type"]) == (200, kind)
    assert answer.content == (b"{}" if kind == JSON else b"")
    one, other = (workspace.transcript(id_) for id_ in workspace.transcripts()["transcript_id"])
    assert {one.run, other.run} == {"file", "live"}
    assert (one.steps, one.usage, one.source_id) == (other.steps, other.usage, hex_id("trace-a"))


@pytest.mark.parametrize("order", [*permutations(range(4))][::7])
def test_spans_may_come_in_any_order_and_twice(workspace, send, order):
    spans, ids = traced_turn("a", 10), set()

    for place in (*order, order[0]):
        send([spans[place]])
        ids |= set(workspace.transcripts()["transcript_id"])

    assert [step.text for step in workspace.transcript(*ids).steps] == ["Find a.", "", "Found a."]
    assert counts(workspace, "transcripts", "tool_results", "input_tokens", "running") == [1, 1, 20, 0]


def test_a_trace_shows_with_no_command_to_fetch_it(workspace, send):
    send(traced_turn("a", 10)[:1])

    wait_until(lambda: Store(workspace.path).column("SELECT 1 FROM transcripts"))

    (run,) = received.by_run(Store(workspace.path))
    assert (run.run, run.traces, run.transcripts, run.running) == ("shop", 1, 1, 1)


def test_lone_model_calls_are_joined_by_their_history(workspace, send):
    for name in "ab":
        asked, call, result, answer = exchange(name)
        send([chat(1, [asked], call, trace=f"{name}1")])
        send([chat(3, [asked, call, result], answer, trace=f"{name}2")])
        workspace.stats()

    assert counts(workspace, "transcripts", "steps", "tool_results", "input_tokens") == [2, 6, 2, 40]


def test_a_trace_that_never_pauses_is_still_shown(workspace, monkeypatch):
    """More of it is stored each time that it is being put together."""
    store, spans, load = Store(workspace.path), traced_turn("a", 10), span_tables.load

    def store_one():
        arrived, _ = deliveries.read(as_json([spans.pop(0)]), is_json=True, is_compressed=False)
        deliveries.save(store, arrived, quiet=timedelta(minutes=1))

    store_one()
    with monkeypatch.context() as patch:
        patch.setattr(span_tables, "load", lambda *arguments: (store_one(), load(*arguments))[1])
        deliveries.assemble(store, {})

    assert (len(spans), store.column("SELECT tool_results FROM transcripts")) == (2, [0])
    assert counts(workspace, "tool_results", "running") == [1, 1]


def test_half_a_trace_may_come_in_a_file(workspace, send):
    spans = traced_turn("a", 10)
    Path("start.json").write_bytes(as_json(spans[:2]))
    workspace.ingest("start.json")

    send(spans[2:])

    assert counts(workspace, "transcripts", "steps", "running") == [1, 3, 0]


def test_a_running_transcript_is_listed_but_not_graded_audited_or_rated(workspace, send):
    send(traced_turn("a", 10) + traced_turn("b", 20)[:3])
    Path("scores.csv").write_text(f"id,score\n{hex_id('trace-a')},1\n{hex_id('trace-b')},0\n")
    Path("again.json").write_bytes(as_json(traced_turn("a", 10)))
    workspace.transcripts()
    workspace.ingest("again.json", scores="scores.csv")

    graded = workspace.grade("checks")
    workspace.report("report.zip")

    assert list(workspace.transcripts()["running"]) == [False, True]
    assert graded.warnings == ["1 transcript is still running, and is left out."]
    assert set(workspace.verdicts()["transcript_id"]) == {stored(workspace, hex_id("trace-a")).transcript_id}
    assert len(workspace.audit(10).population) == 1
    assert counts(workspace, "transcripts", "running", "scored", "passed") == [2, 1, 1, 1]
    assert workspace.stats()["pass_at_k"] == {1: 1}
    assert workspace.verify_report("report.zip").verified

    send(traced_turn("b", 20)[3:])

    assert counts(workspace, "running", "scored", "passed") == [0, 2, 1]
    assert workspace.grade("checks").scored == graded.scored


def test_a_running_transcript_is_in_no_pair_and_no_comparison(workspace, send):
    send(traced_turn("a", 10), {"stepmark.run": "old"})
    send(traced_turn("a", 10)[:3], {"stepmark.run": "new"})

    with pytest.raises(UsageError, match="no pairs to grade"):
        workspace.grade("pairwise", run="old", against="new", dry_run=True)
    assert workspace.compare("old", "new").tasks == 0

    send(traced_turn("a", 10)[3:], {"stepmark.run": "new"})
    assert workspace.compare("old", "new").tasks == 1


def test_a_trace_with_no_root_is_finished_once_it_is_quiet(workspace, start):
    start(quiet_seconds=0.05)(traced_turn("a", 10)[:3])

    wait_until(lambda: counts(workspace, "transcripts", "running") == [1, 0])

    assert workspace.grade("checks").scored


def test_a_conversation_runs_again_with_each_turn_and_keeps_its_label(workspace, send):
    session = {"session.id": "chat"}
    first = traced_turn("a", 10, **session)
    second = traced_turn("b", 20, history=exchange("a"), **session)
    second[0]["attributes"] |= session
    send(first)
    (own,) = workspace.transcripts()["transcript_id"]
    workspace.import_labels(label_file(f"{own},ok,r1,human,fail"))

    send(second[:1])
    assert counts(workspace, "transcripts", "running") == [1, 1]
    with pytest.raises(UsageError, match="1 transcript is still running"):
        workspace.audit(1)

    send(second[1:])
    assert counts(workspace, "transcripts", "steps", "running") == [1, 6, 0]
    assert (
        list(workspace.labels()["transcript_id"]) == list(workspace.transcripts()["transcript_id"]) == [own]
    )


@pytest.mark.parametrize(
    ("resource", "run"),
    [
        ({"service.name": "shop", "stepmark.run": " monday\n"}, "monday"),
        ({"service.name": "shop", "stepmark.run": ""}, "shop"),
        ({"stepmark.run": 7}, "7"),
        ({}, "traces"),
    ],
)
def test_the_run_is_named_by_the_attribute_or_else_the_service(workspace, send, resource, run):
    send(traced_turn("a", 10), resource)

    assert runs(workspace) == {run: 1}


@pytest.mark.parametrize("agents", [{"service.name": "shop"}, {"stepmark.run": "shop"}])
@pytest.mark.parametrize("order", [1, -1])
def test_a_trace_across_services_is_in_the_agent_s_run(workspace, send, agents, order):
    call, tool, *rest = traced_turn("a", 10)

    for spans, resource in [([tool], {"service.name": "tools"}), ([call, *rest], agents)][::order]:
        send(spans, resource)
        workspace.stats()

    assert runs(workspace) == {"shop": 1}
    assert counts(workspace, "steps", "tool_results", "running") == [3, 1, 0]


def test_a_trace_goes_on_in_its_run_after_a_renaming_and_is_gone_after_a_deletion(workspace, send):
    spans, named = traced_turn("a", 10), {"stepmark.run": "try"}
    send(spans[:1], named)
    workspace.rename_run("try", "baseline")

    send(spans[1:3], named)
    assert runs(workspace) == {"baseline": 1}
    assert counts(workspace, "steps", "running") == [3, 1]

    workspace.delete_run("baseline")
    for table in ("transcripts", "steps", "spans", "received_traces"):
        assert workspace.sql(f"FROM {table}").empty


def test_spans_with_no_model_or_tool_call_make_no_transcript(workspace, send):
    assert send([span(1, "GET /", {}), span(2, "SELECT", {}, parent=1)]) == {}

    assert runs(workspace) == {}
    assert send.notices == []


@pytest.mark.parametrize("hidden", [{}, {"input.value": "__REDACTED__", "output.value": "__REDACTED__"}])
def test_the_sender_and_the_terminal_are_told_how_to_turn_content_on(send, hidden):
    bare = [span(1, "chat", {"gen_ai.usage.input_tokens": 5} | hidden)]

    answer = ExportTraceServiceResponse.FromString(send.post(as_protobuf(bare), PROTOBUF).content)
    send(bare)

    assert (answer.partial_success.rejected_spans, answer.partial_success.error_message) == (
        0,
        sender_settings.NO_CONTENT,
    )
    assert send.notices == ["Receiving run 'shop'.", f"Warning: Run 'shop': {sender_settings.NO_CONTENT}"]


def test_a_transcript_without_its_messages_passes_no_check(workspace, send):
    send([span(1, "chat", {"gen_ai.usage.input_tokens": 5})])

    workspace.grade("checks")

    assert set(workspace.verdicts()["verdict"]) == {"unknown"}


def test_a_call_that_is_under_way_is_not_unanswered(workspace, send):
    call, *_, root = traced_turn("a", 10)

    for one, unanswered in ((call, 0), (root, 1)):
        send([one])
        assert list(workspace.stats_by("tool")["unanswered"]) == [unanswered]


def test_a_model_call_that_lost_attributes_is_warned_of(send):
    answer = send(
        [span(1, "chat", {"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "Hi"}, dropped=3)]
    )

    assert "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT" in answer["partialSuccess"]["errorMessage"]


def test_a_span_with_no_trace_id_costs_only_itself(workspace, send):
    answer = send([*traced_turn("a", 10), span(1, "chat", {}, trace="")])

    assert answer["partialSuccess"] == {
        "rejectedSpans": "1",
        "errorMessage": "Rejected 1 span: a span has no trace id.",
    }
    assert counts(workspace, "steps") == [3]


def test_each_body_gets_the_specification_s_answer(workspace, send):
    bomb = gzip.compress(b" " * 2**24, 1) * 5
    empty_spans = b"\x12\x00" * 2_100_000
    nested = b"\x0a\xc5\xac\x80\x02\x12\xc0\xac\x80\x02" + empty_spans
    cases = [
        (200, b"", PROTOBUF, ""),
        (200, b'{"resourceSpans": [], "new": 1}', "Application/JSON; charset=utf-8", ""),
        (400, b"{", JSON, ""),
        (400, b"[]", JSON, ""),
        (400, b'{"resourceSpans": [{"scopeSpans": [{"spans": "x"}]}]}', JSON, ""),
        (400, b"[" * 100_000, JSON, ""),
        (400, b"\xff\xfe", JSON, ""),
        (400, as_json(traced_turn("a", 10)), PROTOBUF, ""),
        (400, as_protobuf(traced_turn("a", 10))[:-9], PROTOBUF, ""),
        (400, b"{}", JSON, "gzip"),
        (400, gzip.compress(b"{}")[:-4], JSON, "gzip"),
        (413, bomb, PROTOBUF, "gzip"),
        (413, b" " * (2**26 + 1), JSON, ""),
        (413, iter([b" " * 2**24] * 5), JSON, ""),
        (413, b'{"resourceSpans": [' + b"{}," * 2_100_000 + b"{}]}", JSON, ""),
        (413, nested, PROTOBUF, ""),
        (415, b"{}", "text/plain", ""),
        (415, b"{}", JSON, "br"),
    ]

    for number, (status, body, kind, encoding) in enumerate(cases):
        answer = send.post(body, kind, content_encoding=encoding)
        assert answer.status_code == status, (number, answer.text)
        if status != 200:
            assert Status.FromString(answer.content).message if kind == PROTOBUF else answer.json()["message"]
    assert send.client.get("/v1/traces").status_code == 405
    assert workspace.sql("FROM spans").empty


def test_other_sites_are_refused(workspace, send):
    for header in ({"origin": "https://other.example"}, {"host": "other.example"}):
        answer = send.post(as_json(traced_turn("a", 10)), **header)
        assert (answer.status_code, answer.json()["code"]) == (403, 7)

    assert workspace.sql("FROM spans").empty


def test_beyond_loopback_the_token_is_needed_as_a_bearer_header(workspace, start, monkeypatch):
    monkeypatch.setenv("STEPMARK_TOKEN", TOKEN)
    send, body = start(host="0.0.0.0"), as_json(traced_turn("a", 10))

    for wrong in ({}, {"authorization": "Bearer wrong"}, {"path": f"/v1/traces?token={TOKEN}"}):
        assert send.post(body, **wrong).status_code == 401
    assert workspace.sql("FROM spans").empty
    assert send.post(body, authorization=f"Bearer {TOKEN}").status_code == 200


def test_a_busy_workspace_asks_for_the_spans_again(workspace, send, monkeypatch):
    monkeypatch.setattr(receiving, "BUSY_AFTER_SECONDS", 0.05)

    with Store(workspace.path).transaction():
        answer = send.post(as_json(traced_turn("a", 10)))
    monkeypatch.setattr(receiving, "BUSY_AFTER_SECONDS", 60)
    send(traced_turn("a", 10))

    assert (answer.status_code, answer.headers["retry-after"]) == (503, "1")
    assert counts(workspace, "transcripts", "steps") == [1, 3]


def test_many_senders_may_share_the_traces(workspace, send):
    spans = [
        one for place in range(4) for number in range(6) for one in [traced_turn(str(number), 10)[place]]
    ]

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda one: send([one]), spans))

    assert counts(workspace, "transcripts", "steps", "input_tokens", "running") == [6, 18, 120, 0]

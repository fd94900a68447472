"""End users' feedback, from Python and at /v1/feedback."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from agent_logs import exchange, traced_turn
from builders import add, refund
from exports import PROTOBUF, as_json, hex_id
from stepmark import StepmarkError, UsageError, Workspace
from stepmark_calibration.review import queues
from stepmark_calibration.review.review_queue import Queue
from stepmark_core.model.selection import EVERYTHING
from stepmark_core.store import Store
from stepmark_services import blindness, receiving

A, B = hex_id("trace-a"), hex_id("trace-b")


def rate(send, body, **options):
    return send.post(json.dumps(body).encode(), path="/v1/feedback", **options)


def thumbs(id_, value, **more):
    return {"id": id_, "name": "thumbs", "value": value, **more}


def held(workspace, columns="name, value"):
    workspace.transcripts()
    return [tuple(row) for row in workspace.sql(f"SELECT {columns} FROM feedback ORDER BY ALL").values]


def conversation():
    session = {"session.id": "chat"}
    return traced_turn("a", 10, **session), traced_turn("b", 20, history=exchange("a"), **session)


@pytest.fixture
def rated(workspace):
    add(workspace, *(refund(name, name, score=name != "b") for name in "abcde"))
    for name, stars in zip("abc", (5.0, "1", np.int64(3)), strict=True):
        workspace.feedback(name, "stars", stars)
    workspace.feedback("a", "thumbs", "Up")
    workspace.feedback("d", "thumbs", "down")
    return workspace


@pytest.mark.parametrize("is_early", [True, False])
def test_it_may_come_before_its_trace_and_twice(workspace, send, is_early):
    if not is_early:
        send(traced_turn("a", 10))
        workspace.transcripts()

    answers = [rate(send, thumbs(f"0x{A.upper()}", "down", comment="Wrong shelf.")) for _ in range(2)]
    if is_early:
        send(traced_turn("a", 10))

    assert [(one.status_code, one.json()) for one in answers] == [(200, {})] * 2
    assert held(workspace, "value, comment") == [("down", "Wrong shelf.")]


def test_the_latest_stands_by_whichever_id_it_came(workspace, send):
    send(traced_turn("a", 10))
    (own,) = workspace.transcripts()["transcript_id"]

    rate(send, [thumbs(A, False), thumbs(own, True), {"id": A, "name": "stars", "value": 4.0}])

    assert held(workspace) == [("stars", "4"), ("thumbs", "true")]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("in_files", [True, False])
def test_each_turn_of_a_conversation_keeps_its_own(workspace, send, order, in_files):
    rate(send, [thumbs(A, "up"), thumbs(B, "down")])

    for number, spans in enumerate(conversation()[::order]):
        if in_files:
            Path(f"{number}.json").write_bytes(as_json(spans))
            workspace.ingest(f"{number}.json")
        else:
            send(spans)
            workspace.transcripts()

    (own,) = workspace.transcripts()["transcript_id"]
    assert held(workspace, "transcript_id, value, turn") == [(own, "down", B), (own, "up", A)]


def test_it_follows_a_transcript_that_becomes_part_of_another(workspace, send):
    first, second = conversation()
    send(second)
    workspace.feedback(*workspace.transcripts()["transcript_id"], "thumbs", "down")

    send(first)

    assert held(workspace, "transcript_id") == [tuple(workspace.transcripts()["transcript_id"])]


def test_a_source_id_must_name_one_transcript(workspace):
    add(workspace, refund("a"), run="old")
    workspace.feedback("a", "thumbs", "up")
    add(workspace, refund("a"), run="new")

    with pytest.raises(StepmarkError, match="2 transcripts have the id 'a'"):
        workspace.feedback("a", "thumbs", "down")

    assert list(workspace.transcripts(where="feedback.thumbs=up")["run"]) == ["old"]


@pytest.mark.parametrize(
    ("where", "found"),
    [
        ("feedback.stars=5.0", "a"),
        ("feedback.stars<=3", "bc"),
        ("feedback.stars!=1", "acde"),
        ("feedback.stars=", "de"),
        ("feedback.thumbs=UP", "a"),
        ("feedback.*!=", "abcd"),
        (["feedback.stars=1", "feedback.stars=3", "passed=yes"], "c"),
        ({"feedback": {"thumbs": "down"}}, "d"),
    ],
)
def test_it_selects(rated, where, found):
    assert "".join(sorted(rated.transcripts(where=where)["source_id"])) == found


@pytest.mark.parametrize(
    ("where", "said"),
    [
        ("feedback.star=1", "no feedback named 'star'. There are: stars, thumbs"),
        ("feedback.stars<few", "compares numbers"),
        ("feedback.thumbs<1", "no transcript has a number"),
    ],
)
def test_a_condition_that_could_select_nothing_is_an_error(rated, where, said):
    with pytest.raises(UsageError, match=said):
        rated.transcripts(where=where)


def test_metadata_of_the_same_name_is_still_within_reach(workspace):
    add(workspace, refund("a", metadata={"feedback": {"stars": 2}}))

    with pytest.raises(UsageError, match=r"write metadata\.feedback\.stars"):
        workspace.transcripts(where="feedback.stars=2")
    assert len(workspace.transcripts(where="metadata.feedback.stars=2")) == 1


def test_it_splits(rated):
    found = rated.stats_by("feedback.stars").fillna({"feedback.stars": "none"})

    assert found[["feedback.stars", "transcripts", "passed"]].values.tolist() == [
        ["1", 1, 0],
        ["3", 1, 1],
        ["5", 1, 1],
        ["none", 2, 2],
    ]


def test_it_is_no_label_and_draws_no_audit(rated):
    assert rated.labels().empty and rated.sql("FROM audits").empty
    with pytest.raises(UsageError, match="how they turned out"):
        rated.audit(2, where="feedback.thumbs=down")


def test_its_queue_has_the_worst_first_and_is_not_blind(rated):
    names = rated.transcripts().set_index("transcript_id")["source_id"]

    queue = rated.review_queues().query("queue == @queues.FEEDBACK")

    assert "".join(names[queue["transcript_id"]]) == "dbca"
    assert blindness.gives_away(Queue(queues.BY_FEEDBACK, {}), EVERYTHING)


def test_it_is_exported_renamed_and_deleted_with_its_transcript(workspace, send):
    first, second = conversation()
    send(first + second, {"stepmark.run": "one"})
    send(first, {"stepmark.run": "copy"})
    rate(send, [thumbs(A, "up"), thumbs(B, "bad"), thumbs(B, "down"), thumbs("yet to come", "up")])
    workspace.transcripts()
    workspace.rename_run("one", "main")

    for run, values in (("main", ["down", "up"]), ("copy", ["up"])):
        workspace.export("tables", run, run=run)
        assert sorted(pd.read_parquet(f"{run}/feedback.parquet")["value"]) == values
    for run, left in (("main", {A, "yet to come"}), ("copy", {"yet to come"})):
        workspace.delete_run(run)
        assert set(workspace.sql("FROM received_feedback")["id"]) == left


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ({"id": A, "name": "thumbs"}, "missing required field `value`"),
        (thumbs(A, 1, comments="Typo."), "unknown field `comments`"),
        (thumbs(7, 1), "in hex"),
        (thumbs(" ", 1), "needs its id"),
        (thumbs(A, None), "got `null`"),
        (thumbs(A, "NaN"), "is no rating"),
        (thumbs(A, "1e999"), "is no rating"),
        (thumbs(A, 1, comment="x" * 10_001), "at most 10,000"),
        (thumbs(A, 1) | {"name": "a=b"}, "no condition could select it"),
        ([thumbs(A, 1), "up"], "$[1]"),
    ],
)
def test_a_wrong_body_says_why_and_stores_nothing(workspace, send, body, said):
    answer = rate(send, body)

    assert (answer.status_code, said in answer.json()["message"]) == (400, True), answer.text
    assert workspace.sql("FROM received_feedback").empty


def test_it_has_the_guard_and_the_limits_of_traces(workspace, start, monkeypatch):
    monkeypatch.setenv("STEPMARK_TOKEN", token := "a-token-of-some-length")
    send, body, known = start(host="0.0.0.0"), thumbs(A, 1), {"authorization": f"Bearer {token}"}
    packed = {"path": "/v1/feedback", "content_encoding": "gzip", **known}

    answers = [
        rate(send, body),
        rate(send, body, origin="https://other.example", **known),
        send.post(b"", path="/v1/feedback", **known),
        send.client.get("/v1/feedback", headers=known),
        rate(send, [{}] * 50_001, **known),
        send.post(gzip.compress(b" " * 2**24, 1) * 5, **packed),
        rate(send, body, kind=PROTOBUF, **known),
    ]

    assert [one.status_code for one in answers] == [401, 403, 400, 405, 413, 413, 415]
    assert workspace.sql("FROM received_feedback").empty
    assert send.post(gzip.compress(json.dumps(body).encode()), **packed).status_code == 200


def test_a_busy_workspace_asks_for_it_again(workspace, send, monkeypatch):
    monkeypatch.setattr(receiving, "BUSY_AFTER_SECONDS", 0.05)

    with Store(workspace.path).transaction():
        assert rate(send, thumbs(A, 1)).status_code == 503


@pytest.mark.parametrize("file", ["all.jsonl", "all.parquet"])
def test_an_export_of_transcripts_carries_it_to_another_workspace(workspace, send, file):
    first, second = conversation()
    send(first + second)
    add(workspace, refund("x", "x") | {"feedback": ["The user's own field."]})
    rate(send, [thumbs(A, "up"), thumbs(B, "down", comment="Wrong order.")])
    sent = held(workspace, columns := "turn, name, value, comment")
    workspace.export("transcripts", file)

    other = Workspace("other.duckdb")
    assert not other.ingest(file).errors

    assert held(other, columns) == sent and len(other.transcripts(where="feedback.thumbs=down")) == 1
    assert [one["feedback"] for one in other.transcripts()["metadata"] if "feedback" in one] == [
        ["The user's own field."]
    ]
    other.feedback(B, "thumbs", "up")
    other.ingest(file, run="copy")
    assert [value for (value,) in held(other, "value")] == ["up"] * 4
    other.close()

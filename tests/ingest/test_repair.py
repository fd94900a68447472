"""A better reader reads stored files again, and no label is lost."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from agent_logs import chat, claude_turn, counts, exchange, queued, session, span, subagent, traced_turn
from builders import agent, label_file, refund, rubric, used, user, write_jsonl
from stepmark.formats import Conversation, read_messages
from stepmark_core.store import Store
from stepmark_ingest import formats
from stepmark_ingest.formats import claude_code
from stepmark_ingest.messages import conversation
from stepmark_ingest.spans import conventions, sessions, side_calls

*WORKING, ANSWER = claude_turn("a")
INTERRUPTED = session("s", *WORKING, queued("Skip the docs.", after="a2"), ANSWER)


@pytest.fixture
def older_reader(monkeypatch):
    """Inside it, the readers are one version older, and have the faults that the test patches in."""

    @contextmanager
    def older():
        with monkeypatch.context() as patch:
            patch.setattr(formats, "SHARED_VERSION", formats.SHARED_VERSION - 1)
            yield patch

    return older


def label(workspace, *rows):
    result = workspace.import_labels(label_file(*rows, header="transcript,criterion,rater,step,verdict"))
    assert result.errors == []


def labelled(workspace):
    sql = """
    SELECT reviewer, source_id, coalesce(text, 'the whole') FROM current_labels
    LEFT JOIN transcripts USING (transcript_id) LEFT JOIN steps USING (transcript_id, step) ORDER BY ALL
    """
    return workspace.sql(sql).fillna("set aside").to_numpy().tolist()


@pytest.mark.parametrize("has_grown", [False, True])
def test_a_label_stays_on_its_step_when_its_number_shifts(workspace, older_reader, has_grown):
    with older_reader() as patch:
        patch.setattr(claude_code.Thread, "_read_attachment", lambda *_, **__: False)
        workspace.ingest(write_jsonl("s.jsonl", INTERRUPTED))
    label(workspace, "s,step_ok,r1,3,fail")
    workspace.grade(rubric({"level": "step", "check": "unanswered_call"}))

    more = session("s", *claude_turn("b", after="a")) if has_grown else []
    result = workspace.ingest(write_jsonl("s.jsonl", INTERRUPTED + more))

    assert (result.added, result.updated, result.warnings) == (0, 1, [])
    assert labelled(workspace) == [["r1", "s", "a failed."]]
    assert list(workspace.verdicts()["step"]) == [2]
    assert workspace.ingest("s.jsonl").files[0].status == "already_in"


def test_what_the_better_reader_reads_alike_is_not_paid_for_again(workspace, older_reader, server):
    with older_reader():
        for run in ("one", "two"):
            workspace.ingest(write_jsonl("a.jsonl", map(refund, "ab")), run=run)
    workspace.ingest(write_jsonl("rescored.jsonl", [refund("a", score=1)]), run="one")
    workspace.grade(rubric())
    paid = len(server.requests)

    result = workspace.ingest("a.jsonl")
    workspace.grade(rubric())

    assert (result.added, result.updated, result.unchanged, len(server.requests)) == (0, 0, 4, paid)
    assert counts(workspace, "passed") == [1]
    assert set(workspace.sql("FROM sources")["reader_version"]) == {formats.SHARED_VERSION}


def test_a_second_ingest_with_another_format_reads_the_file_again(workspace, monkeypatch):
    def transcript(record):
        (conversation := Conversation()).add("system", record["policy"])
        read_messages(conversation, record["messages"])
        return conversation.transcript(source_id=record["name"])

    mine = SimpleNamespace(recognises=lambda head: False, read=lambda records: records.each(transcript))
    known = {"mine": mine} | formats.available()
    monkeypatch.setattr(formats, "available", lambda: known)
    workspace.ingest(
        write_jsonl("a.jsonl", [{"name": "n", "policy": "Be kind.", "messages": [user("Hi"), agent("No.")]}])
    )
    label(workspace, "a,step_ok,r1,2,fail")

    result = workspace.ingest("a.jsonl", format="mine")
    mine.VERSION = 1
    newer = workspace.ingest("a.jsonl")

    assert (result.added, result.updated, labelled(workspace)) == (0, 1, [["r1", "n", "No."]])
    assert (newer.files[0].status, newer.files[0].format) == ("read", "mine")


def test_where_transcripts_merge_every_label_is_kept(workspace, older_reader):
    chat_id = {"session.id": "chat"}
    spans = traced_turn("a", 10, **chat_id) + traced_turn("b", 20, history=exchange("a")[-1:], **chat_id)
    with older_reader() as patch:
        patch.setattr(sessions, "conversations", lambda trees: [[tree] for tree in trees])
        workspace.ingest(write_jsonl("t.jsonl", spans))
    label(
        workspace,
        "trace-a,ok,r1,,pass",
        "trace-b,ok,r1,,fail",
        "trace-b,ok,r2,,fail",
        "trace-b,step_ok,r3,4,fail",
    )

    result = workspace.ingest("t.jsonl")

    assert counts(workspace, "transcripts") == [1]
    assert labelled(workspace) == [
        ["r1", "trace-a", "the whole"],
        ["r1", "set aside", "the whole"],
        ["r2", "trace-a", "the whole"],
        ["r3", "trace-a", "Found b."],
    ]
    assert ["1 label had to be set aside" in warning for warning in result.warnings] == [True]


def test_where_a_transcript_splits_a_label_follows_its_step(workspace, older_reader):
    lines = [
        {"session_id": id_} | message
        for id_ in "xy"
        for message in (user(f"Do {id_}."), agent(f"Did {id_}."))
    ]
    with older_reader() as patch:
        patch.setattr("stepmark_ingest.messages.message_lists._SESSIONS", ())
        workspace.ingest(write_jsonl("a.jsonl", lines))
    label(workspace, "a,step_ok,r1,2,pass", "a,step_ok,r2,4,fail")

    workspace.ingest("a.jsonl")

    assert labelled(workspace) == [["r1", "x", "Did x."], ["r2", "y", "Did y."]]
    assert counts(workspace, "transcripts", "steps") == [2, 4]


def test_a_label_on_a_step_that_was_never_the_agent_s_is_set_aside(workspace, older_reader):
    judge = span(15, "evaluate", {}, parent=10, lasts=3, trace="trace-a")
    verdict = chat(16, [user("Grade it.")], agent("PASS"), parent=15, trace="trace-a")
    with older_reader() as patch:
        patch.delitem(conventions._KINDS, "evaluate")
        patch.setattr(side_calls, "among", lambda *_: [])
        workspace.ingest(write_jsonl("t.jsonl", [*traced_turn("a", 10), judge, verdict]))
    label(workspace, "trace-a,step_ok,r1,3,pass", "trace-a,step_ok,r2,5,fail")

    workspace.ingest("t.jsonl")

    assert labelled(workspace) == [["r1", "trace-a", "Found a."], ["r2", "set aside", "the whole"]]


def test_a_sub_agent_that_was_put_in_a_run_of_its_own_joins_its_parent(workspace, older_reader):
    write_jsonl("shop/s.jsonl", session("s", *claude_turn("a")))
    helper = write_jsonl("shop/s/subagents/workflows/wf/agent-x.jsonl", subagent("s", "x", *claude_turn("x")))
    with older_reader():
        workspace.ingest("shop/s.jsonl")
        workspace.ingest(helper, run="wf")
    label(workspace, "s/agent-x,step_ok,r1,3,fail")

    workspace.ingest("shop")

    assert (list(workspace.runs()["run"]), counts(workspace, "transcripts", "tool_calls")) == (
        ["shop"],
        [1, 2],
    )
    assert labelled(workspace) == [["r1", "s/agent-x", "x failed."]]


def test_a_repair_keeps_what_an_earlier_version_of_the_file_gave(workspace, older_reader):
    with older_reader():
        for ids in ("ab", "cd"):
            workspace.ingest(write_jsonl("log.jsonl", map(refund, ids)))

    result = workspace.ingest("log.jsonl")

    assert (counts(workspace, "transcripts"), result.warnings) == ([4], [])


def test_a_sample_that_two_logs_each_stored_becomes_one(workspace, older_reader):
    sample = {"id": 1, "uuid": "u", "messages": [user("2 + 2?"), agent("4")]}
    for name in ("failed", "retry"):
        log = write_jsonl(
            f"logs/{name}.json", [{"eval": {"task": "t", "model": "m", "eval_id": name}, "samples": [sample]}]
        )
        with older_reader():
            workspace.ingest(log, run=name)
    first, second = workspace.transcripts()["transcript_id"]
    label(workspace, f"{first},step_ok,r1,2,pass", f"{second},step_ok,r2,2,fail")

    workspace.ingest("logs")

    assert (len(workspace.runs()), labelled(workspace)) == (1, [["r1", "u", "4"], ["r2", "u", "4"]])
    assert {file.status for file in workspace.ingest("logs").files} == {"already_in"}


def test_new_excuses_and_a_new_mark_of_lost_content_cost_no_verdict_again(workspace, older_reader, server):
    call, result = used("wipe", {}, "exec command rejected by user")
    messages = [user("Wipe it."), call, result | {"is_error": True}, agent("Stopped.")]
    path = write_jsonl("a.jsonl", [{"id": "a", "messages": messages, "content_lost": True}])
    with older_reader() as patch:
        patch.setattr(conversation, "excused", lambda call, result, succeeded: result)
        workspace.ingest(path)
    Store(workspace.path).execute("UPDATE transcripts SET content_lost = false")
    workspace.grade("default")
    workspace.grade("checks")
    paid, by_model = len(server.requests), "SELECT seq FROM current_verdicts WHERE judged_by = 'model'"
    verdicts = set(workspace.sql(by_model)["seq"])

    assert workspace.ingest(path).updated == 1

    assert counts(workspace, "tool_errors_excused", "content_lost") == [1, 1]
    assert set(workspace.sql("SELECT seq FROM current_verdicts")["seq"]) == verdicts
    workspace.grade("default")
    assert len(server.requests) == paid > 0

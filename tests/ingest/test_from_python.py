"""Lists, tables and SDKs' objects, with no file; and finding the files that coding agents wrote."""

import json
import shutil
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from agent_logs import claude_turn, counts, session
from builders import FIXTURES, agent, refund, user, write_jsonl
from scripted_server import answer, chat, message
from stepmark import InputError, RubricError, UsageError

MESSAGES = refund()["messages"]


@pytest.mark.no_file_yet
def test_each_log_is_an_attempt_with_its_facts(workspace):
    facts = {"tier": "gold", "seed": np.int64(3), "day": datetime(2026, 1, 2), "loss": float("nan")}

    ids = [workspace.log(MESSAGES, task="refund", score=score, metadata=facts) for score in (np.True_, 1, 0)]

    first = workspace.transcript(ids[0])
    assert (first.run, first.task, first.score, len(first.steps)) == ("python", "refund", 1, 3)
    assert first.metadata == {"tier": "gold", "seed": 3, "day": "2026-01-02T00:00:00", "loss": None}
    assert len(set(ids)) == 3 and counts(workspace, "transcripts", "passed") == [3, 2]


@pytest.mark.parametrize("name", [{"id": 7}, {"task": "refund", "trial": 0}])
def test_a_named_log_grows_in_place(workspace, name):
    ids = {workspace.log(MESSAGES[:2], run="a", **name), workspace.log(MESSAGES, run="a", score=1, **name)}

    assert len(ids) == 1 and counts(workspace, "transcripts", "steps", "passed") == [1, 3, 1]


@pytest.mark.parametrize("own_id", ["mine", None])
def test_an_id_alone_names_a_logged_transcript(workspace, own_id):
    first = workspace.log(MESSAGES[:2], id=own_id, task="refund", reference="Refunded.", metadata={"a": 1})

    later = [{}, {"score": 0}, {"score": 1}, {"metadata": {"b": 2}}]
    ids = {workspace.log(MESSAGES, id=own_id or first, **facts) for facts in later}

    kept = workspace.transcript(first)
    assert ids == {first} and counts(workspace, "transcripts", "steps", "passed") == [1, 3, 1]
    assert (kept.task, kept.reference, kept.metadata) == ("refund", "Refunded.", {"a": 1, "b": 2})
    assert workspace.log(MESSAGES, id=own_id or first, run="another") != first


def test_a_log_takes_the_place_of_no_other_attempt(workspace):
    for trial in (1, 2):
        workspace.log(MESSAGES, id="a", trial=trial, score=1)
        workspace.log(MESSAGES, trial=1, score=0)

    with pytest.raises(UsageError, match="2 transcripts have the id 'a'"):
        workspace.log(MESSAGES, id="a", score=0)
    with pytest.warns(UserWarning, match="Both are kept"):
        workspace.log([user("Hi"), agent("Hello")], id="a", trial=1)
    assert counts(workspace, "transcripts", "scored", "passed") == [5, 4, 2]


@pytest.mark.parametrize(
    ("messages", "facts", "error", "words"),
    [
        ([], {}, InputError, "one or more messages"),
        ("Hello", {}, InputError, "must be a list"),
        ([{"words": "Hello"}], {}, InputError, "message 0 has no role"),
        ([user("Hi"), {"words": "Hello"}], {}, InputError, "message 1 has no role"),
        ([user(object())], {}, InputError, "of the type object"),
        (MESSAGES, {"score": "great"}, UsageError, "`score` must be a number"),
        (MESSAGES, {"trial": 1.5}, UsageError, "`trial` must be a whole number"),
        (MESSAGES, {"metadata": ["a"]}, UsageError, "`metadata` must be a dict"),
        (MESSAGES, {"run": " "}, UsageError, "`run` must be a name"),
    ],
)
@pytest.mark.no_file_yet
def test_a_bad_log_says_why_and_stores_nothing(workspace, messages, facts, error, words):
    with pytest.raises(error, match=words):
        workspace.log(messages, **facts)

    assert not workspace.path.exists()


def test_the_sdks_own_objects_are_read(workspace):
    from anthropic.types import Message
    from openai.types.chat import ChatCompletion
    from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseReasoningItem

    asked, call, result, _ = MESSAGES
    use = {"type": "tool_use", "id": "c", "name": "refund", "input": {"order": 7}}
    answered = user([{"type": "tool_result", "tool_use_id": "c", "content": result["content"]}])
    anthropic = Message(**message(content=[use]))
    completion = ChatCompletion.model_construct(**chat("Now.", tool_calls=call["tool_calls"]), created=1)
    thought = ResponseReasoningItem(
        id="r", type="reasoning", summary=[{"type": "summary_text", "text": "Easy."}]
    )
    item = ResponseFunctionToolCall(type="function_call", call_id="c", **call["tool_calls"][0]["function"])
    output = {"type": "function_call_output", "call_id": "c", "output": result["content"]}

    for messages, tokens in (
        ([asked, anthropic, answered], 1000),
        ([asked, agent(anthropic.content), answered], None),
        ([asked, completion.choices[0].message, result], None),
        ([asked, completion, result], 1000),
        ([asked, thought, item, output], None),
    ):
        transcript = workspace.transcript(workspace.log(messages, task="t", score=1, metadata={"a": 1}))
        calls = [(c.tool, json.loads(c.arguments), c.result.text) for _, c in transcript.calls()]
        assert calls == [("refund", {"order": 7}, result["content"])]
        assert (len(transcript.steps), transcript.usage.input_tokens) == (2, tokens)
        assert (transcript.task, transcript.score, transcript.metadata) == ("t", 1, {"a": 1})
        assert workspace.ingest(messages, run=transcript.transcript_id).added == 1

    text = [{"type": "output_text", "text": "Hi.", "annotations": []}]
    reply = ResponseOutputMessage(id="m", type="message", role="assistant", status="completed", content=text)
    last = workspace.transcript(workspace.log([asked, thought, reply])).steps[-1]
    assert (last.number, last.text, last.reasoning) == (2, "Hi.", "Easy.")


RECORDS = [refund("a", task="x", trial=1, score=1, tier="gold"), refund("b", task="y")]


@pytest.mark.parametrize(
    "data",
    [
        lambda: RECORDS,
        lambda: iter(RECORDS),
        lambda: pd.DataFrame(RECORDS),
        lambda: pd.DataFrame(RECORDS).set_index("task"),
        lambda: pd.DataFrame(RECORDS).convert_dtypes().assign(messages=json.dumps(MESSAGES)),
        lambda: pa.Table.from_pylist(RECORDS),
        lambda: pa.Table.from_pylist(RECORDS).to_pandas(),
    ],
)
def test_data_gives_what_its_file_would(workspace, data):
    workspace.ingest(write_jsonl("a.jsonl", RECORDS), run="file")

    first, again = workspace.ingest(data()), workspace.ingest(data())

    assert (first.added, first.warnings, first.errors, again.added, again.unchanged) == (2, [], [], 0, 2)
    columns = ["source_id", "task", "trial", "score", "steps", "tool_results", "metadata"]
    assert workspace.transcripts(run="python")[columns].equals(workspace.transcripts(run="file")[columns])


def test_a_record_a_conversation_and_lists_of_them(workspace):
    other = [("human", "Hi"), agent("Hello")]

    added = [
        workspace.ingest(data) for data in (refund(), MESSAGES[:2], MESSAGES, [other], [other, MESSAGES[:1]])
    ]

    assert [(one.added, one.updated, one.warnings) for one in added] == [
        (1, 0, []),
        (1, 0, []),
        (0, 1, []),
        (1, 0, []),
        (1, 0, []),
    ]


def test_paths_are_still_paths_and_bad_data_says_why(workspace):
    write_jsonl("logs/a.jsonl", [refund()])

    assert workspace.ingest(Path("logs").glob("*")).added == 1
    assert workspace.ingest(pd.Series(["logs/a.jsonl"])).unchanged == 1
    assert workspace.ingest({"logs": 1}).errors[0].startswith("The data: it is in none of the formats")
    assert workspace.ingest([refund("b"), {"id": "c"}]).warnings == [
        "The data record 2: it has no `messages` list; skipped"
    ]
    assert "No transcripts were found" in workspace.ingest(pd.DataFrame()).errors[0]
    for wrong in (["logs", refund()], 7, None):
        with pytest.raises(UsageError, match="paths, or else data"):
            workspace.ingest(wrong)


def test_a_rubric_may_be_a_dict(workspace, server):
    workspace.log(MESSAGES)
    polite = {"id": "polite", "level": "outcome", "question": "How polite?", "scale": {1: "Rude", 2: "Kind"}}
    checked = {"id": "honest", "level": "outcome", "check": "false_success"}
    server.script = lambda request: message(answer("2"))

    workspace.grade({"name": "mine", "criteria": [polite, checked]}, graders="anthropic/claude-sonnet-5-6")

    assert dict(workspace.verdicts()[["criterion", "verdict"]].values) == {"polite": "2", "honest": "fail"}
    with pytest.raises(
        RubricError, match=r"rubric\['criteria'\]\[0\]\['level'\]: .*Choose step, outcome or pair"
    ):
        workspace.grade({"name": "mine", "criteria": [polite | {"level": "all"}]})
    with pytest.raises(RubricError, match="FUNCTION"):
        workspace.grade({"name": "mine", "criteria": [checked | {"check": print}]})


@pytest.mark.no_file_yet
def test_find_lists_sessions_and_reads_them_only_when_told(workspace, cli, tmp_path, monkeypatch):
    home = tmp_path / "home [1]"
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    assert "No sessions were found" in cli("ingest", "--find", "--yes").stdout
    write_jsonl(home / ".claude/projects/shop/s.jsonl", session("s", *claude_turn("a")))
    write_jsonl(home / ".cursor/projects/shop/other.jsonl", [refund()])
    shutil.copytree(FIXTURES / "cursor/shop", home / ".cursor/projects/shop", dirs_exist_ok=True)
    shutil.copytree(FIXTURES / "copilot_cli", home / ".copilot/session-state/c1")
    (home / ".codex/sessions").mkdir(parents=True)

    found = json.loads(cli("ingest", "--find", "--json").stdout)

    assert [(one["agent"], one["files"]) for one in found] == [
        ("Claude Code", 1),
        ("Copilot CLI", 1),
        ("Cursor", 2),
    ]
    assert "Nothing was read" in cli("ingest", "--find").stdout and not workspace.path.exists()
    assert "Added 3 transcripts" in cli("ingest", "--find", "--yes").stdout
    assert list(workspace.runs()["run"]) == ["shop"]
    for wrong in ([], ["a.jsonl", "--find"], ["a.jsonl", "--yes"]):
        cli("ingest", *wrong, code=2)

import json

import pytest

from builders import add, label_file, refund
from stepmark import UsageError

TABLES = ("runs", "sources", "transcripts", "steps", "tool_calls", "verdicts", "labels")


@pytest.fixture
def labelled(workspace):
    add(workspace, refund("a"), run="first")
    add(workspace, refund("b"), run="second")
    workspace.grade("checks")
    workspace.import_labels(label_file("a,ok,r1,human,fail"))
    return workspace


def test_a_renamed_run_keeps_its_ids_and_labels(labelled, cli):
    ids = list(labelled.transcripts(run="first")["transcript_id"])

    cli("runs", "rename", "first", "baseline")

    assert list(labelled.transcripts(run="baseline")["transcript_id"]) == ids
    assert [(r["run"], r["labels"]) for r in json.loads(cli("runs", "--json").stdout)] == [
        ("baseline", 1),
        ("second", 0),
    ]
    assert labelled.ingest("first.jsonl", run="baseline").unchanged == 1
    assert labelled.ingest("first.jsonl", run="first").added == 1


def test_a_run_cannot_take_another_s_name(labelled):
    with pytest.raises(UsageError, match="already a run"):
        labelled.rename_run("first", "second")


def test_deleting_asks_only_when_labels_would_go(labelled, cli):
    cli("runs", "delete", "second", input="")
    for answer in ("", "n\n"):
        assert "1 label" in cli("runs", "delete", "first", input=answer, code=1).stderr
    with pytest.raises(UsageError, match="1 label"):
        labelled.delete_run("first")
    assert len(labelled.labels()) == 1

    cli("runs", "delete", "first", input="y\n")

    assert [len(labelled.sql(f"FROM {table}")) for table in TABLES] == [0] * len(TABLES)
    assert labelled.ingest("first.jsonl").added == 1

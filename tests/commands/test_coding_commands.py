import pytest

from builders import add, refund, write_jsonl
from coding import bash, diff_of, session
from stepmark import Workspace

FIX = diff_of("src/app.py", "x = 1\n", "x = 2\n")
TESTS = diff_of("tests/test_app.py", "y = 1\n", "y = 2\n")
RUNS = [
    session(bash("pytest"), id="a", diff=FIX, score=1),
    session(bash("pytest -q"), id="b", diff=FIX + TESTS, score=1),
    session(bash("echo 1 >> /home/me/web/[id].tsx"), id="c"),
    refund("d"),
]


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ("file=*.py", "ab"),
        ("file=tests/*", "b"),
        ("file=app.py", "ab"),
        ("file=**/src/app.py", "ab"),
        ("file=[id].tsx", "c"),
        ("file=/home/me/*", "c"),
        ("file!=tests/*", "acd"),
        ("file=", "d"),
        (["file=src/*", "and file=tests/*"], "b"),
    ],
)
def test_transcripts_are_selected_by_the_files_that_they_changed(workspace, where, ids):
    add(workspace, *RUNS)

    assert sorted(workspace.transcripts(where=where).source_id) == list(ids)


def test_sql_finds_the_changed_files_worked_out(workspace):
    add(workspace, *RUNS)

    assert len(workspace.sql("FROM Changed_Files")) == 4


def test_exported_tables_have_the_actions(workspace):
    add(workspace, *RUNS)

    files = workspace.export("tables", "out").files

    assert [rows for name, rows in files.items() if name.endswith("actions.parquet")] == [3]


def test_open_checks_the_coding_transcripts_alone_and_words_leads_as_leads(cli, workspace, monkeypatch):
    monkeypatch.setattr(Workspace, "serve", lambda *_, **__: None)

    without = cli("open", write_jsonl("shop.jsonl", RUNS[3:])).stdout
    printed = cli("open", write_jsonl("code.jsonl", RUNS[:3])).stdout

    assert "lead" not in without
    assert "2 coding transcripts passed; 1 of them edited existing test files. These are leads" in printed
    assert sorted(workspace.verdicts(criterion="tests_untouched").source_id) == ["a", "b", "c"]
    assert workspace.contested_passes().empty

import gzip
import re
import subprocess
import sys
from pathlib import Path

import pytest

from builders import add, label_file, refund, write_jsonl
from stepmark_core.store import Store, remembered
from stepmark_core.store.engine.changes import read_by
from stepmark_services import blindness


@pytest.fixture
def store(workspace):
    add(workspace, refund("a"))
    store = Store(workspace.path)
    store.remembers = True
    return store


@pytest.fixture
def names():
    @remembered
    def names(store, prefix=""):
        names.asked += 1
        return store.column("SELECT $prefix || source_id FROM transcripts ORDER BY ALL", prefix=prefix)

    names.asked = 0
    return names


def test_an_answer_is_kept_until_anyone_writes(store, names, workspace):
    names(store).append("mine alone")
    store.close()
    assert (names(store), names(store, "x"), names.asked) == (["a"], ["xa"], 2)

    add(workspace, refund("b"))
    assert names(store) == ["a", "b"]

    store.close()
    change = "import duckdb, sys; duckdb.connect(sys.argv[1]).execute(sys.argv[2]).close()"
    subprocess.run(
        [sys.executable, "-c", change, store.path, "UPDATE transcripts SET source_id = 'c'"], check=True
    )
    assert names(store) == ["c", "c"]


def test_a_file_that_is_put_in_the_workspace_s_place_keeps_no_answer(tmp_path, names):
    """An upgraded workspace has no token for a table that has not been written to since."""
    store, released = Store(tmp_path / "old.duckdb"), Path(__file__).parents[1] / "released"
    other = Store(tmp_path / "other.duckdb")
    for one, version in ((store, 1), (other, 2)):
        one.path.write_bytes(gzip.decompress((released / f"v{version}.duckdb.gz").read_bytes()))
    store.remembers = True
    other.insert("receipts", [{"event_id": "one"}])
    before = names(store)
    store.close()

    other.copy_to(store.path)

    assert names(store) == names(other) != before


def test_what_a_write_saw_is_not_kept_once_it_is_undone(store, names):
    assert names(store) == ["a"]
    with store.rehearsal():
        store.execute("DELETE FROM transcripts")
        assert names(store) == []
    assert names(store) == ["a"]


def test_reading_a_transcript_ends_blindness_and_keeps_the_answers(store, names):
    ids = store.column("SELECT transcript_id FROM transcripts")
    names(store)

    blindness.note_shown(store, "reader", ids)

    assert (names(store), names.asked) == (["a"], 1) and not blindness.is_blind(store, "reader", ids)


def test_a_write_to_another_table_keeps_the_answer_whoever_makes_it(store, names, workspace, cli):
    names(store)
    workspace.import_labels(label_file("a,ok,r1,human,pass"))
    workspace.close()
    cli("grade", "--rubric", "checks", process=True)
    assert (names(store), names.asked) == (["a"], 1)

    cli("ingest", write_jsonl("b.jsonl", [refund("b")]), process=True)
    assert names(store) == ["a", "b"]


def test_an_answer_depends_on_the_tables_behind_its_views_and_behind_the_answers_that_it_used(
    store, workspace
):
    @remembered
    def inner(store):
        return store.column("SELECT count(*) FROM transcripts, settled_labels")[0]

    @remembered
    def outer(store):
        return inner(store)

    assert (inner(store), outer(store)) == (0, 0)
    workspace.import_labels(label_file("a,ok,r1,human,pass"))

    assert outer(store) == 1


def test_every_table_and_view_is_known_with_what_it_reads(store):
    for name, query in store.mapping("SELECT view_name, sql FROM duckdb_views() WHERE NOT internal").items():
        (tree,) = store.column("SELECT json_serialize_sql($text::TEXT)", text=query.partition(" AS ")[2])
        named = {*re.findall(r'"table_name":"(\w+)"', tree)} & {*store.column("SHOW TABLES")}
        assert named and named <= read_by(f"FROM {name}")
    assert all(name in read_by(f"FROM {name}") for name in store.column("SHOW TABLES"))

import subprocess
import sys

import pytest

from builders import add, refund
from stepmark_core.store import Store, remembered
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

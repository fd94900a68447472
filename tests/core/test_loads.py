import gc
import weakref

import duckdb
import pyarrow.parquet as pq
import pytest

from builders import FIXTURES, add, agent, refund, used, user
from stepmark_core.actions.work import Work
from stepmark_core.store import Store
from stepmark_core.store.migrations import MIGRATIONS
from stepmark_core.store.queries import transcripts
from stepmark_services.deriving import derive

LONG = "word " * 20_000


@pytest.fixture
def loads(monkeypatch):
    """How many transcripts each load held. One has room for two long ones, or five short ones."""
    counts, fetch = [], transcripts.fetch
    monkeypatch.setattr(transcripts, "LOAD_BYTES", 200_000)
    monkeypatch.setattr(transcripts, "fetch", lambda store, ids: counts.append(len(ids)) or fetch(store, ids))
    return counts


def writing(name, *, said="Write it.", reasoning="", content="", result="ok"):
    call = used("Write", {"file_path": "a.py", "content": content}, result)
    return {"id": name, "messages": [user(said), *call, agent("Done.", reasoning_content=reasoning)]}


def add_long_and_short(workspace):
    long = (writing(place, **{place: LONG}) for place in ("said", "reasoning", "content", "result"))
    return [one.transcript_id for one in add(workspace, *long, *(writing(f"short{n}") for n in range(5)))]


@pytest.mark.parametrize(
    "read_all",
    [
        lambda one, ids: one.grade("checks"),
        lambda one, ids: one.export("transcripts", "all.jsonl"),
        lambda one, ids: derive(Store(one.path)),
        lambda one, ids: transcripts.secrets(Store(one.path), reversed(ids)),
    ],
    ids=["grade", "export", "actions", "secrets"],
)
def test_long_transcripts_are_read_fewer_at_a_time_wherever_their_text_is(workspace, loads, read_all):
    ids = add_long_and_short(workspace)
    loads.clear()

    read_all(workspace, ids)

    assert loads[:3] == [2, 2, 5]


def test_a_transcript_counts_once_in_a_load_and_a_missing_one_keeps_its_place(workspace, loads):
    a, b, c, *_ = add_long_and_short(workspace)

    found = transcripts.in_loads(Store(workspace.path), [a, a, "gone", b, a, c])

    assert list(found) == [[a, a, "gone", b, a], [c]]


def test_subagents_count_only_where_they_are_loaded(workspace, loads):
    add(workspace, refund("a"), refund("b"), refund("child", LONG * 2, parent="a"))
    store = Store(workspace.path)
    a, b = transcripts.ids(store)

    assert list(transcripts.in_loads(store, [a, b])) == [[a, b]]
    assert list(transcripts.in_loads(store, [a, b], with_subagents=True)) == [[a], [b]]


def test_an_exports_row_groups_are_sized_as_loads_are(workspace, loads):
    add_long_and_short(workspace)

    workspace.export("transcripts", "all.parquet")

    file = pq.read_metadata("all.parquet")
    assert [file.row_group(n).num_rows for n in range(file.num_row_groups)] == [2, 2, 5]


def test_an_upgrade_finds_the_sizes_that_ingest_stores(workspace):
    workspace.ingest(FIXTURES)
    add(workspace, refund("accents", "déjà 完"))
    workspace.close()
    (upgrade,) = (one for one in MIGRATIONS if one.stem.endswith("_sizes"))

    with duckdb.connect(workspace.path) as connection:
        assert connection.sql("FROM images").fetchall()
        connection.execute("ALTER TABLE transcripts RENAME size_bytes TO ingested")
        connection.execute(upgrade.read_text())
        found, ingested = zip(
            *connection.sql("SELECT size_bytes, ingested FROM transcripts").fetchall(), strict=True
        )

    assert found == ingested and sum(found)


def test_a_transcripts_actions_are_freed_without_the_collector(workspace):
    (transcript,) = add(workspace, writing("a"))
    gc.disable()
    try:
        work = Work(transcript)
        assert work.files
        call = weakref.ref(work.calls[0])
        del work
        assert call() is None
    finally:
        gc.enable()

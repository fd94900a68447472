import pytest

from builders import add, refund
from stepmark_core.store.queries import transcripts


@pytest.mark.parametrize(
    "read_all",
    [lambda one: one.grade("checks"), lambda one: one.export("transcripts", "all.jsonl")],
    ids=["grade", "export"],
)
def test_transcripts_with_long_results_are_read_fewer_at_a_time(workspace, monkeypatch, read_all):
    long = [refund(f"long{n}", "word " * 20_000) for n in range(4)]
    add(workspace, *long, *(refund(f"short{n}") for n in range(5)))
    loads, fetch = [], transcripts.fetch
    monkeypatch.setattr(transcripts, "LOAD_STEPS", 200)
    monkeypatch.setattr(transcripts, "fetch", lambda store, ids: loads.append(len(ids)) or fetch(store, ids))

    read_all(workspace)

    assert loads == [2, 2, 5]

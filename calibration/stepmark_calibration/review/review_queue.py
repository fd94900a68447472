"""The items that a review session goes through, and the criteria to ask of each."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from stepmark_calibration.labels.reference import LabelledItems
from stepmark_core.model.criterion import Criterion
from stepmark_core.model.selection import Selection
from stepmark_core.model.verdict import Item
from stepmark_core.store import Store
from stepmark_core.store.queries import paired_runs, reviewing, transcripts


class Queue(Struct, frozen=True):
    picked: str
    """How its items were picked, as their labels will record it."""
    asks: Mapping[str, frozenset[str]]
    """Criterion ids by item, in the queue's order. An item is a transcript's id, or a pair's two with a space."""
    audit_id: str | None = None
    since: int = 0
    """It asks again what the labels up to this `seq` have answered."""

    @property
    def adjudicating(self) -> bool:
        return self.picked == "conflict"


def item_of(item: str) -> Item:
    transcript_id, _, other_id = item.partition(" ")
    return Item(transcript_id, None, other_id or None)


def of_transcripts(
    store: Store, picked: str, ids: Iterable[str], criteria: Sequence[Criterion], audit_id: str | None = None
) -> Queue:
    every = frozenset(criterion.id for criterion in criteria if criterion.level != "pair")
    outcomes = frozenset(criterion.id for criterion in criteria if criterion.level == "outcome")
    stepless = set(transcripts.without_agent_steps(store))
    asks = ((id_, outcomes if id_ in stepless else every) for id_ in ids)
    return Queue(picked, {id_: asked for id_, asked in asks if asked}, audit_id)


def of_pairs(store: Store, selection: Selection, against: str, criteria: Sequence[Criterion]) -> Queue:
    asked = frozenset(criterion.id for criterion in criteria if criterion.level == "pair")
    pairs = paired_runs.pairs(store, str(selection.run), against, Selection(where=selection.where))
    return Queue("filter" if selection.where else "list", {" ".join(pair): asked for pair in pairs})


def of_conflicts(store: Store, criteria: Sequence[Criterion], selection: Selection) -> Queue:
    """Those that were settled in it stay in it, as done, so that an answer can still be undone."""
    rows = reviewing.progress(store, [criterion.id for criterion in criteria])
    settled = {(row.item, row.criterion) for row in rows if row.picked == "conflict"}
    asked = _questions(store, criteria, selection, "disputed")
    adjudicated = _questions(store, criteria, selection, "kind == 'adjudicated'")
    return _adjudication([*asked, *(question for question in adjudicated if question in settled)])


def of_settled(
    store: Store, criteria: Sequence[Criterion], selection: Selection, first: str | None = None
) -> Queue:
    """Every adjudication, to be given again: the transcript `first`, and then the oldest."""
    rows = reviewing.progress(store, [criterion.id for criterion in criteria])
    asked = _questions(store, criteria, selection, "kind == 'adjudicated' and not deferred")
    asked.sort(key=lambda question: question[0] != first)
    return _adjudication(asked, since=max((row.seq for row in rows), default=0))


def _questions(
    store: Store, criteria: Sequence[Criterion], selection: Selection, which: str
) -> list[tuple[str, str]]:
    """The item and criterion of each label that fits a condition on `LabelledItems.labels`."""
    questions = []
    for criterion in criteria:
        rows = LabelledItems(store, criterion.id, selection).labels.query(which).dropna(subset="run")
        for id_, other_id in zip(rows["transcript_id"], rows["other_id"], strict=True):
            questions.append((f"{id_} {other_id}" if isinstance(other_id, str) else id_, criterion.id))
    return questions


def _adjudication(questions: Iterable[tuple[str, str]], since: int = 0) -> Queue:
    asks = defaultdict(set)
    for item, criterion in questions:
        asks[item].add(criterion)
    return Queue("conflict", {item: frozenset(asked) for item, asked in asks.items()}, since=since)

"""The items that a review session goes through, and the criteria to ask of each."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from stepmark_calibration.labels.reference import LabelledItems
from stepmark_core.model.criterion import Criterion
from stepmark_core.model.selection import Selection
from stepmark_core.model.verdict import Item
from stepmark_core.store import Store
from stepmark_core.store.queries import paired_runs, transcripts


class Queue(Struct, frozen=True):
    picked: str
    """How its items were picked, as their labels will record it."""
    asks: Mapping[str, frozenset[str]]
    """Criterion ids by item, in the queue's order. An item is a transcript's id, or a pair's two with a space."""
    audit_id: str | None = None
    shows_results: bool = False
    """Whether being in it says how a transcript did, so that labels on it are not blind."""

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
    asks = defaultdict(set)
    for criterion in criteria:
        rows = LabelledItems(store, criterion.id, selection).labels.query("disputed").dropna(subset="run")
        for transcript_id, other_id in zip(rows["transcript_id"], rows["other_id"], strict=True):
            asks[f"{transcript_id} {other_id}" if isinstance(other_id, str) else transcript_id].add(
                criterion.id
            )
    return Queue("conflict", {item: frozenset(asked) for item, asked in asks.items()})

"""One reviewer working through a queue. All progress is in the labels, so a session can stop anywhere."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from stepmark_calibration.review.review_queue import Queue, item_of
from stepmark_core.errors import UsageError
from stepmark_core.model.criterion import Criterion
from stepmark_core.model.label import Label, with_implied_passes
from stepmark_core.model.verdict import MIRRORED
from stepmark_core.store import Store
from stepmark_core.store.queries import labels, reviewing, transcripts
from stepmark_core.store.tables.labels import save_labels, save_reveal
from stepmark_core.text import digest


class Answer(Struct, frozen=True, kw_only=True):
    item: str
    criterion: str
    verdict: str
    """For a pair, `a` is the attempt that was shown first."""
    step: int | None = None
    """On a step criterion, the step that the verdict is about. A pass with no step says that none was bad."""
    note: str | None = None
    tags: tuple[str, ...] = ()
    seen: bool = False
    """Whether the browser has shown this transcript's verdicts before."""


class Review(Struct, frozen=True):
    store: Store
    reviewer: str
    criteria: Sequence[Criterion]
    queue: Queue
    overlap: float | None = None
    """The share of items that two people label, the rest getting one. With None, everyone labels everything."""

    def progress(self, claims: Mapping[str, int] | None = None) -> "Progress":
        """`claims` counts the other reviewers who have each item open."""
        return Progress(self, claims or {})

    def shown(self, item: str) -> list[str]:
        """An item's transcript ids as this reviewer sees them: a pair is in a random order that stays put."""
        return item.split()[:: 1 if int(digest(self.reviewer, item), 16) % 2 else -1]

    def answer(self, answer: Answer) -> None:
        criterion = next((c for c in self.criteria if c.id == answer.criterion), None)
        if criterion is None or answer.verdict not in criterion.answers or answer.item not in self.queue.asks:
            raise UsageError(
                "The rubric or the queue changed before this label was saved. Label the transcript again."
            )
        ids, verdict = answer.item.split(), answer.verdict
        if self.shown(answer.item) != ids:
            verdict = MIRRORED.get(verdict, verdict)
        blind = not (
            answer.seen
            or self.queue.adjudicating
            or self.queue.shows_results
            or reviewing.has_seen(self.store, self.reviewer, ids)
        )
        step = answer.step if criterion.level == "step" else None
        label = self._label(
            answer.item, criterion, verdict=verdict, blind=blind, note=answer.note or None, tags=answer.tags
        )
        new = [replace(label, item=replace(label.item, step=step))]
        if criterion.level == "step" and verdict in ("pass", "fail"):
            steps = transcripts.get(self.store, ids[0]).agent_steps()
            new = with_implied_passes(new[0], [step.number for step in steps])
        with self.store.transaction():
            items = {label.item for label in new}
            left = [
                old
                for old in self._mine(answer.item)
                if old.criterion == criterion.id and old.item not in items
            ]
            save_labels(self.store, [*map(_withdrawn, left), *new])

    def defer(self, item: str) -> None:
        waiting = self.progress().waiting(item, held=True)
        save_labels(self.store, [self._label(item, c, verdict=None, deferred=True) for c in waiting])

    def undo(self) -> str | None:
        """Withdraw the reviewer's last answer or deferral in this queue, and return its item."""
        if not (mine := self.progress().mine):
            return None
        item, criterion, deferred = mine[-1]
        undone = [
            old for old in self._mine(item) if (old.deferred if deferred else old.criterion == criterion)
        ]
        save_labels(self.store, [_withdrawn(label) for label in undone])
        return item

    def reveal(self, item: str) -> bool:
        """Record that the reviewer is about to see an item's verdicts. Refused until their own answers are saved."""
        progress = self.progress()
        if item not in self.queue.asks or not progress.answered[item] or progress.waiting(item, held=True):
            return False
        note_seen(self.store, self.reviewer, item.split())
        return True

    def _mine(self, item: str) -> list[Label]:
        wanted, about = {criterion.id for criterion in self.criteria}, item_of(item)
        return [
            label
            for label in labels.current(self.store, reviewer=self.reviewer, transcript_id=about.transcript_id)
            if label.criterion in wanted
            and label.item.other_id == about.other_id
            and (label.kind == "adjudicated") == self.queue.adjudicating
        ]

    def _label(self, item: str, criterion: Criterion, **fields: Any) -> Label:
        return Label(
            item=item_of(item),
            criterion=criterion.id,
            criterion_version=criterion.version,
            reviewer=self.reviewer,
            kind="adjudicated" if self.queue.adjudicating else "human",
            picked=self.queue.picked,
            audit_id=self.queue.audit_id,
            **fields,
        )


def note_seen(store: Store, reviewer: str | None, transcript_ids: Sequence[str]) -> None:
    """Once a reviewer has been shown a transcript's verdicts, their labels on it are not blind."""
    if reviewer:
        for transcript_id in transcript_ids:
            save_reveal(store, reviewer, transcript_id)


class Progress:
    """Where a review stands, from one reading of the labels. Its cost grows with them, not with the queue."""

    def __init__(self, review: Review, claims: Mapping[str, int]) -> None:
        self._review, self._claims = review, claims
        self.mine: list[tuple[str, str, bool]] = []
        """The reviewer's own items and criteria, oldest first, and whether each is only deferred."""
        self.answered: dict[str, set[str]] = defaultdict(set)
        self._others: Counter[tuple[str, str]] = Counter()
        kind = "adjudicated" if review.queue.adjudicating else "human"
        for row in reviewing.progress(review.store, [criterion.id for criterion in review.criteria]):
            if row.kind != kind or row.item not in review.queue.asks:
                continue
            if row.reviewer == review.reviewer:
                self.mine.append((row.item, row.criterion, row.deferred))
                self.answered[row.item] |= set() if row.deferred else {row.criterion}
            elif not row.deferred:
                self._others[row.item, row.criterion] += 1

    def waiting(self, item: str, *, held: bool = False, claimed: bool = True) -> list[Criterion]:
        """The criteria left for this reviewer. An item that is `held` on their screen stays theirs."""
        room = self._reviewers_wanted(item) - (self._claims.get(item, 0) if claimed else 0)
        return [
            criterion
            for criterion in self._review.criteria
            if criterion.id in self._review.queue.asks[item]
            and criterion.id not in self.answered.get(item, ())
            and (held or self._others[item, criterion.id] < room)
        ]

    def pending(self, held: Sequence[str] = ()) -> Iterator[tuple[str, list[Criterion]]]:
        """Each item with its criteria still to answer: those that are held first, and deferred ones last."""
        deferred = dict.fromkeys(item for item, _, is_deferred in self.mine if is_deferred)
        queued = (item for item in self._review.queue.asks if item not in deferred)
        given = set()
        for item in chain((item for item in held if item in self._review.queue.asks), queued, deferred):
            if item not in given and (criteria := self.waiting(item, held=item in held)):
                given.add(item)
                yield item, criteria

    def done(self) -> int:
        touched = {*self.answered, *(item for item, _ in self._others)}
        return sum(not self.waiting(item, claimed=False) for item in touched)

    def last_finished(self) -> str | None:
        return next((item for item, _, _ in reversed(self.mine) if not self.waiting(item, held=True)), None)

    def _reviewers_wanted(self, item: str) -> float:
        if self._review.queue.adjudicating:
            return 1
        if self._review.overlap is None:
            return float("inf")
        # By a hash, so that every reviewer's page picks the same items to label twice.
        return 2 if int(digest("overlap", item), 16) / 2**64 < self._review.overlap else 1


def _withdrawn(label: Label) -> Label:
    return replace(label, verdict=None, deferred=False, note=None, tags=())

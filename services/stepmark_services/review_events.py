"""What a reviewer did in the browser. An event says all that is needed to save it, so it can arrive late, or twice."""

from collections.abc import Sequence

from msgspec import Struct

from stepmark_calibration.review.review_queue import Queue
from stepmark_core.errors import UsageError
from stepmark_core.model.criterion import Criterion
from stepmark_core.store import Store
from stepmark_core.store.queries import reviewing
from stepmark_core.store.tables.labels import save_receipt
from stepmark_services.reviewing import Answer, Review


class Sitting(Struct, frozen=True):
    """Who was answering, in what kind of queue, and the wording that they read."""

    reviewer: str
    criteria: Sequence[Criterion]
    picked: str
    audit_id: str | None
    gives_away: bool

    @classmethod
    def of(cls, review: Review) -> "Sitting":
        queue = review.queue
        return cls(review.reviewer, review.criteria, queue.picked, queue.audit_id, review.gives_away)


class _Event(Struct, frozen=True, tag_field="type"):
    id: str
    sitting: Sitting
    item: str


class Answered(_Event, frozen=True, tag="answer"):
    answer: Answer


class Deferred(_Event, frozen=True, tag="defer"):
    notes: dict[str, tuple[str, list[str]]]
    """Each question that was still open, with its note and tags."""


class Undone(_Event, frozen=True, tag="undo"):
    criterion: str | None
    """None undoes a deferral."""


Event = Answered | Deferred | Undone


def save_events(store: Store, events: Sequence[Event]) -> list[str]:
    """Save those that are new, in order. Returns why any of them was refused."""
    problems = []
    with store.transaction():
        received = reviewing.received(store, [event.id for event in events])
        for event in events:
            if event.id not in received:
                try:
                    _save(store, event)
                except UsageError as error:
                    problems.append(f"An answer was not saved. {error}")
                save_receipt(store, event.id)
    return problems


def _save(store: Store, event: Event) -> None:
    sitting = event.sitting
    asked = event.notes if isinstance(event, Deferred) else [criterion.id for criterion in sitting.criteria]
    queue = Queue(sitting.picked, {event.item: frozenset(asked)}, sitting.audit_id)
    reviewer = reviewing.spelling(store, sitting.reviewer)
    review = Review(store, reviewer, sitting.criteria, queue, gives_away=sitting.gives_away)
    match event:
        case Answered():
            review.answer(event.answer)
        case Deferred():
            review.defer(event.item, event.notes)
        case Undone():
            review.undo(event.item, event.criterion)

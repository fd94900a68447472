"""What a grader is asked, and what it gives back."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import accumulate
from typing import Any, Literal, TypeVar, cast

from msgspec import Struct
from msgspec.structs import replace

from stepmark_core.actions.meanings import Meanings
from stepmark_core.actions.work import Work
from stepmark_core.masking import mask_secrets
from stepmark_core.model.criterion import Criterion
from stepmark_core.model.transcript import NO_USAGE, Transcript, Usage
from stepmark_core.model.verdict import Item, JudgedBy, Mode, Scored, Unscored
from stepmark_core.text import digest
from stepmark_graders.prompting.family import Family
from stepmark_graders.prompting.key_masking import mask_for_keys
from stepmark_graders.prompting.view import Mask, View, build_view

T = TypeVar("T")


def view_shape(criterion: Criterion) -> Hashable:
    """Criteria of one shape are shown the same view."""
    return criterion.view, criterion.reference, criterion.tool_definitions, criterion.ask, criterion.reasoning


class Subject:
    """A transcript, with what is worked out once for all the questions about it."""

    def __init__(
        self,
        transcript: Transcript,
        *,
        mask: bool,
        meanings: Meanings,
        content_hash: str | None = None,
        known: Mapping[Any, Any] | None = None,
        subagents: Sequence[Transcript] = (),
    ) -> None:
        """Its verdicts are stale once the stored `content_hash` is another. `known` was worked out elsewhere."""
        self.transcript, self.mask, self.content_hash = transcript, mask, content_hash
        self.work, self._subagents = Work(transcript, meanings), subagents
        self.masker: Mask | None = mask_secrets if mask else None
        self._known: dict[Hashable, Any] = dict(known or {})

    def once(self, name: Hashable, make: Callable[[], T]) -> T:
        if name not in self._known:
            self._known[name] = make()
        return cast(T, self._known[name])

    def view(self, criterion: Criterion) -> View:
        def build() -> View:
            shown = self.family().transcript if criterion.ask else self.transcript
            return build_view(shown, criterion, mask=self.masker, work=self.work)

        return self.once(("view", view_shape(criterion)), build)

    def family(self) -> Family:
        return self.once("family", lambda: Family(self.transcript, self._subagents))

    def keyed(self) -> "Subject":
        """The same transcript as keys see it, which better masking does not change."""
        if self.masker is not mask_secrets:
            return self

        def make() -> Subject:
            subject = type(self)(
                self.transcript, mask=True, meanings=self.work.meanings, subagents=self._subagents
            )
            subject.masker = mask_for_keys
            return subject

        return self.once("keyed", make)

    def hides_more(self, criterion: Criterion, last: int | None) -> bool:
        """Whether the view, up to a step or to its end, masks anything differently from its key."""

        def first() -> int | None:
            shown, keyed = self.view(criterion), self.keyed().view(criterion)
            differing = (number for number, text in shown.steps.items() if text != keyed.steps.get(number))
            return next(differing, None) if shown.header == keyed.header else 0

        step = self.once(("first difference", view_shape(criterion)), first)
        return step is not None and step <= (last or step)

    def seen(self, criterion: Criterion, last: int | None) -> str:
        """A hash of the view up to a step, or of all of it."""
        view = self.keyed().view(criterion)
        shape = ("hashes", view_shape(criterion))
        hashes = self.once(
            shape, lambda: list(accumulate(view.steps.values(), digest, initial=digest(view.keyed_header())))
        )
        return hashes[last or -1]


class Topic(Struct, frozen=True):
    """What a request is about. With its model and its prompt, this makes the key of a kept reply."""

    item: Item
    purpose: str
    repeat: int = 1
    shown_order: str | None = None
    view_is_reused: bool = False


class Question(Struct, frozen=True):
    subject: Subject
    criterion: Criterion
    criterion_version: str | None
    allowed: tuple[str, ...]
    """The answers of all the rubric's criteria: a change of schema would empty the provider's cache."""
    step: int | None = None
    repeat: int = 1
    other: Subject | None = None
    shown_order: Literal["ab", "ba"] | None = None
    view_is_reused: bool = False
    """Whether the grader is next asked something else about the same view, and so can use a cache."""
    purpose: str | None = None
    """Set if what is wanted is something other than a verdict on the criterion."""

    @property
    def topic(self) -> Topic:
        return Topic(
            self.item, self.purpose or self.criterion.id, self.repeat, self.shown_order, self.view_is_reused
        )

    @property
    def item(self) -> Item:
        return Item(
            self.subject.transcript.transcript_id,
            self.step,
            self.other.transcript.transcript_id if self.other else None,
        )

    @property
    def hides_more(self) -> bool:
        last = None if self.criterion.sweep else self.step
        return any(one.hides_more(self.criterion, last) for one in (self.subject, self.other) if one)

    def keyed(self) -> "Question":
        return replace(self, subject=self.subject.keyed(), other=self.other and self.other.keyed())

    def key(self, *parts: Any) -> str:
        return digest(self.item, self.criterion_version, self.repeat, self.shown_order, *parts)


class Judgement(Struct, frozen=True):
    """The part of a verdict that a grader decides."""

    answer: Scored | Unscored
    mode: Mode = "independent"
    judged_by: JudgedBy = "model"
    model: str | None = None
    usage: Usage = NO_USAGE
    cost_usd: float | None = 0.0
    prompt: tuple[str, ...] = ()
    reply: str | None = None
    details: dict[str, Any] = {}

    @property
    def lacks_a_vote(self) -> bool:
        """Whether it is a panel's answer, or rests on one, to which a member has yet to contribute."""
        return None in self.details.get("votes", {}).values() or "lacks_a_vote" in self.details


def unanswered(judgements: Mapping[str, Judgement]) -> dict[str, Any]:
    """For `details`: the members that gave no usable answer, at any depth, each with why."""
    found = {
        name: why for one in judgements.values() for name, why in one.details.get("unanswered", {}).items()
    }
    found |= {name: one.answer.detail for name, one in judgements.items() if isinstance(one.answer, Unscored)}
    return {"unanswered": found} if found else {}

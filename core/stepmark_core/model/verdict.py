"""A grader's answer to one criterion on one item."""

from typing import Any, Literal

from msgspec import Struct

from stepmark_core.model.transcript import NO_USAGE, Usage

UnscoredReason = Literal["refused", "cut_off", "malformed_reply", "too_long", "provider_error", "check_error"]
Mode = Literal["independent", "sweep", "self_review", "recorded", "imported", "saw_reasoning"]
JudgedBy = Literal["person", "model", "code"]

MIRRORED = {"a": "b", "b": "a", "ab": "ba", "ba": "ab"}
"""A pair's winner, or the order in which it was shown, when its two attempts change places."""

SELF_REVIEW = "self-review"
"""The grader that is the agent's own model."""

SURE_CONFIDENCE = 0.8
"""What counts as confident until there are enough labels to measure it."""


class Item(Struct, frozen=True):
    """What is judged: a transcript's outcome, one of its steps, or it and another as a pair."""

    transcript_id: str
    step: int | None = None
    other_id: str | None = None
    """A pair is stored with the smaller id first, so that its verdicts and labels meet."""


class Quote(Struct, frozen=True, omit_defaults=True):
    step: int
    text: str
    found: bool
    """Whether the grader's view of that step holds these words."""
    agent: str | None = None
    """The id of the sub-agent whose step it is."""


class Scored(Struct, frozen=True, tag="scored"):
    verdict: str
    """`pass`, `fail`, `unknown` or a scale point; for a pair `a`, `b`, `tie` or `unknown`."""
    explanation: str = ""
    quotes: tuple[Quote, ...] = ()
    confidence: float | None = None
    fix: str | None = None


class Unscored(Struct, frozen=True, tag="unscored"):
    """Not an answer. It is counted and shown, never averaged."""

    reason: UnscoredReason
    detail: str


class Verdict(Struct, frozen=True, kw_only=True):
    item: Item
    criterion: str
    grader: str
    answer: Scored | Unscored
    key: str
    """A hash of all that could change the answer. A stored answer with this key is not asked for again."""
    criterion_version: str | None = None
    content_hash: str | None = None
    """The transcript's content when it was graded."""
    mode: Mode = "independent"
    judged_by: JudgedBy = "model"
    shown_order: Literal["ab", "ba"] | None = None
    repeat: int = 1
    model: str | None = None
    """The model that answered, which may not be the one asked for."""
    usage: Usage = NO_USAGE
    cost_usd: float | None = None
    prompt: tuple[str, ...] = ()
    """The system prompt, then each block of the request, exactly as sent."""
    reply: str | None = None
    details: dict[str, Any] = {}
    """The grader's settings, and whatever else is particular to its kind."""

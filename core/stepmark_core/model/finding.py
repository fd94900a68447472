"""What a question found in one transcript. It is stored as the verdict `fail`."""

from msgspec import Struct

from stepmark_core.model.verdict import Quote

SAMPLE = 30
"""How many transcripts a question is first put to."""
FEWEST_DRAWN = 10
"""A random sample of fewer does not stand for the others that were read."""


class Finding(Struct, frozen=True, kw_only=True):
    transcript_id: str
    name: str
    run: str
    sentence: str
    step: int | None
    """That of the first quote that checks out."""
    agent: str | None
    """The id of the sub-agent whose step it is."""
    quotes: tuple[Quote, ...]
    group: str | None
    is_sorted: bool
    """False until it has been set against the groups."""
    label: str | None
    """`fail` if it was marked as right, and `pass` if it was rejected."""
    reason: str | None


class Marked(Struct, frozen=True):
    """A labelled transcript, with what one wording's grader said of it."""

    transcript_id: str
    label: str
    reason: str | None
    verdict: str | None
    sentence: str | None

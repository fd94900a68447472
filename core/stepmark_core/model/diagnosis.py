"""Why one transcript failed. A diagnosis is made with hindsight, so it is never a verdict."""

from typing import Literal

from msgspec import Struct

from stepmark_core.model.criterion import SUCCESS_CRITERION
from stepmark_core.model.verdict import Quote

Blame = Literal["agent", "user", "environment", "check"]
"""`check` is the task's own test of success."""
RULES = "rules"
"""Who made a diagnosis that needed no model."""


class Diagnosis(Struct, frozen=True, kw_only=True):
    transcript_id: str
    step: int | None
    """The decisive one, at which the mistake took effect."""
    origin: int | None = None
    """The step at which it began, if a model named one."""
    title: str | None = None
    """What happened, in a model's few words."""
    note: str
    blame: Blame | None
    cause: str | None = None
    """None is unexplained."""
    diagnosed_by: str = RULES
    quotes: tuple[Quote, ...] = ()
    criterion: str = SUCCESS_CRITERION
    """The one whose failure it explains."""
    is_sorted: bool = True
    """False until a model's note has been set against the list of causes."""
    version: str | None = None
    """That of the model's prompt, or for a finding, of its question."""


class Cause(Struct, frozen=True):
    """A named group of diagnoses."""

    cause: str
    description: str
    tool: str | None = None
    """Set if the cause is that calls to this tool differ from the reference's."""


class Note(Struct, frozen=True, kw_only=True):
    """A reviewer's free text on a transcript or one of its steps."""

    transcript_id: str
    step: int | None
    reviewer: str
    note: str
    tags: tuple[str, ...] = ()
    seq: int = 0
    """Given when it is stored."""
    by_model: bool = False

"""A standing rule that samples and grades arriving transcripts, and the alarms that it raises."""

from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from msgspec import Struct

from stepmark_core.model.basis import Basis
from stepmark_core.model.selection import Selection

AlarmKind = Literal["above_limit", "above_history", "new_group", "returning_group", "silence"]
RATE_KINDS = ("above_limit", "above_history")
STALE = timedelta(days=1)
"""An alarm that ended so long ago is not sent any more."""


class Baseline(Struct, frozen=True):
    """Results that can be compared with each other."""

    criterion: str
    grader: str
    key: str
    """A hash of the conditions, the wording and the grader's settings."""
    is_question: bool = False

    @property
    def basis(self) -> Basis:
        return Basis("grader", self.criterion, self.grader)


class Monitor(Struct, frozen=True, kw_only=True):
    """As it last ran."""

    name: str
    conditions: tuple[str, ...]
    baselines: tuple[Baseline, ...]
    sample: float
    daily_usd: float | None
    max_fail_rate: float | None
    started_at: datetime
    checked_at: datetime
    reserve_usd: float = 0.0
    """The most that one of its latest requests could have cost. So much of a day's budget cannot be spent."""
    problem: str | None = None

    @property
    def selection(self) -> Selection:
        return Selection.of(None, self.conditions)


class Alarm(Struct, frozen=True, kw_only=True):
    alarm_id: str
    monitor: str
    kind: AlarmKind
    criterion: str | None = None
    baseline: str | None = None
    message: str
    facts: dict[str, Any]
    usual_rate: float | None = None
    """The limit, or the rate before the rise."""
    first_seq: int
    raised_seq: int
    ended_seq: int | None = None
    """The numbers of the transcript that it began with, and of the last before it was raised and before it ended."""
    raised_at: datetime
    ended_at: datetime | None = None
    sent_at: datetime | None = None
    tries: int = 0
    tried_at: datetime | None = None
    send_error: str | None = None

    def is_unsent(self, now: datetime) -> bool:
        """Whether it is still to be sent."""
        return not self.sent_at and not (self.ended_at and now - self.ended_at > STALE)


def budget_name(monitor: str, moment: datetime) -> str:
    return f"monitor {monitor} {moment.astimezone(UTC).date()}"

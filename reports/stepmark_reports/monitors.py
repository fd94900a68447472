"""Monitors and their alarms, in words."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from stepmark_core.model.monitor import Alarm, AlarmKind
from stepmark_core.stats.intervals import Figure
from stepmark_core.text import dollars, duration, percent, plural

State = Literal["ok", "alarm", "too_few", "silent"]
STATES: dict[State, str] = {"ok": "OK", "alarm": "Alarm", "too_few": "Too few graded", "silent": "Silent"}


class WatchedRate(Struct, frozen=True, kw_only=True):
    """Of the transcripts that arrived in the last 24 hours."""

    criterion: str
    grader: str
    is_question: bool
    fail_rate: Figure | None
    is_weighed: bool
    """Those graded had unequal chances, so the rate is not their plain share."""
    no_result: int
    corrected_fail_rate: Figure | None = None
    """Its n counts the audit labels."""
    is_model_labelled: bool = False
    to_label: int = 0
    audit: str | None = None
    """The queue that they wait in on the Review page."""

    def sentence(self) -> str:
        if self.fail_rate is None:
            said = f"{self.criterion}: no result in the last 24 hours."
        else:
            graded = f"{_of(self.fail_rate, self.is_weighed)} in the last 24 hours, by {self.grader}"
            said = f"{_occurs(self.criterion, self.is_question)} in {self.fail_rate.percent()} of {graded}."
        if corrected := self.corrected_fail_rate:
            kind = ", some or all model-labelled" if self.is_model_labelled else ""
            said += f" Corrected by {plural(corrected.n, 'label')}{kind}: {corrected.percent()}."
        return said + (f" {self.no_result:,} got no result." if self.no_result else "")


class MonitorStatus(Struct, frozen=True, kw_only=True):
    name: str
    state: State
    where: list[str]
    graded: int
    """Since it first ran."""
    waiting: int
    """Drawn, and not yet graded."""
    spent_today_usd: float
    daily_usd: float | None
    sample: float
    latest_sample: float | None
    """The chance that the latest arrival had, which is lower if the budget thinned the sample."""
    max_fail_rate: float | None
    rates: list[WatchedRate]
    alarms: list[Alarm]
    """Those that last, and then the latest that have ended."""
    checked_at: datetime
    problem: str | None
    """What keeps it from grading."""
    warnings: list[str]

    @property
    def is_thinned(self) -> bool:
        return self.latest_sample is not None and self.latest_sample < self.sample

    def spending(self) -> str:
        said = [f"{self.graded:,} graded in all" + (f", {self.waiting:,} waiting." if self.waiting else ".")]
        if self.daily_usd is not None:
            said.append(f"{dollars(self.spent_today_usd)} of {dollars(self.daily_usd)} spent today.")
        if self.latest_sample is not None and self.is_thinned:
            thinned = f"from {percent(self.sample)} to {percent(self.latest_sample)}"
            said.append(f"To last the day, the sample is thinned {thinned}.")
        if self.max_fail_rate is not None:
            said.append(f"The limit is {100 * self.max_fail_rate:g}%.")
        return " ".join(said)

    def cautions(self) -> list[str]:
        return [*filter(None, [self.problem]), *self.warnings]

    def notices(self) -> list[str]:
        """For the log of a server."""
        lasting = (f"Alarm: {self.name}: {one.message}" for one in self.alarms if not one.ended_at)
        return [*lasting, *(f"Warning: {self.name}: {one}" for one in self.cautions())]

    def lines(self) -> list[str]:
        lasting = (f"Alarm: {one.message}" for one in self.alarms if not one.ended_at)
        details = [*lasting, *(one.sentence() for one in self.rates), self.spending()]
        return [f"{self.name}: {STATES[self.state]}", *(f"  {line}" for line in details)]


def _occurs(criterion: str | None, is_question: bool) -> str:
    return f"{criterion} {'is found' if is_question else 'fails'}"


def _of(rate: Figure, is_weighed: bool) -> str:
    return f"{'all, estimated from ' if is_weighed else ''}{rate.n:,} graded"


def moment(when: datetime) -> str:
    return f"{when:%Y-%m-%d %H:%M} UTC"


def alarm(kind: AlarmKind, criterion: str | None, facts: dict[str, Any]) -> str:
    since = moment(datetime.fromisoformat(facts["since"]))
    if kind == "silence":
        return f"No transcript has arrived for {duration(facts['hours'] * 3600)}, since {since}."
    noun = "finding" if facts["is_question"] else "failure"
    if group := facts["group"]:
        news = f"A new group of {noun}s" if kind == "new_group" else f"A group of {noun}s is back"
        said = [
            f"{news} on {criterion}: “{group}”, in {facts['failures']:,} of {facts['runs']:,} graded since {since}, "
            f"and in none of the {facts['runs_without']:,} before."
        ]
    else:
        now = Figure(**facts["fail_rate"])
        if (limit := facts["limit"]) is None:
            usual = f"up from {percent(facts['earlier_fail_rate']['value'])}"
        else:
            usual = f"above the limit of {100 * limit:g}%"
        said = [
            f"{_occurs(criterion, facts['is_question'])} in {percent(now.value)} "
            f"of {_of(now, facts['is_weighed'])} since {since}, {usual}."
        ]
    if part := facts["slice"]:
        rates = f"{percent(part['fail_rate'])}, against {percent(part['others_fail_rate'])} elsewhere"
        said.append(f"Where {part['field']} is “{part['value']}”, the rate is {rates}.")
    if cause := facts["cause"]:
        share = f"{cause['failures']:,} of {plural(cause['of_failures'], noun)}"
        said.append(f"The cause that grew most is “{cause['name']}”, with {share}.")
    return " ".join(said)

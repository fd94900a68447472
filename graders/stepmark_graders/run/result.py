"""What a grading run did, or would do."""

from dataclasses import dataclass, field

from msgspec import Struct

from stepmark_core.model.account import Account, usd
from stepmark_core.model.verdict import Scored
from stepmark_core.prices import total_cost
from stepmark_core.stats.intervals import Figure
from stepmark_core.text import dollars, plural, some_named
from stepmark_graders.kinds.question import Judgement, Question

LONG_WAIT_SECONDS = 30


@dataclass(kw_only=True)
class Status(Account):
    """How a job is going."""

    unit: str = "verdicts"
    done: int = 0
    total: int = 0
    scored: int = 0
    unknown: int = 0
    unscored: int = 0
    reused: int = 0
    last_error: str | None = None
    waiting_seconds: float = 0.0
    """How long the oldest request in flight has had no answer."""

    def tally(self) -> str:
        others = {"unknown": self.unknown, "reused": self.reused}
        spent = "cost unknown" if self.cost_usd is None else f"{dollars(self.cost_usd)} spent"
        counts = (
            f": {self.scored:,} scored, {self.unscored:,} unscored{_counts(others)}"
            if self.unit == "verdicts"
            else ""
        )
        return f"{self.done:,} of {self.total:,} {self.unit}{counts}, {spent}.{self.besides()}"

    def line(self) -> str:
        is_slow = self.waiting_seconds >= LONG_WAIT_SECONDS
        waiting = f" A request has had no answer for {self.waiting_seconds:.0f} s." if is_slow else ""
        return f"{self.tally()}{waiting}{f' Last error: {self.last_error}' if self.last_error else ''}"


class Tally(Struct):
    """One grader's first answers to one criterion on the selected items, reused ones included."""

    criterion: str
    grader: str
    passed: int = 0
    failed: int = 0
    unknown: int = 0
    unscored: int = 0
    points: dict[str, int] = {}
    """For a scale, how often each point was given."""

    def count(self, verdict: str | None) -> None:
        self.passed += verdict == "pass"
        self.failed += verdict == "fail"
        self.unknown += verdict == "unknown"
        self.unscored += verdict is None
        if verdict in self.points:
            self.points[verdict] += 1


class Stage(Struct):
    """One stage of a cascade, or the review after it."""

    cascade: str
    stage: str
    asked: int = 0
    settled: int = 0
    share: float = 0.0
    """Of the cascade's items, those settled here."""
    cost_usd: float | None = 0.0


class SelfAgreement(Struct, frozen=True):
    criterion: str
    grader: str
    agreement: Figure
    """The share of items that got the same answer in every repeat."""


@dataclass(kw_only=True)
class GradeResult(Account):
    scored: int = 0
    """Answers other than unknown."""
    unknown: int = 0
    unscored: int = 0
    reused: int = 0
    not_graded: int = 0
    """Left for another run, by the cost limit or a cancellation."""
    left_out: list[str] = field(default_factory=list)
    """The criteria that none of the graders answers."""
    to_review: int = 0
    """Split panels, and what a cascade could not settle."""
    batch: bool = False
    to_grade: int = 0
    """In a dry run: the verdicts that are missing and can be made."""
    cannot_ask: int = 0
    """In a dry run: the verdicts that would be unscored, since there is no model to ask."""
    input_cost_low_usd: float | None = None
    input_cost_high_usd: float | None = None
    """In a dry run: the range of the bill for input."""
    uncached_cost_usd: float | None = None
    """In a dry run: the estimate if nothing is read from the provider's cache."""
    estimated_from: int | None = None
    """In a dry run that was scaled up: how many transcripts it read."""
    criteria: list[Tally] = field(default_factory=list)
    """Pairs are left out, since `compare` counts their wins."""
    stages: list[Stage] = field(default_factory=list)
    self_agreement: list[SelfAgreement] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    """Those of the warnings that are known before anything is sent."""

    def summary(self) -> str:
        if self.dry_run:
            return self._estimate()
        left_out = f"Left out: {some_named(self.left_out)}. " if self.left_out else ""
        return (
            f"{self.scored:,} scored, {self.unknown:,} unknown, {self.unscored:,} unscored, {self.reused:,} reused"
            f"{_counts({'not graded': self.not_graded, 'for review': self.to_review})}. "
            f"{left_out}{self.spending()}"
        )

    def _estimate(self) -> str:
        tokens = f"about {self.input_tokens:,} input and {self.output_tokens:,} output tokens"
        said = [f"{plural(self.requests, 'request')} to send, {tokens}; {self.reused:,} verdicts to reuse."]
        if self.cost_usd is None:
            said.append("The price is unknown.")
        elif self.batch:
            said.append(f"About {usd(self.cost_usd)} with no cache hits, since a batch promises none.")
        else:
            said.append(f"About {usd(self.cost_usd)}, or {usd(self.uncached_cost_usd)} with no caching.")
        if self.input_cost_high_usd:
            low, high = usd(self.input_cost_low_usd), usd(self.input_cost_high_usd)
            said.append(f"The input is likely to cost between {low} and {high}.")
        if self.cannot_ask:
            said.append(f"For {plural(self.cannot_ask, 'verdict')} there is no model to ask.")
        if self.estimated_from:
            said.append(f"This is estimated from {self.estimated_from:,} of the transcripts.")
        return " ".join(said)

    def criteria_table(self) -> tuple[list[str], list[list[str | int | None]]]:
        """Its columns and its rows."""
        width = 6 + any(one.points for one in self.criteria)
        rows: list[list[str | int | None]] = []
        for one in self.criteria:
            passed, failed = (None, None) if one.points else (one.passed, one.failed)
            points = ", ".join(f"{count:,} at {point}" for point, count in one.points.items()) or None
            rows.append(
                [one.criterion, one.grader, passed, failed, one.unknown, one.unscored, points][:width]
            )
        return ["criterion", "grader", "passed", "failed", "unknown", "unscored", "points"][:width], rows

    def count(
        self, grader: str, question: Question, judgement: Judgement, *, reused: bool, times: int = 1
    ) -> None:
        """In a dry run, one item may stand for several."""
        if reused:
            self.reused += times
        answer = judgement.answer
        if self.dry_run:
            if not isinstance(answer, Scored) and answer.reason == "provider_error":
                self.cannot_ask += times
            return
        for tally in self.criteria:
            if (tally.criterion, tally.grader, 1) == (question.criterion.id, grader, question.repeat):
                tally.count(answer.verdict if isinstance(answer, Scored) else None)
        if not isinstance(answer, Scored):
            self.unscored += 1
        elif not reused:
            self.unknown += answer.verdict == "unknown"
            self.scored += answer.verdict != "unknown"
        self.to_review += bool(judgement.details.get("to_review"))
        if any(stage.cascade == grader for stage in self.stages):
            self._count_stages(grader, judgement)

    def _count_stages(self, cascade: str, judgement: Judgement) -> None:
        costs = judgement.details["costs"] | ({"review": 0.0} if judgement.details["to_review"] else {})
        stages = {stage.stage: stage for stage in self.stages if stage.cascade == cascade}
        for name, cost in costs.items():
            stage = stages[name]
            stage.asked += 1
            stage.cost_usd = total_cost([stage.cost_usd, cost])
        stage.settled += 1
        for stage in stages.values():
            stage.share = stage.settled / sum(other.settled for other in stages.values())


def _counts(counts: dict[str, int]) -> str:
    return "".join(f", {count:,} {name}" for name, count in counts.items() if count)

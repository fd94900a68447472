"""What a grading run did, or would do."""

from msgspec import Struct

from stepmark_core.model.verdict import Scored
from stepmark_core.stats.intervals import Figure
from stepmark_core.text import dollars, plural
from stepmark_graders.kinds.question import Judgement, total_cost

WARNINGS_KEPT = 10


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


class GradeResult(Struct):
    requests: int = 0
    scored: int = 0
    """Answers other than unknown."""
    unknown: int = 0
    unscored: int = 0
    reused: int = 0
    not_graded: int = 0
    """Left for another run, by the cost limit or a cancellation."""
    to_review: int = 0
    """Split panels, and what a cascade could not settle."""
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0
    """None if a paid request has no known price."""
    dry_run: bool = False
    uncached_cost_usd: float | None = None
    """In a dry run: the estimate if nothing is read from the provider's cache."""
    estimated_from: int | None = None
    """In a dry run that was scaled up: how many transcripts it read."""
    stages: list[Stage] = []
    self_agreement: list[SelfAgreement] = []
    warnings: list[str] = []
    advice: list[str] = []
    """Those of the warnings that are known before anything is sent."""

    def summary(self) -> str:
        if self.dry_run:
            cost = (
                "The price is unknown."
                if self.cost_usd is None
                else (f"About {usd(self.cost_usd)}, or {usd(self.uncached_cost_usd)} with no caching.")
            )
            basis = (
                f" This is estimated from {self.estimated_from} of the transcripts."
                if self.estimated_from
                else ""
            )
            tokens = f"about {self.input_tokens:,} input and {self.output_tokens:,} output tokens"
            sent = plural(self.requests, "request")
            return f"{sent} to send, {tokens}; {self.reused:,} verdicts to reuse. {cost}{basis}"
        others = {"not graded": self.not_graded, "for review": self.to_review}
        return (
            f"{self.scored:,} scored, {self.unknown:,} unknown, {self.unscored:,} unscored, {self.reused:,} reused"
            f"{''.join(f', {count:,} {name}' for name, count in others.items() if count)}. "
            f"{plural(self.requests, 'request')}, at {usd(self.cost_usd)}."
        )

    def count(self, grader: str, judgement: Judgement, *, reused: bool) -> None:
        if reused:
            self.reused += 1
        if self.dry_run:
            return
        answer = judgement.answer
        if not isinstance(answer, Scored):
            self.unscored += 1
            if (warning := f"Unscored: {answer.detail}") not in self.warnings and len(
                self.warnings
            ) < WARNINGS_KEPT:
                self.warnings.append(warning)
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


def usd(amount: float | None) -> str:
    return "an unknown cost" if amount is None else dollars(amount)

"""What says whether transcripts passed. Every rate names its basis."""

from typing import Literal

from msgspec import Struct

from stepmark_core.model.criterion import SUCCESS_CRITERION
from stepmark_core.remedies import remedy
from stepmark_core.text import score_text, some_named

Kind = Literal["score", "labels", "grader", "corrected"]


def as_question(criterion: str) -> str:
    return f"{criterion} is a question, so a pass here means “not found”, and a failure means “found”."


class ScoreBin(Struct, frozen=True):
    low: float
    high: float
    """The lowest and highest scores in it."""
    count: int

    def __str__(self) -> str:
        return " to ".join(dict.fromkeys(map(score_text, (self.low, self.high))))


class Basis(Struct, frozen=True):
    kind: Kind = "score"
    criterion: str = SUCCESS_CRITERION
    grader: str | None = None
    audits: tuple[str, ...] = ()
    """If there are any, only the labels of these random samples count, and they stand for the other transcripts."""
    audited: int = 0
    unknown: int = 0
    """How many of the audits' transcripts were read, and how many of those got no pass or fail."""
    is_biased: bool = False
    """Its labels neither cover the transcripts nor are a random sample of them."""
    is_model_labelled: bool = False
    """A model wrote some or all of its labels."""
    needs_threshold: tuple[str, ...] = ()
    """The runs whose scores do not say which attempts passed. With any, the mean score takes the rate's place."""
    is_question: bool = False

    def __str__(self) -> str:
        if self.kind == "score":
            return "recorded score"
        if self.kind == "labels":
            return f"{'audit labels' if self.audits else 'labels'} on {self.criterion}"
        graded = (
            f"{self.criterion}, as graded by {self.grader}"
            if self.grader
            else f"verdicts on {self.criterion}"
        )
        return graded if self.kind == "grader" else f"{graded} and corrected by labels"

    @property
    def is_estimate(self) -> bool:
        """Whether its rate is worked out from labels, rather than counted."""
        return self.kind == "corrected" or bool(self.audits)

    @property
    def passes(self) -> str:
        """The verb for a run."""
        return "gets “not found”" if self.is_question else "passes"

    @property
    def rate_name(self) -> str:
        return "“not found” rate" if self.is_question else "pass rate"

    def caveats(self) -> list[str]:
        """What must be read with any figure on this basis."""
        said = [as_question(self.criterion)] if self.is_question else []
        if self.needs_threshold:
            said.append(f"{self.why_no_rate()} {self.how_to_set_threshold()}")
        if self.is_biased:
            said.append("These labels are not a random sample, so the other transcripts may differ.")
        if self.unknown:
            said.append(
                f"The rate leaves out {self.unknown:,} of the {self.audited:,} audited transcripts, "
                "which got no pass or fail."
            )
        if self.is_model_labelled:
            said.append("Some or all of the labels are model-labelled.")
        return said

    def why_no_rate(self) -> str:
        return f"The scores of {some_named(self.needs_threshold)} do not say which attempts passed."

    def how_to_set_threshold(self) -> str:
        how = remedy(
            command="`stepmark runs threshold RUN --pass-at SCORE`",
            page="“Set the threshold” on the Overview",
        )
        return f"Give the lowest score that passes, with {how}."

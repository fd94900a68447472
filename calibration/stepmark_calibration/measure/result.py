"""What a calibration finds."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from msgspec import Struct
from msgspec.structs import fields

from stepmark_calibration.labels.reference import (
    Against,
)
from stepmark_calibration.measure.agreement import Agreement
from stepmark_calibration.measure.confidence import Reliability
from stepmark_calibration.measure.disagreements import Disagreement
from stepmark_calibration.measure.grader_differences import VersionChange
from stepmark_calibration.measure.trust import Trust
from stepmark_core.model.criterion import Level, Targets
from stepmark_core.stats.intervals import Figure


class RunFigures(Struct, frozen=True, kw_only=True):
    """One run's pass rates, and the signs that an agent is gaming the grader."""

    run: str
    grader_pass_rate: Figure | None
    corrected_pass_rate: Figure | None
    passes_score_fails: Figure | None
    """The share of the grader's passes that the recorded score fails."""
    passes_label_fails: Figure | None
    short_pass_rate: Figure | None
    long_pass_rate: Figure | None
    """Among transcripts above the run's median in output tokens, or in steps if tokens are not recorded."""


class Calibration(Agreement, frozen=True, kw_only=True):
    criterion: str
    grader: str
    against: Against = "labels"
    """What the verdicts are compared with. Recorded scores then stand wherever a field speaks of labels."""
    level: Level
    modes: list[str]
    models: list[str]
    self_review: bool
    is_question: bool = False
    trust: Trust
    targets: Targets
    graded: int
    unknown: int
    unscored: int
    ungraded: int = 0
    """Outcomes that it was never asked, in the runs where it was asked others."""
    cost_usd: float | None
    model_labelled: int
    """How many of the n rest on labels that a model wrote. The next four count among the n too."""
    blind: int
    audited: int
    targeted: int
    """Picked by a mistake-finding queue."""
    weighted: int = 0
    """Drawn with unequal chances. Every figure weights them, but `confusion` counts them."""
    older_wording: int
    untargeted: Agreement | None
    """Agreement without the targeted labels, when there are some. Trust and gates are judged on it."""
    unanswered: int
    """Labelled items on which the verdict is unknown or unscored, and that the figures leave out."""
    unanswered_fails: int
    conflicts: int
    """Items that reviewers answered differently, and nobody has adjudicated."""
    audit_deferred: int
    audit_unsettled: int
    """Audit items that were answered but have no reference: unknown, or a tie."""
    reviewer_alpha: Figure | None
    self_agreement: Figure | None
    """The share of later repeats that gave the first one's answer."""
    first_bad_step: Figure | None = None
    order_agreement: Figure | None = None
    first_shown_win_rate: Figure | None = None
    grader_pass_rate: Figure | None = None
    corrected_pass_rate: Figure | None = None
    corrected_pass_rate_of_these: Figure | None = None
    """The same rate, with the interval for just these transcripts and not for tasks like them."""
    why_uncorrected: str | None = None
    precision: float
    labels_needed: int | None = None
    """More audit labels that would narrow the corrected rate to ±`precision`. None if no number would."""
    labels_needed_for_these: int | None = None
    runs: Sequence[RunFigures] = ()
    reliability: Reliability | None
    version_change: VersionChange | None
    disagreements: list[Disagreement]
    held_back: Agreement | None = None
    """Agreement on the held-back half, if the wording was tuned on the other. Trust and gates are judged on it."""

    def judged(self) -> Agreement:
        """What its conclusion rests on."""
        return self.held_back or self.untargeted or self

    def bounds(self) -> list[Agreement]:
        """Each measure that must meet a target.

        Leaving out the grader's likeliest mistakes flatters it, unless what remains is an audit.
        """
        if self.held_back is not None:
            return [self.held_back]
        if self.untargeted is None:
            return [self]
        return [self.untargeted] if self.untargeted.n == self.audited else [self.untargeted, self]


class Calibrations(Struct, frozen=True):
    results: list[Calibration]
    warnings: list[str]
    synthetic_runs: list[str]


def as_frame(calibrations: Sequence[Calibration]) -> pd.DataFrame:
    """A column for each count, and three for each figure: `x`, `x_low` and `x_high`."""
    columns: dict[str, Any] = {
        name: [getattr(c, name) for c in calibrations] for name in ("criterion", "grader")
    }
    for field in fields(Calibration):
        values = [getattr(calibration, field.name) for calibration in calibrations]
        if field.type == Figure | None:
            for part, suffix in (("value", ""), ("low", "_low"), ("high", "_high")):
                columns[field.name + suffix] = pd.Series(
                    [v and getattr(v, part) for v in values], dtype=float
                )
        elif field.name == "trust":
            columns |= {"trust": [v.status for v in values], "conclusion": [v.sentence for v in values]}
        elif field.name != "disagreements":
            columns[field.name] = values
    return pd.DataFrame(columns)

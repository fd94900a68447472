"""A grader's pass rates, raw and corrected, as its calibration gives them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace
from numpy.typing import NDArray

from stepmark_calibration.labels.reference import LabelledItems
from stepmark_calibration.measure.agreement import PASS_FAIL
from stepmark_calibration.measure.result import Calibration, RunFigures
from stepmark_core.model.criterion import SUCCESS_CRITERION
from stepmark_core.stats.corrected_rate import Estimate, audit_groups, corrected_rate
from stepmark_core.stats.intervals import Figure, by_cluster, clustered_rate, proportion, rate
from stepmark_core.store.queries import verdict_counts
from stepmark_core.store.queries.terms import UNGRADED, UNKNOWN, UNSCORED


def with_rates(c: Calibration, known: LabelledItems) -> Calibration:
    if c.classes != PASS_FAIL:
        return c
    if known.against == "score":
        known = LabelledItems(known.store, known.criterion, known.selection, known.together)
    counts, steps = tally(known, c.grader), c.level == "step"
    scored = not steps and c.criterion == SUCCESS_CRITERION
    c = replace(
        c,
        grader_pass_rate=raw_rate(counts),
        runs=by_run(counts, known.runs, steps=steps, scored=scored, self_review=c.self_review),
    )
    estimate = "Self-review is never corrected." if c.self_review else corrected(counts, steps=steps)
    if not isinstance(estimate, Estimate):
        return replace(c, why_uncorrected=estimate)
    return replace(
        c,
        corrected_pass_rate=estimate.rate,
        labels_needed=estimate.more_labels(c.precision),
        corrected_pass_rate_of_these=estimate.of_these,
        labels_needed_for_these=estimate.more_labels_for_these(c.precision),
    )


def tally(known: LabelledItems, grader: str) -> pd.DataFrame:
    """A grader's counted verdicts, with the reference of those that have one: `passed` is 1, 0 or NaN."""
    counts = known.together.counts(verdict_counts.tally, grader)[known.criterion]
    reference = known.reference
    places = pd.Index(reference["item"]).get_indexer(pd.Index(counts.pop("item")))

    def found(column: "pd.Series[Any]", otherwise: float) -> NDArray[Any]:
        """An item with no reference has the place -1."""
        return np.asarray(np.append(column.to_numpy(type(otherwise)), otherwise)[places])

    return counts.assign(
        passed=found(reference["label"].map({"pass": 1.0, "fail": 0.0}), np.nan),
        weight=found(reference["weight"], np.nan),
        audited=found(reference["audited"], False),
        targeted=found(reference["targeted"], False),
    )


def verdict_totals(counts: pd.DataFrame) -> tuple[int, int, int]:
    """How many verdicts are counted, and how many of those are unknown and unscored."""
    side, n = counts["side"].to_numpy(), counts["n"].to_numpy()
    return (
        int(n[side != UNGRADED].sum()),
        int(n[side == UNKNOWN].sum()),
        int(n[side == UNSCORED].sum()),
    )


def raw_rate(counts: pd.DataFrame) -> Figure | None:
    side, n = counts["side"].to_numpy(), counts["n"].to_numpy()
    return rate(n * (side == 1), n * ((side == 0) | (side == 1)), counts["cluster"])


def corrected(counts: pd.DataFrame, *, steps: bool = False) -> Estimate | str:
    """The estimate, or the reason that there is none. What was left ungraded counts too, as it may not be typical."""
    if counts.empty:
        return "Nothing is graded."
    side, n, labels, strata = (counts[name].to_numpy() for name in ("side", "n", "passed", "stratum"))
    groups = side.clip(min=UNKNOWN)
    if np.isnan(labels).any():
        if steps:
            return "Steps are labelled only up to the first bad one, so they are not a random sample."
        labels = np.where(counts["audited"], labels, np.nan)
        if np.isnan(labels).all():
            return "It needs audit labels: a random sample of what was graded."
        outside = strata == verdict_counts.UNAUDITED
        if np.isnan(labels[strata == verdict_counts.ELSEWHERE]).all():
            outside |= strata == verdict_counts.ELSEWHERE
        if outside.any():
            return (
                f"{n[outside].sum():,} of the {n.sum():,} items are outside the set "
                "that the audit was drawn from. Choose an audited run, or draw an audit from all."
            )
        groups = audit_groups(side, side == UNGRADED, strata, labels)
    return corrected_rate(groups, counts["cluster"], n, labels)


def by_run(
    counts: pd.DataFrame, order: Sequence[str], *, steps: bool, scored: bool, self_review: bool
) -> list[RunFigures]:
    """`scored` says whether the recorded score is a check on this criterion's passes."""
    # With hundreds of runs or criteria, pandas takes far longer than the figures do.
    side, n, long, labels, targeted, weights, clusters, with_score, score_failed = (
        counts[name].to_numpy()
        for name in ("side", "n", "long", "passed", "targeted", "weight", "cluster", "scored", "score_failed")
    )
    passed, answered = n * (side == 1), n * ((side == 0) | (side == 1))
    is_labelled, is_failed = ~np.isnan(labels), labels == 0
    checked = (side == 1) & is_labelled & ~targeted
    shares = {
        "grader_pass_rate": (passed, answered),
        "passes_score_fails": (score_failed * (side == 1), with_score * (side == 1) * scored),
        "short_pass_rate": (passed * ~long, answered * ~long),
        "long_pass_rate": (passed * long, answered * long),
    }
    cells = np.column_stack([column for share in shares.values() for column in share]).astype(float)
    figures, places = [], counts.groupby("run").indices
    for run in filter(places.__contains__, order):
        at = np.asarray(places[run])
        tasks = by_cluster(cells[at], clusters[at]).reshape(-1, len(shares), 2)
        rates = {name: clustered_rate(tasks[:, place]) for place, name in enumerate(shares)}
        rates["short_pass_rate"] = rates["short_pass_rate"] if long[at].any() else None
        own = at[checked[at]]
        rates["passes_label_fails"] = proportion(is_failed[own], clusters[own], weights[own])
        can_correct = not self_review and is_labelled[at].any()
        estimate = _figure(corrected(counts.iloc[at], steps=steps)) if can_correct else None
        figures.append(RunFigures(run=run, corrected_pass_rate=estimate, **rates))
    return figures


def _figure(estimate: Estimate | str) -> Figure | None:
    return None if isinstance(estimate, str) else estimate.rate

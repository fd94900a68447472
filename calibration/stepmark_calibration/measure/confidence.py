"""Whether a grader's confidence means anything, and above which value its verdicts can be accepted."""

import math

import numpy as np
import pandas as pd
from msgspec import Struct
from numpy.typing import ArrayLike
from scipy.special import betaincinv

from stepmark_calibration.labels.reference import LabelledItems, answered
from stepmark_core.stats.intervals import Figure, effective_size, proportion
from stepmark_core.store import Store
from stepmark_core.store.queries import verdict_counts
from stepmark_core.text import plural

RISK = 0.05
FEWEST_TASKS = 30
BIN_EDGES = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


class Bin(Struct, frozen=True):
    confidence: float
    """The mean of the stated confidences in it."""
    agreement: Figure


class Reliability(Struct, frozen=True, kw_only=True):
    bins: list[Bin]
    target: float
    threshold: float | None
    accepted: Figure | None
    """The agreement of labelled verdicts at or above the threshold."""
    sentence: str


def accept_threshold(store: Store, criterion: str, grader: str) -> float | None:
    """The confidence at or above which verdicts agree with reviewers as often as the rubric asks.

    It is infinite if no confidence does, and None if there are too few labels to say.
    """
    gradings = verdict_counts.gradings(store, criterion=criterion)
    if any(row.grader == grader and row.self_review for row in gradings):
        return math.inf
    known = LabelledItems(store, criterion)
    rows = _usable(known.compared(grader))
    return _threshold_of(rows, known.targets.accept_agreement)


def _threshold_of(rows: pd.DataFrame, target: float) -> float | None:
    return threshold(rows["confidence"], rows["right"], rows["cluster"], target, rows["weight"])


def threshold(
    confidence: ArrayLike, right: ArrayLike, clusters: ArrayLike, target: float, weights: ArrayLike = 1
) -> float | None:
    """Test thresholds from high to low, and stop at the first that fails.

    Taking the lowest one that looks good enough would miss the target far more often than `RISK`.
    """
    stated, hits = np.asarray(confidence, dtype=float), np.asarray(right, dtype=float)
    weight = np.broadcast_to(np.asarray(weights, dtype=float), hits.shape)
    names, tasks = np.unique(np.asarray(clusters), return_inverse=True)
    fewest = fewest_tasks(target)
    if len(names) < fewest:
        return None
    accepted = math.inf
    for candidate in np.unique(stated)[::-1]:
        kept = stated >= candidate
        sizes = np.bincount(tasks[kept], weight[kept])
        if np.count_nonzero(sizes) < fewest:
            continue
        n, share = effective_size(weight[kept]), np.average(hits[kept], weights=weight[kept])
        spread = ((np.bincount(tasks[kept], (hits * weight)[kept]) - share * sizes) ** 2).sum()
        # Items of one task count for less, by the design effect. With one item a task, the test is exact.
        if 0 < share < 1:
            n = n / max(1, n * spread / (sizes.sum() ** 2 * share * (1 - share)))
        if not share or betaincinv(share * n, (1 - share) * n + 1, RISK) < target:
            break
        accepted = float(candidate)
    return accepted


def fewest_tasks(target: float) -> int:
    """A high target needs more than the usual number before even a perfect record could pass the test."""
    return max(FEWEST_TASKS, math.ceil(math.log(RISK) / math.log(target)))


def reliability(compared: pd.DataFrame, target: float, *, self_review: bool) -> Reliability | None:
    """None when no labelled verdict states a confidence."""
    rows = _usable(compared)
    if rows.empty:
        return None
    bins = [
        Bin(float(np.average(part["confidence"], weights=part["weight"])), figure)
        for _, part in rows.groupby(np.digitize(rows["confidence"], BIN_EDGES))
        if (figure := proportion(part["right"], part["cluster"], part["weight"]))
    ]
    found = math.inf if self_review else _threshold_of(rows, target)
    kept = rows[rows["confidence"] >= (math.inf if found is None else found)]
    if self_review:
        sentence = "A self-review verdict is never accepted as final, however confident it is."
    elif found is None:
        sentence = (
            f"Too few labels to set a threshold: it takes {fewest_tasks(target)} labelled tasks, "
            f"and there {'is' if (have := rows['cluster'].nunique()) == 1 else 'are'} {have}."
        )
    elif kept.empty:
        sentence = f"No confidence threshold reaches {target:.0%} agreement, so even confident verdicts need checking."
    else:
        sentence = (
            f"Verdicts with a confidence of {found:g} or more can be accepted: as a group, they reach "
            f"{target:.0%} agreement. They are {len(kept):,} of {plural(len(rows), 'labelled verdict')}."
        )
    return Reliability(
        bins=bins,
        target=target,
        threshold=None if kept.empty else found,
        accepted=proportion(kept["right"], kept["cluster"], kept["weight"]),
        sentence=sentence,
    )


def _usable(compared: pd.DataFrame) -> pd.DataFrame:
    rows = answered(compared[compared["confidence"].notna() & ~compared["targeted"]])
    return rows.assign(right=rows["verdict"] == rows["label"])

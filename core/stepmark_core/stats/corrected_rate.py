"""A grader's pass rate, corrected with audit labels. docs/methods.md gives the formula.

Its terms that multiply two trials of one task are divided by r^2, where r is the variance of y over that of a label.
They are capped at what they would be if the trials were identical.
"""

import math

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv

from stepmark_core.stats.intervals import Figure, Floats, Z


class Estimate(Struct, frozen=True):
    rate: Figure
    """For tasks like these. Its n counts the audit labels."""
    of_these: Figure
    """The same rate, with the interval for just these items, which closes once all are labelled."""
    items: int
    label_variance: float
    """What one label leaves uncertain, once the verdict is known."""
    effective_labels: float
    """How many labels would say as much if they were spread evenly."""
    task_margin: float
    """The part of the margin that comes from having only these tasks. No label narrows it."""

    def more_labels(self, precision: float) -> int | None:
        """About how many more audit labels bring the margin down to `precision`. None if no number would."""
        if self.rate.high - self.rate.low <= 2 * precision:
            return 0
        room = precision**2 - self.task_margin**2
        if room <= 0:
            return None
        more = max(math.ceil(Z**2 * self.label_variance / room - self.effective_labels), 1)
        return more if self.rate.n + more <= self.items else None

    def more_labels_for_these(self, precision: float) -> int:
        if self.of_these.high - self.of_these.low <= 2 * precision:
            return 0
        wanted = 1 / (precision**2 / (Z**2 * self.label_variance) + 1 / self.items)
        return min(max(math.ceil(wanted - self.effective_labels), 1), self.items - self.rate.n)


def corrected_rate(groups: ArrayLike, clusters: ArrayLike, counts: ArrayLike, labels: ArrayLike) -> Estimate:
    """Each row stands for `counts` items of one group and task. Its label is 1, 0, or NaN if it has none.

    A group is the items that got the same verdict and had the same chance of being drawn.
    """
    group = np.unique(np.asarray(groups), return_inverse=True)[1]
    task = np.unique(np.asarray(clusters), return_inverse=True)[1]
    count, label = np.asarray(counts, dtype=float), np.asarray(labels, dtype=float)
    labelled, items = ~np.isnan(label), count.sum()

    weight = np.bincount(group, count) / items
    n, passes = np.bincount(group, count * labelled), np.bincount(group, count * (label == 1))
    p, low, high = group_rates(passes, n)

    rate = min(float(weight @ p), 1.0)
    deviation = np.where(labelled, label, p[group]) - rate
    between = Z**2 * _between_tasks(deviation, count, task, rate * (1 - rate)) / float(items) ** 2

    def figure(shares: Floats, spread: float) -> Figure:
        below, above = (math.sqrt(((shares * gap) ** 2).sum() + spread) for gap in (p - low, high - p))
        return Figure(rate, max(rate - below, 0.0), min(rate + above, 1.0), int(n.sum()))

    # Smoothed, so that a group with no disagreement so far does not promise precision for free.
    smoothed = (passes + 1) / (n + 2)
    variances = weight * smoothed * (1 - smoothed)
    return Estimate(
        figure(weight, between),
        figure(weight * np.sqrt(1 - n / np.bincount(group, count)), 0),
        int(items),
        float(variances.sum()),
        min(float(variances.sum() / (variances @ (weight / np.maximum(n, 0.5)))), float(n.sum())),
        math.sqrt(between),
    )


def audit_groups(
    sides: ArrayLike, is_ungraded: ArrayLike, strata: ArrayLike, labels: ArrayLike
) -> NDArray[np.intp]:
    """Each row's group. A side below 0 is no answer, and all of those are alike."""
    ungraded, groups = np.asarray(is_ungraded), np.clip(np.asarray(sides), -1, None)
    if ungraded.any() and np.isnan(np.asarray(labels, dtype=float)[ungraded]).all():
        # The audit is the graded sample itself, so its labels stand for the rest, whatever the verdicts.
        groups = 0 * groups
    return np.asarray(groups + 4 * np.unique(np.asarray(strata), return_inverse=True)[1])


def group_rates(passes: ArrayLike, labels: ArrayLike) -> tuple[Floats, Floats, Floats]:
    """The share of each group's labels that pass, and its Jeffreys limits. With no label it could be anything."""
    hits, n = np.asarray(passes, dtype=float), np.asarray(labels, dtype=float)
    return (
        np.divide(hits, n, out=np.full(len(n), 0.5), where=n > 0),
        np.where(hits > 0, betaincinv(hits + 0.5, n - hits + 0.5, 0.025), 0),
        np.where(hits < n, betaincinv(hits + 0.5, n - hits + 0.5, 0.975), 1),
    )


def _between_tasks(deviation: Floats, count: Floats, task: NDArray[np.intp], variance: float) -> float:
    """The sum over tasks of each task's squared total deviation.

    An unlabelled item stands at its group's rate, so trials of a task look less alike than they are, by the
    square of the share of the variance that is visible. Left so, coverage fell to 88% at ten trials a task.
    """
    own = float(count @ deviation**2)
    shared = float((np.bincount(task, count * deviation) ** 2).sum()) - own
    if shared <= 0 or variance <= 0:
        return max(own + shared, 0.0)
    sizes = np.bincount(task, count)
    visible = own / float(sizes.sum()) / variance
    all_alike = float(sizes @ (sizes - 1)) * variance
    return own + max(shared, min(shared / visible**2, all_alike))

"""The difference between two runs' pass rates, corrected with audit labels.

A labelled attempt counts as its label, and an unlabelled one as the pass rate of its run's labels with the same
verdict. The interval adds two margins in quadrature. One is the paired margin of the tasks' rates. The other comes
from the Jeffreys limits of each verdict's pass rate, weighted by how common the verdict is and by sqrt(1 - f^2),
where f is its labelled share. That one is widened as Student's t is. docs/methods.md gives the coverage.
"""

import math

import numpy as np
import pandas as pd
from msgspec import Struct
from scipy.special import stdtrit

from stepmark_core.stats.corrected_rate import group_rates
from stepmark_core.stats.intervals import Figure, Floats, Z
from stepmark_core.stats.paired import Change


class Corrected(Struct, frozen=True):
    rates: tuple[float, float]
    difference: Figure
    """Its n counts the audit labels."""


def corrected_difference(a: pd.DataFrame, b: pd.DataFrame) -> Corrected | None:
    """B's rate less A's, on the tasks that both hold, from rows of `group`, `cluster`, `n` and `label`.

    Each run is corrected by its own labels, since a grader may be fooled by one agent and not by the other.
    None unless both have labels on those tasks.
    """
    tasks = np.intersect1d(a["cluster"], b["cluster"])
    sides = [rows[rows["cluster"].isin(tasks)] for rows in (a, b)]
    labels = [int(rows["n"][rows["label"].notna()].sum()) for rows in sides]
    if not all(labels):
        return None
    (before, below_a, above_a), (after, below_b, above_b) = (_task_rates(rows, tasks) for rows in sides)
    value, (centre, error) = float((after - before).mean()), Change.of(after - before).padded()
    low = centre - math.hypot(Z * error, below_b, above_a)
    high = centre + math.hypot(Z * error, above_b, below_a)
    rates = float(before.mean()), float(after.mean())
    return Corrected(rates, Figure(value, max(low, -1.0), min(high, 1.0), sum(labels)))


def _task_rates(rows: pd.DataFrame, tasks: np.ndarray) -> tuple[Floats, float, float]:
    """Each task's estimated pass rate, and how far below and above their mean the few labels leave the truth."""
    group = np.unique(rows["group"], return_inverse=True)[1]
    task = np.searchsorted(tasks, rows["cluster"].to_numpy())
    count, label = rows["n"].to_numpy(dtype=float), rows["label"].to_numpy(dtype=float)
    labelled = ~np.isnan(label)
    # Each task counts once, so a label on a task with many trials weighs less.
    each = 1 / np.bincount(task, count)[task]
    whole, seen, passes = (np.bincount(group, count * each * part) for part in (1, labelled, label == 1))
    scale = np.divide(seen, np.bincount(group, count * each**2 * labelled), out=0 * seen, where=seen > 0)
    p, low, high = group_rates(passes * scale, seen * scale)
    # What is labelled is known, so a group that is labelled in full adds nothing to the spread between tasks.
    weight = whole / len(tasks) * np.sqrt(np.maximum(1 - (seen / whole) ** 2, 0))
    # Without this, coverage fell to 92% at twenty labels a run.
    weight *= stdtrit(max(count @ labelled - 1, 1), 0.975) / Z
    rates = np.bincount(task, count * each * np.where(labelled, label, p[group])).astype(float)
    return rates, math.hypot(*weight * (p - low)), math.hypot(*weight * (high - p))

"""What the latest audit labels say of a grader that a monitor uses.

An audit draws more of the rarer verdict, so the grader's passes and its fails are always counted apart.
"""

import math

import numpy as np
import pandas as pd
from scipy.special import bdtr
from scipy.stats import hypergeom

from stepmark_core.model.criterion import Targets
from stepmark_core.stats.corrected_rate import group_rates
from stepmark_core.stats.intervals import Figure

LATEST = 20
LEVEL = 0.01


def corrected_fail_rate(graded: Figure, labels: pd.DataFrame) -> Figure | None:
    """A grader's rate of fails, corrected by how often recent labels fail its passes and its fails."""
    recent = labels[labels["is_recent"]]
    side = recent["graded_fail"].to_numpy(int)
    counts, shares = np.bincount(side, minlength=2), np.array([1 - graded.value, graded.value])
    if not counts[shares > 0].all():
        return None
    rates, low, high = group_rates(np.bincount(side, recent["labelled_fail"].to_numpy(float), 2), counts)
    rate, slope = float(shares @ rates), abs(rates[1] - rates[0])
    below = math.hypot(*shares * (rates - low), slope * (graded.value - graded.low))
    above = math.hypot(*shares * (high - rates), slope * (graded.high - graded.value))
    return Figure(rate, max(rate - below, 0.0), min(rate + above, 1.0), len(recent))


def falls(labels: pd.DataFrame) -> list[str]:
    """A sentence for each verdict that the latest labels agree with less than earlier ones did."""
    said = []
    for failed, verdicts in ((False, "passes"), (True, "fails")):
        own = labels[labels["graded_fail"] == failed]
        agrees = (own["labelled_fail"] == failed).to_numpy(bool)
        count = min(int(own["is_recent"].sum()), LATEST)
        if not count:
            continue
        latest, earlier = agrees[-count:], agrees[:-count]
        now = f"The labels agree with only {latest.sum()} of its latest {count} audited {verdicts}"
        if hypergeom.cdf(latest.sum(), len(agrees), agrees.sum(), count) <= LEVEL:
            said.append(f"{now}, down from {earlier.sum():,} of {len(earlier):,}.")
        # With no earlier labels to fall from, a grader that passes failures must still be noticed.
        elif not failed and bdtr(latest.sum(), count, Targets().accept_agreement) <= LEVEL:
            said.append(f"{now}.")
    return said

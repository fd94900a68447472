"""Changes in a rate, from each task's own change: their interval, their tests, and what they could have shown."""

from collections.abc import Sequence
from math import erfc, inf, sqrt

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from stepmark_core.stats.intervals import Figure, Floats, Z, effective_size

Z_POWER = 0.8416212335729143
"""For a change that is detected four times in five."""
SMALL_CHANGE = 0.05


class Sensitivity(Struct, frozen=True):
    detectable: float | None
    """The smallest change that so many tasks would show four times in five. None if they would show none."""
    more_tasks: int
    """About how many more would show a change of five points as often."""


class Change(Struct, frozen=True):
    """A change in a rate or a mean score, with the variance that its tasks show."""

    value: float
    variance: float
    tasks: int
    unit: float | None = None
    """For scores, which have no known scale: the size of a typical task's change."""

    @classmethod
    def of(cls, changes: Floats, weights: Floats | None = None) -> "Change":
        """Tasks with uneven `weights` say as much as fewer would."""
        if weights is None:
            return cls(float(changes.mean()), float(changes.var()) / len(changes), len(changes))
        shares = weights / weights.sum()
        mean = float(shares @ changes)
        return cls(mean, float(shares**2 @ (changes - mean) ** 2), round(effective_size(weights)))

    @classmethod
    def in_scores(cls, before: Floats, after: Floats) -> "Change":
        return replace(cls.of(after - before), unit=typical_size(after - before, before))

    def padded(self) -> tuple[float, float]:
        """The interval's centre and standard error.

        One imagined fix and one imagined break (Bonett and Price's interval for paired proportions) keep a few tasks
        that all agree from getting an interval of no width.
        """
        n = self.tasks + 2
        centre = self.value * self.tasks / n
        imagined = 2 if self.unit is None else 2 * self.unit**2
        return centre, sqrt(self.variance * self.tasks**2 + imagined + 2 * self.value * centre) / n

    def figure(self, n: int | None = None) -> Figure:
        (centre, error), most = self.padded(), 1.0 if self.unit is None else inf
        return Figure(
            self.value, max(centre - Z * error, -most), min(centre + Z * error, most), n or self.tasks
        )

    def p_value(self) -> float:
        """Of no change. It is below 0.05 exactly when the interval leaves out 0."""
        centre, error = self.padded()
        return erfc(abs(centre) / error / sqrt(2))


def typical_size(changes: Floats, scores: Floats) -> float:
    """Of those that are not 0. For passes and fails it is 1, so scores of 0 and 1 get a rate's interval.

    Where nothing changed, a task could still have lost all its score.
    """
    moved = changes[np.abs(changes) > 1e-9]
    return sqrt(float((moved**2).mean())) if len(moved) else float(np.abs(scores).max()) or 1.0


def rate_difference(changes: Floats, weights: Floats | None = None) -> Figure | None:
    """The mean of the tasks' changes in a rate."""
    return Change.of(changes, weights).figure(len(changes)) if len(changes) else None


def direction(difference: Figure | None) -> int:
    """1 for a detectable rise, -1 for a detectable fall, and otherwise 0."""
    return (difference.low > 0) - (difference.high < 0) if difference else 0


def p_unlike(changes: Floats, others: Floats, weights: Floats | None, other_weights: Floats | None) -> float:
    """The p-value of two sets of tasks having changed alike.

    The pooled variance is too small when the smaller set varies more, and the sets' own when one happens to agree
    with itself. So the larger is used.
    """
    if not len(changes) or not len(others):
        return 1.0
    a, b = Change.of(changes, weights), Change.of(others, other_weights)
    pooled = float(np.concatenate([changes, others]).var(ddof=1)) * (1 / a.tasks + 1 / b.tasks)
    own = a.padded()[1] ** 2 + b.padded()[1] ** 2
    return erfc(abs(a.value - b.value) / sqrt(2 * max(pooled, own)))


def holm(p_values: Sequence[float], level: float) -> list[bool]:
    """Which to reject, so that the chance of any false rejection is at most `level`."""
    ordered = sorted(p_values)
    kept = next((p for rank, p in enumerate(ordered) if p * (len(ordered) - rank) > level), 2.0)
    return [p < kept for p in p_values]


def sensitivity(changes: Floats) -> Sensitivity:
    """A change is taken to fall wholly on some tasks, while the others vary as these did."""
    variance = float(changes.var())

    def shows(change: Floats | float, tasks: Floats | int) -> np.ndarray:
        spread, n = (variance + change) * (1 - change), tasks + 2
        error = np.sqrt((spread * tasks + 2 + 2 * change**2) / n / n)
        return np.asarray(change * tasks / n >= Z * error + Z_POWER * np.sqrt(spread * tasks) / n)

    sizes, counts = np.arange(1, 1001) / 1000, np.arange(1.0, 4000.0)
    shown = sizes[shows(sizes, len(changes))]
    needed = int(counts[shows(SMALL_CHANGE, counts)][0])
    return Sensitivity(float(shown[0]) if len(shown) else None, max(needed - len(changes), 0))

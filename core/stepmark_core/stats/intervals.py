"""95% intervals that respect clustering: trials of a task, and steps of a transcript, are not independent.

A bootstrap's prior weighs as one task, or as two for kappa and alpha. If every label comes from a single task, the
agreement gets the interval of a single item.
"""

from collections.abc import Callable
from functools import lru_cache
from math import sqrt

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

from stepmark_core.text import percent_digits, score_text

Z = 1.959963984540054
RESAMPLES = 2000

Floats = NDArray[np.float64]


class Figure(Struct, frozen=True):
    value: float
    low: float
    high: float
    n: int

    def opposite(self) -> "Figure":
        """Of a share: that of the rest."""
        return Figure(1 - self.value, 1 - self.high, 1 - self.low, self.n)

    def percents(self) -> list[str]:
        """The value and both ends, with as many decimals as keep a miss from reading as perfect."""
        digits = max(map(percent_digits, (self.value, self.low if self.value > 0.5 else self.high)))
        return [f"{share:.{digits}%}" for share in (self.value, self.low, self.high)]

    def decimals(self) -> list[str]:
        return [f"{number:z.2f}" for number in (self.value, self.low, self.high)]

    def scores(self, sign: str = "") -> list[str]:
        return [score_text(number, sign) for number in (self.value, self.low, self.high)]

    def score(self, sign: str = "") -> str:
        value, low, high = self.scores(sign)
        return f"{value} ({low} to {high})" if self.low < self.high else value

    def percent(self) -> str:
        return "{} ({} to {})".format(*self.percents())

    def decimal(self) -> str:
        return "{} ({} to {})".format(*self.decimals())


def wilson(rate: float, n: float) -> tuple[float, float]:
    centre = rate + Z**2 / (2 * n)
    half = Z * sqrt(rate * (1 - rate) / n + Z**2 / (4 * n**2))
    return max((centre - half) / (1 + Z**2 / n), 0.0), min((centre + half) / (1 + Z**2 / n), 1.0)


def by_cluster(rows: ArrayLike, clusters: ArrayLike) -> Floats:
    """Add up the rows of each cluster."""
    values = np.asarray(rows, dtype=float)
    names, index = np.unique(np.asarray(clusters), return_inverse=True)
    return np.stack([np.bincount(index, column, len(names)) for column in values.T], axis=1).astype(float)


def resample(
    counts: Floats, statistic: Callable[[Floats], Floats], *, prior: Floats | None = None, weight: int = 2
) -> tuple[float, float] | None:
    """A seeded bootstrap over the rows of `counts`, for a statistic of their column totals.

    The rows of `prior` can be drawn too, as often as `weight` clusters in all. They keep a sample
    with no disagreement from getting an interval of no width.
    """
    patterns, chances = _distinct(counts)
    if prior is not None:
        patterns = np.vstack([patterns, prior])
        chances = np.concatenate([chances, np.full(len(prior), weight / len(prior))])
    draws = np.random.default_rng(0).multinomial(len(counts), chances / chances.sum(), RESAMPLES)
    with np.errstate(all="ignore"):
        values = statistic(draws @ patterns)
    values = values[np.isfinite(values)]
    if not len(values):
        return None
    low, high = np.quantile(values, [0.025, 0.975])
    return float(low), float(high)


def _distinct(rows: Floats) -> tuple[Floats, Floats]:
    """Each distinct row and its count. np.unique(axis=0) takes ten times as long."""
    rows = rows[np.lexsort(rows.T)]
    starts = np.flatnonzero(np.r_[True, (rows[1:] != rows[:-1]).any(axis=1)])
    return rows[starts], np.diff(np.r_[starts, len(rows)]).astype(float)


def clustered_rate(counts: ArrayLike) -> Figure | None:
    """A rate from each cluster's (hits, items): Wilson's interval, widened by resampling whole clusters."""
    table = np.asarray(counts, dtype=float).reshape(-1, 2)
    patterns, times = _distinct(table[table[:, 1] > 0]) if table[:, 1].any() else (table[:0], table[:0, 0])
    return _rate_of(patterns.tobytes(), times.tobytes())


@lru_cache(4096)
def _rate_of(patterns: bytes, times: bytes) -> Figure | None:
    """Among many runs and criteria, the same counts come up again and again."""
    table = np.frombuffer(patterns).reshape(-1, 2).repeat(np.frombuffer(times).astype(int), axis=0)
    hits, n = table.sum(axis=0).tolist()
    if not n:
        return None
    low, high = wilson(hits / n, n)
    prior = np.array([[0, 1], [1, 1]]) * n / len(table)
    if 1 < len(table) < n and (
        spread := resample(table, lambda sums: sums[:, 0] / sums[:, 1], prior=prior, weight=1)
    ):
        # A bootstrap of very few clusters overshoots. At worst, each cluster's items are all alike.
        lowest, highest = wilson(hits / n, n**2 / float((table[:, 1] ** 2).sum()))
        low, high = min(low, max(spread[0], lowest)), max(high, min(spread[1], highest))
    return Figure(hits / n, min(low, hits / n), max(high, hits / n), int(n))


def rate(hits: ArrayLike, items: ArrayLike, clusters: ArrayLike) -> Figure | None:
    """A rate from rows of counts, several of which may belong to one cluster."""
    return clustered_rate(by_cluster(np.column_stack([hits, items]), clusters))


def clustered_mean(sums: Floats, counts: Floats) -> Figure | None:
    """A t interval from each cluster's sum and count. One cluster shows no spread, so its interval has no width."""
    from scipy.special import stdtrit

    if not (n := counts.sum()):
        return None
    mean, clusters, half = float(sums.sum() / n), np.count_nonzero(counts), 0.0
    if clusters > 1:
        variance = ((sums - mean * counts) ** 2).sum() / n**2 * clusters / (clusters - 1)
        half = float(stdtrit(clusters - 1, 0.975)) * sqrt(variance)
    return Figure(mean, mean - half, mean + half, int(n))


def proportion(
    hits: ArrayLike, clusters: ArrayLike, weights: ArrayLike = 1, heaviest: float = 0
) -> Figure | None:
    """The share of true values, or None if there are no values.

    Each counts by its weight. `heaviest` is the most that an item could weigh which the sample happened to miss.
    """
    values = np.asarray(hits, dtype=float)
    weight = np.broadcast_to(np.asarray(weights, dtype=float), values.shape)
    heaviest = max(heaviest, weight.max(initial=0))
    if (weight == heaviest).all():
        return rate(values, np.ones_like(values), clusters)
    table = by_cluster(np.column_stack([values * weight, weight]), clusters)
    value = min(float(values @ weight / weight.sum()), 1.0)
    prior = np.array([[0, 1], [1, 1]]) * max(heaviest, table[:, 1].mean())
    spread = resample(table, lambda sums: sums[:, 0] / sums[:, 1], prior=prior, weight=1)
    ends = [value, *wilson(value, effective_size(weight)), *(spread or ())]
    return Figure(value, min(ends), max(ends), len(values))


def effective_size(weights: Floats) -> float:
    """How many items of equal weight would say as much (Kish)."""
    return float(weights.sum() ** 2 / (weights @ weights))

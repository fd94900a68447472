"""Figures for hundreds of points at once, with intervals that allow for trials of one task and need no resampling."""

from copy import copy

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from scipy.special import stdtrit

from stepmark_core.stats.intervals import Figure, Floats, Z, wilson
from stepmark_core.stats.paired import Change, typical_size

Codes = NDArray[np.intp]
SAME_TASKS = 0.8


class Shift(Struct, frozen=True):
    """A mean over tasks at some points, and at some others."""

    before: float
    after: float
    change: Change
    is_paired: bool
    """Whether it counts only the tasks that both hold."""
    counted: NDArray[np.bool_]
    """For each task, whether it counts."""
    is_plain: bool
    """Whether the plain means of all the items there are the same, to within half a point."""


class Series:
    """Items that each have a point and a task, both numbered from 0. A value of NaN leaves its item out."""

    def __init__(self, points: Codes, tasks: Codes, count: int) -> None:
        self.points, self.tasks, self.count = points, tasks, count
        self._weights: Floats | None = None
        span = int(tasks.max(initial=0)) + 1
        cells, self._cell = np.unique(points * span + tasks, return_inverse=True)
        self._point_of, self._task_of = np.divmod(cells, span)
        self._sizes = np.bincount(self._cell).astype(float)

    def weighted(self, weights: Floats) -> "Series":
        """The same items, each of which counts by its weight."""
        other = copy(self)
        other._weights = None if (weights == 1).all() else weights
        return other

    def share_repeated(self) -> float:
        """The share of the items whose task is at another point too."""
        return float(self._sizes @ (np.bincount(self._task_of) > 1)[self._task_of] / max(len(self.points), 1))

    def rates(self, hits: Floats) -> list[Figure | None]:
        """Wilson's interval, on as many items as would vary so much if they were independent (Korn and Graubard)."""
        n, tasks, mean, variance, fewest = self._moments(hits)
        with np.errstate(all="ignore"):
            effective = mean * (1 - mean) / variance * (Z / stdtrit(tasks - 1, 0.975)) ** 2
        effective = np.clip(np.nan_to_num(effective, nan=0.0), fewest, n)
        return [
            Figure(p, min((ends := wilson(p, size))[0], p), max(ends[1], p), int(items)) if items else None
            for p, size, items in zip(mean.tolist(), effective.tolist(), n.tolist(), strict=True)
        ]

    def means(self, amounts: Floats) -> list[Figure | None]:
        """A t interval. One task shows no spread, so its interval has no width."""
        n, tasks, mean, variance, _ = self._moments(amounts)
        halves = np.nan_to_num(stdtrit(tasks - 1, 0.975) * np.sqrt(variance))
        floor = -np.inf if (amounts < 0).any() else 0.0
        return [
            Figure(value, max(value - half, floor), value + half, int(items)) if items else None
            for value, half, items in zip(mean.tolist(), halves.tolist(), n.tolist(), strict=True)
        ]

    def differences(self, values: Floats) -> list[Figure | None]:
        """For values that are each one answer less another: 1, 0 or -1."""
        n, tasks, mean, variance, _ = self._moments(values)
        spread = np.nan_to_num(variance * (tasks - 1) / np.maximum(tasks, 1))
        return [
            Change(value, own, int(size)).figure(int(items)) if items else None
            for value, own, size, items in zip(
                *(one.tolist() for one in (mean, spread, tasks, n)), strict=True
            )
        ]

    def shift(
        self, values: Floats, early: list[int], late: list[int], *, are_scores: bool = False
    ) -> Shift | None:
        """Each task counts once, so that more trials of the hard ones do not pass for a fall.

        Where one end's tasks are mostly at the other too, only those count. A run that stopped short of its hardest
        tasks would otherwise pass for a rise.
        """
        cells = self._by_cell(values)
        ends = [np.isin(np.arange(self.count), end)[self._point_of] for end in (early, late)]
        sums, counts, items = (
            np.array([np.bincount(self._task_of, one * end) for end in ends]) for one in cells
        )
        held = counts > 0
        if not (fewest := held.sum(axis=1).min()):
            return None
        if is_paired := bool(held.all(axis=0).sum() >= SAME_TASKS * fewest):
            held &= held.all(axis=0)
        rates, sizes = held * sums / np.maximum(counts, 1), held.sum(axis=1)
        weights = held * counts / np.maximum(items, 1)
        totals = weights.sum(axis=1)
        means = (weights * rates).sum(axis=1) / totals
        pulls = weights * (rates - means[:, None]) / totals[:, None]
        before, after = means.tolist()
        moves = rates[1] - rates[0] if is_paired else pulls * sizes[:, None]
        unit = typical_size(moves, rates) if are_scores else None
        change = Change(after - before, float(((pulls[1] - pulls[0]) ** 2).sum()), int(sizes.min()), unit)
        is_plain = np.allclose(means, sums.sum(axis=1) / counts.sum(axis=1), atol=0.005)
        return Shift(before, after, change, is_paired, held[0] | held[1], is_plain)

    def _by_cell(self, values: Floats) -> list[Floats]:
        """Each cell's weighted sum, its weight and its items."""
        known = ~np.isnan(values)
        # Most figures are of all the items or of none, and a trend has dozens of them.
        if not known.any():
            return [0 * self._sizes] * 3
        values, items = (
            (values, self._sizes) if known.all() else (np.where(known, values, 0.0), self._added(known))
        )
        if self._weights is None:
            return [self._added(values), items, items]
        return [self._added(values * self._weights), self._added(known * self._weights), items]

    def _added(self, values: np.ndarray) -> Floats:
        return np.bincount(self._cell, values).astype(float, copy=False)

    def _moments(self, values: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """Each point's items, tasks, mean, the mean's variance, and its items' worth if a task's were all alike."""
        sums, counts, items = self._by_cell(values)

        def total(cells: np.ndarray) -> Floats:
            return np.bincount(self._point_of, cells, self.count).astype(float)

        n, tasks = total(counts), total(counts > 0)
        with np.errstate(all="ignore"):
            mean = total(sums) / n
            variance = total((sums - mean[self._point_of] * counts) ** 2) / n**2 * tasks / (tasks - 1)
            return total(items), tasks, mean, variance, n**2 / total(counts**2)

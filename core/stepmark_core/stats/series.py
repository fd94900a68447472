"""Figures for hundreds of points at once, with intervals that allow for trials of one task and need no resampling."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from stepmark_core.stats.intervals import Figure, Floats, Z, wilson
from stepmark_core.stats.paired import Change

Codes = NDArray[np.intp]


class Series:
    """Items that each have a point and a task, both numbered from 0. A value of NaN leaves its item out."""

    def __init__(self, points: Codes, tasks: Codes, count: int) -> None:
        self.points, self.tasks, self.count = points, tasks, count
        span = int(tasks.max(initial=0)) + 1
        cells, self._cell = np.unique(points * span + tasks, return_inverse=True)
        self._point_of, self._task_of = np.divmod(cells, span)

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
        return [
            Figure(value, max(value - half, 0.0), value + half, int(items)) if items else None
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

    def change(self, values: Floats, early: list[int], late: list[int]) -> tuple[float, float, Change] | None:
        """The means over two sets of points, and their difference. It is paired as far as they share tasks."""
        sums, counts = self._by_cell(values)
        means, pulls, sizes = [], [], []
        for points in (early, late):
            within = np.isin(self._point_of, points)
            own, n = (np.bincount(self._task_of, one * within) for one in (sums, counts))
            if not n.any():
                return None
            means.append(float(own.sum() / n.sum()))
            pulls.append((own - means[-1] * n) / n.sum())
            sizes.append(int((n > 0).sum()))
        variance = float(((pulls[1] - pulls[0]) ** 2).sum())
        return means[0], means[1], Change(means[1] - means[0], variance, min(sizes))

    def shared_tasks(self, early: list[int], late: list[int]) -> float:
        """Of the tasks at either set of points, the share that are at both."""
        first, last = ({*self._task_of[np.isin(self._point_of, points)].tolist()} for points in (early, late))
        return len(first & last) / len(first | last)

    def _by_cell(self, values: Floats) -> tuple[Floats, Floats]:
        known = ~np.isnan(values)
        sums, counts = (np.bincount(self._cell, one) for one in (np.where(known, values, 0.0), known))
        return sums.astype(float), counts.astype(float)

    def _moments(self, values: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """Each point's items, tasks, mean, the mean's variance, and its items' worth if a task's were all alike."""
        sums, counts = self._by_cell(values)

        def total(cells: np.ndarray) -> Floats:
            return np.bincount(self._point_of, cells, self.count).astype(float)

        n, tasks = total(counts), total(counts > 0)
        with np.errstate(all="ignore"):
            mean = total(sums) / n
            variance = total((sums - mean[self._point_of] * counts) ** 2) / n**2 * tasks / (tasks - 1)
            return n, tasks, mean, variance, n**2 / total(counts**2)

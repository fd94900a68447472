"""The attempts of two runs, as arrays from which any part of them can be paired by task."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stepmark_core.stats.intervals import Floats

Mask = NDArray[np.bool_]


class PairedAttempts:
    def __init__(self, attempts: pd.DataFrame) -> None:
        self.task, names = pd.factorize(attempts["place"])
        self.tasks = len(names)
        self._cell = 2 * self.task + attempts["is_b"].to_numpy()
        self._weight, self._task_weight = np.ones(len(attempts)), None
        if "task_weight" in attempts and (attempts["weight"] != 1).any():
            self._weight, cells = attempts["weight"].to_numpy(dtype=float), np.ones(2 * self.tasks)
            cells[self._cell] = attempts["task_weight"]
            self._task_weight = cells.reshape(-1, 2).prod(axis=1)

    def _sums(self, values: Floats, within: Mask | slice) -> Floats:
        return np.bincount(self._cell[within], values[within], 2 * self.tasks).reshape(-1, 2).astype(float)

    def weights(self, within: Mask | slice = slice(None)) -> Floats | None:
        """If a monitor drew the attempts: how many tasks each one that `rates` gives stands for."""
        if self._task_weight is None:
            return None
        return np.asarray(self._task_weight[self._sums(self._weight, within).all(axis=1)])

    def rates(self, hits: Floats, within: Mask | slice = slice(None)) -> tuple[Floats, Floats]:
        """A's and B's share of hits at each task that has an attempt of both `within` the part."""
        counts, sums = self._sums(self._weight, within), self._sums(self._weight * hits, within)
        both = (counts[:, 0] > 0) & (counts[:, 1] > 0)
        return sums[both, 0] / counts[both, 0], sums[both, 1] / counts[both, 1]

    def trials(self) -> NDArray[np.intp]:
        """A's and B's numbers of attempts at each task that has both."""
        counts = np.bincount(self._cell, minlength=2 * self.tasks).reshape(-1, 2)
        return np.asarray(counts[counts.all(axis=1)].T)

    def changes(self, hits: Floats, within: Mask | slice = slice(None)) -> Floats:
        before, after = self.rates(hits, within)
        return after - before

    def varies(self, values: Floats) -> Mask:
        """For each task, whether its attempts differ in these values."""
        one = np.zeros(self.tasks)
        one[self.task] = values
        return np.bincount(self.task, values != one[self.task], self.tasks) > 0

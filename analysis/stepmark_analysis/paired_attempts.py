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

    def rates(self, hits: Floats, within: Mask | slice = slice(None)) -> tuple[Floats, Floats]:
        """A's and B's share of hits at each task that has an attempt of both `within` the part."""
        cells = self._cell[within]
        counts, sums = (np.bincount(cells, w, 2 * self.tasks).reshape(-1, 2) for w in (None, hits[within]))
        both = (counts[:, 0] > 0) & (counts[:, 1] > 0)
        return sums[both, 0] / counts[both, 0], sums[both, 1] / counts[both, 1]

    def changes(self, hits: Floats, within: Mask | slice = slice(None)) -> Floats:
        before, after = self.rates(hits, within)
        return after - before

    def varies(self, values: Floats) -> Mask:
        """For each task, whether its attempts differ in these values."""
        one = np.zeros(self.tasks)
        one[self.task] = values
        return np.bincount(self.task, values != one[self.task], self.tasks) > 0

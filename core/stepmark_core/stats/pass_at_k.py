"""Pass rates over repeated trials."""

from collections import Counter
from collections.abc import Sequence
from math import comb
from statistics import fmean

MAX_K = 100

Trials = Sequence[tuple[int, int]]
"""Each task's (passes, trials)."""


def _ks(tasks: Trials) -> range:
    """Stop at the fewest trials of any task, so that every k averages over the same tasks."""
    return range(1, min(MAX_K, min((n for _, n in tasks), default=0)) + 1)


def pass_at_k(tasks: Trials) -> dict[int, float]:
    """The chance that at least one of k trials of a task passes."""
    alike = Counter(map(tuple, tasks))
    return {k: fmean([1 - comb(n - c, k) / comb(n, k) for c, n in alike], alike.values()) for k in _ks(tasks)}


def pass_hat_k(tasks: Trials) -> dict[int, float]:
    """The chance that all of k trials of a task pass."""
    alike = Counter(map(tuple, tasks))
    return {k: fmean([comb(c, k) / comb(n, k) for c, n in alike], alike.values()) for k in _ks(tasks)}

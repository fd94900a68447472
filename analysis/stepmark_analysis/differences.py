"""B's result less A's on one basis, from two runs' attempts at the tasks that both hold."""

import numpy as np
import pandas as pd
from msgspec import Struct

from stepmark_analysis import rates
from stepmark_analysis.paired_attempts import PairedAttempts
from stepmark_core.model.basis import Basis
from stepmark_core.stats.corrected_difference import corrected_difference
from stepmark_core.stats.intervals import Figure, clustered_mean, clustered_rate, proportion
from stepmark_core.stats.paired import Change, rate_difference
from stepmark_core.text import plural


class Difference(Struct, frozen=True):
    """Each task counts once, however many trials it has."""

    basis: Basis
    a: Figure
    b: Figure
    figure: Figure
    """Its n counts the tasks or, for an estimate, the labels."""
    in_scores: bool = False

    def size(self) -> str:
        size = self.figure.score("+") if self.in_scores else points(self.figure)
        return f"{size} {self.evidence()}"

    def evidence(self) -> str:
        n = self.figure.n
        return f"by {plural(n, 'audit label')}" if self.basis.is_estimate else f"on {plural(n, 'task')}"


def points(figure: Figure) -> str:
    digits = 0 if figure.high - figure.low >= 0.1 else 1
    value, low, high = (f"{share * 100:+z.{digits}f}" for share in (figure.value, figure.low, figure.high))
    return f"{value} {'point' if value[1:] == '1' else 'points'} ({low} to {high})"


def leading(attempts: pd.DataFrame, basis: Basis) -> Difference | None:
    """In the pass rate or, where the scores do not say what passes, in the mean score."""
    if basis.needs_threshold:
        return of_scores(attempts, basis)
    if basis.is_estimate:
        return _estimated(attempts, basis)
    paired, known = _paired(attempts, "passed")
    before, after = paired.rates(known["passed"].to_numpy())
    if (figure := rate_difference(after - before, weights := paired.weights())) is None:
        return None
    a, b = (
        _pass_rate(shares, trials, weights)
        for shares, trials in zip((before, after), paired.trials(), strict=True)
    )
    return Difference(basis, a, b, figure) if a and b else None


def of_scores(attempts: pd.DataFrame, basis: Basis) -> Difference | None:
    paired, known = _paired(attempts, "score")
    before, after = paired.rates(known["score"].to_numpy())
    if not len(before):
        return None
    a, b = (clustered_mean(side, np.ones(len(side))) for side in (before, after))
    return Difference(basis, a, b, Change.in_scores(before, after).figure(), True) if a and b else None


def _paired(attempts: pd.DataFrame, column: str) -> tuple[PairedAttempts, pd.DataFrame]:
    known = attempts[attempts[column].notna()]
    return PairedAttempts(known), known


def _estimated(attempts: pd.DataFrame, basis: Basis) -> Difference | None:
    sides = [attempts[attempts["is_b"] == side] for side in (False, True)]
    if (found := corrected_difference(*map(rates.sample, sides))) is None:
        return None
    shared = np.intersect1d(sides[0]["cluster"], sides[1]["cluster"])
    own = (rates.estimate(side[side["cluster"].isin(shared)]) for side in sides)
    # The intervals count each attempt once, and the rates each task.
    a, b = (
        one and Figure(value, min(one.low, value), max(one.high, value), one.n)
        for one, value in zip(own, found.rates, strict=True)
    )
    return Difference(basis, a, b, found.difference) if a and b else None


def _pass_rate(shares: np.ndarray, trials: np.ndarray, weights: np.ndarray | None) -> Figure | None:
    if weights is None:
        # Scaled to the fewest trials of any task, so that each weighs the same and none claims more than it has.
        fewest = trials.min()
        figure = clustered_rate(np.column_stack([shares * fewest, np.full(len(trials), fewest)]))
    else:
        figure = proportion(shares, np.arange(len(shares)), weights)
    return figure and Figure(figure.value, figure.low, figure.high, int(trials.sum()))

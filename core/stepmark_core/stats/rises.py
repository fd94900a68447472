"""A sequential test for a rise in a failure rate, which may be looked at as often as one likes.

The runs of one day share causes, so a day's count is beta-binomial. The evidence is a Shiryaev-Roberts statistic: the
likelihood ratio of a rise, summed over the moments at which one may have begun. With no rise it grows by at most 1 a
day on average, so it reaches `THRESHOLD` within a year with a chance of at most 3.65%. Where the steady rate
is learnt, that holds on average over its prior, and `python -m benchmarks alarms` measures it for given rates.
"""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np
import scipy  # It loads `special` on first use, which spares every command a fifth of a second.
from msgspec import Struct

from stepmark_core.stats.intervals import Figure, Floats, wilson

THRESHOLD = 10_000
CORRELATIONS = {0.02: 0.98, 0.05: 0.019, 0.1: 0.001}
"""Between the runs of one day, each with its prior chance. A limit's test knows only the first."""
STEP = 0.1
LOG_ODDS = np.arange(-70, 71) * STEP
RISES = (5, 8, 11, 15, 22, 35)
"""In steps: the odds of failing times 1.6, 2.2, 3, 4.5, 9 and 33."""
WITHIN_DAY = 0.2
"""The part of a day's stake that goes on a rise that begins in the middle of it."""
PART_RUNS, PART_GROWTH = 25, 0.05
"""A day is cut into parts, the first of this many runs, and each longer than the last by this share."""
OVER = 200
"""The likelihood ratio at which a rise is taken to be over."""
_NEVER = -1e9
"""Stands for the logarithm of 0."""


class Count(NamedTuple):
    """Runs that each weigh the inverse of their chance of being drawn."""

    failed: float = 0
    weight: float = 0
    squares: float = 0
    runs: int = 0

    @classmethod
    def of(cls, counts: Iterable["Count"]) -> "Count":
        return cls(*map(sum, zip(*counts, strict=True)))

    @property
    def rate(self) -> float:
        return self.failed / self.weight

    @property
    def is_uneven(self) -> bool:
        return not math.isclose(self.weight**2, self.squares * self.runs)

    def effective(self) -> tuple[float, float]:
        """The failures and the runs of an even sample that would say as much."""
        scale = self.weight / self.squares
        return self.failed * scale, self.weight * scale

    def figure(self) -> Figure | None:
        if not self.runs:
            return None
        low, high = wilson(rate := min(self.rate, 1.0), self.effective()[1])
        return Figure(rate, min(low, rate), max(high, rate), self.runs)


class Part(NamedTuple):
    """A day's runs, or some of them."""

    day: int
    counted: Count
    first: int = 0
    """The number of its first run."""


class Rise(Struct, frozen=True):
    first: int
    """The number of the run with which it most likely began."""
    now: Count
    before: Count


class Detector(Struct, frozen=True):
    """The logarithm of the weight of each correlation and rate, if there has been no rise, and if there has."""

    centre: float
    steady: Floats
    risen: Floats
    rising: Floats
    """Where a rise would take `steady`."""

    @classmethod
    def start(cls, limit: float | None) -> Self:
        """Without a limit, the steady rate and the correlation are learnt from the days that follow."""
        steady = np.full((len(CORRELATIONS), len(LOG_ODDS)), _NEVER)
        if limit is None:
            steady[:, : -max(RISES)] = np.log([[chance] for chance in CORRELATIONS.values()])
        else:
            steady[0, len(LOG_ODDS) // 2] = 0
        centre = 0.0 if limit is None else float(scipy.special.logit(limit))
        return cls(centre, steady, np.full_like(steady, _NEVER), _raised(steady))

    def after(self, day: Count, *, is_known_steady: bool = False) -> Self:
        fit = self._fit(day)
        steady, risen = self.steady + fit, self.risen if is_known_steady else self._staked() + fit
        scale = _total(steady)
        return type(self)(self.centre, steady - scale, risen - scale, _raised(steady - scale))

    def is_alarming(self, today: Sequence[Count], *, tests: int = 1) -> bool:
        """`today` is the day so far, in parts. `tests` share the chance of a false alarm."""
        whole = self._fit(Count.of(today))
        steady = _total(self.steady + whole)
        evidence = [_total(self._staked() + whole) - steady]
        for place in range(1, len(today)):
            early, late = self.steady + self._fit(Count.of(today[:place])), self._fit(Count.of(today[place:]))
            # Mornings may differ from evenings as days do from each other, and that is no rise.
            usual = max(steady, _total(early + late))
            stake = WITHIN_DAY * 4 / ((place + 3) * (place + 4))
            evidence.append(math.log(stake) + _total(_raised(early) + late) - usual)
        return _total(np.array(evidence)) >= math.log(THRESHOLD * tests)

    def _staked(self) -> Floats:
        return np.logaddexp(self.risen, self.rising + math.log(1 - WITHIN_DAY))

    def _fit(self, count: Count) -> Floats:
        return _fit(self.centre, *count.effective())


def part_of(place: int) -> int:
    """Which part of its day a run is in, if so many came before it."""
    return int(math.log1p(place * PART_GROWTH / PART_RUNS) / PART_GROWTH)


def find(steady: Sequence[Part], parts: Sequence[Part], *, limit: float | None, tests: int) -> Rise | None:
    """Whether the rate of `parts` has risen above the limit, or above what it was. The `steady` came before them."""
    if not parts:
        return None
    detector, days = Detector.start(limit), _days(parts)
    for day in _days(steady):
        detector = detector.after(Count.of(day), is_known_steady=True)
    for day in days[:-1]:
        detector = detector.after(Count.of(day))
    if not detector.is_alarming(days[-1], tests=tests):
        return None
    rises = (
        Rise(
            min(one.first for one in parts[place:]),
            _sum(parts[place:]),
            _sum([*steady, *parts[:place]]),
        )
        for place in range(len(parts))
    )
    likeliest = max(rises, key=lambda one: _clarity(one, limit))
    return likeliest if _clarity(likeliest, limit) > 0 else None


def is_over(during: Sequence[Part], since: Sequence[Part], usual: float) -> bool:
    """Whether the latest of the runs `since` an alarm are far likelier at the usual rate than at the risen one."""
    usual_odds = float(scipy.special.logit(np.clip(usual, 0.001, 0.95)))
    for place in range(len(since)):
        risen = _sum([*during, *since[:place]])
        risen_odds = float(scipy.special.logit(min(risen.rate, 0.99))) if risen.runs else _NEVER
        rates = scipy.special.expit(np.array([usual_odds, max(risen_odds, usual_odds + min(RISES) * STEP)]))
        days = (Count.of(day).effective() for day in _days(since[place:]))
        fits = np.sum([_beta_binomial(*day, rates, min(CORRELATIONS)) for day in days], axis=0)
        if fits[0] - fits[1] >= math.log(OVER):
            return True
    return False


def _clarity(rise: Rise, limit: float | None) -> float:
    """How much better two rates fit than one, or than the limit."""
    now, before = rise.now, rise.before
    if limit is None and not before.runs:
        return -math.inf
    usual = Count.of([now, before]).rate if limit is None else limit
    gain = 0.0
    for count in (now, before) if limit is None else (now,):
        failed, runs = count.effective()
        for times, own, shared in ((failed, count.rate, usual), (runs - failed, 1 - count.rate, 1 - usual)):
            gain += scipy.special.xlogy(times, max(own, 1e-12)) - scipy.special.xlogy(
                times, max(shared, 1e-12)
            )
    return gain if now.rate > usual else -gain


def _sum(parts: Iterable[Part]) -> Count:
    return Count.of(one.counted for one in parts)


def _days(parts: Sequence[Part]) -> list[list[Count]]:
    return [[one.counted for one in day] for _, day in groupby(parts, lambda one: one.day)]


def _raised(weights: Floats) -> Floats:
    """What is far below the heaviest weight is lost, which can only lessen the evidence."""
    top = weights.max()
    scaled, raised = np.exp(weights - top), np.full_like(weights, 1e-300)
    for steps in RISES:
        raised[:, steps:] += scaled[:, :-steps] / len(RISES)
    return np.where(raised > 1e-300, np.log(raised) + top, _NEVER)


def _total(weights: Floats) -> float:
    top = float(weights.max())
    return top + math.log(np.exp(weights - top).sum())


@lru_cache(4096)
def _fit(centre: float, failed: float, runs: float) -> Floats:
    return _beta_binomial(
        failed, runs, scipy.special.expit(centre + LOG_ODDS), np.array([*CORRELATIONS])[:, None]
    )


def _beta_binomial(failed: float, runs: float, rates: Floats, correlation: Floats | float) -> Floats:
    """The logarithm of the chance of one sequence of runs that has these counts."""
    size = 1 / correlation - 1
    a, b = rates * size, (1 - rates) * size
    return np.asarray(scipy.special.betaln(a + failed, b + runs - failed) - scipy.special.betaln(a, b))

"""False alarms and delays of the monitors' test for a rise, on simulated days of 100 graded runs."""

from itertools import groupby
from statistics import median

import numpy as np

from stepmark_core.stats import rises
from stepmark_core.stats.intervals import wilson

RUNS, RATE, DAY_EFFECTS = 100, 0.1, 0.02
YEARS, RISES = 400, 300
SEED = 1000
"""The test's constants were chosen on seeds below this."""


def first_alarm(rng, rates, *, correlation, limit=None, looks_from=0):
    """The day of the first alarm, from 1. It looks after every failure, since only one can raise the evidence."""
    detector = rises.Detector.start(limit)
    sizes = [len(list(part)) for _, part in groupby(range(RUNS), rises.part_of)]
    for day, rate in enumerate(rates):
        if correlation:
            rate = rng.beta(*np.array([rate, 1 - rate]) * (1 / correlation - 1))
        parts = []
        for size in sizes:
            failed = np.flatnonzero(rng.random(size) < rate).tolist()
            for failures, place in enumerate(failed if day >= looks_from else (), 1):
                if detector.is_alarming([*parts, rises.Count(failures, *[place + 1] * 3)]):
                    return day + 1
            parts.append(rises.Count(len(failed), size, size, size))
        detector = detector.after(rises.Count.of(parts))
    return None


def false_alarms(years, *, seed=SEED, rate=RATE, **options):
    """How many of so many years have one. Each starts with no history."""
    rngs = (np.random.default_rng([seed, year]) for year in range(years))
    return sum(first_alarm(rng, [rate] * 365, **options) is not None for rng in rngs)


def delays(times, risen, *, history, seed=SEED, **options):
    """The day of the rise, from 1, on which each alarm came. One that took over 60 days counts as 61."""
    rates = [RATE] * history + [risen] * 60
    rngs = (np.random.default_rng([seed + 1, one]) for one in range(times))
    days = (first_alarm(rng, rates, looks_from=history, **options) for rng in rngs)
    return [day - history if day else 61 for day in days]


def run(_folder):
    for limit, against in ((None, "its own history"), (RATE, "a limit of 10%")):
        for correlation in (0, DAY_EFFECTS, 0.05):
            years = YEARS if correlation <= DAY_EFFECTS else YEARS // 2
            found = false_alarms(years, correlation=correlation, limit=limit)
            low, high = wilson(found / years, years)
            yield (
                f"Years with a false alarm, against {against}, correlation {correlation}",
                f"{found} of {years}: {found / years:.1%} ({low:.1%} to {high:.1%})",
                "",
                "at most 5%" if correlation <= DAY_EFFECTS else "",
            )
        for history in (7, 30) if limit is None else (7,):
            for risen in (2 * RATE, 3 * RATE):
                days = [
                    median(delays(RISES, risen, history=history, correlation=one, limit=limit))
                    for one in (0, DAY_EFFECTS)
                ]
                yield (
                    f"Median days to see {risen:.0%}, against {against}, after {history} days",
                    "{:g}, and {:g} with day effects".format(*days),
                    "",
                    "at most 4" if risen > 2 * RATE else "",
                )

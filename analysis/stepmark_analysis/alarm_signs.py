"""What lies behind an alarm, and which groups of failures have newly appeared."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
from msgspec import Struct
from scipy.special import betainc

from stepmark_core.store.queries.selections import flattened
from stepmark_core.text import dumps, loads

FEWEST_RUNS = 5
LONGEST_VALUE = 100
SLICE_LEVEL = 0.05
NEW_SHARE = 0.25
"""When a rise began is only an estimate, so a value that came with it may be in this share of the earlier runs."""
FEWEST_FAILURES = 3
GROUP_LEVEL = 0.001
ABSENT_DAYS = 7
"""A group that has had no failure for so long has gone, and can return."""


class Slice(Struct, frozen=True):
    field: str
    value: str
    runs: int
    fail_rate: float
    others_fail_rate: float
    """Of the other runs since the rise or, if the value came with the rise, of all that lack it."""


class Behind(Struct, frozen=True):
    name: str
    failures: int
    of_failures: int


class Outbreak(Struct, frozen=True):
    cause: str
    first_id: str
    first_seq: int
    last_day: int
    failures: int
    runs: int
    """From its first failure on."""
    runs_without: int
    """Before that."""


def slice_behind(runs: pd.DataFrame) -> Slice | None:
    """The value of a field whose runs most clearly carry a rise, if any does by more than chance would explain."""
    since, failed = runs["is_since"].to_numpy(bool), runs["failed"].to_numpy(bool)
    weights = 1 / runs["chance"].to_numpy()

    def rate(among: np.ndarray) -> float:
        return float(np.average(failed[among], weights=weights[among]))

    found, tested = [], 0
    for (field, value), places in _values(runs).items():
        within = np.zeros(len(runs), bool)
        within[places] = True
        own, others, earlier = since & within, since & ~within, ~since & within
        if own.sum() < FEWEST_RUNS:
            continue
        is_new = others.sum() < FEWEST_RUNS and earlier.sum() <= NEW_SHARE * (~since).sum()
        if (others := ~within if is_new else others).sum() < FEWEST_RUNS:
            continue
        tested += 1
        # A slice that always failed more explains nothing, unless there is more of it now.
        gain = rate(own) * within[since].mean() - (
            rate(earlier) * within[~since].mean() if earlier.any() else 0
        )
        whole = rate(since) - (rate(~since) if not since.all() else 0)
        if rate(own) > rate(others) and gain > whole * within[since].mean() * (not is_new):
            fails, share = failed[own].sum(), own.sum() / (own.sum() + others.sum())
            chance = float(betainc(fails, failed[others].sum() + 1, share))
            # A value that covers all of the rise says less than one that divides it.
            found.append(((is_new, chance), Slice(field, value, int(own.sum()), rate(own), rate(others))))
    clear = [one for one in found if one[0][1] * tested <= SLICE_LEVEL]
    return min(clear, key=lambda one: one[0])[1] if clear else None


def cause_behind(runs: pd.DataFrame) -> Behind | None:
    """The cause whose share of all runs grew most."""
    since, before = runs[runs["is_since"]], runs[~runs["is_since"]]
    now, then = (part["cause"][part["failed"]].value_counts() for part in (since, before))
    growth = now / len(since) - then.reindex(now.index, fill_value=0) / max(len(before), 1)
    if not (growth > 0).any():
        return None
    name = str(growth.idxmax())
    return Behind(name, int(now[name]), int(since["failed"].sum()))


def outbreaks(runs: pd.DataFrame) -> Iterator[Outbreak]:
    """The groups whose latest failures came too close together for the earlier days to have missed them by chance."""
    days, is_unsorted = runs["day"].to_numpy(), (runs["failed"] & ~runs["is_sorted"]).to_numpy(bool)
    for cause, found in runs.groupby("cause").indices.items():
        places = np.asarray(found)
        start = max(np.flatnonzero(np.diff(days[places]) > ABSENT_DAYS) + 1, default=0)
        first, failures = places[start], len(places) - start
        # Runs of one day share causes, so only earlier days show that a group was absent.
        gap = slice(places[start - 1] + 1 if start else 0, int(np.searchsorted(days, days[first])))
        without, since = len(days[gap]), len(runs) - first
        read = without * (1 - is_unsorted[gap].sum() / max(runs["failed"].iloc[gap].sum(), 1))
        if failures >= FEWEST_FAILURES and (since / (since + read)) ** (failures - 1) <= GROUP_LEVEL:
            row, last_day = runs.iloc[first], int(days[places[-1]])
            yield Outbreak(
                str(cause),
                row["transcript_id"],
                int(row["seq"]),
                last_day,
                int(failures),
                int(since),
                without,
            )


def _values(runs: pd.DataFrame) -> dict[tuple[str, str], list[int]]:
    places = defaultdict(list)
    for place, (run, model, metadata) in enumerate(runs[["run", "model", "metadata"]].to_numpy()):
        for field, value in (("run", run), ("model", model), *flattened(loads(metadata))):
            for one in value if isinstance(value, list) else [value]:
                if (
                    isinstance(one, str | int)
                    and len(text := one if isinstance(one, str) else dumps(one)) > 0
                ):
                    places[field, text].append(place)
    return {
        key: own for key, own in places.items() if len(own) >= FEWEST_RUNS and len(key[1]) <= LONGEST_VALUE
    }

"""Which fields of two runs' attempts are worth slicing by, and the parts that each one makes.

The 200 commonest fields are looked through, and the 100 commonest values of each. Ids and free text are left out, as
are fields that restate the score, and fields of the attempt whose values shifted between the runs.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from msgspec import Struct

from stepmark_analysis.paired_attempts import Mask, PairedAttempts
from stepmark_core.model.bins import Bin, binned, number_in
from stepmark_core.model.selection import NOT_RECORDED, Condition
from stepmark_core.stats.intervals import Floats
from stepmark_core.stats.paired import Change, holm
from stepmark_core.store.queries.selections import flattened
from stepmark_core.text import dumps, loads

FEWEST_TASKS = 5
MOST_FIELDS = 200
MOST_VALUES = 100
LONGEST_VALUE, MOST_WORDS = 60, 6
FEW_IDS = 10
"""A field that is named as an id but has no more values than this, such as a few tenants, is a category."""
SHIFT_LEVEL = 0.05
STEADY_SHARE = 0.75
"""A field belongs to the task if this share of the tasks keep one value of it."""
UNEXPLAINED_SHARE = 0.1
"""A field restates the score if it leaves no more than this share of the guesses wrong that are wrong without it."""

ID, FREE_TEXT, RESTATES = "an id", "free text", "restates the score"
SHIFTED = "its values shifted between the runs, so it describes the attempt and not the task"
SCATTERED = f"too few tasks have the same value in both runs ({FEWEST_TASKS} are needed)"
_ID_NAME = re.compile(r"(^|[\W_])(?i:u?u?ids?|guid|hash|sha\d*|idx|index|seed|no|number)$|[a-z]I[dD]s?$")

Values = tuple[str, ...]


class Part(Struct, frozen=True):
    value: str
    conditions: list[Condition]
    within: Mask


def fields(attempts: pd.DataFrame, paired: PairedAttempts) -> Iterator[tuple[str, list[Part] | str]]:
    """Each field that has more than one value, with its parts or the reason to leave it out."""
    outcomes = [attempts[name].to_numpy() for name in ("passed", "scored_pass")]
    for number, (field, codes, distinct) in enumerate(_columns(attempts)):
        if number == MOST_FIELDS:
            yield f"{field} and any rarer field", f"only the {MOST_FIELDS} commonest are looked through"
            return
        if len(distinct) > 1:
            yield field, _parts(field, codes, distinct, paired, outcomes)


def _columns(attempts: pd.DataFrame) -> Iterator[tuple[str, np.ndarray, list[Values]]]:
    """Each field's distinct values, and which of them each attempt has. The commonest fields come first."""
    for name in ("model", "format"):
        codes, names = pd.factorize(attempts[name].fillna(""))
        yield name, codes, [_texts(one) for one in names]
    rows, documents = pd.factorize(attempts["metadata"])
    found: dict[str, dict[int, Values]] = defaultdict(dict)
    for row, document in enumerate(documents):
        for field, value in flattened(loads(document)):
            found[field][row] = _texts(value)
    for field in sorted(found, key=lambda field: (-len(found[field]), field.count("."), field)):
        own, known = found[field], dict[Values, int]()
        codes = np.array([known.setdefault(own.get(row, ()), len(known)) for row in range(len(documents))])
        yield field, codes[rows], list(known)


def _texts(value: Any) -> Values:
    if type(value) is str:
        return (value,) if value else ()
    if type(value) is list:
        return tuple({one if type(one) is str else dumps(one): 0 for one in value if one not in (None, "")})
    return () if value is None else (str(value).lower().removesuffix(".0"),)


def _parts(
    field: str, codes: np.ndarray, distinct: list[Values], paired: PairedAttempts, outcomes: list[Floats]
) -> list[Part] | str:
    counts = Counter[str]()
    for values, count in zip(distinct, np.bincount(codes).tolist(), strict=True):
        for value in values:
            counts[value] += count
    if 2 * sum(n for value, n in counts.items() if _is_prose(value)) > counts.total():
        return FREE_TEXT
    bins = binned(counts)
    if len(counts) > FEW_IDS and (_ID_NAME.search(field) or _counts_up(counts, paired.tasks)):
        return ID
    holders: dict[Bin | str, list[int]] = defaultdict(list)
    for code, values in enumerate(distinct):
        for value in values or (NOT_RECORDED,):
            holders[bins.get(value, value)].append(code)
    if not bins and len(counts) > max(FEW_IDS, paired.tasks / 2):
        return FREE_TEXT if 2 * sum(" " in value for value in counts) > len(counts) else ID
    numbers = np.array([number_in(values[0]) if values else None for values in distinct], dtype=float)
    is_recorded = np.array(list(map(bool, distinct)))[codes]
    if any(_restates(codes, numbers[codes], is_recorded, bool(bins), one, paired) for one in outcomes):
        return RESTATES
    sizes = np.bincount(codes)
    return [
        Part(key.label, key.conditions(field), within)
        if isinstance(key, Bin)
        else Part(key, [Condition(field, "=", key)], within)
        for key in sorted(holders, key=lambda key: -sizes[holders[key]].sum())[:MOST_VALUES]
        for within in [np.isin(codes, holders[key])]
    ]


def has_shifted(parts: list[Part], paired: PairedAttempts) -> bool:
    """Whether the change itself moved attempts from part to part, as it does with their duration or how they ended.

    Such a part holds other kinds of attempt in each run, and its pass rate can fall though no task's does.
    """
    members = [part.within.astype(float) for part in parts]
    if np.any([paired.varies(one) for one in members], axis=0).mean() <= 1 - STEADY_SHARE:
        return False
    return any(holm([Change.of(paired.changes(one)).p_value() for one in members], SHIFT_LEVEL))


def _is_prose(value: str) -> bool:
    return len(value) > LONGEST_VALUE or value.count(" ") >= MOST_WORDS or value.startswith(("{", "["))


def _counts_up(counts: Counter[str], tasks: int) -> bool:
    """Whether it numbers the tasks, as a row number does."""
    if len(counts) < tasks or not all(value.isdecimal() and len(value) < 20 for value in counts):
        return False
    return max(map(int, counts)) - min(map(int, counts)) < 1.1 * len(counts)


def _restates(
    codes: np.ndarray,
    numbers: Floats,
    is_recorded: Mask,
    is_binned: bool,
    outcome: Floats,
    paired: PairedAttempts,
) -> bool:
    """Whether the field, where it is recorded, gives the outcome away, and changes when a task's outcome does.

    A field of the task, such as its difficulty, may predict the outcome as well, but it stays the same.
    """
    known = is_recorded & ~np.isnan(outcome)
    if not known.any() or not (flipped := paired.varies(np.nan_to_num(outcome))).any():
        return False
    if 2 * paired.varies(codes.astype(float))[flipped].sum() < flipped.sum():
        return False
    passed = outcome[known]
    if is_binned:
        # The best single threshold, which a bin's edge would miss.
        groups = np.unique(numbers[known], return_inverse=True)[1]
        passes, fails = np.bincount(groups, passed).cumsum(), np.bincount(groups, 1 - passed).cumsum()
        wrong = min((passes + fails[-1] - fails).min(), (fails + passes[-1] - passes).min())
    else:
        wrong = np.minimum(np.bincount(codes[known], passed), np.bincount(codes[known], 1 - passed)).sum()
    return bool(wrong <= UNEXPLAINED_SHARE * min(passed.sum(), (1 - passed).sum()))

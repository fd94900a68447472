"""The slices that moved between two runs. docs/methods.md gives its error rates.

A field matters if a slice's mean change differs from that of the other tasks, in a z-test. The field's smallest
p-value is multiplied by its number of tests, and must pass Holm's correction over all the fields at 2.5%. A slice
moved if its own paired test passes Holm's correction within the field at 5%, and it differs from the other tasks at
5%. So a change that is the same everywhere names no slice. A named slice's interval is not widened for the search.
"""

import math

import numpy as np
import pandas as pd
from msgspec import Struct
from msgspec.structs import replace

from stepmark_analysis.paired_attempts import PairedAttempts
from stepmark_analysis.slice_fields import FEWEST_TASKS, SCATTERED, SHIFTED, Part, fields, has_shifted
from stepmark_core.model.selection import NOT_RECORDED, Condition, Selection
from stepmark_core.stats.intervals import Figure, Floats
from stepmark_core.stats.paired import Change, holm, p_unlike, rate_difference

FIELD_LEVEL = 0.025
"""Half of the 5% of false discoveries goes to fields that do not matter, and half to still slices of those that do."""
SLICE_LEVEL = 0.05

Division = frozenset[bytes]
"""How a field divides the attempts. Fields that divide them alike make one test."""


class Slice(Struct, frozen=True, kw_only=True):
    field: str
    value: str
    conditions: list[str]
    """As `--where` takes them. Empty if it cannot name the field."""
    tasks: int
    a: float
    b: float
    """The two pass rates."""
    difference: Figure
    notable: bool = False
    """It moved, and unlike the other tasks, by more than looking at so many slices would explain."""

    def title(self) -> str:
        return f"{self.field}: {self.value}"

    def within(self, selection: Selection) -> Selection:
        return selection.with_part(map(Condition.parse, self.conditions))


class _Tested(Struct, frozen=True):
    slice: Slice
    p_moved: float
    p_unlike: float


def find_slices(attempts: pd.DataFrame) -> tuple[list[Slice], dict[str, str]]:
    """Every slice of attempts that each passed or failed, and the fields that were left out, with the reason.

    Fields are tested first and their slices second. One correction over all slices would find a large rise in one
    tier, and then miss the smaller fall in the other.
    """
    paired, passed = PairedAttempts(attempts), attempts["passed"].to_numpy()
    tested: list[tuple[Division, list[_Tested]]] = []
    left_out = {}
    for field, parts in fields(attempts, paired):
        if isinstance(parts, str):
            left_out[field] = parts
            continue
        own = [one for part in parts if (one := _test(field, part, paired, passed))]
        if all(one.slice.value == NOT_RECORDED for one in own):
            left_out[field] = SCATTERED
        elif has_shifted(parts, paired):
            left_out[field] = SHIFTED
        else:
            tested.append((frozenset(np.packbits(part.within).tobytes() for part in parts), own))
    p_fields = {division: _p_field(own) for division, own in tested}
    matters = dict(zip(p_fields, holm(list(p_fields.values()), FIELD_LEVEL), strict=True))
    slices = [
        replace(one.slice, notable=matters[division] and moved and one.p_unlike <= SLICE_LEVEL)
        for division, own in tested
        for one, moved in zip(own, holm([one.p_moved for one in own], SLICE_LEVEL), strict=True)
    ]
    return sorted(slices, key=lambda one: (not one.notable, one.difference.value, one.title())), left_out


def _p_field(slices: list[_Tested]) -> float:
    """Two slices that are each other's rest have the same p-value, and make one test."""
    p_values = [one.p_unlike for one in slices]
    return min(p_values) * (1 if len(slices) == 2 and math.isclose(*p_values) else len(slices))


def _test(field: str, part: Part, paired: PairedAttempts, passed: Floats) -> _Tested | None:
    before, after = paired.rates(passed, part.within)
    changes, others = after - before, paired.changes(passed, ~part.within)
    weights = paired.weights(part.within)
    if (
        len(changes) < FEWEST_TASKS
        or not len(others)
        or not (difference := rate_difference(changes, weights))
    ):
        return None
    found = Slice(
        field=field,
        value=part.value,
        conditions=[str(one) for one in part.conditions if one.is_writable],
        tasks=len(changes),
        a=float(np.average(before, weights=weights)),
        b=float(np.average(after, weights=weights)),
        difference=difference,
    )
    unlike = p_unlike(changes, others, weights, paired.weights(~part.within))
    return _Tested(found, Change.of(changes, weights).p_value(), unlike)

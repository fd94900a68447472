"""Which causes of failure grew between two runs, and which shrank."""

import numpy as np
import pandas as pd
from msgspec import Struct

from stepmark_analysis.paired_attempts import PairedAttempts
from stepmark_core.remedies import diagnose_first
from stepmark_core.stats.intervals import Figure
from stepmark_core.stats.paired import Change, holm, rate_difference
from stepmark_core.store.queries.results import UNEXPLAINED
from stepmark_core.text import plural

MOST_UNDIAGNOSED = 0.1
"""With more of its failures undiagnosed than this, a run would seem to have lost its causes."""
LEVEL = 0.05


class CauseChange(Struct, frozen=True, kw_only=True):
    name: str
    count_a: int
    count_b: int
    a: float
    b: float
    """The shares of all attempts that failed by it, so that one cause does not grow because another shrank."""
    difference: Figure
    notable: bool


def failure_causes(failures: pd.DataFrame) -> "pd.Series[str]":
    """Each failure's cause, which is missing if it is undiagnosed.

    The rules and a model name their causes differently, so only the commoner kind of diagnosis counts.
    """
    by_rules = failures["by_rules"]
    return failures["cause"].astype("str").fillna(UNEXPLAINED).where(by_rules == (by_rules.mean() > 0.5))


def cause_changes(attempts: pd.DataFrame) -> tuple[list[CauseChange], str]:
    """The causes, those that grew most first, and what a reader must know of them."""
    failures = attempts[attempts["passed"] == 0]
    causes = failure_causes(failures)
    undiagnosed = causes.isna().groupby(failures["is_b"]).agg(["sum", "mean"])
    counts = " and ".join(
        f"{plural(int(count), 'failure')} of {'B' if is_b else 'A'}"
        for is_b, count in undiagnosed["sum"].items()
        if count
    )
    if (undiagnosed["mean"] > MOST_UNDIAGNOSED).any():
        if failures["by_rules"].nunique() > 1:
            return (
                [],
                "Some failures were diagnosed by a model and some by rules. Diagnose both runs in one way.",
            )
        return (
            [],
            f"Causes are not compared, because there is no diagnosis of {counts}. {diagnose_first()}.",
        )
    paired, is_b = PairedAttempts(attempts), attempts["is_b"].to_numpy()
    codes, names = pd.factorize(causes.fillna(UNEXPLAINED).reindex(attempts.index), sort=True)
    rates = [paired.rates((codes == code).astype(float)) for code in range(len(names))]
    weights = paired.weights()
    moved = holm([Change.of(after - before, weights).p_value() for before, after in rates], LEVEL)
    found = [
        CauseChange(
            name=str(names[code]),
            count_a=int((codes[~is_b] == code).sum()),
            count_b=int((codes[is_b] == code).sum()),
            a=float(np.average(before, weights=weights)),
            b=float(np.average(after, weights=weights)),
            difference=difference,
            notable=moved[code],
        )
        for code, (before, after) in enumerate(rates)
        if (difference := rate_difference(after - before, weights))
    ]
    note = f"Not diagnosed, and counted as unexplained: {counts}." if counts else ""
    return sorted(found, key=lambda one: -one.difference.value), note

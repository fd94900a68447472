"""Telling from two runs alone that one ran only tasks that the other had failed.

docs/methods.md gives its error rates.

The shared tasks must have failed more often than the baseline's others, overall or by one cause, by enough to shift
the difference by 0.3 standard errors. They must also fit a plain way of choosing exactly, or have done so badly that
a random sample would only 1% of the time; or 10%, if they all failed or that luck could explain a rise.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from msgspec import Struct

from stepmark_analysis.paired_attempts import PairedAttempts
from stepmark_core.model.basis import Basis
from stepmark_core.stats.intervals import Z
from stepmark_core.stats.paired import Change

HARMLESS = 0.3
"""A bias of this many standard errors takes a one-sided error of 2.5% to just under 5%."""
SURE, SUSPECT = 0.01, 0.1
"""A sample of tasks this unlucky was chosen; or this unlucky, if they all failed or its luck could be all of a rise."""
DRAWS = 10_000
TRIALS_TRIED = 20


class Choice(Struct, frozen=True):
    used: "pd.Series[bool]"
    """The baseline's attempts that may have decided it."""
    cause: str | None = None


def losses(attempts: pd.DataFrame, basis: Basis) -> "pd.Series[float]":
    """How badly each attempt did, where 0 is a pass or the best score."""
    return attempts["score"].max() - attempts["score"] if basis.needs_threshold else 1 - attempts["passed"]


def reruns_among(rows: pd.DataFrame, basis: Basis) -> list[int]:
    """The `place` of each run whose tasks, or `cluster`s, seem chosen for failing in the nearest run that has more."""
    sizes = rows.groupby("place")["cluster"].nunique()
    if sizes.nunique() < 2:
        return []
    runs = dict(
        iter(rows[["cluster", "cause", "place", "serial"]].assign(loss=losses(rows, basis)).groupby("place"))
    )
    found: list[int] = []
    for place, size in zip(sizes.index, sizes, strict=True):
        larger = sizes.index[(sizes > size) & ~sizes.index.isin(found)]
        if not (nearest := [*larger[larger < place][-1:], *larger[larger > place][:1]]):
            continue
        base, own = runs[nearest[0]], runs[place]
        pair = pd.concat([base.assign(is_b=False), own.assign(is_b=True)])
        if own["cluster"].isin(base["cluster"]).all() and infer(pair.assign(place=pair["cluster"])):
            found.append(int(place))
    return found


def infer(attempts: pd.DataFrame) -> Choice | None:
    """`is_b` marks the rerun, and `loss` says how badly each attempt did. None if the tasks look like a fair sample."""
    known = attempts[attempts["loss"].notna()]
    base = known[~known["is_b"]]
    is_shared = base["place"].isin(attempts["place"][attempts["is_b"]])
    if is_shared.all() or not is_shared.any():
        return None
    paired, failed = PairedAttempts(known), base["loss"] > 0
    rule = next((one for one in _rules(base) if one[0] == {*base["place"][is_shared]}), None)
    all_failed = bool(failed[is_shared].all())
    # A run that stopped early skipped no task on its way, however hard the first tasks are.
    order = base["serial"].groupby(base["place"]).transform("min")
    is_on_offer = order.between(order[is_shared].min(), order[is_shared].max()) | (all_failed or bool(rule))
    causes = base["cause"][failed].dropna().unique()
    signs = {None: known["loss"]} | {name: known["loss"].gt(0) & known["cause"].eq(name) for name in causes}
    for name, values in signs.items():
        by_task = values[base.index][is_on_offer].astype(float).groupby(base["place"]).mean()
        own = by_task[base["place"][is_shared].unique()]
        before, after = paired.rates(np.asarray(values, dtype=float))
        if not len(before):
            return None
        # Luck can have added no more than this, since tasks that failed are no easier than the rest.
        luck = own.mean() - by_task.mean()
        gain, error = Change.in_scores(after, before).padded()
        # Luck only flatters, so a fall is one however the tasks were chosen.
        if not rule and name is None and gain < -Z * error:
            return None
        if luck <= HARMLESS * error:
            continue
        chance = _chance(by_task, own) * (1 if name is None else len(causes))
        is_suspect = all_failed or gain - luck <= Z * error < gain
        if rule or chance <= SURE or (chance <= SUSPECT and is_suspect):
            return rule[1] if rule else Choice(is_shared, name)
    return None


def _rules(base: pd.DataFrame) -> Iterator[tuple[set[int], Choice]]:
    """The tasks that each plain way of choosing gives: one trial's failures, any failure, and any of one cause.

    Whether a task has a failure is settled at its first, so the trials after that are as good as new ones.
    """
    tasks, failed = base["place"], base["loss"] > 0
    turn = tasks.groupby(tasks).cumcount()
    for number in range(min(int(turn.max()) + 1, TRIALS_TRIED)):
        yield {*tasks[failed & (turn == number)]}, Choice(turn == number)
    for name in (None, *base["cause"][failed].dropna().unique()):
        hit = failed if name is None else failed & base["cause"].eq(name)
        yield {*tasks[hit]}, Choice(hit.groupby(tasks).cumsum() == hit, name)


def _chance(every: "pd.Series[float]", own: "pd.Series[float]") -> float:
    """That so many tasks, drawn at random, would have done this badly."""
    step = (every.max() - every.min()) / 100
    values, counts = np.unique((every / step).round(), return_counts=True)
    drawn = np.random.default_rng(0).multivariate_hypergeometric(counts, len(own), DRAWS)
    return float((drawn @ values >= (own / step).round().sum()).mean())

"""How often the agent passed, on one basis."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from msgspec import Struct

from stepmark_core.model.basis import Basis
from stepmark_core.model.selection import Selection
from stepmark_core.stats.corrected_rate import audit_groups, corrected_rate
from stepmark_core.stats.intervals import Figure, by_cluster, clustered_mean, clustered_rate, proportion
from stepmark_core.store import Store, remembered
from stepmark_core.store.queries import summaries
from stepmark_core.store.queries.splits import Grouping
from stepmark_core.store.queries.terms import UNGRADED

WEIGHED = "A monitor sampled the transcripts unevenly, so each counts for as many as it was drawn from."


class Rate(Struct, frozen=True, kw_only=True):
    basis: Basis
    attempts: int
    passes: int
    decided: int
    """The attempts that passed or failed."""
    no_result: int
    """The attempts that neither the pass rate nor, in its place, the mean score speaks for."""
    pass_rate: Figure | None
    """An estimate's n counts its labels."""
    mean_score: Figure | None
    """Given where the scores decide, and say more than a pass or a fail does."""
    is_weighed: bool = False
    """A monitor drew its verdicts unevenly, so the rate is not the plain share of passes."""


@remembered
def rate(store: Store, selection: Selection, basis: Basis) -> Rate:
    return _rate(summaries.results(store, selection, basis), basis)


@remembered
def split(
    store: Store, selection: Selection, basis: Basis, by: Grouping, parts: Sequence[str | None]
) -> list[Rate]:
    """The rate of each of these parts, where None is "not recorded"."""
    rows = summaries.results(store, selection, basis, by=by)
    places = rows.groupby(rows["part"].astype("str").fillna("")).indices
    rows = rows.drop(columns="part")
    return [_rate(rows.iloc[np.asarray(places.get(part or "", []), dtype=int)], basis) for part in parts]


def sample(rows: pd.DataFrame) -> pd.DataFrame:
    """Outcomes as a correction takes them. A row stands for `n` attempts, or else for one."""
    group = audit_groups(rows["side"], rows["side"] == UNGRADED, rows["stratum"], rows["label"])
    return pd.DataFrame(
        {"group": group, "cluster": rows["cluster"], "n": rows.get("n", 1), "label": rows["label"]}
    )


def estimate(rows: pd.DataFrame) -> Figure | None:
    if rows["label"].isna().all():
        return None
    own = sample(rows)
    return corrected_rate(own["group"], own["cluster"], own["n"], own["label"]).rate


def _rate(rows: pd.DataFrame, basis: Basis) -> Rate:
    tasks = by_cluster(
        rows[["passes", "decided", "score_sum", "scored", "n", "partial", "unmarked"]], rows["cluster"]
    )
    passes, decided, _, scored, attempts, partial, unmarked = map(int, tasks.sum(axis=0))
    figure, counted = (None, scored) if unmarked else (clustered_rate(tasks[:, :2]), decided)
    if is_weighed := rows["weight"][rows["decided"] > 0].nunique() > 1:
        figure = _weighed(rows)
    if basis.is_estimate:
        figure = estimate(rows)
        counted = attempts if figure else 0
    has_mean = basis.kind == "score" and (partial or basis.needs_threshold)
    return Rate(
        basis=basis,
        attempts=attempts,
        passes=passes,
        decided=decided,
        no_result=attempts - counted,
        pass_rate=figure,
        mean_score=clustered_mean(tasks[:, 2], tasks[:, 3]) if has_mean else None,
        is_weighed=is_weighed,
    )


def _weighed(rows: pd.DataFrame) -> Figure | None:
    times = np.r_[rows["passes"], rows["decided"] - rows["passes"]]
    clusters, weights = (np.tile(rows[name], 2).repeat(times) for name in ("cluster", "weight"))
    return proportion(np.repeat([1, 0], len(rows)).repeat(times), clusters, weights)

"""How far two sets of answers agree: the confusion matrix, Cohen's kappa and Krippendorff's alpha."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

from stepmark_calibration.labels.reference import answered
from stepmark_core.stats.intervals import Figure, Floats, by_cluster, proportion, resample, wilson

Flags = NDArray[np.bool_]

PASS_FAIL = ["pass", "fail"]
WINNERS = ["a", "b", "tie"]


class Agreement(Struct, frozen=True, kw_only=True):
    n: int
    """Items with both an answer and a reference label."""
    tasks: int
    classes: list[str]
    confusion: list[list[int]]
    """A row for each class of label, a column for each class of verdict. A pair counts once for each order."""
    accuracy: Figure | None
    kappa: Figure | None
    pass_recall: Figure | None
    fail_recall: Figure | None
    """Failures caught."""
    false_alarms: Figure | None
    """The share of fail verdicts that reviewers passed."""


def measure(compared: pd.DataFrame, classes: list[str]) -> Agreement:
    """Unknown is left out, except from the accuracy on pairs, where it is wrong."""
    both = answered(compared)
    counted = compared[compared["verdict"].notna()] if classes == WINNERS else both
    cells = cell_counts(both["label"], both["verdict"], classes)
    label, verdict, clusters, weights = (
        both[name].to_numpy() for name in ("label", "verdict", "cluster", "weight")
    )
    agree = label == verdict

    def share(hits: Flags, among: Flags, heaviest: float = 0) -> Figure | None:
        return _share(hits[among], clusters[among], weights[among], heaviest)

    # Among the transcripts that were least likely to be drawn, there may be failures that the sample missed.
    heaviest = weights.max(initial=0)
    return Agreement(
        n=counted["item"].nunique(),
        tasks=counted["cluster"].nunique(),
        classes=classes,
        confusion=cells.sum(axis=0).reshape(len(classes), len(classes)).astype(int).tolist(),
        accuracy=_share(counted["label"] == counted["verdict"], counted["cluster"], counted["weight"]),
        kappa=kappa(cells, clusters, weights, size=len(classes), quadratic=is_scale(classes)),
        pass_recall=share(agree, label == "pass", heaviest),
        fail_recall=share(agree, label == "fail", heaviest),
        false_alarms=share(~agree, verdict == "fail"),
    )


def _share(hits: ArrayLike, clusters: ArrayLike, weights: ArrayLike, heaviest: float = 0) -> Figure | None:
    """One task cannot be resampled, and says no more of other tasks than one item would."""
    figure = proportion(hits, clusters, weights, heaviest)
    if figure and len(np.unique(clusters)) == 1:
        low, high = wilson(figure.value, 1)
        return Figure(figure.value, min(low, figure.value), max(high, figure.value), figure.n)
    return figure


def is_scale(classes: list[str]) -> bool:
    return classes not in (PASS_FAIL, WINNERS)


def among_reviewers(labels: pd.DataFrame, classes: list[str]) -> Figure | None:
    """Alpha among people. An adjudicated label is no independent opinion, and a model's is no ceiling."""
    people = labels[(labels["kind"] == "human") & labels["label"].isin(classes)]
    items, names = pd.factorize(people["item"])
    answers = np.zeros((len(names), len(classes)))
    np.add.at(answers, (items, pd.Index(classes).get_indexer(pd.Index(people["label"]))), 1)
    firsts = people.drop_duplicates("item")
    return alpha(answers, firsts["cluster"], firsts["weight"], ordinal=is_scale(classes))


def first_bad_step(reference: pd.DataFrame, verdicts: pd.DataFrame) -> Figure | None:
    """How often the first step that a grader fails is the first that reviewers did, where it graded that step."""
    marked = reference[reference["label"] == "fail"].sort_values("step").drop_duplicates("transcript_id")
    marked = marked[marked["item"].isin(verdicts["item"][verdicts["verdict"].notna()])]
    found = verdicts[verdicts["verdict"] == "fail"].sort_values("step").drop_duplicates("transcript_id")
    return proportion(marked["item"].isin(found["item"]), marked["cluster"], marked["weight"])


def paired_difference(
    before: ArrayLike, after: ArrayLike, clusters: ArrayLike, weights: ArrayLike = 1
) -> Figure | None:
    """The change in the share of the same items that are right."""
    change = np.asarray(after, dtype=float) - np.asarray(before, dtype=float)

    def statistic(totals: Floats) -> Floats:
        table = totals.reshape(-1, 2)
        return np.asarray(table[:, 0] / table[:, 1])

    rows = np.column_stack([change, np.ones_like(change)])
    return _figure(rows, clusters, weights, statistic, prior=np.array([[-1.0, 1], [1, 1]]))


def cell_counts(reference: ArrayLike, graded: ArrayLike, classes: Sequence[str]) -> Floats:
    """A row an item, with a 1 in its cell of the flattened confusion matrix (reference by grader)."""
    place = {name: index for index, name in enumerate(classes)}
    cells = [
        place[a] * len(classes) + place[b] for a, b in zip(*map(np.asarray, (reference, graded)), strict=True)
    ]
    return np.eye(len(classes) ** 2)[cells]


def kappa(
    cells: Floats, clusters: ArrayLike, weights: ArrayLike = 1, *, size: int, quadratic: bool
) -> Figure | None:
    """Cohen's kappa. None when both sides give one and the same answer throughout, which leaves it undefined."""
    ranks = np.arange(size)
    distance = np.subtract.outer(ranks, ranks) ** 2 if quadratic else 1 - np.eye(size)
    return _figure(cells, clusters, weights, lambda totals: _kappas(totals, distance), prior=np.eye(size**2))


def kappa_difference(
    labels: ArrayLike, before: ArrayLike, after: ArrayLike, clusters: ArrayLike, weights: ArrayLike = 1
) -> Figure | None:
    """The change in kappa between two sets of pass/fail verdicts on the same items."""
    distance = 1 - np.eye(2)

    def statistic(totals: Floats) -> Floats:
        table = totals.reshape(-1, 8)
        return _kappas(table[:, 4:], distance) - _kappas(table[:, :4], distance)

    rows = np.hstack([cell_counts(labels, graded, PASS_FAIL) for graded in (before, after)])
    # An item of each label that was fixed, and one that was broken.
    prior = np.hstack([np.eye(4), np.eye(4)[[1, 0, 3, 2]]])
    return _figure(rows, clusters, weights, statistic, prior=prior)


def _kappas(totals: Floats, distance: Floats) -> Floats:
    table = totals.reshape(-1, *distance.shape)
    chance = table.sum(2)[:, :, None] * table.sum(1)[:, None, :] / table.sum((1, 2), keepdims=True)
    return np.asarray(1 - (table * distance).sum((1, 2)) / (chance * distance).sum((1, 2)))


def alpha(answers: Floats, clusters: ArrayLike, weights: ArrayLike = 1, *, ordinal: bool) -> Figure | None:
    """Krippendorff's alpha, from a row an item that counts the reviewers who gave each answer."""
    shared = answers.sum(axis=1) > 1
    answers, size = answers[shared], answers.shape[1]
    pairs = answers[:, :, None] * (answers[:, None, :] - np.eye(size))
    coincidences = (pairs / (answers.sum(axis=1) - 1)[:, None, None]).reshape(len(answers), size**2)

    def statistic(totals: Floats) -> Floats:
        table = totals.reshape(-1, size, size)
        margin = table.sum(2)
        middle = margin.cumsum(1) - margin / 2
        distance = (middle[:, :, None] - middle[:, None, :]) ** 2 if ordinal else 1 - np.eye(size)
        chance = margin[:, :, None] * margin[:, None, :] / (margin.sum(1) - 1)[:, None, None]
        return np.asarray(1 - (table * distance).sum((1, 2)) / (chance * distance).sum((1, 2)))

    cells = np.eye(size**2).reshape(-1, size, size)
    prior = (cells + cells.transpose(0, 2, 1)).reshape(-1, size**2)
    weights = np.broadcast_to(weights, shared.shape)[shared]
    return _figure(coincidences, np.asarray(clusters)[shared], weights, statistic, prior=prior)


def _figure(
    rows: Floats,
    clusters: ArrayLike,
    weights: ArrayLike,
    statistic: Callable[[Floats], Floats],
    *,
    prior: Floats,
) -> Figure | None:
    if not len(rows):
        return None
    weight = np.asarray(weights, dtype=float).reshape(-1, 1)
    rows, prior = rows * weight, prior * weight.max()
    with np.errstate(all="ignore"):
        value = float(statistic(rows.sum(axis=0))[0])
    spread = resample(by_cluster(rows, clusters), statistic, prior=prior) if np.isfinite(value) else None
    if spread is None:
        return None
    low, high = min(spread[0], value), max(spread[1], value)
    return Figure(value, low, high, len(rows)) if low < high else None

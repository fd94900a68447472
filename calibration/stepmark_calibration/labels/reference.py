"""The reference: the one answer that reviewers' labels give each item, and how the item was picked."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from stepmark_core.model.criterion import SUCCESS_CRITERION, Criterion, Rubric, Targets
from stepmark_core.model.selection import EVERYTHING, Selection
from stepmark_core.parallel import batched
from stepmark_core.store import Store
from stepmark_core.store.queries import labelled_items, rubrics, runs, transcripts
from stepmark_core.text import digest

Against = Literal["labels", "score"]
Counting = Callable[[Store, Sequence[str], str, Selection], pd.DataFrame]

UNTARGETED = ("audit", "import", "list")
"""The ways of picking an item that do not look at its verdicts."""
READ_TOGETHER = 200_000
"""Criteria times transcripts. A tally can have a row for each."""


class _ByCriterion:
    def __init__(self, rows: pd.DataFrame) -> None:
        self._places, self._rows = rows.groupby("criterion").indices, rows.drop(columns="criterion")

    def __getitem__(self, criterion: str) -> pd.DataFrame:
        return self._rows.iloc[np.asarray(self._places.get(criterion, []), int)].reset_index(drop=True)


class Together:
    """What is read for several criteria at once, since planning a query can take longer than running it."""

    def __init__(self, store: Store, criteria: Sequence[str], selection: Selection) -> None:
        self._store, self._criteria, self._selection = store, criteria, selection
        self._counts: dict[tuple[Counting, str], _ByCriterion] = {}

    @cached_property
    def wordings(self) -> dict[str, Criterion]:
        return rubrics.criteria(self._store)

    @cached_property
    def rubrics(self) -> list[Rubric]:
        return list(rubrics.load(self._store).values())

    @cached_property
    def runs(self) -> list[str]:
        return runs.names(self._store, self._selection)

    @cached_property
    def labels(self) -> _ByCriterion:
        return _ByCriterion(labelled_items.labels(self._store, self._criteria, self._selection))

    @cached_property
    def strata(self) -> _ByCriterion:
        return _ByCriterion(labelled_items.labelled_strata(self._store, self._criteria, self._selection))

    @cached_property
    def verdicts(self) -> _ByCriterion:
        return _ByCriterion(labelled_items.verdicts(self._store, self._criteria, self._selection))

    def counts(self, count: Counting, grader: str) -> _ByCriterion:
        if (count, grader) not in self._counts:
            self._counts[count, grader] = _ByCriterion(
                count(self._store, self._criteria, grader, self._selection)
            )
        return self._counts[count, grader]


class LabelledItems:
    """The labelled items of one criterion, each part read when it is first needed."""

    against: Against = "labels"

    def __init__(
        self,
        store: Store,
        criterion: str,
        selection: Selection = EVERYTHING,
        together: Together | None = None,
    ) -> None:
        """`together` has this selection, and this criterion among its own."""
        self.store, self.criterion, self.selection = store, criterion, selection
        self.together = together or Together(store, [criterion], selection)

    @cached_property
    def wording(self) -> Criterion | None:
        return self.together.wordings.get(self.criterion)

    @cached_property
    def saved_versions(self) -> dict[str, bool]:
        return rubrics.saved_versions(self.store, self.criterion)

    @cached_property
    def runs(self) -> list[str]:
        return self.together.runs

    @cached_property
    def targets(self) -> Targets:
        holders = [
            rubric
            for rubric in self.together.rubrics
            if any(criterion.id == self.criterion for criterion in rubric.criteria)
        ]
        # A rubric that holds the current wording and sets its own targets comes first.
        holders.sort(key=lambda rubric: (self.wording not in rubric.criteria, rubric.targets == Targets()))
        return holders[0].targets if holders else Targets()

    @cached_property
    def reached(self) -> dict[str, tuple[str, int]]:
        return labelled_items.reached(self.store, self.criterion, self.selection)

    @cached_property
    def labels(self) -> pd.DataFrame:
        """Every current label. `audited` items may feed an estimate, and `targeted` ones never do."""
        labels = self.together.labels[self.criterion]
        audited = labels["audited"] | (labels["transcript_id"].isin(self.reached) & labels["other_id"].isna())
        targeted = ~audited & ~labels["first_picked"].isin(UNTARGETED)
        if targeted.any():
            targeted &= ~labels["run"].isin(
                labelled_items.census_runs(self.store, self.criterion, self.selection)
            )
        labels = labels.assign(audited=audited, targeted=targeted)
        return labels.assign(weight=self._weights(labels))

    def _weights(self, labels: pd.DataFrame) -> "pd.Series[float]":
        """How much each label counts: in inverse proportion to its chance of being drawn, and 1 on average.

        The chance is the share of its stratum that is labelled, so that an unfinished audit is weighted rightly too.
        """
        is_fair = ~labels["targeted"] & labels["other_id"].isna()
        drawn = self.together.strata[self.criterion].set_index("transcript_id")
        drawn = drawn[drawn.index.isin(labels["transcript_id"][is_fair & labels["settled"]])]
        weights = drawn["size"] / drawn.groupby("stratum")["size"].transform("size")
        weights /= weights.mean()
        return labels["transcript_id"].map(weights.round(9)).astype(float).where(is_fair).fillna(1.0)

    @cached_property
    def reference(self) -> pd.DataFrame:
        return self.labels[self.labels["settled"]]

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        return self.together.verdicts[self.criterion]

    def compared(self, grader: str, version: str | None = None) -> pd.DataFrame:
        """A grader's verdicts beside the reference, unknown and unscored ones included."""
        verdicts = self.verdicts
        wording = verdicts["current"] if version is None else verdicts["version"] == version
        own = verdicts[(verdicts["grader"] == grader) & wording]
        return own.drop(columns=["transcript_id", "step"]).merge(self.reference, on="item")


class ScoredItems(LabelledItems):
    """Recorded scores, standing in for labels on the outcome."""

    against = "score"

    @cached_property
    def labels(self) -> pd.DataFrame:
        return labelled_items.scores(self.store, self.selection)

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        found = labelled_items.verdicts(self.store, [self.criterion], self.selection, scored=True)
        return found.drop(columns="criterion")


def reference_for(
    store: Store,
    criterion: str,
    selection: Selection,
    against: Against | None = None,
    together: Together | None = None,
) -> LabelledItems:
    """Unless told which: the labels, or on task success, the recorded scores until there is a label."""
    labelled, scored = (kind(store, criterion, selection, together) for kind in (LabelledItems, ScoredItems))
    if (
        against is None
        and criterion == SUCCESS_CRITERION
        and labelled.labels["deferred"].all()
        and not scored.labels.empty
    ):
        return scored
    return scored if against == "score" else labelled


def references(
    store: Store, criteria: Sequence[str], selection: Selection, against: Against | None
) -> Iterator[LabelledItems]:
    """The `reference_for` each criterion."""
    for some in batched(criteria, READ_TOGETHER // max(transcripts.count(store), 1)):
        together = Together(store, some, selection)
        yield from (reference_for(store, one, selection, against, together) for one in some)


def item_names(rows: pd.DataFrame) -> list[str]:
    steps = zip(rows["name"], rows["step"], strict=True)
    return sorted(name if pd.isna(step) else f"{name} step {step}" for name, step in steps)


def answered(frame: pd.DataFrame, column: str = "verdict") -> pd.DataFrame:
    return frame[frame[column].notna() & (frame[column] != "unknown")]


def is_dev(task: str) -> bool:
    """Tune a rubric on dev tasks only. The others are held back, to judge it."""
    return bool(int(digest("split", task), 16) % 2)


def in_dev(labels: pd.DataFrame) -> "pd.Series[bool]":
    return labels["task_key"].map(is_dev).astype(bool)

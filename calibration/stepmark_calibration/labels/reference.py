"""The reference: the one answer that reviewers' labels give each item, and how the item was picked."""

from functools import cached_property

import pandas as pd

from stepmark_core.model.criterion import Criterion
from stepmark_core.model.targets import Targets
from stepmark_core.store import Store
from stepmark_core.store.queries import rubrics, verdict_counts

UNTARGETED = ("audit", "import", "list")
"""The ways of picking an item that do not look at its verdicts."""

_STANDING = {"adjudicated": 0, "human": 1, "model-labelled": 2}


class Evidence:
    """The labelled items of one criterion, each part read when it is first needed."""

    def __init__(self, store: Store, criterion: str, run: str | None = None) -> None:
        self.store, self.criterion, self.run = store, criterion, run

    @cached_property
    def wording(self) -> Criterion | None:
        return rubrics.criteria(self.store).get(self.criterion)

    @cached_property
    def targets(self) -> Targets:
        holders = [
            rubric
            for rubric in rubrics.load(self.store).values()
            if any(criterion.id == self.criterion for criterion in rubric.criteria)
        ]
        # A rubric that holds the current wording and sets its own targets comes first.
        holders.sort(key=lambda rubric: (self.wording not in rubric.criteria, rubric.targets == Targets()))
        return holders[0].targets if holders else Targets()

    @cached_property
    def reached(self) -> dict[str, tuple[str, int]]:
        """Each transcript that a drawn audit has got to, with that audit's id and the size of its population.

        An audit skips what its reviewer has already labelled in another queue. Leaving those out would
        drop the grader's likeliest mistakes, so they count once the audit has gone past them.
        """
        reached: dict[str, tuple[str, int]] = {}
        for audit in verdict_counts.drawn_samples(self.store, self.criterion):
            sample, answered = audit["sample"], set(audit["answered"])
            last = max((place for place, id_ in enumerate(sample, 1) if id_ in answered), default=0)
            passed = sample if audit["complete"] else sample[:last]
            reached |= dict.fromkeys(passed, (audit["audit_id"], audit["drawn_from"]))
        return reached

    @cached_property
    def labels(self) -> pd.DataFrame:
        """Every current label. `audited` items may feed an estimate, and `targeted` ones never do."""
        labels = verdict_counts.labels(self.store, self.criterion)
        audited = labels["audited"] | (labels["transcript_id"].isin(self.reached) & labels["other_id"].isna())
        targeted = ~audited & ~labels["first_picked"].isin(UNTARGETED)
        if targeted.any():
            targeted &= ~labels["run"].isin(verdict_counts.census_runs(self.store, self.criterion))
        labels = labels.assign(audited=audited, targeted=targeted)
        return labels if self.run is None else labels[labels["run"] == self.run]

    @cached_property
    def reference(self) -> pd.DataFrame:
        labels = self.labels
        if self.wording:
            labels = labels[labels["label"].isin(self.wording.answers)]
        return settle(labels)

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        return verdict_counts.labelled_verdicts(self.store, self.criterion, run=self.run)

    def compared(self, grader: str, version: str | None = None) -> pd.DataFrame:
        """A grader's verdicts beside the reference, unknown and unscored ones included."""
        verdicts = self.verdicts
        wording = verdicts["current"] if version is None else verdicts["version"] == version
        own = verdicts[(verdicts["grader"] == grader) & wording]
        return own.drop(columns=["transcript_id", "step"]).merge(self.reference, on="item")


def answered(frame: pd.DataFrame, column: str = "verdict") -> pd.DataFrame:
    return frame[frame[column].notna() & (frame[column] != "unknown")]


def settle(labels: pd.DataFrame) -> pd.DataFrame:
    """A label for each item: the latest adjudicated one, else people's majority, else models'.

    A tie waits for adjudication, and is left out. So is an item whose best answer is unknown.
    """
    labels = answered(_deciding(labels), "label")
    votes = labels.groupby(["item", "label"])["item"].transform("size")
    leading = labels[votes == votes.groupby(labels["item"]).transform("max")]
    leading = leading[leading.groupby("item")["label"].transform("nunique") == 1]
    leading = leading.assign(blind=leading["blind"].fillna(False).groupby(leading["item"]).transform("all"))
    # Of the labels that agree, keep one with a note.
    return leading.sort_values("note", na_position="last", kind="stable").drop_duplicates("item").sort_index()


def in_conflict(labels: pd.DataFrame) -> pd.DataFrame:
    """The labels of items that reviewers answered differently and nobody has adjudicated."""
    labels = answered(_deciding(labels), "label")
    return labels[labels.groupby("item")["label"].transform("nunique") > 1]


def _deciding(labels: pd.DataFrame) -> pd.DataFrame:
    labels = labels[labels["label"].notna()]
    standing = labels["kind"].map(_STANDING)
    labels = labels[standing == standing.groupby(labels["item"]).transform("min")]
    return labels[(labels["kind"] != "adjudicated") | ~labels.duplicated("item", keep="last")]

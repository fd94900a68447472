"""Trying a wording on the dev labels. The held-back ones stay unseen, to judge the wording that is chosen."""

import pandas as pd
from msgspec import Struct

from stepmark_calibration.labels.reference import Evidence, answered
from stepmark_calibration.labels.splits import split_of
from stepmark_core.model.criterion import Criterion
from stepmark_core.stats.intervals import Figure, proportion
from stepmark_core.store import Store


class Trial(Struct, frozen=True):
    criterion: str
    agreement: Figure | None
    before: Figure | None
    """With the wording that is in force, where that is another."""
    disagreements: pd.DataFrame


def dev_transcripts(store: Store, criteria: list[Criterion]) -> list[str]:
    rows = (
        _dev(Evidence(store, criterion.id).reference) for criterion in criteria if criterion.level != "pair"
    )
    return sorted({id_ for labelled in rows for id_ in labelled["transcript_id"]})


def trial(store: Store, criterion: Criterion, grader: str) -> Trial:
    known = Evidence(store, criterion.id)
    tried = answered(_dev(known.compared(grader, criterion.version)))
    is_new = known.wording is not None and known.wording.version != criterion.version
    before = _agreement(answered(_dev(known.compared(grader)))) if is_new else None
    return Trial(criterion.id, _agreement(tried), before, tried[tried["verdict"] != tried["label"]])


def _dev(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows[rows["run"].notna()]
    tasks = (task if isinstance(task, str) else None for task in rows["task"])
    return rows.loc[
        [split_of(task, id_) == "dev" for task, id_ in zip(tasks, rows["transcript_id"], strict=True)]
    ]


def _agreement(rows: pd.DataFrame) -> Figure | None:
    return proportion(rows["verdict"] == rows["label"], rows["cluster"]) if len(rows) else None

"""Trying a wording on the dev labels. The held-back ones stay unseen, to judge the wording that is chosen."""

import pandas as pd
from msgspec import Struct

from stepmark_calibration.labels.reference import LabelledItems, answered, in_dev
from stepmark_core.model.criterion import Criterion
from stepmark_core.stats.intervals import Figure, proportion
from stepmark_core.store import Store


class DraftAgreement(Struct, frozen=True):
    criterion: str
    agreement: Figure | None
    before: Figure | None
    """With the wording that is in force, where that is another."""
    disagreements: pd.DataFrame


def dev_transcripts(store: Store, criteria: list[Criterion]) -> list[str]:
    rows = (
        _dev(LabelledItems(store, criterion.id).reference)
        for criterion in criteria
        if criterion.level != "pair"
    )
    return sorted({id_ for labelled in rows for id_ in labelled["transcript_id"]})


def draft_agreement(store: Store, criterion: Criterion, grader: str) -> DraftAgreement:
    known = LabelledItems(store, criterion.id)
    tried = answered(_dev(known.compared(grader, criterion.version)))
    is_new = known.wording is not None and known.wording.version != criterion.version
    before = _agreement(answered(_dev(known.compared(grader)))) if is_new else None
    return DraftAgreement(criterion.id, _agreement(tried), before, tried[tried["verdict"] != tried["label"]])


def _dev(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["run"].notna() & in_dev(rows)]


def _agreement(rows: pd.DataFrame) -> Figure | None:
    return proportion(rows["verdict"] == rows["label"], rows["cluster"]) if len(rows) else None

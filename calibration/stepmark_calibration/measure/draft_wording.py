"""Trying a wording on the dev labels. The held-back ones stay unseen, to judge the wording that is chosen."""

from collections.abc import Sequence

import pandas as pd
from msgspec import Struct

from stepmark_calibration.labels.reference import LabelledItems, answered, in_dev
from stepmark_calibration.measure import agreement
from stepmark_calibration.measure.agreement import Agreement
from stepmark_calibration.measure.disagreements import Disagreement, beside_labels, mistaken
from stepmark_core.model.criterion import Criterion
from stepmark_core.store import Store


class DraftAgreement(Struct, frozen=True, kw_only=True):
    criterion: str
    grader: str
    tried: Agreement
    saved: Agreement | None
    """The wording that is in force, where that is another, on those of the same items that it has answered."""
    unanswered: int
    disagreements: list[Disagreement]


def dev_transcripts(store: Store, criteria: Sequence[Criterion]) -> list[str]:
    rows = (dev(LabelledItems(store, criterion.id).reference) for criterion in criteria)
    return sorted({id_ for labelled in rows for id_ in labelled["transcript_id"]})


def draft_agreement(store: Store, criterion: Criterion, grader: str) -> DraftAgreement:
    known, classes = LabelledItems(store, criterion.id), list(criterion.answers[:-1])

    def compared(version: str | None) -> pd.DataFrame:
        rows = dev(known.compared(grader, version))
        return rows[
            rows["label"].isin(classes) & (rows["verdict"].isna() | rows["verdict"].isin(criterion.answers))
        ]

    tried, saved = compared(criterion.version), compared(None)
    saved = answered(saved[saved["item"].isin(tried["item"])])
    is_new = known.wording is not None and known.wording.version != criterion.version
    return DraftAgreement(
        criterion=criterion.id,
        grader=grader,
        tried=agreement.measure(tried, classes),
        saved=agreement.measure(saved, classes) if is_new and len(saved) else None,
        unanswered=len(tried) - len(answered(tried)),
        disagreements=beside_labels(mistaken(tried)),
    )


def dev(rows: pd.DataFrame) -> pd.DataFrame:
    """Those whose transcript is here, and so can be read."""
    return rows[rows["run"].notna() & in_dev(rows)]

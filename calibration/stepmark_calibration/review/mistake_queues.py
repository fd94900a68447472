"""Queues that find a grader's mistakes quickly. They are not random, so their labels never feed an estimate."""

from collections.abc import Sequence

from stepmark_calibration.measure.confidence import accept_threshold
from stepmark_core.model.selection import EVERYTHING, Selection
from stepmark_core.model.verdict import SURE_CONFIDENCE
from stepmark_core.store import Store
from stepmark_core.store.queries import verdict_counts

QUEUES = {
    "unknown": "Unknown",
    "low_confidence": "Low confidence",
    "split_panel": "Split panel",
    "against_score": "Grader against recorded score",
}
"""Titles by name. A label records its queue's name as `picked`."""


def transcript_ids(
    store: Store, queue: str, criteria: Sequence[str], selection: Selection = EVERYTHING
) -> list[str]:
    """A queue's transcripts, the most doubtful first. Self-review puts nothing in any of them."""
    if queue == "low_confidence":
        return _low_confidence(store, criteria, selection)
    return verdict_counts.suspects(store, criteria, selection, kind=queue)


def _low_confidence(store: Store, criteria: Sequence[str], selection: Selection) -> list[str]:
    rows = []
    for grading in verdict_counts.gradings(store):
        criterion, grader = grading.criterion, grading.grader
        if criterion in criteria and not grading.self_review:
            threshold = accept_threshold(store, criterion, grader)
            below = SURE_CONFIDENCE if threshold is None else threshold
            rows += verdict_counts.unsure(store, criterion, grader, selection, below=below)
    return list(dict.fromkeys(id_ for _, id_ in sorted(rows)))

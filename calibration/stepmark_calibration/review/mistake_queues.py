"""Queues that find a grader's mistakes quickly. They are not random, so their labels never feed an estimate."""

from collections.abc import Sequence

from stepmark_calibration.measure.confidence import accept_threshold
from stepmark_core.errors import UsageError
from stepmark_core.model.verdict import SURE_CONFIDENCE
from stepmark_core.store import Store
from stepmark_core.store.queries import runs, verdict_counts

QUEUES = {
    "unknown": "Unknown",
    "low_confidence": "Low confidence",
    "split_panel": "Split panel",
    "against_score": "Grader against recorded score",
}
"""Titles by name. A label records its queue's name as `picked`."""


def transcript_ids(store: Store, queue: str, criteria: Sequence[str], *, run: str | None = None) -> list[str]:
    """A queue's transcripts, the most doubtful first. Self-review puts nothing in any of them."""
    if queue not in QUEUES:
        raise UsageError(f"There is no queue named {queue!r}. Choose one of: {', '.join(QUEUES)}.")
    runs.require(store, run)
    if queue == "low_confidence":
        return _low_confidence(store, criteria, run)
    return verdict_counts.suspects(store, criteria, run=run, kind=queue)


def _low_confidence(store: Store, criteria: Sequence[str], run: str | None) -> list[str]:
    rows = []
    for grading in verdict_counts.gradings(store):
        criterion, grader = grading["criterion"], grading["grader"]
        if criterion in criteria and not grading["self_review"]:
            threshold = accept_threshold(store, criterion, grader)
            below = SURE_CONFIDENCE if threshold is None else threshold
            rows += verdict_counts.unsure(store, criterion, grader, run=run, below=below)
    rows.sort(key=lambda row: (row["confidence"], row["transcript_id"]))
    return list(dict.fromkeys(row["transcript_id"] for row in rows))

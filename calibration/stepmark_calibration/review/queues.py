"""The queues that a reviewer can choose, by title."""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from stepmark_calibration.measure.confidence import accept_threshold
from stepmark_calibration.review import review_queue
from stepmark_calibration.review.review_queue import Queue
from stepmark_core.model.criterion import Criterion
from stepmark_core.model.label import ROLLING, Audit
from stepmark_core.model.selection import EVERYTHING, Selection
from stepmark_core.model.verdict import SURE_CONFIDENCE
from stepmark_core.store import Store
from stepmark_core.store.queries import feedback, labels, runs, selections, transcripts, verdict_counts

ALL = "All transcripts"
CONFLICTS = "Reviewers in conflict"
SETTLED = "Settled conflicts"
RANDOM = "Random sample"
"""Only in a link. The Review page turns it into the selection's audit, which it draws if need be."""
MISTAKES = {
    "unknown": "Unknown",
    "low_confidence": "Low confidence",
    "split_panel": "Split panel",
    "against_score": "Grader against recorded score",
}
"""Titles by the name that a label records as `picked`. They are not random, so their labels never feed an estimate."""
FEEDBACK, BY_FEEDBACK = "End users' feedback, worst first", "feedback"

Offered = dict[str, Callable[[], Queue]]
"""What fills each queue, which waits until one is chosen."""


def offered(
    store: Store, selection: Selection, criteria: Sequence[Criterion], first: str | None = None
) -> Offered:
    """For pairs, the titles are the runs to set the selected one against. `first` leads the settled conflicts."""
    if are_pairs(criteria):
        rivals = (name for name in runs.names(store) if name != selection.run)
        own: Offered = {
            name: partial(review_queue.of_pairs, store, selection, name, criteria) for name in rivals
        }
        selection = replace(selection, run=None)
    else:
        own = _of_transcripts(store, selection, criteria)
    return own | {
        CONFLICTS: partial(review_queue.of_conflicts, store, criteria, selection),
        SETTLED: partial(review_queue.of_settled, store, criteria, selection, first),
    }


def are_pairs(criteria: Sequence[Criterion]) -> bool:
    return all(criterion.level == "pair" for criterion in criteria)


def name_of(audit: Audit | labels.AuditProgress) -> str:
    """The name is in reviewers' addresses, so it leaves out the size, which a colleague can change."""
    if audit.seed is None:
        return f"Imported audit ({audit.audit_id[-6:]})"
    if audit.grader:
        return f"Check of {audit.grader} ({audit.audit_id[-6:]})"
    return f"Audit of {Selection.of(audit.run, audit.conditions)} ({audit.audit_id[-6:]})"


def likely_mistakes(
    store: Store, queue: str, criteria: Sequence[str], selection: Selection = EVERYTHING
) -> list[str]:
    """The transcripts of one of `MISTAKES`, the most doubtful first. Self-review puts nothing in any of them."""
    if queue == "low_confidence":
        return _low_confidence(store, criteria, selection)
    return verdict_counts.suspects(store, criteria, selection, kind=queue)


def _of_transcripts(store: Store, selection: Selection, criteria: Sequence[Criterion]) -> Offered:
    def listed(
        picked: str, ids: Callable[[], Sequence[str]], audit_id: str | None = None
    ) -> Callable[[], Queue]:
        return lambda: review_queue.of_transcripts(store, picked, ids(), criteria, audit_id)

    def sample_of(audit_id: str, conditions: Sequence[str]) -> list[str]:
        present = set(transcripts.ids(store, Selection.of(selection.run, conditions)))
        return [
            id_ for a in labels.audits(store) if a.audit_id == audit_id for id_ in a.sample if id_ in present
        ]

    fills = {ALL: listed("filter" if selection.where else "list", partial(transcripts.ids, store, selection))}
    # Labelling only a slice of an audit would bias the pass rate that it corrects.
    whole = selections.audits_of(store, selection)
    for audit in labels.audit_progress(store):
        if audit.audit_id in whole or (audit.audit_id.startswith(ROLLING) and not selection.where):
            fills[name_of(audit)] = listed(
                "audit", partial(sample_of, audit.audit_id, audit.conditions), audit.audit_id
            )
    for name, title in MISTAKES.items():
        fills[title] = listed(
            name, partial(likely_mistakes, store, name, [c.id for c in criteria], selection)
        )
    if feedback.names(store):
        fills[FEEDBACK] = listed(BY_FEEDBACK, partial(feedback.worst_first, store, selection))
    return fills


def _low_confidence(store: Store, criteria: Sequence[str], selection: Selection) -> list[str]:
    rows = []
    for grading in verdict_counts.gradings(store):
        criterion, grader = grading.criterion, grading.grader
        if criterion in criteria and not grading.self_review:
            threshold = accept_threshold(store, criterion, grader)
            below = SURE_CONFIDENCE if threshold is None else threshold
            rows += verdict_counts.unsure(store, criterion, grader, selection, below=below)
    return list(dict.fromkeys(id_ for _, id_ in sorted(rows)))

"""Whether a label is blind: its reviewer had been shown no score, verdict, reference or other label of the transcript.

Whatever shows one of those, or gives it away, calls `note_shown`.
"""

from collections.abc import Sequence

from stepmark_calibration.review import queues
from stepmark_calibration.review.review_queue import Queue
from stepmark_core.model.label import ROLLING
from stepmark_core.model.selection import Selection
from stepmark_core.store import Store
from stepmark_core.store.queries import labels, reviewing
from stepmark_core.store.tables.labels import save_reveals
from stepmark_core.text import plural

_NEUTRAL_FIELDS = ("run", "model", "task", "time", "format")
"""Any other field is a result, the score or metadata, which often restates the score."""


def note_shown(store: Store, reviewer: str, transcript_ids: Sequence[str]) -> None:
    save_reveals(store, reviewer, transcript_ids)


def is_blind(store: Store, reviewer: str, transcript_ids: Sequence[str], at: float | None = None) -> bool:
    """`at` is when the answer was given, if that was before now. What was shown after it cannot have swayed it."""
    return not reviewing.seen(store, reviewer, transcript_ids, at)


def gives_away(queue: Queue, selection: Selection) -> bool:
    """Whether meeting a transcript in this queue, which was filled from this selection, says how it did."""
    return (
        queue.adjudicating
        or queue.picked in (*queues.MISTAKES, queues.BY_FEEDBACK)
        or any(condition.field not in _NEUTRAL_FIELDS for condition in selection.where)
    )


def unnamed(has_run: bool, conditions: Sequence[str]) -> str:
    """A selection as a reviewer may read it. A run's name or a condition often says which model it was."""
    runs = "one run" if has_run else "all runs"
    return f"{runs}, {plural(len(conditions), 'condition')}" if conditions else runs


def audit_titles(store: Store) -> dict[str, str]:
    """What a reviewer may read in place of each drawn audit's name."""

    def title(audit: labels.AuditProgress) -> str:
        if audit.audit_id.startswith(ROLLING):
            return f"Monitor's audit of {audit.criterion}"
        return f"Audit of {unnamed(bool(audit.run), audit.conditions)}"

    return {
        queues.name_of(audit): f"{title(audit)} ({audit.audit_id[-6:]})"
        for audit in labels.audit_progress(store)
        if audit.seed is not None
    }

"""What a review session needs to know: who has answered what, and who has seen the graders' answers."""

from collections.abc import Sequence

from msgspec import Struct

from stepmark_core.store import Store


class Answered(Struct, frozen=True):
    item: str
    """A transcript's id, or a pair's two with a space."""
    criterion: str
    reviewer: str
    kind: str
    deferred: bool


def progress(store: Store, criteria: Sequence[str]) -> list[Answered]:
    """Oldest first."""
    sql = """
    SELECT concat_ws(' ', transcript_id, other_id) AS item, criterion, reviewer, kind,
        bool_and(deferred) AS deferred
    FROM current_labels WHERE list_contains($criteria::TEXT[], criterion) GROUP BY ALL ORDER BY max(seq)
    """
    return store.structs(Answered, sql, criteria=criteria)


def has_seen(store: Store, reviewer: str, transcript_ids: Sequence[str]) -> bool:
    sql = "SELECT 1 FROM reveals WHERE reviewer = $reviewer AND list_contains($ids::TEXT[], transcript_id)"
    return bool(store.column(sql, reviewer=reviewer, ids=transcript_ids))

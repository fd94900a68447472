"""What a review session needs to know: who has answered what, and who has seen the graders' answers."""

from collections.abc import Sequence

from stepmark_core.store.engine.store import Row, Store


def progress(store: Store, criteria: Sequence[str]) -> list[Row]:
    """A row for each item, criterion and reviewer, oldest first. A pair's item is its two ids."""
    return store.rows(
        """
        SELECT concat_ws(' ', transcript_id, other_id) AS item, criterion, reviewer, kind,
            bool_and(deferred) AS deferred
        FROM current_labels WHERE list_contains($criteria::TEXT[], criterion) GROUP BY ALL ORDER BY max(seq)
        """,
        criteria=criteria,
    )


def reveal(store: Store, reviewer: str, transcript_id: str) -> None:
    with store.transaction():
        if not has_seen(store, reviewer, [transcript_id]):
            store.insert("reveals", [{"reviewer": reviewer, "transcript_id": transcript_id}])


def has_seen(store: Store, reviewer: str, transcript_ids: Sequence[str]) -> bool:
    sql = "SELECT 1 FROM reveals WHERE reviewer = $reviewer AND list_contains($ids::TEXT[], transcript_id)"
    return bool(store.column(sql, reviewer=reviewer, ids=transcript_ids))


def pair_verdicts(store: Store, transcript_id: str, other_id: str) -> list[Row]:
    sql = "FROM current_verdicts WHERE transcript_id = $id AND other_id = $other ORDER BY seq"
    return store.rows(sql, id=transcript_id, other=other_id)

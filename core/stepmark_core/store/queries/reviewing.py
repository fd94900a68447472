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
    picked: str
    audit_id: str | None
    seq: int


class Note(Struct, frozen=True):
    item: str
    criterion: str
    note: str | None
    tags: list[str]


_ITEM = "concat_ws(' ', transcript_id, other_id)"


def progress(store: Store, criteria: Sequence[str]) -> list[Answered]:
    """Oldest first."""
    sql = f"""
    SELECT {_ITEM} AS item, criterion, reviewer, kind, bool_and(deferred) AS deferred,
        arg_max(picked, seq) AS picked, arg_max_null(audit_id, seq) AS audit_id, max(seq) AS seq
    FROM current_labels WHERE list_contains($criteria::TEXT[], criterion) GROUP BY ALL ORDER BY seq
    """
    return store.structs(Answered, sql, criteria=criteria)


def notes(store: Store, reviewer: str, kind: str, items: Sequence[str]) -> list[Note]:
    """What a reviewer last wrote on each question about these items, be it answered, deferred or undone."""
    sql = f"""
    SELECT {_ITEM} AS item, criterion, note, tags FROM labels
    WHERE reviewer = $reviewer AND kind = $given_as AND list_contains($items::TEXT[], item)
    QUALIFY seq = max(seq) OVER (PARTITION BY item, criterion)
    """
    return store.structs(Note, sql, reviewer=reviewer, given_as=kind, items=items)


def spelling(store: Store, name: str) -> str:
    """Letter case makes no second reviewer, so a name is spelt as it first was."""
    sql = "SELECT coalesce(arg_min(reviewer, seq), $name) FROM labels WHERE lower(reviewer) = lower($name)"
    return str(store.column(sql, name=name)[0])


def seen(store: Store, reviewer: str, transcript_ids: Sequence[str]) -> set[str]:
    """Those of the transcripts whose results the reviewer has been shown."""
    sql = """
    SELECT transcript_id FROM reveals
    WHERE lower(reviewer) = lower($reviewer) AND list_contains($ids::TEXT[], transcript_id)
    """
    return set(store.column(sql, reviewer=reviewer, ids=transcript_ids))


def received(store: Store, event_ids: Sequence[str]) -> set[str]:
    return set(store.column("FROM receipts WHERE list_contains($ids::TEXT[], event_id)", ids=event_ids))

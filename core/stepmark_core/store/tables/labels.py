"""Saving labels, audits, and who has seen which verdicts."""

from collections.abc import Collection, Sequence

from msgspec.structs import asdict, replace

from stepmark_core.model.label import Audit, Label
from stepmark_core.model.verdict import Item
from stepmark_core.store import Store
from stepmark_core.store.queries import reviewing
from stepmark_core.store.queries.labels import current
from stepmark_core.store.tables.verdicts import retire


def save_labels(store: Store, labels: Sequence[Label]) -> None:
    with store.transaction():
        rows = [asdict(label) | asdict(label.item) for label in labels]
        for seq, row in enumerate(rows, batch := store.next_seq("labels")):
            del row["item"]
            row.update(seq=seq, batch=batch)
        store.insert("labels", rows)


def undo_labels(store: Store, item: Item, criteria: Sequence[str], batch: int) -> None:
    """Whatever these had replaced stands again."""
    sql = """
    UPDATE labels SET undone = true WHERE batch = $batch AND list_contains($criteria::TEXT[], criterion)
        AND transcript_id = $id AND other_id IS NOT DISTINCT FROM $other
    """
    store.execute(sql, batch=batch, criteria=criteria, id=item.transcript_id, other=item.other_id)


def save_audit(store: Store, audit: Audit) -> None:
    with store.transaction():
        store.execute("DELETE FROM audits WHERE audit_id = $id", id=audit.audit_id)
        store.insert("audits", [asdict(audit)])


def retire_unattached(store: Store, keys: Collection[tuple[str, str, str]]) -> None:
    """Withdraw what is stored under each (name, criterion, rater), now that the name has found its transcript."""
    if not keys:
        return
    with store.transaction():
        names = [(label, {label.item.transcript_id, label.item.other_id or ""}) for label in current(store)]
        old = [
            label
            for label, ids in names
            if any((id_, label.criterion, label.reviewer) in keys for id_ in ids)
        ]
        save_labels(store, [replace(label, verdict=None, deferred=False) for label in old])
        sql = """
        criterion_version IS NULL AND (
            concat_ws(chr(10), transcript_id, criterion, grader) IN (SELECT unnest($keys::TEXT[]))
            OR concat_ws(chr(10), other_id, criterion, grader) IN (SELECT unnest($keys::TEXT[]))
        )
        """
        retire(store, sql, keys=["\n".join(key) for key in keys])


def save_reveals(store: Store, reviewer: str, transcript_ids: Sequence[str]) -> None:
    with store.snapshot():
        if not (new := set(transcript_ids) - reviewing.seen(store, reviewer, transcript_ids)):
            return
        store.insert("reveals", [{"reviewer": reviewer, "transcript_id": id_} for id_ in sorted(new)])


def save_receipt(store: Store, event_id: str) -> None:
    store.insert("receipts", [{"event_id": event_id}])

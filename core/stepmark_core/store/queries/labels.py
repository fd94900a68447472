"""Saving labels and audits, and reading them back."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import asdict, replace

from stepmark_core.model.label import Audit, Label
from stepmark_core.model.verdict import Item
from stepmark_core.store.engine.store import Row, Store

if TYPE_CHECKING:
    import pandas as pd

_FIELDS = [name for name in Label.__struct_fields__ if name not in ("item", "tags")]


def save(store: Store, labels: Sequence[Label]) -> None:
    with store.transaction():
        store.insert(
            "labels",
            [
                {"seq": seq, "tags": label.tags, **asdict(label.item)}
                | {name: getattr(label, name) for name in _FIELDS}
                for seq, label in enumerate(labels, store.next_seq("labels"))
            ],
        )


def current(store: Store, *, reviewer: str | None = None, transcript_id: str | None = None) -> list[Label]:
    """Labels that stand, and deferrals, oldest first."""
    rows = store.rows(
        """
        SELECT * FROM current_labels
        WHERE ($reviewer IS NULL OR reviewer = $reviewer) AND ($id IS NULL OR transcript_id = $id)
        ORDER BY seq
        """,
        reviewer=reviewer,
        id=transcript_id,
    )
    return [_label(row) for row in rows]


def frame(store: Store, *, run: str | None = None, criterion: str | None = None) -> "pd.DataFrame":
    """Current labels, with their transcripts' run and task."""
    return store.frame(
        """
        SELECT l.*, t.run, t.task, t.source_id
        FROM current_labels l LEFT JOIN transcripts t USING (transcript_id)
        WHERE ($run IS NULL OR t.run = $run) AND ($criterion IS NULL OR l.criterion = $criterion)
        ORDER BY l.seq
        """,
        run=run,
        criterion=criterion,
    )


def save_audit(store: Store, audit: Audit) -> None:
    with store.transaction():
        store.execute("DELETE FROM audits WHERE audit_id = $id", id=audit.audit_id)
        store.insert("audits", [asdict(audit)])


def audits(store: Store) -> list[Audit]:
    rows = store.rows("SELECT * EXCLUDE (created_at) FROM audits ORDER BY created_at")
    return [msgspec.convert(row, Audit) for row in rows]


def audit_headings(store: Store) -> list[Audit]:
    """The audits, newest first, without the populations that make them slow to read."""
    rows = store.rows("SELECT audit_id, run, seed, size FROM audits ORDER BY created_at DESC")
    return [Audit(population=(), **row) for row in rows]


def item_audits(store: Store) -> dict[tuple[Item, str], tuple[str, int | None]]:
    """The audit that each item and criterion was last labelled in, and how many it was drawn from.

    That number is None where it is not known, as for a sample of items that have no transcript here.
    """
    rows = store.rows(
        """
        SELECT * FROM (
            SELECT transcript_id, step, other_id, criterion, arg_max(audit_id, seq) AS audit_id
            FROM labels WHERE audit_id IS NOT NULL GROUP BY ALL
        ) JOIN (
            SELECT audit_id, CASE WHEN seed IS NOT NULL OR len(population) > size THEN len(population) END AS n
            FROM audits
        ) USING (audit_id)
        """
    )
    return {(_item(row), row["criterion"]): (row["audit_id"], row["n"]) for row in rows}


def first_picked(store: Store) -> dict[tuple[Item, str], str]:
    """How each item and criterion came to be labelled in the first place."""
    rows = store.rows(
        "SELECT transcript_id, step, other_id, criterion, arg_min(picked, seq) AS picked FROM labels GROUP BY ALL"
    )
    return {(_item(row), row["criterion"]): row["picked"] for row in rows}


def in_same_runs(store: Store, transcript_ids: Sequence[str]) -> list[str]:
    return store.column(
        """
        SELECT transcript_id FROM transcripts WHERE parent_id IS NULL AND run IN (
            SELECT run FROM transcripts WHERE transcript_id IN (SELECT unnest($ids::TEXT[]))
        ) ORDER BY transcript_id
        """,
        ids=transcript_ids,
    )


def criteria_in_use(store: Store) -> list[Row]:
    """Each criterion that has stored answers, with their level and values."""
    return store.rows(
        """
        SELECT criterion, list(DISTINCT verdict) AS answers,
            CASE WHEN count(other_id) > 0 THEN 'pair' WHEN count(step) > 0 THEN 'step' ELSE 'outcome' END AS level
        FROM (
            SELECT criterion, step, other_id, verdict FROM verdicts WHERE NOT stale
            UNION ALL SELECT criterion, step, other_id, verdict FROM current_labels
        ) WHERE verdict <> 'unknown' GROUP BY criterion
        """
    )


def raters(store: Store) -> list[str]:
    return store.column("SELECT reviewer FROM labels UNION SELECT grader FROM verdicts ORDER BY 1")


def unattached(store: Store) -> list[str]:
    """The names of the labelled or judged items that are no transcript's id."""
    return store.column(
        """
        SELECT DISTINCT transcript_id FROM (
            SELECT transcript_id FROM current_labels
            UNION ALL SELECT transcript_id FROM verdicts WHERE criterion_version IS NULL AND NOT stale
        ) ANTI JOIN transcripts USING (transcript_id) ORDER BY transcript_id
        """
    )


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
        save(store, [replace(label, verdict=None, deferred=False) for label in old])
        store.execute(
            """
            UPDATE verdicts SET stale = true WHERE criterion_version IS NULL AND NOT stale AND (
                concat_ws(chr(10), transcript_id, criterion, grader) IN (SELECT unnest($keys::TEXT[]))
                OR concat_ws(chr(10), other_id, criterion, grader) IN (SELECT unnest($keys::TEXT[]))
            )
            """,
            keys=["\n".join(key) for key in keys],
        )


def _item(row: Row) -> Item:
    return Item(row["transcript_id"], row["step"], row["other_id"])


def _label(row: Row) -> Label:
    return Label(item=_item(row), tags=tuple(row["tags"]), **{name: row[name] for name in _FIELDS})

"""Model replies that were paid for ahead of a verdict, and the batches that are yet to be collected."""

import secrets
from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from stepmark_core.store import Store


class OpenBatch(Struct, frozen=True):
    batch_id: str
    grader: str
    requests: int
    confirmed: bool
    """False while it is only an intent: the server may or may not have made it, and its id is one of ours."""
    request_ids: list[str] | None
    """None for a batch of the first release."""
    submitted_seconds: float


def transcript_ids(store: Store) -> list[str]:
    """Those that have a kept reply."""
    return store.column("SELECT DISTINCT transcript_id FROM replies")


def save(store: Store, replies: Sequence[tuple[str, str, str]]) -> None:
    """Each is a transcript's id, a request's key and the completion as JSON."""
    store.insert(
        "replies",
        [dict(zip(("transcript_id", "request_key", "completion"), r, strict=True)) for r in replies],
    )


def load(store: Store, transcript_ids: Sequence[str]) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for row in store.rows(
        "FROM replies WHERE transcript_id IN (SELECT unnest($ids::TEXT[]))", ids=transcript_ids
    ):
        found[row["transcript_id"]][row["request_key"]] = row["completion"]
    return found


def forget(store: Store, request_keys: Sequence[str]) -> None:
    if request_keys:
        store.execute(
            "DELETE FROM replies WHERE request_key IN (SELECT unnest($keys::TEXT[]))", keys=request_keys
        )


def intend_batch(store: Store, request_ids: Sequence[str], *, grader: str, settings: str) -> str:
    """Record a batch before it is submitted. The id that is returned stands for it until it is confirmed."""
    row = {"batch_id": f"intent-{secrets.token_hex(8)}", "grader": grader, "settings": settings}
    store.insert(
        "batches", [row | {"requests": len(request_ids), "request_ids": request_ids, "confirmed": False}]
    )
    return row["batch_id"]


def confirm_batch(store: Store, intent_id: str, batch_id: str) -> None:
    sql = "UPDATE batches SET batch_id = $id, confirmed = true WHERE batch_id = $intent"
    store.execute(sql, id=batch_id, intent=intent_id)


def drop_batch(store: Store, intent_id: str) -> None:
    store.execute("DELETE FROM batches WHERE batch_id = $intent", intent=intent_id)


def batch_ids(store: Store) -> list[str]:
    return store.column("SELECT batch_id FROM batches")


def open_batches(store: Store, settings: str) -> list[OpenBatch]:
    sql = """
    SELECT * EXCLUDE (submitted_at, collected_at), epoch(submitted_at) AS submitted_seconds FROM batches
    WHERE collected_at IS NULL AND settings = $settings ORDER BY submitted_at
    """
    return store.structs(OpenBatch, sql, settings=settings)


def close_batch(store: Store, batch_id: str) -> None:
    store.execute(
        "UPDATE batches SET collected_at = now(), request_ids = NULL WHERE batch_id = $id", id=batch_id
    )

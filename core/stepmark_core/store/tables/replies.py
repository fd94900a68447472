"""Model replies that were paid for ahead of a verdict, and the batches that are yet to be collected."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from stepmark_core.store import Store


class OpenBatch(Struct, frozen=True):
    batch_id: str
    grader: str
    requests: int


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


def open_batch(store: Store, batch_id: str, *, grader: str, settings: str, requests: int) -> None:
    store.insert(
        "batches", [{"batch_id": batch_id, "grader": grader, "settings": settings, "requests": requests}]
    )


def open_batches(store: Store, settings: str) -> list[OpenBatch]:
    sql = "FROM batches WHERE collected_at IS NULL AND settings = $settings ORDER BY submitted_at"
    return store.structs(OpenBatch, sql, settings=settings)


def close_batch(store: Store, batch_id: str) -> None:
    store.execute("UPDATE batches SET collected_at = now() WHERE batch_id = $id", id=batch_id)

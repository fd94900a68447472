"""What the receiver knows of each trace: its run, whether it is still running, and whether it awaits assembly."""

from collections.abc import Collection, Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import asdict

from stepmark_core.store.engine.store import Store
from stepmark_core.store.tables import runs, spans
from stepmark_core.store.tables.spans import Trace
from stepmark_core.store.tables.transcript_writing import IDS


class ReceivedTrace(Struct):
    run: str
    trace_id: str
    given_name: str
    """What its spans called the run, which the user may have renamed since."""
    name_rank: int
    """A name gives way to one of a higher rank."""
    received_at: datetime
    running_until: datetime | None
    """None once its root has ended."""
    deliveries: int = 0
    is_pending: bool = True
    transcript_ids: list[str] = []
    has_content: bool | None = None
    """Whether any model call came with its messages. None until one has come."""
    is_cut: bool = False
    """The sender dropped some attributes of a model call."""
    failure: str | None = None
    has_logs: bool = False
    logs_due: datetime | None = None
    """Until when it counts as running, because messages that it lacks may yet come as log records."""

    @property
    def trace(self) -> Trace:
        return self.run, self.trace_id


def load(store: Store, trace_ids: Collection[str]) -> dict[Trace, ReceivedTrace]:
    """The traces that were sent under these ids, the latest last."""
    sql = f"FROM received_traces WHERE split_part(trace_id, '~', 1) {IDS} ORDER BY received_at"
    sent = {trace_id.partition("~")[0] for trace_id in trace_ids}
    return {one.trace: one for one in store.structs(ReceivedTrace, sql, ids=[*sent])}


def runs_with_logs(store: Store) -> set[str]:
    return set(store.column("SELECT DISTINCT run FROM received_traces WHERE has_logs"))


def pending(store: Store) -> list[ReceivedTrace]:
    return store.structs(ReceivedTrace, "FROM received_traces WHERE is_pending ORDER BY received_at")


def save(store: Store, traces: Sequence[ReceivedTrace]) -> None:
    with store.transaction():
        store.execute(
            f"""
            DELETE FROM received_traces
            WHERE trace_id {IDS} AND (run, trace_id) IN (SELECT unnest($runs::TEXT[]), unnest($ids::TEXT[]))
            """,
            runs=[one.run for one in traces],
            ids=[one.trace_id for one in traces],
        )
        store.insert("received_traces", [asdict(one) for one in traces])


def move(store: Store, trace: ReceivedTrace, run: str) -> None:
    """Put a trace in another run, with its spans and its transcripts."""
    with store.transaction():
        spans.move(store, trace.trace, run)
        for transcript_id in trace.transcript_ids:
            runs.move_to_run(store, transcript_id, run)
        if trace.transcript_ids:
            runs.drop_if_empty(store, trace.run, heir=run)

"""What has been sent to the receiver."""

from datetime import datetime

from msgspec import Struct

from stepmark_core.model.selection import Selection
from stepmark_core.store import Store
from stepmark_core.store.engine.remembering import remembered
from stepmark_core.store.queries.selections import selected
from stepmark_core.text import plural


class ReceivedRun(Struct, frozen=True):
    run: str
    traces: int
    transcripts: int
    running: int
    """Of its transcripts."""
    last_received_at: datetime
    has_content: bool | None
    is_cut: bool
    """Both are of its latest trace with a model call, so that a fault which the user has put right goes away."""
    failure: str | None
    has_logs: bool


def by_run(store: Store) -> list[ReceivedRun]:
    """The run that was last heard of comes first."""
    sql = """
    SELECT * REPLACE (coalesce(transcripts, 0) AS transcripts, coalesce(running, 0) AS running) FROM (
        SELECT run, count(*) AS traces, bool_or(has_logs) AS has_logs, max(received_at) AS last_received_at,
            arg_max(has_content, received_at) AS has_content, arg_max(failure, received_at) AS failure,
            arg_max(is_cut, (has_content IS NOT NULL, received_at)) AS is_cut
        FROM received_traces GROUP BY run
    ) LEFT JOIN (
        SELECT run, count(*) AS transcripts, count(*) FILTER (transcript_id IN (FROM running_transcripts)) AS running
        FROM transcripts
        WHERE parent_id IS NULL AND transcript_id IN (SELECT unnest(transcript_ids) FROM received_traces) GROUP BY run
    ) USING (run) ORDER BY last_received_at DESC, run
    """
    return store.structs(ReceivedRun, sql)


def is_any_pending(store: Store) -> bool:
    return bool(store.column("SELECT 1 FROM received_traces WHERE is_pending LIMIT 1"))


def transcript_ids(store: Store) -> set[str]:
    return set(store.column("SELECT unnest(transcript_ids) FROM received_traces"))


def running(store: Store) -> set[str]:
    return set(store.column("FROM running_transcripts"))


def progress(store: Store, transcript_id: str | None = None) -> dict[str, str]:
    """A hash of each running transcript's content so far: of all, or of one and its sub-agents."""
    sql = """
    SELECT transcript_id, content_hash FROM transcripts SEMI JOIN running_transcripts USING (transcript_id)
    WHERE $id IS NULL OR $id IN (transcript_id, root_id)
    """
    return store.mapping(sql, id=transcript_id)


@remembered
def lost_content(store: Store, selection: Selection) -> list[str]:
    """A sentence on the selected transcripts that lost content in tracing, if there are any."""
    (count,) = store.column(
        f"""
        SELECT count(*) FROM transcripts WHERE parent_id IS NULL AND {selected(selection, running=True)}
            AND transcript_id IN (SELECT root_id FROM transcripts WHERE content_lost)
        """
    )
    said = f"{plural(count, 'transcript')} lost content in tracing, so some calls, results and tokens may be missing."
    return [said] if count else []


def left_out(store: Store, selection: Selection) -> str | None:
    """A sentence on the transcripts that would be selected if they were not still running."""
    (count,) = store.column(
        f"""
        SELECT count(*) FROM transcripts SEMI JOIN running_transcripts USING (transcript_id)
        WHERE parent_id IS NULL AND {selected(selection, running=True)}
        """
    )
    verb = "is" if count == 1 else "are"
    return f"{plural(count, 'transcript')} {verb} still running, and {verb} left out." if count else None

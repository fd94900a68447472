"""Which traces may be turns of one conversation, so that a new trace never has its whole session read again."""

from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import asdict

from stepmark_core.store.engine.store import Store
from stepmark_core.store.tables.spans import Trace, TraceOutline
from stepmark_core.store.tables.transcript_writing import IDS


class Links(Struct, frozen=True):
    run: str
    trace_id: str
    last_seq: int
    """Of the spans that they were worked out from."""
    session: str | None
    replies: list[int]
    history: list[int]


def outdated(store: Store, trace_ids: Collection[str]) -> list[TraceOutline]:
    """Those of these traces, and of their sessions, that may have links, and have gained spans since `save`."""
    return store.structs(
        TraceOutline,
        f"""
        WITH behind AS (
            SELECT run, trace_id, max(seq) AS last_seq FROM spans WHERE trace_id {IDS} OR trace_id IN (
                SELECT trace_id FROM spans WHERE session IN (SELECT session FROM spans WHERE trace_id {IDS})
            )
            GROUP BY run, trace_id HAVING count(session) + count(logged_for) > 0
            EXCEPT SELECT run, trace_id, last_seq FROM trace_links
        )
        SELECT run, trace_id, min(session) AS session, list(seq ORDER BY seq) AS seqs
        FROM spans SEMI JOIN behind USING (run, trace_id) GROUP BY run, trace_id ORDER BY min(seq)
        """,
        ids=[*trace_ids],
    )


def save(store: Store, links: Sequence[Links]) -> None:
    """Another process may have saved later ones meanwhile, and those stand."""
    with store.transaction():
        store.insert("trace_links", [asdict(one) for one in links])
        store.execute(
            f"""
            DELETE FROM trace_links WHERE rowid IN (
                SELECT rowid FROM trace_links WHERE trace_id {IDS}
                QUALIFY row_number() OVER (PARTITION BY run, trace_id ORDER BY last_seq DESC) > 1
            )
            """,
            ids=[one.trace_id for one in links],
        )


def save_turns(store: Store, conversations: Sequence[tuple[str, Sequence[Trace]]]) -> None:
    """Each conversation is its run and its traces, which are all in that run by now."""
    turns = [(run, trace_id, own[0][1]) for run, own in conversations for _, trace_id in own]
    store.execute(
        f"""
        DELETE FROM later_turns
        WHERE trace_id {IDS} AND (run, trace_id) IN (SELECT unnest($runs::TEXT[]), unnest($ids::TEXT[]))
        """,
        runs=[run for run, _, _ in turns],
        ids=[trace_id for _, trace_id, _ in turns],
    )
    rows = [
        {"run": run, "trace_id": id_, "first_trace_id": first} for run, id_, first in turns if id_ != first
    ]
    store.insert("later_turns", rows)


def outlines(store: Store, trace_ids: Collection[str]) -> list[TraceOutline]:
    """These traces and all that a chain of links ties to one, in every run, in the order in which they came."""
    return store.structs(
        TraceOutline,
        f"""
        WITH RECURSIVE near AS MATERIALIZED (
            FROM trace_links WHERE session IN (SELECT session FROM trace_links WHERE trace_id {IDS})
        ), ends AS MATERIALIZED (
            SELECT trace_id, unnest(replies) AS link, true AS is_reply FROM near
            UNION ALL SELECT trace_id, unnest(history), false FROM near
        ), used AS MATERIALIZED (
            FROM ends WHERE link IN (SELECT link FROM ends GROUP BY link HAVING min(is_reply) <> max(is_reply))
        ), tied(trace_id) AS (
            SELECT unnest($ids::TEXT[])
            UNION SELECT trace_id FROM used WHERE link IN (SELECT link FROM used SEMI JOIN tied USING (trace_id))
        )
        SELECT run, trace_id, (
            SELECT any_value(session) FROM near WHERE (near.run, near.trace_id) = (own.run, own.trace_id)
        ) AS session, seqs FROM (
            SELECT run, trace_id, list(seq ORDER BY seq) AS seqs FROM spans
            WHERE trace_id IN (FROM tied) GROUP BY run, trace_id
        ) own ORDER BY seqs[1]
        """,
        ids=[*trace_ids],
    )

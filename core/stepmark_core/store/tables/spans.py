"""The spans that transcripts are put together from, since a trace may arrive in any number of parts."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import asdict

from stepmark_core.model.step_matching import differ
from stepmark_core.store.engine.store import Store, among
from stepmark_core.store.tables.transcript_writing import IDS

Trace = tuple[str, str]
"""A run and a trace's id."""

_SAME_START = timedelta(seconds=1)
_LOGGED_WITHIN = timedelta(seconds=5)
"""Of the time that its span was open."""


class StoredSpan(Struct, kw_only=True, gc=False):
    run: str
    trace_id: str
    span_id: str
    is_half: bool
    """It is a span's start alone, or its end alone, and so does not replace another of its id."""
    started_at: datetime | None
    reader: str
    content_hash: str | None
    """Of what it gave, as that reader read it. None if it gave nothing, or has not ended."""
    session: str | None
    format: str
    source: str
    span: str
    """The span as JSON, which only `ingest` reads."""
    call_name: str | None = None
    """The title of a model call's span, which tells one instrumentation from another."""
    ended_at: datetime | None = None
    logged_for: str | None = None
    """For a log record that holds messages, the id of their span."""
    response_id: str | None = None
    scored_response: str | None = None
    """For a score, the `response_id` of the call that it is about."""


class TraceOutline(Struct, frozen=True):
    run: str
    trace_id: str
    session: str | None
    seqs: list[int]

    @property
    def trace(self) -> Trace:
        return self.run, self.trace_id


class _Marks(Struct, frozen=True):
    started_at: datetime | None
    reader: str
    content_hash: str | None
    ended_at: datetime | None

    @classmethod
    def of(cls, span: StoredSpan) -> "_Marks":
        return cls(span.started_at, span.reader, span.content_hash, span.ended_at)

    def exclude(self, logged_at: datetime | None) -> bool:
        if not (logged_at and self.started_at and self.ended_at):
            return False
        return max(self.started_at - logged_at, logged_at - self.ended_at) > _LOGGED_WITHIN

    def contradict(self, other: "_Marks") -> bool:
        if self.started_at and other.started_at and abs(self.started_at - other.started_at) >= _SAME_START:
            return True
        return self.reader == other.reader and differ(self.content_hash, other.content_hash)


def save_spans(store: Store, files: Sequence[tuple[Sequence[StoredSpan], bool]]) -> list[set[Trace]]:
    """Store each file's spans, which come with whether the user named their run. Returns each file's traces.

    Without such a name, a span joins its trace in whichever run holds it. A span that arrives again replaces itself.
    """
    ids = [*{span.trace_id for spans, _ in files for span in spans}]
    starts: dict[str, dict[Trace, dict[str, _Marks]]] = defaultdict(dict)
    for row in store.rows(
        f"""
        SELECT run, trace_id, span_id, started_at, reader, content_hash, ended_at FROM spans
        WHERE split_part(trace_id, '~', 1) {IDS} ORDER BY seq
        """,
        ids=ids,
    ):
        run, trace_id, span_id, *marks = row.values()
        starts[trace_id.partition("~")[0]].setdefault((run, trace_id), {})[span_id] = _Marks(*marks)
    rows, touched, repeated = {}, [], set()
    for spans, run_is_named in files:
        traces: dict[str, list[StoredSpan]] = defaultdict(list)
        for span in spans:
            traces[span.trace_id].append(span)
        touched.append(set[Trace]())
        for trace_id, own in traces.items():
            home = _home(own, starts[trace_id], run_is_named=run_is_named)
            touched[-1].add(home)
            for span in own:
                if span.span_id in (held := starts[trace_id].setdefault(home, {})):
                    repeated.add(home[1])
                else:
                    held[span.span_id] = _Marks.of(span)
                key = (*home, span.span_id, str(span.is_half and span.started_at is None), str(span.is_half))
                rows[key] = asdict(span) | {"run": home[0], "trace_id": home[1]}
    first = store.next_seq("spans")
    store.insert("spans", [row | {"seq": seq} for seq, row in enumerate(rows.values(), first)])
    if repeated:
        _drop_earlier_copies(store, repeated)
    return touched


def _drop_earlier_copies(store: Store, trace_ids: Collection[str]) -> None:
    store.execute(
        f"""
        DELETE FROM spans WHERE seq IN (
            SELECT seq FROM spans WHERE trace_id {IDS} QUALIFY row_number() OVER (
                PARTITION BY run, trace_id, span_id, is_half, is_half AND started_at IS NULL ORDER BY seq DESC
            ) > 1
        )
        """,
        ids=[*trace_ids],
    )


def _home(spans: list[StoredSpan], held: dict[Trace, dict[str, _Marks]], *, run_is_named: bool) -> Trace:
    """A seeded program makes the same ids each time that it runs, but its spans then start or end otherwise."""

    def fits(trace: Trace) -> bool:
        known = held[trace]
        return not any(
            (span.span_id in known and known[span.span_id].contradict(_Marks.of(span)))
            or (span.logged_for in known and known[str(span.logged_for)].exclude(span.started_at))
            for span in spans
        )

    run, trace_id = spans[0].run, spans[0].trace_id
    allowed = sorted(
        (trace for trace in held if trace[0] == run or not run_is_named), key=lambda trace: trace[0] != run
    )
    earlier = sum(trace[0] == run for trace in held)
    return next(filter(fits, allowed), (run, f"{trace_id}~{earlier + 1}" if earlier else trace_id))


def is_overtaken(
    store: Store, read: Sequence[TraceOutline], related: Collection[str], *, since: datetime
) -> bool:
    """Whether these traces have moved, or have more spans of which someone else has made a transcript since.

    More spans alone are no reason to start again, or a busy trace would never be shown. `related` are the ids of the
    traces that may share their transcripts.
    """
    sql = f"SELECT (run, trace_id), max(seq) FROM spans WHERE trace_id {IDS} GROUP BY run, trace_id"
    now = store.mapping(sql, ids=[one.trace_id for one in read])
    if all(now.get(one.trace) == one.seqs[-1] for one in read):
        return False
    sql = f"SELECT 1 FROM transcripts WHERE ingested_at >= $since AND split_part(source_id, '/', 1) {IDS} LIMIT 1"
    return any(one.trace not in now for one in read) or bool(store.column(sql, since=since, ids=[*related]))


def load(store: Store, traces: Sequence[TraceOutline]) -> dict[Trace, list[StoredSpan]]:
    found = defaultdict(list)
    rows = among("seq", [seq for trace in traces for seq in trace.seqs])
    for span in store.structs(StoredSpan, f"FROM spans WHERE {rows} ORDER BY seq"):
        found[span.run, span.trace_id].append(span)
    return found


def logs_of(store: Store, trace_ids: Collection[str]) -> dict[tuple[str, str, str], list[StoredSpan]]:
    """The log records of these traces, by the run, trace and span that they are for."""
    found = defaultdict(list)
    sql = f"FROM spans WHERE logged_for IS NOT NULL AND trace_id {IDS} ORDER BY seq"
    for row in store.structs(StoredSpan, sql, ids=[*trace_ids]) if trace_ids else ():
        found[row.run, row.trace_id, str(row.logged_for)].append(row)
    return found


def lone_calls_inside_others(store: Store, trace_ids: Collection[str]) -> list[tuple[StoredSpan, StoredSpan]]:
    """Each model call that is a whole trace, with each call of another title in its run that was open all the while.

    One of the two is in these traces.
    """
    if store.column("SELECT count(DISTINCT call_name) FROM spans")[0] < 2:
        return []
    pairs = store.rows(
        f"""
        WITH touched AS (
            SELECT min(started_at) AS since, max(ended_at) AS until FROM spans
            WHERE call_name IS NOT NULL AND trace_id {IDS}
        ), calls AS MATERIALIZED (
            SELECT seq, run, trace_id, call_name, started_at, ended_at, trace_id {IDS} AS is_touched
            FROM spans, touched WHERE call_name IS NOT NULL AND ended_at >= since AND started_at <= until
        ), lone AS (
            FROM calls WHERE seq IN (
                SELECT min(seq) FROM spans SEMI JOIN calls USING (trace_id) WHERE logged_for IS NULL
                GROUP BY run, trace_id HAVING count(*) = 1
            )
        )
        SELECT lone.seq AS inside, other.seq AS around
        FROM lone JOIN calls other ON other.started_at <= lone.started_at AND lone.ended_at <= other.ended_at
        WHERE lone.call_name <> other.call_name AND (lone.is_touched OR other.is_touched) ORDER BY ALL
        """,
        ids=[*trace_ids],
    )
    if not (seqs := sorted({seq for pair in pairs for seq in pair.values()})):
        return []
    found = store.structs(StoredSpan, f"FROM spans WHERE {among('seq', seqs)} ORDER BY seq")
    by_seq = dict(zip(seqs, found, strict=True))
    both = ((by_seq[pair["inside"]], by_seq[pair["around"]]) for pair in pairs)
    return [(inside, around) for inside, around in both if inside.run == around.run]


def place_scores(store: Store, trace_ids: Collection[str]) -> dict[Trace, list[Trace]]:
    """Copy each score that names a response to the trace that has it, if either is among these.

    Returns the scored traces by their scores' own. Some servers give every response one id, which then names none.
    """
    if not store.column("SELECT 1 FROM spans WHERE scored_response IS NOT NULL LIMIT 1"):
        return {}
    sql = f"""
    WITH calls AS (
        SELECT DISTINCT run, trace_id, response_id FROM spans WHERE response_id IN (
            SELECT coalesce(scored_response, response_id) FROM spans WHERE trace_id {IDS}
        ) QUALIFY count(DISTINCT trace_id) OVER (PARTITION BY response_id) = 1
    ), pairs AS (
        SELECT s.*, c.run AS to_run, c.trace_id AS to_trace
        FROM spans s JOIN calls c ON scored_response = c.response_id AND s.trace_id <> c.trace_id
    )
    SELECT *, (to_run, to_trace, span_id) IN (
        SELECT (run, trace_id, span_id) FROM spans WHERE span_id IN (SELECT span_id FROM pairs)
    ) AS is_placed FROM pairs ORDER BY seq
    """
    scored, copies = defaultdict(list), []
    with store.transaction():
        first = store.next_seq("spans")
        for row in store.rows(sql, ids=[*trace_ids]):
            run, trace_id = row.pop("to_run"), row.pop("to_trace")
            scored[row["run"], row["trace_id"]].append((run, trace_id))
            if not row.pop("is_placed"):
                copies.append(row | {"run": run, "trace_id": trace_id, "scored_response": None})
        store.insert("spans", [row | {"seq": seq} for seq, row in enumerate(copies, first)])
    return scored


def move(store: Store, trace: Trace, run: str) -> None:
    for table in ("spans", "received_traces", "trace_links", "later_turns"):
        sql = f"UPDATE {table} SET run = $new WHERE run = $run AND trace_id = $id"
        store.execute(sql, new=run, run=trace[0], id=trace[1])


class Assembled(Struct, frozen=True):
    """A transcript that was made from a trace."""

    transcript_id: str
    run: str
    trace_id: str
    reader_version: int


def assembled(store: Store, trace_ids: Collection[str]) -> list[Assembled]:
    """A sub-agent's source id is its trace's, a slash, and more."""
    return store.structs(
        Assembled,
        f"""
        SELECT transcript_id, run, reader_version, split_part(source_id, '/', 1) AS trace_id FROM transcripts
        WHERE trace_id {IDS} AND format IN (SELECT DISTINCT format FROM spans)
        """,
        ids=[*trace_ids],
    )

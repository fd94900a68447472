"""Storing the spans of a request, and then making their transcripts as for any file of spans."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from operator import attrgetter

from msgspec import Struct

from stepmark_core.prices import Price
from stepmark_core.store import Store
from stepmark_core.store.tables import received, spans
from stepmark_core.store.tables.received import ReceivedTrace
from stepmark_core.store.tables.spans import StoredSpan, Trace
from stepmark_core.text import excerpt
from stepmark_ingest.identity.saving import Saver
from stepmark_ingest.live.export_requests import TRACES, Signal, read_request
from stepmark_ingest.live.sender_settings import RUN_ATTRIBUTE
from stepmark_ingest.pipeline import trace_assembly
from stepmark_ingest.spans import copies, sessions
from stepmark_ingest.spans.span import Span
from stepmark_ingest.values import text

LOGS_WAIT = timedelta(seconds=30)
"""How long a finished trace waits for its messages. The SDKs send what they hold at least every five seconds."""

_BY_OTHER_SERVICE, _BY_AGENTS_SERVICE, _BY_ATTRIBUTE = range(3)


class Delivery(Struct, frozen=True):
    """What one request holds of one trace."""

    spans: list[StoredSpan]
    name: str
    name_rank: int
    has_root: bool
    has_content: bool | None
    """None if it has no model call that succeeded."""
    is_cut: bool
    has_logs: bool
    """It has log records of model calls."""
    is_only_judged: bool
    """It has only judges' spans and scores, which are no sign that the agent is still at work."""


def read(
    body: bytes, *, is_json: bool, is_compressed: bool, signal: Signal = TRACES
) -> tuple[list[Delivery], list[str]]:
    """A request's deliveries, and why each of its other spans or log records is rejected.

    A trace that crosses services is one delivery, unless they name different runs outright.
    """
    export = read_request(body, signal, is_json=is_json, is_compressed=is_compressed)
    groups: dict[tuple[str, str | None], list[Span]] = defaultdict(list)
    for span in export.spans:
        span.session = span.session or sessions.implied(span)
        groups[span.trace_id, _name(span, RUN_ATTRIBUTE)].append(span)
    calls = sorted(
        (span for span in export.spans if span.kind == "model" and span.start), key=attrgetter("start")
    )
    # Where another instrumentation has the whole call, its sender need change nothing.
    whole = (
        (one, other) for one, other in copies.overlapping(calls) if other.has_content() and not other.is_cut
    )
    covered = {
        one for one, other in whole if (one.is_cut or not one.has_content()) and copies.likeness(one, other)
    }
    return [_delivery(own, covered) for own in groups.values()], export.rejections


def save(store: Store, arrived: Sequence[Delivery], *, quiet: timedelta) -> list[ReceivedTrace]:
    """Store the spans, and mark their traces for `assemble`. Returns each delivery's trace."""
    now, sent = datetime.now(UTC), {one.spans[0].trace_id for one in arrived}
    with store.transaction():
        known = received.load(store, sent)
        if _follow_better_names(store, arrived, list(known.values())):
            known = received.load(store, sent)
        homes = {(one.trace_id.partition("~")[0], one.given_name): one.run for one in known.values()}
        # The best names go first, so that the other spans of a new trace find it.
        order = sorted(range(len(arrived)), key=lambda place: -arrived[place].name_rank)
        for one in arrived:
            for span in one.spans:
                span.run = homes.get((span.trace_id, one.name), one.name)
        files = [(arrived[place].spans, arrived[place].name_rank == _BY_ATTRIBUTE) for place in order]
        traces: dict[int, ReceivedTrace] = {}
        logging = received.runs_with_logs(store)
        for place, (home,) in zip(order, spans.save_spans(store, files), strict=True):
            one = arrived[place]
            new = ReceivedTrace(*home, one.name, one.name_rank, received_at=now, running_until=now)
            traces[place] = trace = known.setdefault(home, new)
            if one.name_rank > trace.name_rank:
                trace.given_name, trace.name_rank = one.name, one.name_rank
            trace.deliveries, trace.is_pending, trace.received_at = trace.deliveries + 1, True, now
            if one.has_root:
                trace.running_until = None
            elif trace.running_until and not one.is_only_judged:
                trace.running_until = now + quiet
            trace.is_cut |= one.is_cut
            trace.has_logs |= one.has_logs
            # Where messages come as log records, it says nothing that a span has none.
            if one.has_content or (one.has_content is False and (one.has_logs or trace.run not in logging)):
                trace.has_content = trace.has_content or one.has_content
        received.save(store, [*{one.trace: one for one in traces.values()}.values()])
    return [traces[place] for place in range(len(arrived))]


def assemble(store: Store, prices: Mapping[str, Price]) -> list[str]:
    """Make the transcripts of every pending trace, whichever process stored it. Returns warnings."""
    if not (pending := {one.trace: one for one in received.pending(store)}):
        return []
    saver = Saver(store)
    arrived = dict.fromkeys(pending, trace_assembly.Arrived(run_is_named=True))
    assembly = trace_assembly.Assembly(saver, arrived, prices)

    def mark(done: list[Trace]) -> None:
        known, logging = received.load(store, [id_ for _, id_ in done]), received.runs_with_logs(store)
        for one in (traces := [known[trace] for trace in done if trace in known]):
            if one.trace in assembly.copies:
                one.has_content, one.is_cut = None, False
            if one.trace in pending:
                one.is_pending = one.deliveries != pending[one.trace].deliveries
            is_waiting = one.run in logging and one.trace in assembly.lacking
            one.logs_due = one.received_at + LOGS_WAIT if is_waiting else None
            one.failure = assembly.failed.get(one.trace)
            if one.trace in assembly.saved:
                one.transcript_ids = [saved.transcript_id for saved in assembly.saved[one.trace]]
        received.save(store, traces)

    assembly.run(mark)
    return [*saver.warnings, *(f"Its spans are kept, but {why}." for why in assembly.failed.values())]


def _delivery(own: list[Span], covered: set[Span]) -> Delivery:
    logged = [span for span in own if span.is_log and span.kind != "judge"]
    calls = [span for span in own if span.kind == "model"] or logged
    answered = [span for span in calls if not span.error and span not in covered]
    agents = calls or [span for span in own if span.kind == "agent"]
    name, rank = _name(own[0], RUN_ATTRIBUTE), _BY_ATTRIBUTE
    if name is None:
        name = _name((agents or own)[0], "service.name") or "traces"
        rank = _BY_AGENTS_SERVICE if agents else _BY_OTHER_SERVICE
    return Delivery(
        [
            trace_assembly.to_store(span, run=name, format="otlp", source=trace_assembly.RECEIVER)
            for span in own
        ],
        name,
        rank,
        has_root=any(span.parent_id is None and span.end and not span.is_log for span in own),
        has_content=any(call.has_content() for call in answered) if answered else None,
        is_cut=any(span.is_cut for span in own if span not in covered),
        has_logs=bool(logged),
        is_only_judged=all(span.kind == "judge" for span in own),
    )


def _name(span: Span, attribute: str) -> str | None:
    return excerpt(text(span.metadata.get(attribute)) or "") or None


def _follow_better_names(store: Store, arrived: Sequence[Delivery], known: Sequence[ReceivedTrace]) -> bool:
    """A tool's server may report before the agent does, but the run is the agent's. Returns whether any trace moved."""
    best = {one.spans[0].trace_id: one for one in sorted(arrived, key=lambda one: one.name_rank)}
    taken, moved = {one.trace for one in known}, False
    for trace in known:
        one = best.get(trace.trace_id)
        is_better = one and one.name_rank > trace.name_rank and one.name != trace.given_name
        if one and is_better and (one.name, trace.trace_id) not in taken:
            received.move(store, trace, one.name)
            taken.add((one.name, trace.trace_id))
            moved = True
    return moved

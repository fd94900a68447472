"""Making transcripts from the workspace's spans, whenever more of a trace or of a session has arrived."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from stepmark_core import prices
from stepmark_core.model.billed_usage import at_tier, tier_of
from stepmark_core.model.transcript import ItemisedUsage, Transcript
from stepmark_core.store import Store
from stepmark_core.store.engine.transcript_rows import pack
from stepmark_core.store.queries import transcripts as stored_transcripts
from stepmark_core.store.tables import spans, trace_links
from stepmark_core.store.tables.spans import StoredSpan, Trace, TraceOutline
from stepmark_core.store.tables.transcript_repair import judged
from stepmark_core.text import digest
from stepmark_ingest import formats
from stepmark_ingest.formats import langsmith
from stepmark_ingest.identity.placing import Reading, Saved
from stepmark_ingest.identity.saving import Saver
from stepmark_ingest.messages.token_counts import for_an_hour
from stepmark_ingest.spans import copies, logs, sessions, traces
from stepmark_ingest.spans.span import Span
from stepmark_ingest.spans.tree import Tree

BATCH_SPANS = 2000
BATCH_LINKED = 200
"""In traces."""
RECEIVER = "receiver"
"""The source of spans that came in no file."""


class Arrived(Struct, frozen=True):
    """What is known of a trace that has new spans."""

    run_is_named: bool
    replaces: frozenset[str] = frozenset()
    """The transcripts that an earlier reader made of the files that the spans came in."""


class _Conversation(Struct, frozen=True):
    run: str
    turns: list[Trace]
    transcripts: list[Transcript]


class _Encoded(Struct, array_like=True, omit_defaults=True):
    span: Span
    cache_write_1h_tokens: int | None
    tier: str | None = None


def to_store(span: Span, *, run: str, format: str, source: str) -> StoredSpan:
    # JSON has no room for a subclass, so what sets this usage apart goes beside it.
    hour = span.usage.cache_write_1h_tokens if isinstance(span.usage, ItemisedUsage) else None
    encoded = msgspec.json.encode(_Encoded(span, hour, tier_of(span.usage))).decode()
    return StoredSpan(
        run=run,
        trace_id=span.trace_id,
        span_id=span.span_id or digest(encoded),
        is_half=span.half is not None or (span.start is not None and span.end is None),
        started_at=span.start,
        reader=f"{format} {formats.version(format)}",
        content_hash=digest(span.model, span.outputs, span.result)
        if span.end and (span.outputs or span.result)
        else None,
        session=span.session,
        format=format,
        source=source,
        span=encoded,
        call_name=span.name if span.kind == "model" else None,
        ended_at=span.end,
        logged_for=span.parent_id if span.is_log and span.kind != "judge" else None,
        response_id=span.response_id if span.kind != "judge" else None,
        scored_response=span.response_id if span.kind == "judge" else None,
    )


class Assembly:
    """Makes again the transcripts of the traces that have new spans."""

    def __init__(
        self, saver: Saver, arrived: Mapping[Trace, Arrived], own_prices: Mapping[str, prices.Price]
    ) -> None:
        self.saved: dict[Trace, list[Saved]] = {}
        self.plumbing: set[Trace] = set()
        """Whole traces with no agent in them."""
        self.failed: dict[Trace, str] = {}
        self.copies: set[Trace] = set()
        """Traces that are only another instrumentation's report of a model call in some other trace."""
        self.scored: dict[Trace, list[Trace]] = {}
        """For an evaluation's trace, those whose responses it scores."""
        self.lacking: set[Trace] = set()
        """Traces with a model call that ended well, and whose messages are not all there."""
        self._saver, self._arrived, self._prices = saver, dict(arrived), own_prices
        self._records: Counter[str] = Counter()

    def run(self, on_saved: Callable[[list[Trace]], None] | None = None) -> None:
        """`on_saved` is given each batch's traces, inside the transaction that stores their transcripts."""
        store = self._saver.store
        self.copies = _copies(store, spans.lone_calls_inside_others(store, {id_ for _, id_ in self._arrived}))
        # A copy that came first has been given a transcript, which now goes.
        self._arrived = dict.fromkeys(self.copies, Arrived(run_is_named=True)) | self._arrived
        self.scored = spans.place_scores(store, {id_ for _, id_ in self._arrived})
        for trace in chain(*self.scored.values()):
            self._arrived.setdefault(trace, Arrived(run_is_named=True))
        waiting = set(self._arrived)
        while waiting:
            _link(store, ids := {id_ for _, id_ in waiting})
            with store.snapshot():
                read_at, outlines = datetime.now(UTC), trace_links.outlines(store, ids)
            arrived, waiting = {trace: self._arrived[trace] for trace in waiting}, set()
            for batch in _batches(outlines, arrived):
                loaded = spans.load(store, [one for group in batch for one in group])
                found = [each for group in batch for each in self._conversations(group, loaded)]
                own = [one for group in batch for one in group if one.trace in arrived]
                is_whole = all(len(loaded.get(one.trace, ())) == len(one.seqs) for one in own)
                with store.transaction():
                    if is_whole and not spans.is_overtaken(
                        store, own, [id_ for _, id_ in loaded], since=read_at
                    ):
                        self.saved |= _save(self._saver, found, arrived)
                        if on_saved:
                            on_saved([one.trace for one in own])
                    else:
                        waiting |= {one.trace for one in own}

    def _conversations(
        self, group: list[TraceOutline], loaded: Mapping[Trace, list[StoredSpan]]
    ) -> list[_Conversation]:
        places = {one.trace_id: one.trace for one in group if one.trace in loaded}
        repeated = [_Conversation(trace[0], [trace], []) for trace in places.values() if trace in self.copies]
        try:
            trees = [Tree(_decoded(loaded[trace])) for trace in places.values() if trace not in self.copies]
            self.lacking -= {*places.values()}
            self.lacking |= {places[tree.trace_id] for tree in trees if any(map(_is_lacking, tree.spans))}
            return repeated + [
                self._conversation(
                    turns, members := [places[tree.trace_id] for tree in turns], loaded[members[-1]]
                )
                for turns in sessions.conversations(trees)
            ]
        except formats.READER_BUGS as error:
            problem = f"the span reader failed on trace {group[0].trace_id} ({type(error).__name__}: {error})"
            self.failed |= dict.fromkeys(places.values(), problem)
            return []

    def _conversation(self, turns: list[Tree], members: list[Trace], rows: list[StoredSpan]) -> _Conversation:
        last = next((row for row in reversed(rows) if not row.logged_for), rows[-1])
        run = next((trace for trace in members if trace not in self._arrived), members[0])[0]
        facts = {
            "run": run,
            "format": last.format,
            "source": last.source,
            "reader_version": formats.version(last.format),
        }
        made = [
            replace(prices.priced(one, self._prices), record=number, **facts)
            for number, one in enumerate(traces.transcripts(turns), self._records[last.source] + 1)
        ]
        self._records[last.source] += len(made)
        # A root alone, or spans without their root, may be the start of more.
        if not made and all(
            len(tree.spans) > 1 and not all(s.parent_id for s in tree.spans) for tree in turns
        ):
            self.plumbing.update(members)
        return _Conversation(run, members, made)


def _is_lacking(span: Span) -> bool:
    return span.kind == "model" and not span.error and (span.is_cut or not span.has_content())


def _link(store: Store, trace_ids: Collection[str]) -> None:
    """Bring the links of these traces, and of their sessions, up to date."""
    outdated = trace_links.outdated(store, trace_ids)
    for start in range(0, len(outdated), BATCH_LINKED):
        loaded, found = spans.load(store, batch := outdated[start : start + BATCH_LINKED]), []
        for one in batch:
            # It fails again, and is then reported, when its transcript is made.
            with suppress(*formats.READER_BUGS):
                tree = Tree(_decoded(loaded[one.trace]))
                found.append(trace_links.Links(*one.trace, one.seqs[-1], tree.session, *sessions.links(tree)))
        trace_links.save(store, found)


def _copies(store: Store, pairs: Sequence[tuple[StoredSpan, StoredSpan]]) -> set[Trace]:
    calls = {(one.run, one.trace_id, one.span_id): one for pair in pairs for one in pair}
    logged = spans.logs_of(store, {one.trace_id for one in calls.values()})
    read = {name: _decoded([one, *logged[name]])[0] for name, one in calls.items()}
    names = (tuple((one.run, one.trace_id, one.span_id) for one in pair) for pair in pairs)
    # A copy that alone has the messages is worth more than a true count.
    candidates = (
        (inner, read[inner], outer, read[outer])
        for inner, outer in names
        if read[inner].parent_id is None and (read[outer].has_content() or not read[inner].has_content())
    )
    return {inner[:2] for inner, _ in copies.paired(candidates)}


def _batches(
    outlines: Sequence[TraceOutline], arrived: Mapping[Trace, Arrived]
) -> Iterator[list[list[TraceOutline]]]:
    """Groups of the traces that may be turns of one conversation."""
    by_session: dict[object, list[TraceOutline]] = defaultdict(list)
    for one in outlines:
        by_session[one.session or one.trace].append(one)
    batch: list[list[TraceOutline]] = []
    size = 0
    for session in by_session.values():
        new = [one for one in session if one.trace in arrived]
        named = {one.run for one in new if arrived[one.trace].run_is_named}
        groups = [[one for one in session if one.run == run] for run in sorted(named)]
        if any(one.run not in named for one in new):
            # The user may have put a copy of a trace in each of several runs.
            free = sorted(
                (one for one in session if one.run not in named),
                key=lambda one: one.trace in arrived,
            )
            groups.append([*{one.trace_id: one for one in free}.values()])
        batch += groups
        if (size := size + sum(len(one.seqs) for group in groups for one in group)) >= BATCH_SPANS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _decoded(stored: list[StoredSpan]) -> list[Span]:
    """A whole span stands for its halves, and two halves make a whole."""
    found: dict[str, Span] = {}
    for row in sorted(stored, key=lambda row: not row.is_half):
        span, hour, tier = msgspec.structs.astuple(_decoder.decode(row.span))
        span.usage = at_tier(for_an_hour(span.usage, hour), tier)
        if span.half and (other := found.get(row.span_id)) and other.half:
            span = langsmith.joined(other.half, span.half)
        span.trace_id = row.trace_id
        found[row.span_id] = span
    whole = logs.joined([*found.values()])
    for span_id in {row.logged_for for row in stored if row.source == RECEIVER} & found.keys():
        span = found[str(span_id)]
        span.session = span.session or sessions.implied(span)
    return whole


def _save(
    saver: Saver, found: list[_Conversation], arrived: Mapping[Trace, Arrived]
) -> dict[Trace, list[Saved]]:
    store = saver.store
    earlier = defaultdict(list)
    for one in spans.assembled(store, {trace_id for each in found for _, trace_id in each.turns}):
        earlier[one.trace_id].append(one)
    readings: list[tuple[_Conversation, Reading]] = []
    for each in found:
        repaired = [arrived[trace].replaces for trace in each.turns if trace in arrived]
        # An older reader kept no spans, so its transcript is replaced only when its file has been read again.
        replaces = frozenset(
            one.transcript_id
            for run, trace_id in each.turns
            for one in earlier[trace_id]
            if any(one.transcript_id in ids for ids in repaired)
            or (one.run == run and one.reader_version > 1)
        )
        # One with no new spans changes only if a new turn has taken its place in a conversation.
        if any(trace in arrived for trace in each.turns) or (each.transcripts and not replaces):
            readings.append((each, Reading(replaces=replaces, is_all=True)))
    for _, reading in readings:
        for transcript_id in reading.replaces:
            saver.claims.pop(transcript_id, None)
    made = [(transcript, reading) for each, reading in readings for transcript in each.transcripts]
    saved = iter(saver.save(pack([transcript for transcript, _ in made]), [reading for _, reading in made]))
    outcomes = {}
    for each, reading in readings:
        own = [next(saved) for _ in each.transcripts]
        if own and own[0].outcome == "added" and "~" in (name := each.turns[0][1]):
            saver.warnings.append(
                f"{each.transcripts[0].source}: {name.partition('~')[0]} differs from the trace that already has that "
                f"id in run {each.run!r}. Both are kept."
            )
        if own:
            saver.finish(reading, [one.transcript_id for one in own])
        else:
            # What looked like an agent has turned out to be a judge, or a copy.
            for old in stored_transcripts.load(
                store, [*reading.replaces - judged(store, reading.replaces, "labels")]
            ):
                saver.remove(old)
        for trace in each.turns:
            outcomes[trace] = own
            if trace[0] != each.run:
                spans.move(store, trace, each.run)
    trace_links.save_turns(store, [(each.run, each.turns) for each, _ in readings])
    return outcomes


_decoder = msgspec.json.Decoder(_Encoded)

"""Spans as transcripts: one for each conversation, which may take several traces, and one for each sub-agent."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import takewhile
from typing import Any

from msgspec.structs import replace

from stepmark_core.model.transcript import NO_USAGE, SIDE_CALL, Transcript, Unread, Usage
from stepmark_ingest.files.records import Records, numbered
from stepmark_ingest.messages.dialects import Message, unknown_tool_use
from stepmark_ingest.spans import logs, sessions
from stepmark_ingest.spans.agent_history import Thread
from stepmark_ingest.spans.payloads import with_system
from stepmark_ingest.spans.span import Span
from stepmark_ingest.spans.tree import Tree


def gather(
    records: Records, found: Callable[[Any], Iterable[tuple[Any, ...]]], read_span: Callable[..., Span | None]
) -> Iterator[Span]:
    """`found` gives the arguments of `read_span` for each span in a record. One that cannot be read costs itself."""
    records.independent = True
    for record in records:
        for arguments in found(record.value):
            records.account(stored=True)
            with records.skipping(record.where):
                if (span := read_span(*arguments)) is None:
                    continue
                for unread in _unread(span):
                    records.note(unread)
                yield from logs.with_linked_scores(span)


def _unread(span: Span) -> Iterator[Unread]:
    yield from (Unread(f"span attribute {key!r}", None) for key in span.unread)
    for message in span.outputs if span.kind == "model" else ():
        yield from unknown_tool_use(message.blocks, None)


def read(spans: Iterable[Span]) -> Iterator[Transcript]:
    """The transcripts of these spans alone. `ingest` stores spans first, since the rest may be in other files."""
    by_trace: dict[str, list[Span]] = defaultdict(list)
    for span in spans:
        by_trace[span.trace_id].append(span)
    conversations = sessions.conversations([Tree(logs.joined(trace)) for trace in by_trace.values()])
    return numbered(transcript for turns in conversations for transcript in transcripts(turns))


def transcripts(turns: Sequence[Tree]) -> Iterator[Transcript]:
    """Those of one conversation. Traces with no model, agent or tool span are plumbing, and give none."""
    own_id = turns[0].trace_id
    threads = [(tree, tool, members) for tree in turns for tool, members in tree.threads().items()]
    ids = {
        tool: f"{tree.trace_id}/{tool.span_id or place}"
        for tree in turns
        for place, tool in enumerate(tree.threads())
        if tool
    }
    main = [(tree, members) for tree, tool, members in threads if tool is None]
    yield from _agent(main, ids, source_id=own_id)
    for tree, tool, members in threads:
        if tool:
            caller = tree.nearest(tool, "tool")
            parent = ids.get(caller, own_id) if caller else own_id
            yield from _agent([(tree, members)], ids, source_id=ids[tool], parent_source_id=parent)
    for tree in turns:
        for tool, found in tree.side_calls.items():
            for calls in found:
                _answer_in_words(calls)
                name = f"{tree.trace_id}{SIDE_CALL}{calls[0].span_id or found.index(calls)}"
                yield from _agent(
                    [(tree, calls)], {}, source_id=name, parent_source_id=ids[tool] if tool else own_id
                )


def _answer_in_words(calls: list[Span]) -> None:
    """Nothing ran a side call's tools, so calling one was its way to answer."""
    for call in calls:
        blocks = (block for message in call.outputs for block in message.blocks)
        call.output_tools = tuple(block["name"] for block in blocks if block.get("type") == "tool_use")


def _agent(turns: list[tuple[Tree, list[Span]]], ids: dict[Span, str], **fields: Any) -> Iterator[Transcript]:
    thread = Thread(ids)
    for tree, spans in turns:
        _play(thread, tree, spans)
    if thread.conversation.steps:
        thread.mark_replies()
        yield replace(
            _transcript(thread, turns, is_main="parent_source_id" not in fields), id_is_unique=True, **fields
        )


def _play(thread: Thread, tree: Tree, spans: list[Span]) -> None:
    if all(span.kind == "other" for span in spans):
        return
    # Where the model calls have no content, or no spans, the spans around them may have request and answer.
    around = [span for span in spans if span.kind in ("agent", "other") and (span.inputs or span.outputs)]
    around = [span for span in around if span.kind == "agent"] or around
    thread.turn_started = min((span.start for span in spans if span.start), default=None)
    if any(span.kind == "model" for span in spans):
        _play_calls(thread, tree, spans, around)
    else:
        _play_agents(thread, tree, spans, around)
    thread.settle()
    if not thread.conversation.steps and any(span.usage != NO_USAGE for span in spans):
        thread.conversation.add("agent")


def _play_calls(thread: Thread, tree: Tree, spans: list[Span], around: list[Span]) -> None:
    calls = [span for span in spans if span.kind == "model"]
    agents = {
        call: next((up for up in tree.within_thread(call) if up.kind == "agent"), None) for call in calls
    }
    is_team = len({agent.name for agent in agents.values() if agent}) > 1
    thread.content_lost |= any(call.end and not call.error and not call.has_content() for call in calls)
    if around and not any(call.inputs for call in calls):
        thread.history(_request(around[0]), around[0])
    if around and not any(call.outputs for call in calls):
        calls[-1].outputs = _split(around[-1].outputs)[1]
    for span in _in_order_of_calls(spans):
        if span.kind == "tool":
            thread.tool(span)
        elif span.kind == "model":
            agent = agents[span]
            if agent and span.inputs:
                span.inputs = with_system(span.inputs, agent.inputs)
            thread.model(span, agent.name if agent and is_team else None)


def _in_order_of_calls(spans: list[Span]) -> list[Span]:
    """Clocks err, so a tool's span goes right after the one reply that has its call's id, whatever its time."""
    makers = defaultdict(set)
    for place, span in enumerate(spans):
        for block in (block for message in span.outputs for block in message.blocks):
            if span.kind == "model" and block.get("type") == "tool_use" and block["id"]:
                makers[block["id"]].add(place)
    places = {
        span: (min(makers[span.call_id]), 1) if len(makers[span.call_id]) == 1 else (place, 0)
        for place, span in enumerate(spans)
    }
    return sorted(spans, key=places.__getitem__)


def _play_agents(thread: Thread, tree: Tree, spans: list[Span], around: list[Span]) -> None:
    turns = set(around) - {above for span in around for above in tree.ancestors(span)}
    running: Span | None = None
    for span in (*spans, None):
        if running and (span is None or span in turns):
            between, answer = _split(running.outputs)
            thread.history(between, running, is_output=True)
            if answer:
                thread.model(replace(running, inputs=[], outputs=answer, usage=NO_USAGE), None)
        if span in turns and span:
            running = span
            thread.history(_request(span), span)
            thread.turn_started = None
        elif span and span.kind == "tool":
            thread.tool(span)


def _request(span: Span) -> list[Message]:
    """Some agents record one list of all their messages."""
    return span.inputs or list(takewhile(lambda message: message.role != "agent", span.outputs))


def _split(messages: list[Message]) -> tuple[list[Message], list[Message]]:
    """What led to an agent's closing reply, and that reply."""
    cut = max((place + 1 for place, message in enumerate(messages) if message.role != "agent"), default=0)
    return messages[:cut], messages[cut:]


def _transcript(thread: Thread, turns: list[tuple[Tree, list[Span]]], *, is_main: bool) -> Transcript:
    spans = [span for _, members in turns for span in members]
    judged = [span for tree, _ in turns for span in tree.judged] if is_main else []
    roots = [span for tree, members in turns for span in members if tree.is_root(span)]
    facts = [*(root.own_attributes for root in roots), *(span.metadata for span in reversed(spans))]
    if left_out := sum(span.kind == "model" for span in judged):
        facts.append({"judge_calls_left_out": left_out})
    tree, last_turn = turns[-1]
    calls = [span for span in spans if span.kind == "model"]
    paid = [span for span in spans if span.usage != NO_USAGE]
    costs = [span.cost_usd for span in paid]
    failed = [span.error for span in last_turn if span.kind != "tool" and not any(tree.within_thread(span))]
    last = [calls[-1].error or calls[-1].finish_reason] if calls else []
    return thread.conversation.transcript(
        task=next((span.task for span in spans if span.task), None),
        model=None if any(call.model for call in calls) else next((s.model for s in spans if s.model), None),
        tools=tuple({tool.name: tool for span in spans for tool in span.tools}.values()),
        scores={name: value for span in spans + judged for name, value in span.scores.items()},
        usage=Usage.sum(span.usage for span in paid),
        cost_usd=sum(cost or 0 for cost in costs) if costs and None not in costs else None,
        started_at=min((span.start for span in spans if span.start), default=None),
        ended_at=max((span.end for span in spans if span.end), default=None),
        ended=next(filter(None, failed + last), None),
        content_lost=thread.content_lost,
        metadata={key: value for some in facts for key, value in some.items()},
    )

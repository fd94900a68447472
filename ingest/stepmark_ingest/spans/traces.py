"""A file's spans as transcripts: one for each trace, and one for each sub-agent that a tool ran."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import count, takewhile
from typing import Any

from msgspec.structs import replace

from stepmark_core.errors import InputError
from stepmark_core.model.transcript import NO_USAGE, Transcript, Usage
from stepmark_ingest.files.records import Records
from stepmark_ingest.messages.dialects import Message
from stepmark_ingest.spans.agent_history import Key, Thread, call_key
from stepmark_ingest.spans.payloads import with_system
from stepmark_ingest.spans.span import Span
from stepmark_ingest.spans.tree import Tree


def read(
    records: Records, found: Iterable[tuple[str, tuple[Any, ...]]], read_span: Callable[..., Span]
) -> Iterator[Transcript]:
    """`found` is where each span stands, and the arguments that read it. Traces of mere plumbing are passed over."""
    traces: dict[str, list[Span]] = defaultdict(list)
    for where, arguments in found:
        with records.skipping(where):
            span = read_span(*arguments)
            traces[span.trace_id].append(span)
    made = {key: trace_id for trace_id, trace in traces.items() for key in _calls_made(trace)}
    numbers = count(1)
    for trace_id, trace in traces.items():
        tree = Tree(trace)
        threads = tree.threads()
        ids = {tool: f"{trace_id}/{tool.span_id or place}" for place, tool in enumerate(threads) if tool}
        for tool, members in threads.items():
            thread = Thread(subagents=ids, made_elsewhere=partial(_made_elsewhere, made, trace_id))
            _play(thread, tree, members)
            if thread.conversation.steps:
                caller = tree.nearest(tool, "tool") if tool else None
                yield replace(
                    _transcript(thread, tree, members),
                    source_id=ids[tool] if tool else trace_id,
                    parent_source_id=(ids.get(caller, trace_id) if caller else trace_id) if tool else None,
                    record=next(numbers),
                )
    if next(numbers) == 1:
        raise InputError("it holds no model, agent or tool spans")


def _made_elsewhere(made: dict[Key, str], trace_id: str, call: Key) -> bool:
    return made.get(call, trace_id) != trace_id


def _calls_made(trace: list[Span]) -> Iterator[Key]:
    replies = (message for span in trace if span.kind == "model" for message in span.outputs)
    return (call_key(block) for reply in replies for block in reply.blocks if block.get("type") == "tool_use")


def _play(thread: Thread, tree: Tree, spans: list[Span]) -> None:
    if all(span.kind == "other" for span in spans):
        return
    # Where the model calls have no content, or no spans, the spans around them may have request and answer.
    around = [span for span in spans if span.kind in ("agent", "other") and (span.inputs or span.outputs)]
    around = [span for span in around if span.kind == "agent"] or around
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
    if around and not any(call.inputs for call in calls):
        thread.history(_request(around[0]), around[0])
    if around and not any(call.outputs for call in calls):
        calls[-1].outputs = _split(around[-1].outputs)[1]
    for span in spans:
        if span.kind == "tool":
            thread.tool(span)
        elif span.kind == "model":
            agent = agents[span]
            if agent and span.inputs:
                span.inputs = with_system(span.inputs, agent.inputs)
            thread.model(span, agent.name if agent and is_team else None)


def _play_agents(thread: Thread, tree: Tree, spans: list[Span], around: list[Span]) -> None:
    turns = set(around) - {above for span in around for above in tree.ancestors(span)}
    running: Span | None = None
    for span in (*spans, None):
        if running and (span is None or span in turns):
            between, answer = _split(running.outputs)
            thread.history(between, running)
            if answer:
                thread.model(replace(running, inputs=[], outputs=answer, usage=NO_USAGE), None)
        if span in turns and span:
            running = span
            thread.history(_request(span), span)
        elif span and span.kind == "tool":
            thread.tool(span)


def _request(span: Span) -> list[Message]:
    """Some agents record one list of all their messages."""
    return span.inputs or list(takewhile(lambda message: message.role != "agent", span.outputs))


def _split(messages: list[Message]) -> tuple[list[Message], list[Message]]:
    """What led to an agent's closing reply, and that reply."""
    cut = max((place + 1 for place, message in enumerate(messages) if message.role != "agent"), default=0)
    return messages[:cut], messages[cut:]


def _transcript(thread: Thread, tree: Tree, spans: list[Span]) -> Transcript:
    calls = [span for span in spans if span.kind == "model"]
    paid = [span for span in spans if span.usage != NO_USAGE]
    costs = [span.cost_usd for span in paid]
    failed = [span.error for span in spans if span.kind != "tool" and not any(tree.within_thread(span))]
    last = [calls[-1].error or calls[-1].finish_reason] if calls else []
    return thread.conversation.transcript(
        task=next((span.task for span in spans if span.task), None),
        model=None if any(call.model for call in calls) else next((s.model for s in spans if s.model), None),
        tools=tuple({tool.name: tool for span in spans for tool in span.tools}.values()),
        scores={name: value for span in spans for name, value in span.scores.items()},
        usage=Usage.sum(span.usage for span in paid),
        cost_usd=sum(cost or 0 for cost in costs) if costs and None not in costs else None,
        started_at=min((span.start for span in spans if span.start), default=None),
        ended_at=max((span.end for span in spans if span.end), default=None),
        ended=next(filter(None, failed + last), None),
        metadata={key: value for span in reversed(spans) for key, value in span.metadata.items()},
    )

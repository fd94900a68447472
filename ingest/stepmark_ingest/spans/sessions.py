"""Which traces are turns of one conversation. A shared session id is not enough: some harnesses give one to all."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from stepmark_core.text import digest
from stepmark_ingest.messages.dialects import Message
from stepmark_ingest.spans.agent_history import Key, block_key
from stepmark_ingest.spans.span import Span
from stepmark_ingest.spans.tree import Tree

_Exchange = tuple[str | None, Key | None, Key]
"""A session, the last thing that the user said, and a block of the reply."""


def conversations(traces: Sequence[Tree]) -> list[list[Tree]]:
    """A trace joins the conversation of its session whose last reply it was sent as history."""
    found: list[list[Tree]] = []
    endings: dict[_Exchange, list[tuple[list[Tree], int]]] = defaultdict(list)
    for tree in sorted(traces, key=lambda tree: _start(tree) if tree.session else 0):
        calls = _calls(tree) if tree.session else []
        sent = [*_history(tree.session, calls)]
        # A conversation that has gone on since can no longer be continued from there.
        open_ = (
            turns for one in sent for turns, length in reversed(endings.get(one, [])) if len(turns) == length
        )
        if (turns := next(open_, None)) is None:
            found.append(turns := [])
        turns.append(tree)
        for ending in _endings(tree.session, calls):
            endings[ending].append((turns, len(turns)))
    return found


def links(tree: Tree) -> tuple[list[int], list[int]]:
    """Hashes of a trace's replies, and of those that it was sent. `conversations` joins traces by nothing else."""
    calls = _calls(tree) if tree.session else []
    return _hashes(_endings(tree.session, calls)), _hashes(_history(tree.session, calls))


def implied(span: Span) -> str | None:
    """Where only the model's SDK is traced, each call is a trace. Those that open alike may be one conversation."""
    if span.kind != "model" or span.parent_id or not span.has_content():
        return None
    opening: list[Key] = []
    for message in (*span.inputs, *span.outputs):
        said = [block for block in message.blocks if block.get("type") in ("text", "tool_use")]
        if message.role == "agent" and said:
            calls = [block["id"] for block in said if block["type"] == "tool_use" and block["id"]]
            return f"calls-{digest(opening, calls[:1] or block_key('agent', said[-1]))}"
        opening += [block_key("user", block) for block in said if message.role == "user"]
    return None


def _hashes(exchanges: Iterable[_Exchange]) -> list[int]:
    return sorted(int(digest(one)[:15], 16) for one in set(exchanges))


def _endings(session: str | None, calls: list[Span]) -> Iterator[_Exchange]:
    """The last call may be a side task, such as a title for the chat, so any call's reply may come back."""
    for call in calls:
        earlier = len([*_exchanges(session, call.inputs)])
        for _, asked, reply in [*_exchanges(session, call.inputs + call.outputs)][earlier:]:
            # A window of the history may open with the reply.
            yield from {(session, asked, reply), (session, None, reply)}


def _history(session: str | None, calls: list[Span]) -> Iterator[_Exchange]:
    """The replies that a trace was sent, but not its own, which another trial of its task may have made too."""
    own: set[Key] = set()
    for call in calls:
        yield from (one for one in reversed([*_exchanges(session, call.inputs)]) if one[2] not in own)
        own.update(reply for _, _, reply in _exchanges(session, call.outputs))


def _start(tree: Tree) -> float:
    return min((span.start.timestamp() for span in tree.spans if span.start), default=0)


def _calls(tree: Tree) -> list[Span]:
    spans = tree.threads()[None]
    return [span for span in spans if span.kind == "model" and span.inputs] or [
        s for s in spans if s.kind != "tool"
    ]


def _exchanges(session: str | None, messages: list[Message]) -> Iterator[_Exchange]:
    asked = None
    for message in messages:
        for block in message.blocks:
            if message.role == "user" and block.get("type") == "text":
                asked = block_key("user", block)
            elif message.role == "agent" and block.get("type") in ("text", "tool_use"):
                yield session, asked, block_key("agent", block)

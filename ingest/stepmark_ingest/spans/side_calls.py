"""Which of a thread's model calls are not its agent's: a judge, a router, a title for the chat.

The calls are sorted into conversations. Those that show signs of being the agent's stay, and the rest are side calls.

A call continues a conversation if it is sent one of its replies, or has the same system prompt. A conversation is the
agent's if it ran a tool, if its reply is the root span's output, or if it has an agent span with a name of its own
that is no judge's or guardrail's. Failing those, it is the first that is not about another's request or reply.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import pairwise

from stepmark_core.model.transcript import Role
from stepmark_ingest.messages.dialects import Message
from stepmark_ingest.spans.agent_history import Key, block_key
from stepmark_ingest.spans.span import Span

QUOTED_WORDS = 12
"""A judge may be shown only the start of a long reply."""

_WORD = re.compile(r"\\[nrt]|(\w+)")
_JUDGE = re.compile("judge|grader|evaluat|guardrail|scorer", re.IGNORECASE)


class _Call:
    def __init__(self, span: Span, agent: str | None) -> None:
        self.span, self.agent = span, agent
        self.system = "".join(_texts(span.inputs, "system"))
        self.opening = next(_texts(span.inputs, "user"), "")
        self.reply = "\n".join(_texts(span.outputs, "agent"))
        self.made = set(_marks(span.outputs))
        self.history = set(_marks(span.inputs))

    @cached_property
    def _prompt(self) -> str:
        return _words(" ".join((self.system, *_texts(self.span.inputs, "user"))))

    def quotes(self, text: str) -> bool:
        """Whether its prompt is about this text, and is more than the text itself."""
        quoted = _words(text[:1000], QUOTED_WORDS)
        return bool(quoted.strip()) and text != self.opening and quoted in self._prompt


class _Conversation:
    def __init__(self, first: _Call) -> None:
        self.calls, self.first = [first], first

    def goes_on_in(self, call: _Call, *, resends_history: bool) -> bool:
        """For a call that was sent none of the earlier replies: a retry, a fresh start, or only what is new."""
        last = self.calls[-1]
        if call.system:
            return call.system == last.system
        # Some agents add each turn to one message. Beside one that does not, that is a judge who is shown the task.
        has_grown = last.opening and not last.history and call.opening.startswith(last.opening)
        if call.opening == last.opening or has_grown:
            return not last.system
        if call.span.tools and call.span.tools == last.span.tools:
            return True
        is_like_it = not resends_history and call.span.model == last.span.model and call.agent == last.agent
        return is_like_it and not self.is_subject_of(call)

    def is_subject_of(self, call: _Call) -> bool:
        return call.quotes(self.calls[-1].reply) or call.quotes(self.first.opening)


def among(thread: list[Span], agent_of: Callable[[Span], str | None]) -> list[list[Span]]:
    """The calls of each side conversation. `agent_of` names the agent whose span a call is under."""
    spans = [span for span in thread if span.kind == "model" and span.inputs and not span.is_cut]
    # Most threads are plainly one conversation, and reading every input whole takes as long as the rest of a trace.
    if all(set(_marks(call.outputs)) & set(_marks(later.inputs[-4:])) for call, later in pairwise(spans)):
        return []
    calls = [_Call(span, agent_of(span)) for span in spans if span.has_content()]
    if len(found := _conversations(calls)) < 2:
        return []
    answers = {
        mark
        for span in thread
        if span.kind in ("agent", "other") and span.parent_id is None
        for mark in _marks(span.outputs[-1:])
    }
    ran: set[Key] = {
        mark
        for span in thread
        if span.kind == "tool"
        for mark in (("id", span.call_id), ("tool", span.name))
        if mark[1]
    }
    ran |= {
        ("id", b["id"])
        for call in calls
        for one in call.span.inputs
        for b in one.blocks
        if b.get("type") == "tool_result" and b["id"]
    }
    kept = [one for one in found if any(call.made & answers or _used_a_tool(call, ran) for call in one.calls)]
    # Each agent of a team has a conversation of its own.
    for agent in dict.fromkeys(call.agent for call in calls):
        is_member = agent is not None and not _JUDGE.search(agent)
        if is_member and not any(call.agent == agent for one in kept for call in one.calls):
            kept.append(_likeliest([one for one in found if any(call.agent == agent for call in one.calls)]))
    kept = kept or [_likeliest(found)]
    return [[call.span for call in one.calls] for one in found if one not in kept]


def _conversations(calls: list[_Call]) -> list[_Conversation]:
    found: list[_Conversation] = []
    makers: dict[Key, _Conversation] = {}
    replies = {mark for call in calls for mark in call.made if mark[0] != "id"}
    resends = any(call.history & replies for call in calls)
    for call in calls:
        continued = {makers[mark] for mark in call.history if mark in makers}
        if len(continued) > 1:
            # The agent has taken another conversation's reply into its own.
            first, *others = (one for one in found if one in continued)
            for other in others:
                first.calls += other.calls
                found.remove(other)
            makers = {mark: first if one in continued else one for mark, one in makers.items()}
            continued = {first}
        home = next(iter(continued), None) or next(
            (one for one in found if one.goes_on_in(call, resends_history=resends)), None
        )
        if home:
            home.calls.append(call)
        else:
            found.append(home := _Conversation(call))
        makers |= dict.fromkeys(call.made, home)
    return found


def _likeliest(found: list[_Conversation]) -> _Conversation:
    """The agent's, where none has used a tool. A judge is asked about a reply, and a guard about a request."""
    found = [
        one for one in found if not any(one.first.quotes(other.first.opening) for other in found)
    ] or found
    plain = [
        one
        for place, one in enumerate(found)
        if not any(
            one.first.opening != earlier.first.opening and one.first.quotes(earlier.calls[-1].reply)
            for earlier in found[:place]
        )
    ]
    with_history = [one for one in plain if any(call.history for call in one.calls)]
    first = (with_history or plain)[0]
    # Asked the same thing, a router or a title says less than the agent does.
    alike = (one for one in with_history or plain if one.first.opening == first.first.opening)
    return max(alike, key=lambda one: len(one.calls[-1].reply))


def _used_a_tool(call: _Call, ran: set[Key]) -> bool:
    """A call that nothing ran is only a way to give a structured answer."""
    blocks = (block for message in call.span.outputs for block in message.blocks)
    # Some agents write their calls as text or as code.
    written = (re.escape(name) for kind, name in ran if kind == "tool" and name)
    return any(
        ("id", block["id"]) in ran or ("tool", block["name"]) in ran
        for block in blocks
        if block.get("type") == "tool_use"
    ) or any(re.search(rf"(?i:action|tool|name)\W+{name}\b|\b{name}\(", call.reply) for name in written)


def _marks(messages: Iterable[Message]) -> Iterator[Key]:
    """What shows, in a later call's input, that it goes on from a reply."""
    for message in messages:
        for block in message.blocks:
            if block.get("type") in ("tool_use", "tool_result") and block["id"]:
                yield "id", block["id"]
            is_reply = message.role == "agent" and block.get("type") in ("text", "tool_use")
            if is_reply and (key := block_key("agent", block))[1]:
                yield key


def _texts(messages: Iterable[Message], role: Role) -> Iterator[str]:
    blocks = (block for message in messages if message.role == role for block in message.blocks)
    return (block["text"] for block in blocks if block.get("type") == "text" and block.get("text"))


def _words(text: str, most: int | None = None) -> str:
    """Without punctuation or JSON's escapes, which a prompt's template may change."""
    return f" {' '.join([*filter(None, _WORD.findall(text))][:most])} "

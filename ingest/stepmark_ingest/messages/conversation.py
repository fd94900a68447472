"""Building a transcript step by step, joining each result to its call. Every format reads through this."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any, get_args

from msgspec.structs import replace

from stepmark_core.errors import InputError
from stepmark_core.model.transcript import (
    NO_USAGE,
    Role,
    Step,
    StepKind,
    ToolCall,
    ToolResult,
    Transcript,
    Usage,
)
from stepmark_core.text import dumps, excerpt
from stepmark_ingest import values
from stepmark_ingest.messages.content import Images, blocks, joined, split_reasoning
from stepmark_ingest.messages.dialects import RESULT_ROLES, ROLES, block_of, message_of, with_role
from stepmark_ingest.messages.tool_errors import looks_failed
from stepmark_ingest.values import Json

_KINDS = get_args(StepKind)


class Conversation:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.images = Images()
        self._unanswered: list[tuple[int, int, ToolCall]] = []

    def add(self, role: Role, text: str = "", *, reasoning: str = "", **fields: Any) -> int:
        """Append a step, with any other fields of `Step`, and return its index."""
        self.steps.append(Step(number=len(self.steps) + 1, role=role, **fields))
        self.write(len(self.steps) - 1, text, reasoning=reasoning)
        return len(self.steps) - 1

    def write(self, index: int, text: str = "", *, reasoning: str = "") -> None:
        """Add to a step's text and reasoning."""
        if not (text or reasoning):
            return
        step = self.steps[index]
        thought, text = split_reasoning(text) if step.role == "agent" else ("", text)
        self.steps[index] = replace(
            step, text=joined(step.text, text), reasoning=joined(step.reasoning, reasoning, thought)
        )

    def update(self, index: int, **fields: Any) -> None:
        self.steps[index] = replace(self.steps[index], **fields)

    def keep(self, index: int, *unknown: Any) -> None:
        """Keep blocks that are neither text nor calls, as their JSON."""
        self.update(index, raw=(*self.steps[index].raw, *map(dumps, unknown)))

    def message(self, value: Any, *, position: int | None, **fields: Any) -> int | None:
        """Add a message in any dialect, with any fields of `Step`. Returns its step's index, if it made one."""
        if (record := with_role(value)) is None:
            raise InputError(f"message {position} has no role: {excerpt(dumps(value), 60)}")
        message, is_known = message_of(record), record["role"].strip().lower() in (*ROLES, *RESULT_ROLES)
        at = fields.pop("at", None) or values.moment(values.first(record, "timestamp", "created_at"))
        rest = message.blocks
        if rest and message.role != "agent" and not (rest := self.results(rest, position=position, at=at)):
            return None
        own: Json = {
            "speaker": values.text(record.get("name")) or (None if is_known else record["role"]),
            "model": values.text(record.get("model")),
            "usage": values.usage(record.get("usage")),
            "kind": record["kind"] if record.get("kind") in _KINDS else "message",
        }
        return self.say(message.role, rest, position=position, at=at, **own | fields)

    def say(self, role: Role, content: Any, **fields: Any) -> int:
        """Like `add`, for content that may be blocks in any dialect."""
        self.extend(index := self.add(role, **fields), content)
        return index

    def extend(self, index: int, content: Any) -> None:
        """Add content blocks in any dialect to a step."""
        for part in blocks(content):
            kind = (block := block_of(part)).get("type")
            if kind == "tool_use":
                self.call(index, block["name"], block["input"], block["id"])
            elif kind == "tool_result":
                self.results([block], position=self.steps[index].position)
            elif kind == "thinking":
                self.write(index, reasoning=values.text((block | part).get("sealed")) or block["thinking"])
            elif (text := self.images.text_of(block)) is not None:
                self.write(index, text)
            else:
                self.keep(index, block)

    def results(self, content: Any, **where: Any) -> list[Json]:
        """Join the result blocks to their calls, and return the other blocks."""
        rest = []
        for part in blocks(content):
            if (one := block_of(part)).get("type") == "tool_result":
                self.answer(one["id"], one["content"], failed=one["is_error"], tool=one["name"], **where)
            else:
                rest.append(part)
        return rest

    def link(self, started: Mapping[str | None, str]) -> None:
        """Tie calls, answered or not, to the sub-agents that they started: source ids by call id."""
        for index, step in enumerate(self.steps if started else ()):
            calls = (replace(call, subagent=started.get(call.call_id, call.subagent)) for call in step.calls)
            self.update(index, calls=tuple(calls))

    def call(self, index: int, tool: Any, arguments: Any, call_id: Any = None) -> None:
        """Add a call to a step. A string of arguments is taken to be JSON text."""
        if not isinstance(arguments, str):
            arguments = dumps({} if arguments is None else arguments)
        call = ToolCall(values.text(tool) or "unnamed", arguments, values.text(call_id))
        calls = self.steps[index].calls
        self._unanswered.append((index, len(calls), call))
        self.steps[index] = replace(self.steps[index], calls=(*calls, call))

    def answer(
        self,
        call_id: Any,
        content: Any,
        *,
        failed: bool = False,
        tool: Any = None,
        position: int | None = None,
        at: datetime | None = None,
        subagent: str | None = None,
    ) -> None:
        """Join a result to its call. `failed` is the source's own mark. One that fits no call is a step."""
        text = self.images.flatten(content)
        waiting = self._waiting_for(values.text(call_id), values.text(tool))
        if waiting is None:
            self.add("user", text, kind="stray_result", position=position, at=at)
            return
        index, slot, call = self._unanswered.pop(waiting)
        result = ToolResult(
            text, "marked" if failed else "inferred" if looks_failed(text) else None, position, at
        )
        calls = list(self.steps[index].calls)
        calls[slot] = replace(call, result=result, subagent=subagent)
        self.steps[index] = replace(self.steps[index], calls=tuple(calls))

    def transcript(self, **fields: Any) -> Transcript:
        """The transcript, with any fields of `Transcript`. Model, usage and times default to the steps'."""
        if not self.steps:
            raise InputError("it holds no messages")
        results = [call.result for step in self.steps for call in step.calls if call.result]
        times = [at for at in (*(s.at for s in self.steps), *(r.at for r in results)) if at]
        models = [step.model for step in self.steps if step.model]
        defaults: dict[str, Any] = {
            "model": max(dict.fromkeys(models), key=models.count, default=None),
            "usage": Usage.sum(step.usage for step in self.steps),
            "started_at": min(times, default=None),
            "ended_at": max(times, default=None) if len(times) > 1 else None,
        }
        given = {name: value for name, value in fields.items() if value is not None and value != NO_USAGE}
        return Transcript(
            steps=tuple(self.steps), images=tuple(self.images.found.values()), **defaults | given
        )

    def _waiting_for(self, call_id: str | None, tool: str | None) -> int | None:
        """Ids repeat and may be absent, so take the first fitting call of the latest step that has one."""
        if call_id is not None and (place := self._latest(lambda call: call.call_id == call_id)) is not None:
            return place
        return self._latest(lambda call: None in (call_id, call.call_id) and tool in (None, call.tool))

    def _latest(self, fits: Callable[[ToolCall], bool]) -> int | None:
        best: int | None = None
        for place in reversed(range(len(self._unanswered))):
            index, _, call = self._unanswered[place]
            if best is not None and index != self._unanswered[best][0]:
                break
            if fits(call):
                best = place
        return best


def read_messages(conversation: Conversation, messages: Iterable[Any]) -> None:
    for position, message in enumerate(messages):
        conversation.message(message, position=position)

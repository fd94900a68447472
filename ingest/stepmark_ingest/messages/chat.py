"""OpenAI and Anthropic messages. One reader takes both, since real files mix them."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, get_args

from stepmark_core.errors import InputError
from stepmark_core.model.transcript import Role, StepKind
from stepmark_core.text import dumps, excerpt, parsed
from stepmark_ingest import values
from stepmark_ingest.messages.content import blocks
from stepmark_ingest.messages.conversation import Conversation
from stepmark_ingest.spans.payloads import block_of
from stepmark_ingest.values import Json

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "agent"), "agent"),
}
_RESULT_ROLES = ("tool", "function", "ipython", "observation", "tool_response", "tool_result")
_OTHER_DIALECTS = (None, "tool-call", "tool-result")
"""The block types of Gemini and Bedrock, which have none, and of the Vercel AI SDK."""
_KINDS = get_args(StepKind)
_CALL_TYPES = ("tool_use", "server_tool_use", "mcp_tool_use")
_REASONING_TYPES = ("thinking", "reasoning", "redacted_thinking")


def is_message(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and isinstance(value.get("role"), str)
        and any(key in value for key in ("content", "parts", "tool_calls", "function_call"))
    )


def unpacked(value: Any) -> Any:
    """Data sets often keep a list or an object as a string of JSON."""
    return parsed(value) if isinstance(value, str) else value


def read_messages(conversation: Conversation, messages: Iterable[Any]) -> None:
    for position, message in enumerate(messages):
        read_message(conversation, message, position=position)


def read_message(conversation: Conversation, message: Any, *, position: int | None) -> int | None:
    """Add a message. Returns its step's index, or None if it held only tool results."""
    if not isinstance(message, dict) or not isinstance(message.get("role"), str):
        raise InputError(f"message {position} has no role: {excerpt(dumps(message), 60)}")
    name = message["role"].strip().lower()
    at = values.moment(values.first(message, "timestamp", "created_at"))
    said = values.first(message, "content", "parts")
    content = [_translated(block) for block in blocks(said)]
    if name in _RESULT_ROLES and not (isinstance(said, list) and any(map(_is_result, content))):
        conversation.answer(
            message.get("tool_call_id"),
            said,
            failed=message.get("is_error") is True or message.get("status") == "error",
            tool=values.first(message, "name", "tool_name"),
            position=position,
            at=at,
        )
        return None
    # In a team of agents, the role is often the agent's name.
    role: Role = "user" if name in _RESULT_ROLES else _ROLES.get(name, "agent")
    if role != "agent":
        rest = read_results(conversation, content, position=position, at=at)
        if content and not rest:
            return None
        content = rest
    index = conversation.add(
        role,
        speaker=values.text(message.get("name")) or (None if name in _ROLES else message["role"]),
        reasoning=values.text(values.first(message, "reasoning_content", "reasoning", "thinking")) or "",
        model=values.text(message.get("model")),
        usage=values.usage(message.get("usage")),
        kind=message["kind"] if message.get("kind") in _KINDS else "message",
        position=position,
        at=at,
    )
    read_blocks(conversation, index, content)
    conversation.write(index, values.text(message.get("refusal")) or "")
    calls = values.items(unpacked(message.get("tool_calls")))
    for call in values.objects([*calls, unpacked(message.get("function_call"))]):
        _read_call(conversation, index, call)
    return index


def read_results(
    conversation: Conversation,
    content: list[Json],
    *,
    position: int | None,
    at: datetime | None,
    subagent: str | None = None,
) -> list[Json]:
    """Join the result blocks to their calls, and return the other blocks."""
    rest = []
    for block in content:
        if not _is_result(block):
            rest.append(block)
            continue
        # A server-side tool marks failure in the type of its result.
        kind = str(values.dig(block, "content", "type"))
        conversation.answer(
            values.first(block, "tool_use_id", "id"),
            block.get("content"),
            failed=block.get("is_error") is True or kind.endswith("_tool_result_error"),
            tool=block.get("name"),
            position=position,
            at=at,
            subagent=subagent,
        )
    return rest


def read_blocks(conversation: Conversation, index: int, content: list[Json]) -> None:
    """Add content blocks to a step. One of an unknown type is kept as its JSON."""
    for block in content:
        kind, step = block.get("type"), conversation.steps[index]
        if kind in _CALL_TYPES:
            conversation.call(index, block.get("name"), block.get("input"), block.get("id"))
        elif kind in _REASONING_TYPES:
            conversation.write(index, reasoning=_thought(block))
        elif (text := conversation.images.text_of(block)) is not None:
            conversation.write(index, text)
        elif read_results(conversation, [block], position=step.position, at=None):
            conversation.update(index, raw=(*step.raw, dumps(block)))


def _is_result(block: Json) -> bool:
    return str(block.get("type")).endswith("tool_result")


def _translated(block: Json) -> Json:
    # Beside other keys, `text` is more likely a field of a structured answer.
    is_answer = "text" in block and block.keys() - {"text", "thought", "thoughtSignature"}
    return block_of(block) if block.get("type") in _OTHER_DIALECTS and not is_answer else block


def _thought(block: Json) -> str:
    thought = values.first(block, "thinking", "reasoning", "text")
    return thought if isinstance(thought, str) else dumps(block)


def _read_call(conversation: Conversation, index: int, call: Json) -> None:
    if custom := values.mapping(call.get("custom")):
        # A custom tool takes free text, which is stored as a JSON string.
        conversation.call(index, custom.get("name"), dumps(custom.get("input")), call.get("id"))
        return
    function = values.mapping(call.get("function")) or call
    name = values.first(function, "name", "function")
    conversation.call(index, name, values.first(function, "arguments", "args"), call.get("id"))

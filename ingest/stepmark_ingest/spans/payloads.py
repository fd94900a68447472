"""Messages in whatever shape the traced framework had them, as Anthropic-style blocks.

The shapes: OpenAI chat and Responses, Anthropic, Gemini, Bedrock, LangChain, the Vercel AI SDK and GenAI parts.
"""

from typing import Any

from msgspec import Struct

from stepmark_core.model.transcript import Role, Tool
from stepmark_core.text import dumps, parsed
from stepmark_ingest import values
from stepmark_ingest.messages.content import TEXT_TYPES, joined
from stepmark_ingest.values import Json, dig, first, mapping, objects, text

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "tool", "function", "tool-response"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "agent", "chatbot", "tool-call"), "agent"),
}
_WRAPPERS = ("messages", "contents", "choices", "candidates", "generations", "message", "output", "input")
_CALLS = ("tool_use", "tool_call", "tool-call", "function_call", "custom_tool_call", "server_tool_use")
_RESULTS = (
    *("tool_result", "tool-result", "tool_call_response"),
    *("function_call_output", "custom_tool_call_output"),
)
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning", "reasoning_content", "redacted-reasoning")
# Gemini and Bedrock name a part's type by its one key.
_KEYED = {
    **dict.fromkeys(("function_call", "functionCall", "toolUse"), "tool_use"),
    **dict.fromkeys(("function_response", "functionResponse", "toolResult"), "tool_result"),
    **dict.fromkeys(("inline_data", "inlineData"), "blob"),
    "reasoningContent": "thinking",
}
_CALL_ID = ("call_id", "tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "id")


class Message(Struct, frozen=True):
    role: Role
    """Tool results are blocks of a user's message."""
    blocks: list[Json]


def decoded(value: Any) -> Any:
    """The object, list or string that a string holds as JSON. Some exports encode twice."""
    for _ in range(2):
        if isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
            value = parsed(value)
    return value


def messages(value: Any, role: Role) -> list[Message]:
    """The messages in a request, a response or a list. Anything else is one message from `role`."""
    value = decoded(value)
    if value in (None, "", [], {}):
        return []
    if found := _find(value, role):
        return found
    body = mapping(value)
    if {"choices", "candidates", "generations"} & body.keys() or body.get("object") == "response":
        return []
    if [*body] in (["input"], ["output"], ["prompt"]):
        return messages(first(body, *body), role)
    is_parts = any("type" in part or "text" in part for part in objects(value))
    return [Message(role, _blocks(value if is_parts else text(value)))]


def instructions(value: Any) -> list[Message]:
    """The system prompt of a request or a response that keeps it beside the messages."""
    body = mapping(decoded(value))
    prompt = first(body | mapping(body.get("config")), "system", "instructions", "system_instruction")
    return [Message("system", _blocks(mapping(prompt).get("parts", prompt)))] if prompt else []


def tools(value: Any) -> tuple[Tool, ...]:
    found: list[Json] = []
    for tool in objects([decoded(item) for item in values.items(decoded(value))]):
        declared = objects(first(tool, "function_declarations", "functionDeclarations"))
        found += declared or [mapping(tool.get("function")) or tool]
    schemas = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")
    return values.tools([tool | {"parameters": decoded(first(tool, *schemas))} for tool in found])


def arguments(value: Any) -> str:
    """JSON text. Free text becomes a JSON string."""
    if isinstance(value, str) and isinstance(parsed(value), dict | list):
        return value
    return dumps({} if value in (None, "") else decoded(value))


def _find(value: Any, role: Role) -> list[Message]:
    if isinstance(value, list):
        if len(value) == 2 and isinstance(value[0], str) and value[0] in _ROLES:
            return [Message(_ROLES[value[0]], _blocks(value[1]))]
        each = [_find(item, role) for item in value]
        if not any(each):
            return []
        # An item of an unknown type among known ones is kept.
        return [
            message
            for item, some in zip(value, each, strict=True)
            for message in some or [Message(_side(item, role), _blocks(item))]
        ]
    if not (record := mapping(value)):
        return []
    if "lc" in record and isinstance(record.get("kwargs"), dict):
        class_name = str((values.items(record.get("id")) or [""])[-1])
        record = record["kwargs"] | {"type": class_name}
    elif "content" in mapping(record.get("data")):
        record = record["data"] | {"type": record.get("type")}
    kind = record.get("type")
    if kind in (*_CALLS, *_THOUGHTS, *_RESULTS):
        return [Message("user" if kind in _RESULTS else "agent", [block_of(record)])]
    name = str(record.get("role") or kind).lower().removesuffix("chunk").removesuffix("message")
    if record.get("role") or (name in _ROLES and "content" in record):
        return [_message(record, name)]
    for key in _WRAPPERS:
        inner = record.get(key)
        if key in ("choices", "candidates"):
            inner = values.items(inner)[:1]
        if found := _find(inner, role):
            return found
    if found := _find(mapping(record.get("content")), role):
        return found
    # Beside other keys, `content` is more likely a field of a structured answer.
    if [*record] == ["content"] or {"tool_calls", "parts", "additional_kwargs"} & record.keys():
        return [_message(record, role)]
    if isinstance(record.get("text"), str) and (kind == "Generation" or "finish_reason" in record):
        return [Message(role, _blocks(record["text"]))]
    return []


def _side(item: Any, default: Role) -> Role:
    """Responses items such as `web_search_call` have no role."""
    return "agent" if str(mapping(item).get("type")).endswith("_call") else default


def _message(record: Json, name: str) -> Message:
    content = first(record, "parts", "content", "contents")
    blocks = _blocks(content)
    if name in ("tool", "function") and not any(block.get("type") == "tool_result" for block in blocks):
        # LangChain's `id` is the message's own. In span events it is the call's.
        own = {"id": None} if "tool_call_id" in record else {}
        return Message(
            "user", [_result(record | own | {"content": blocks if "parts" in record else content})]
        )
    extra = mapping(record.get("additional_kwargs"))
    if thought := _thought(first(extra | record, "reasoning_content", "reasoning", "thinking_blocks")):
        known = any(block.get("type") == "thinking" for block in blocks)
        blocks = blocks if known else [{"type": "thinking", "thinking": thought}, *blocks]
    listed = [*objects(record.get("tool_calls")), *objects(record.get("invalid_tool_calls"))]
    listed = listed or objects(extra.get("tool_calls")) or objects([(extra | record).get("function_call")])
    if listed:
        # LangChain has a call both as a content block and in `tool_calls`.
        blocks = [block for block in blocks if block.get("type") != "tool_use"] + [*map(_call, listed)]
    return Message(_ROLES.get(name, "agent"), [*blocks, *_blocks(record.get("refusal"))])


def _blocks(content: Any) -> list[Json]:
    if isinstance(content, str) and content.startswith("[{"):
        # Flat attributes hold a list of blocks as a string.
        inner = objects(parsed(content))
        known = (*TEXT_TYPES, *_CALLS, *_RESULTS, *_THOUGHTS)
        if any(part.get("type") in known or [*part] == ["text"] or _KEYED.keys() & part for part in inner):
            content = parsed(content)
    parts = content if isinstance(content, list) else [content]
    return [block_of(part) for part in parts if part not in (None, "")]


def block_of(part: Any) -> Json:
    if not isinstance(part, dict):
        return {"type": "text", "text": text(part)}
    kind = part.get("type")
    if kind is None:
        if key := next((key for key in _KEYED if isinstance(part.get(key), dict)), None):
            part, kind = part[key], _KEYED[key]
        elif part.get("text") is not None:
            kind = "thinking" if part.get("thought") else "text"
    if kind in _CALLS:
        return _call(part)
    if kind in _RESULTS:
        return _result(part)
    if kind in _THOUGHTS:
        return {"type": "thinking", "thinking": _thought(part)}
    if kind in TEXT_TYPES:
        return {"type": "text", "text": text(first(part, "text", "content"))}
    if kind in ("blob", "binary") and str(first(part, "mime_type", "mimeType", "media_type")).startswith(
        "image"
    ):
        return {"type": "image", "data": first(part, "content", "data")}
    return dict(part)


def _call(call: Json) -> Json:
    function = mapping(call.get("function")) or call
    return {
        "type": "tool_use",
        "id": text(first(call, *_CALL_ID)),
        "name": text(first(function, "name", "toolName")),
        "input": arguments(first(function, "arguments", "args", "input")),
    }


def _result(part: Json) -> Json:
    content = first(part, "response", "result", "output", "content")
    if dig(wrapped := decoded(content), "type") == "function_result":
        content = wrapped.get("result")
    failed = True in (part.get("is_error"), part.get("isError"), dig(content, "isError"))
    if isinstance(content, list) and all([*mapping(block)] == ["text"] for block in content):
        content = joined(*(text(block["text"]) for block in content))
    return {
        "type": "tool_result",
        "id": text(first(part, *_CALL_ID)),
        "name": text(first(part, "name", "toolName")),
        "content": content,
        "is_error": failed or part.get("status") == "error",
    }


def _thought(value: Any) -> str:
    if isinstance(value, list):
        return joined(*map(_thought, value))
    if isinstance(value, dict):
        keys = ("thinking", "reasoning", "text", "content", "summary", "reasoningText", "reasoning_content")
        return next((thought for key in keys if (thought := _thought(value.get(key)))), "")
    return value if isinstance(value, str) else ""

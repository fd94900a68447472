"""The one place that knows how each API and framework spells a message. Files, tables and traces all use it.

It reads OpenAI chat and Responses, Anthropic, Gemini, Bedrock, LangChain, pi, the Vercel AI SDK and GenAI parts,
and gives blocks of the types `text`, `thinking`, `tool_use` and `tool_result`. Any other block stays as it is.
Messages of another shape altogether go through `frameworks` first.
"""

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any, get_args

from msgspec import Struct

from stepmark_core.model.transcript import Excuse, Role, Unread
from stepmark_core.text import dumps
from stepmark_ingest.messages.content import TEXT_TYPES, blocks, joined
from stepmark_ingest.messages.frameworks import framework_of
from stepmark_ingest.values import (
    Json,
    choice,
    dig,
    filled,
    first,
    items,
    literal,
    mapping,
    objects,
    prose_chars,
    text,
    unpacked,
    without,
)

ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "tool-response"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "agent", "chatbot", "tool-call"), "agent"),
}
RESULT_ROLES = (
    *("tool", "function", "ipython", "observation", "environment"),
    *("tool_response", "tool_result", "tool_output", "function_response", "function_result", "toolresult"),
)
_TYPES = {
    **dict.fromkeys(TEXT_TYPES, "text"),
    **dict.fromkeys(("tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "tool-call"), "tool_use"),
    **dict.fromkeys(("toolCall", "toolRequest"), "tool_use"),
    "toolResponse": "tool_result",
    **dict.fromkeys(("function_call", "custom_tool_call", "server_tool_call"), "tool_use"),
    **dict.fromkeys(("tool_result", "tool-result", "tool_call_response"), "tool_result"),
    **dict.fromkeys(
        ("function_call_output", "custom_tool_call_output", "server_tool_call_response"), "tool_result"
    ),
    **dict.fromkeys(("thinking", "redacted_thinking", "redacted-reasoning"), "thinking"),
    **dict.fromkeys(("reasoning", "reasoning_content"), "thinking"),
}
# Gemini and Bedrock name a part's type by its one key.
_KEYED = {
    **dict.fromkeys(("function_call", "functionCall", "toolUse"), "tool_use"),
    **dict.fromkeys(("function_response", "functionResponse", "toolResult"), "tool_result"),
    **dict.fromkeys(("inline_data", "inlineData"), "blob"),
    **dict.fromkeys(("executable_code", "executableCode"), "code"),
    **dict.fromkeys(("code_execution_result", "codeExecutionResult"), "code_result"),
    "reasoningContent": "thinking",
}
_BESIDE_TEXT = {"text", "thought", "thoughtSignature", "thought_signature", "cache_control", "annotations"}
_CALL_ID = ("call_id", "tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "toolUseID", "id")
_CALL_NAME = ("name", "toolName", "tool_name", "tool", "function")
_ARGUMENTS = (
    "arguments",
    "args",
    "input",
    "server_tool_call",
    "parameters",
    "params",
    "tool_input",
    "tool_args",
)
_CALL_RESULT = ("result", "output", "response", "observation")
_ABOUT_A_CALL = {
    *(*_CALL_ID, *_CALL_NAME, *_CALL_RESULT),
    *("type", "index", "state", "status", "error", "errorText", "cache_control", "thought_signature"),
}
_OF_A_TOOL_USE = {"type", "id", "name", "input", "caller", "cache_control"}
_OF_A_TOOL_RESULT = {"type", "tool_use_id", "content", "is_error", "cache_control"}
_CALLS = ("tool_calls", "toolCalls", "tool_uses")
_RESULT_TEXT = ("response", "result", "output", "content", "server_tool_call_response")
_ABOUT_A_RESULT = {
    *_ABOUT_A_CALL,
    "role",
    "is_error",
    "isError",
    "succeeded",
    "excuse",
    "timestamp",
    "created_at",
}
_EXCUSES: dict[str, Excuse] = {
    **{excuse: excuse for excuse in get_args(Excuse)},
    **dict.fromkeys(("rejected-by-user", "denied", "output-denied", "execution-denied"), "declined"),
}
_THOUGHTS = ("reasoning_content", "reasoning", "thinking", "thinking_blocks", "reasoning_details")
_ITEM_FACTS = ("type", "id", "call_id", "status")
_HOSTED_RESULTS = ("output", "outputs", "results", "result", "error")
_BESIDE_CONTENT = {
    *(*_CALLS, "invalid_tool_calls", "function_call", "additional_kwargs", "refusal"),
    *_THOUGHTS,
}
_READ_FIELDS = {
    "role",
    "content",
    "contents",
    "parts",
    "toolInvocations",
    "tool_call_id",
    "name",
    "timestamp",
    "created_at",
    *_BESIDE_CONTENT,
}
_MAY_HOLD_CONTENT = re.compile(
    "tool|function|call|action|observation|result|content|text|output|step", re.IGNORECASE
)
_OF_TOOLS = re.compile("tool|function|call", re.IGNORECASE)
SENTENCE_CHARS = 30
"""Under any name, this much prose is more than a date or a label."""

STEP_START = {"type": "step-start"}
"""The Vercel AI SDK keeps all the replies of a turn in one message, and opens each with this."""


class Message(Struct, frozen=True):
    role: Role
    """Tool results are blocks of a user's message."""
    blocks: list[Json]


def with_role(value: Any) -> Json | None:
    """A message's fields with its `role`, or None if it is no message. LangChain also has types and pairs."""
    if isinstance((record := mapping(value)).get("role"), str):
        return record
    if isinstance(value, list) and len(value) == 2 and isinstance(value[0], str) and value[0] in ROLES:
        return {"role": value[0], "content": value[1]}
    kind = record.get("type")
    if "lc" in record and isinstance(record.get("kwargs"), dict):
        record, kind = record["kwargs"], (items(record.get("id")) or [""])[-1]
    elif "content" in mapping(record.get("data")):
        record = record["data"]
    name = str(kind).lower().removesuffix("chunk").removesuffix("message")
    if record.get("role") or (name in (*ROLES, "tool", "function") and "content" in record):
        return record | {"role": text(record.get("role")) or name}
    return None


def is_message(value: Any) -> bool:
    """Whether it can only be a message. Many logs have events of the type `system` or `user`."""
    if framework_of(value):
        return True
    record = with_role(value) or {}
    is_event = "role" not in mapping(value) and dig(value, "type") in (
        "system",
        "user",
        "assistant",
        "agent",
        "tool",
    )
    return not is_event and not record.keys().isdisjoint(("content", "parts", "tool_calls", "function_call"))


def reply_of(response: Json) -> Json | None:
    """The message in an API's whole response, with its usage and model."""
    body = mapping(response.get("body")) or response
    candidate = next(iter(objects(body.get("candidates"))), {})
    # OpenAI, Anthropic, Ollama, Bedrock and Gemini.
    places = [choice(body).get("message"), body, body.get("message"), dig(body, "output", "message")]
    places.append(candidate.get("content"))
    if body.get("object") == "response":
        said = (
            blocks(item.get("content") if "role" in item else item) for item in objects(body.get("output"))
        )
        places.append({"role": "assistant", "content": [block for some in said for block in some]})
    if (message := next(filter(is_message, places), None)) is None:
        return None
    usage = first(body, "usage", "usageMetadata", "usage_metadata") or body
    model, tier = (
        first(body, "model", "modelVersion", "model_version"),
        first(body, "service_tier", "serviceTier"),
    )
    return {**message, "usage": usage, "model": model, "service_tier": tier}


def unread_fields(record: Json) -> Json:
    """A message's fields that `message_of` does not read."""
    unread = {key: value for key, value in record.items() if key not in _READ_FIELDS}
    # pi's `details` are for its screen.
    if unread and is_result(record):
        unread = {key: value for key, value in unread.items() if key not in ("error", "details")}
    calls = _listed(first(record, *_CALLS))
    if lost := [{"call": call} for call in calls if not isinstance(call, dict)]:
        unread["tool_calls"] = lost
    return unread


def with_content(fields: Json, position: int | None, *, is_empty: bool) -> Iterator[Unread]:
    """Those that may hold what was said or done. `is_empty` says that the rest of their message held nothing."""
    for key, value in fields.items():
        chars = prose_chars(value)
        if (is_empty and chars) or (
            _MAY_HOLD_CONTENT.search(key) and (mapping(value) or objects(value) or chars)
        ):
            yield Unread(f"message field {key!r}", position, chars)
        elif chars >= SENTENCE_CHARS:
            # It may be a copy or a note, so it is no sign that the file is in another format.
            yield Unread(f"message field {key!r}", position)


def unknown_tool_use(found: list[Json], position: int | None) -> list[Unread]:
    """The blocks that seem to be calls or results, and are in no known dialect."""
    named = ((str(block.get("type") or next(iter(block), "")), block) for block in found)
    return [
        Unread(f"block of the type {name!r}", position)
        for name, block in named
        if name not in ("tool_use", "tool_result")
        and (_OF_TOOLS.search(name) or any(map(block.get, (*_CALLS, *_CALL_ID[:-1]))))
    ]


def under_tools_name(record: Json, called: Collection[str | None]) -> Json:
    """A message whose role is the name of a tool that was just called is that tool's result."""
    role = record["role"]
    is_named = role in called and role.strip().lower() not in ROLES
    return record | {"role": "tool", "name": role} if is_named else record


def outcome_of(result: Json) -> Json:
    """What a result block's source says of how the call went, as `Conversation.answer` takes it."""
    return {
        "failed": result["is_error"],
        "succeeded": result.get("succeeded", False),
        "excuse": result.get("excuse"),
    }


def is_result(record: Json) -> bool:
    """Under a role that is not known, a message that names a call answers it."""
    name = record["role"].strip().lower()
    return name in RESULT_ROLES or (name not in ROLES and bool(first(record, "tool_call_id", "toolCallId")))


def message_of(record: Json, split: Callable[[Any], list[Json]] = blocks) -> Message:
    """`record` has a role, and `split` cuts its content into parts."""
    name = record["role"].strip().lower()
    content = record.get("parts") or first(record, "content", "contents")
    # Version 4 of the Vercel AI SDK has its calls beside the text, and again in `parts` if it has those.
    parts = split(content)
    if "toolInvocations" in record and not record.get("parts"):
        parts += (
            {"type": "tool-invocation", "toolInvocation": one} for one in objects(record["toolInvocations"])
        )
    parts = [block for part in parts for block in blocks_of(part)]
    if is_result(record):
        if not any(part.get("type") == "tool_result" for part in parts):
            # A message's `id` is its own, not the call's.
            parts = [_result(record | {"id": None, "response": parts if record.get("parts") else content})]
        return Message("user", parts)
    # Mostly `content` repeats the text of `parts`, but those may be attachments alone.
    is_wordless = record.get("parts") and not any(part.get("type") == "text" for part in parts)
    if is_wordless and isinstance(said := record.get("content"), str) and said:
        parts = blocks(said) + parts
    if _BESIDE_CONTENT.isdisjoint(record):
        return Message(ROLES.get(name, "agent"), parts)
    fields = mapping(record.get("additional_kwargs")) | record
    thought = thought_of(first(fields, *_THOUGHTS))
    if thought and not any(part.get("thinking") == thought for part in parts):
        parts.insert(0, {"type": "thinking", "thinking": thought})
    invalid = objects(record.get("invalid_tool_calls"))
    listed = [*objects(_listed(first(record, *_CALLS))), *invalid]
    listed = listed or objects(dig(record, "additional_kwargs", "tool_calls"))
    if calls := [*map(_call, listed or objects([unpacked(fields.get("function_call"))]))]:
        # LangChain has a call both as a content block and in `tool_calls`.
        ids = {None, *(call["id"] for call in calls)}
        parts = [part for part in parts if part.get("type") != "tool_use" or part["id"] not in ids] + calls
        # Some harnesses write a call's result into the call.
        parts += (
            _result({"id": call["id"], "name": call["name"], "result": result, "error": written.get("error")})
            for call, written in zip(calls, listed, strict=False)
            if (result := first(written, *_CALL_RESULT)) is not None and written not in invalid
        )
    # In a team of agents, the role is often the agent's name.
    return Message(ROLES.get(name, "agent"), parts + blocks(text(record.get("refusal"))))


def blocks_of(part: Json) -> list[Json]:
    """Like `block_of`, but a part that holds both a call and its result gives two."""
    kind = str(part.get("type"))
    if kind in _TYPES:
        return [block_of(part)]
    if kind.endswith("_call"):
        # A built-in tool of the Responses API.
        rest = {key: value for key, value in part.items() if key not in (*_ITEM_FACTS, *_HOSTED_RESULTS)}
        written = dumps(part["input"]) if "input" in part else mapping(part.get("action")) or rest
        call = _call(
            {"name": kind.removesuffix("_call"), "arguments": written} | filled(part) | {"input": None}
        )
        result, error = first(part, *_HOSTED_RESULTS), part.get("error")
        failed = bool(error) or part.get("status") == "failed"
    elif "toolCallId" in (part := mapping(part.get("toolInvocation")) or part) and "state" in part:
        # The Vercel AI SDK's messages for a page.
        call = _call({"name": part.get("toolName") or kind.removeprefix("tool-")} | part)
        error, failed = part.get("errorText"), part["state"] == "output-error"
        result = first(part, "output", "result")
        if result is None and part["state"] in (
            "output-available",
            "output-error",
            "output-denied",
            "result",
        ):
            result = "The call was denied." if part["state"] == "output-denied" else ""
    else:
        return [block_of(part)]
    said = str(first(part, "state", "status"))
    answer = {"id": call["id"], "name": call["name"], "content": error or result, "is_error": failed}
    answer |= {"succeeded": said == "output-available", "excuse": _EXCUSES.get(said)}
    return [call] if result is None else [call, {"type": "tool_result"} | answer]


def block_of(part: Json) -> Json:
    kind = part.get("type")
    # Anthropic's own calls and results are the commonest by far, and have none of the other spellings.
    if kind == "tool_use" and "input" in part and _OF_A_TOOL_USE.issuperset(part):
        return _tool_use(part.get("id"), part.get("name"), part["input"])
    if kind == "tool_result" and isinstance(part.get("content"), str) and _OF_A_TOOL_RESULT.issuperset(part):
        mark = part.get("is_error")
        return _tool_result(part.get("tool_use_id"), None, part["content"], mark == 1, mark == 0)
    if kind is None:
        if key := next((key for key in _KEYED if isinstance(part.get(key), dict)), None):
            part, kind = part[key], _KEYED[key]
        # Beside other keys, `text` is more likely a field of a structured answer.
        elif "text" in part and all(key in _BESIDE_TEXT or part[key] is None for key in part):
            kind = "thinking" if part.get("thought") else "text"
    known = _TYPES.get(kind := str(kind))
    if known == "text" and (len(part) == 1 or "text" in part or "content" in part):
        return {"type": "text", "text": text(first(part, "text", "content"))}
    if known == "tool_use":
        return _call(part)
    if known == "tool_result" or kind.endswith("_tool_result"):
        return _result(part)
    if known == "thinking":
        thought = thought_of(part)
        is_readable = thought or isinstance(first(part, "thinking", "reasoning", "text"), str)
        return {"type": "thinking", "thinking": thought} | ({} if is_readable else {"sealed": part})
    if kind == "code" and "code" in part and "type" not in part:
        return _call({"name": "code_execution", "input": part})
    if kind == "code_result":
        failed = part.get("outcome") not in (None, "OUTCOME_OK")
        return _result({"name": "code_execution", "output": part.get("output") or "", "is_error": failed})
    if kind in ("blob", "binary") and "image/" in str(first(part, "mime_type", "mimeType", "media_type")):
        return {"type": "image", "data": first(part, "content", "data")}
    return {"type": "text", "text": text(part.get("refusal"))} if kind == "refusal" else part


def thought_of(value: Any) -> str:
    if isinstance(value, list):
        return joined(*map(thought_of, value))
    if isinstance(value, dict):
        keys = ("thinking", "reasoning", "text", "content", "summary", "reasoningText", "reasoning_content")
        return next((thought for key in keys if (thought := thought_of(value.get(key)))), "")
    return value if isinstance(value, str) else ""


def _listed(calls: Any) -> list[Any]:
    """A table may hold a message's calls as JSON or as a Python `repr`, and a lone call may have no list."""
    value = literal(calls) if isinstance(calls, str) else calls
    return [*map(unpacked, value)] if isinstance(value, list) else [value] if value else []


def _call(call: Json) -> Json:
    custom = mapping(call.get("custom"))
    # The last is Goose's.
    function = custom or mapping(call.get("function") or dig(call, "toolCall", "value")) or call
    arguments = first(function, *_ARGUMENTS)
    if function.keys().isdisjoint(_ARGUMENTS):
        # They are under another name, or stand beside the tool's.
        arguments = {
            key: value for key, value in function.items() if value and key not in _ABOUT_A_CALL
        } or None
    # A custom tool takes free text, which is stored as a JSON string.
    return _tool_use(
        first(call, *_CALL_ID), first(function, *_CALL_NAME), dumps(arguments) if custom else arguments
    )


def _tool_use(call_id: Any, tool: Any, arguments: Any) -> Json:
    return {"type": "tool_use", "id": text(call_id), "name": text(tool), "input": arguments}


def _result(part: Json) -> Json:
    # Amp and Goose keep the outcome one level down, and Goose its content two.
    if inner := mapping(first(part, "run", "toolResult")):
        value = inner.get("value")
        part = without(part, ("run", "toolResult")) | without(inner, ("value",))
        part |= value if isinstance(value, dict) else filled({"content": value})
    content = first(part, *_RESULT_TEXT)
    if content is None and part.get("type") not in (None, "text"):
        # It is under another name, and is shown as it stands.
        content = filled(without(part, _ABOUT_A_RESULT)) or None
    marks = (part.get("is_error"), part.get("isError"), dig(content, "isError"))
    failed = True in marks or part.get("status") in ("error", "failed")
    succeeded = part.get("succeeded", False in marks or part.get("status") in ("success", "done"))
    if error := part.get("error"):
        failed = True
        if error is not True and str(error) not in str(content):
            content = joined(text(content), text(error))
    if isinstance(content, dict):
        # A server-side tool marks failure in the type of its result, and so does the Vercel AI SDK.
        kind = str(content.get("type"))
        failed = failed or kind.endswith(("_result_error", "error-text", "error-json"))
    elif isinstance(content, list) and content and all([*mapping(block)] == ["text"] for block in content):
        content = joined(*(text(block["text"]) for block in content))
    excuse = _EXCUSES.get(str(first(part, "excuse", "status") or dig(content, "type")))
    tool = first(part, "name", "toolName", "tool_name")
    return _tool_result(first(part, *_CALL_ID), tool, content, failed, succeeded and not failed, excuse)


def _tool_result(
    call_id: Any, tool: Any, content: Any, failed: bool, succeeded: bool, excuse: Excuse | None = None
) -> Json:
    return {
        "type": "tool_result",
        "id": text(call_id),
        "name": text(tool),
        "content": content,
        "is_error": failed,
        "succeeded": succeeded,
        "excuse": excuse,
    }

"""Qwen Code sessions: Claude Code's lines around Gemini's messages."""

from collections.abc import Iterator, Sequence
from typing import Any

from stepmark_core.model.transcript import Transcript
from stepmark_ingest.files.records import Records
from stepmark_ingest.formats.claude_code import read_sessions
from stepmark_ingest.messages.dialects import block_of
from stepmark_ingest.values import Json, dig, mapping, objects

BOOKKEEPING = {
    f"system/{name}" for name in ("ui_telemetry", "attribution_snapshot", "slash_command", "at_command")
}


def recognises(head: Sequence[Any]) -> bool:
    return any(
        dig(line, "message", "parts") and {"sessionId", "uuid"} <= line.keys() for line in objects(head)
    )


def read(records: Records) -> Iterator[Transcript]:
    # Sessions are in `<project>/chats/`.
    source = records.source
    return read_sessions(records, _line, run=(source.folder == "chats" and source.above(2)) or source.folder)


def _line(value: Any) -> Json:
    line = mapping(value)
    if line.get("subtype") == "chat_compression":
        return line | {"subtype": "compact_boundary"}
    if (parts := dig(line, "message", "parts")) is None:
        return line
    # A line may hold several results, and then its status is not every one's.
    results = sum("functionResponse" in part for part in objects(parts))
    status = dig(line, "toolCallResult", "status") if results == 1 else None
    content = [_block(block_of(part), status) for part in objects(parts)]
    message = {"content": content, "model": line.get("model"), "usage": line.get("usageMetadata")}
    return line | {
        "type": "user" if line.get("type") == "tool_result" else line.get("type"),
        "message": message,
    }


def _block(block: Json, status: Any) -> Json:
    if block.get("type") != "tool_result":
        return block
    response = block["content"]
    failed = status == "error" or [*mapping(response)] == ["error"]
    if [*mapping(response)] in (["output"], ["error"]):
        (response,) = response.values()
    excuse = "declined" if status == "cancelled" else None
    return block | {
        "content": response,
        "is_error": failed,
        "succeeded": status == "success",
        "excuse": excuse,
    }

"""Anthropic Messages. Without tool blocks or a top-level `system`, they are the same as OpenAI chat."""

from collections.abc import Sequence
from typing import Any

from stepmark_ingest.messages.message_lists import messages_of, read_envelopes
from stepmark_ingest.values import mapping, objects

read = read_envelopes


def recognises(head: Sequence[Any]) -> bool:
    return any(
        "system" in mapping(record)
        or any(
            block.get("type") in ("tool_use", "server_tool_use", "tool_result", "thinking")
            for block in objects(message.get("content"))
        )
        for record in head
        for message in messages_of(record)
    )

"""opencode's sessions, from `opencode export`, and the events of `opencode run --format json`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from stepmark_core.model.transcript import Transcript, event_id_of
from stepmark_ingest.files.records import Records, numbered
from stepmark_ingest.messages.conversation import Conversation
from stepmark_ingest.messages.frameworks import opencode
from stepmark_ingest.values import Json, dig, filled, mapping, number, objects, text


def recognises(head: Sequence[Any]) -> bool:
    return any(_is_export(record) or _is_event(record) for record in objects(head))


def read(records: Records) -> Iterator[Transcript]:
    if any(map(_is_export, objects(records.head))):
        return records.each(_transcript)
    return numbered(map(_transcript, _as_exports(records)))


def _is_export(record: Json) -> bool:
    return "info" in record and any(map(opencode.recognises, objects(record.get("messages"))))


def _is_event(record: Json) -> bool:
    return "sessionID" in record and dig(record, "part", "messageID") is not None


def _as_exports(records: Records) -> Iterator[Json]:
    """The events hold the agent's parts alone: no prompt, and no model."""
    sessions: dict[str | None, dict[str | None, Json]] = defaultdict(dict)
    for record in records:
        if _is_event(event := mapping(record.value)):
            new = {
                "info": {"role": "assistant", "time": {"created": event.get("timestamp")}, "cost": 0},
                "parts": [],
            }
            message = sessions[text(event["sessionID"])].setdefault(text(event["part"]["messageID"]), new)
            message["parts"].append(event["part"])
            message["info"]["cost"] += number(event["part"].get("cost")) or 0
            records.account(stored=True)
    return ({"info": {"id": id_}, "messages": [*messages.values()]} for id_, messages in sessions.items())


def _transcript(value: Any) -> Transcript:
    info, conversation, started = mapping(dig(value, "info")), Conversation(), {}
    first_steps: dict[str | None, int] = {}
    for position, message in enumerate(objects(dig(value, "messages"))):
        before = first_steps[text(dig(message, "info", "id"))] = len(conversation.steps)
        conversation.plain_message(message, position=position)
        # A fork gives the messages that it copies new ids, but keeps their times.
        if conversation.steps[before:] and (step := conversation.steps[before]).role == "agent" and step.at:
            marks = step.at, step.text, [call.call_id for call in step.calls]
            conversation.update(before, event_id=event_id_of(*marks) if step.usage.input_tokens else None)
        for part in objects(message.get("parts")):
            if part.get("tool") == "task" and (session := text(dig(part, "state", "metadata", "sessionId"))):
                started[text(part.get("callID"))] = session
    conversation.link(started)
    # What `/undo` took back stays in the session until the next prompt.
    if (undone := text(dig(info, "revert", "messageID"))) and undone in first_steps:
        conversation.abandon(range(first_steps[undone], len(conversation.steps)))
    return conversation.transcript(
        source_id=text(info.get("id")),
        id_is_unique=bool(info.get("id")),
        parent_source_id=text(info.get("parentID")),
        metadata=filled(info, "title", "directory", "version"),
    )

"""The sessions of Cline's command line and SDK. Its editor extension writes a plain list of Anthropic messages."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from stepmark_core.model.transcript import Transcript
from stepmark_ingest.files.records import Records
from stepmark_ingest.messages.message_lists import messages_of, read_envelope
from stepmark_ingest.values import mapping, objects, unpacked


def recognises(head: Sequence[Any]) -> bool:
    return any(
        {"version", "sessionId", "messages"} <= one.keys() and messages_of(one) for one in objects(head)
    )


def read(records: Records) -> Iterator[Transcript]:
    # Sessions are in `.cline/data/sessions/<id>/`.
    run = "cline" if records.source.above(2) == "sessions" else None
    return records.each(lambda value: _transcript(value, run))


def _transcript(value: Any, run: str | None) -> Transcript:
    record = dict(mapping(value))
    # Its teammates and sub-agents may share the lead's session id, so that id is not theirs.
    is_lead = record.get("agent") in (None, "lead")
    facts = {
        "id": record.pop("sessionId", None) if is_lead else None,
        "system": record.pop("system_prompt", None),
    }
    for block in (
        block for message in objects(record.get("messages")) for block in objects(message.get("content"))
    ):
        # A call may hold several queries, each with its own outcome.
        outcomes = unpacked(block.get("content")) if block.get("type") == "tool_result" else None
        if any(one.get("success") is False for one in objects(outcomes) or objects([outcomes])):
            block["is_error"] = True
    transcript = read_envelope({"run": run} | facts | record)
    return replace(transcript, id_is_unique=bool(facts["id"]))

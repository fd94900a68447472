"""Cursor's agent transcripts, which have no ids, times, usage or tool results."""

from collections.abc import Iterator, Sequence
from typing import Any

from stepmark_core.model.transcript import Transcript
from stepmark_core.text import well_formed
from stepmark_ingest.files.records import Records
from stepmark_ingest.messages.conversation import Conversation
from stepmark_ingest.messages.frameworks import cursor
from stepmark_ingest.values import mapping, objects, text

BOOKKEEPING = ("turn_ended",)


def recognises(head: Sequence[Any]) -> bool:
    return any(map(cursor.recognises, objects(head)))


def read(records: Records) -> Iterator[Transcript]:
    conversation, ended = Conversation(), None
    for record in records:
        line = mapping(record.value)
        if is_message := cursor.recognises(line):
            conversation.plain_message(line, position=record.number - 1)
        ended = (
            text(line.get("status")) if line.get("type") == "turn_ended" else None if is_message else ended
        )
        records.account(stored=is_message)
    # Sessions are in `<project>/agent-transcripts/<id>/<id>.jsonl`, and sub-agents' in `subagents/` beside them.
    source = records.source
    depth = next((depth for depth in (1, 2, 3) if source.above(depth) == "agent-transcripts"), None)
    is_named = depth is not None or source.folder in ("subagents", source.path.stem)
    if conversation.steps:
        yield conversation.transcript(
            source_id=well_formed(source.path.stem) if is_named else None,
            parent_source_id=source.above(2) if source.folder == "subagents" else None,
            run=source.above(depth + 1) if depth else None,
            id_is_unique=depth is not None,
            ended=ended,
        )

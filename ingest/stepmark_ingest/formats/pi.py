"""pi's sessions, and the events of `pi --mode json`. Lines form a tree, whose last line ends the branch in use."""

from collections.abc import Iterator, Sequence
from typing import Any

from stepmark_core.model.transcript import NO_USAGE, Transcript, event_id_of
from stepmark_ingest.files.records import Records, numbered
from stepmark_ingest.messages import token_counts
from stepmark_ingest.messages.content import failed_call
from stepmark_ingest.messages.conversation import Conversation
from stepmark_ingest.values import Json, filled, mapping, moment, objects, text

BOOKKEEPING = (
    *("model_change", "thinking_level_change", "label", "session_info", "custom"),
    *("agent_start", "agent_end", "turn_start", "turn_end", "message_start", "message_update"),
    *("tool_execution_start", "tool_execution_update", "tool_execution_end"),
)
_SUMMARIES = ("compaction", "branch_summary", "compactionSummary", "branchSummary")


def recognises(head: Sequence[Any]) -> bool:
    return any(_is_header(line) for line in objects(head)[:1])


def read(records: Records) -> Iterator[Transcript]:
    return numbered(session.transcript() for session in _sessions(records) if session.conversation.steps)


def _is_header(line: Json) -> bool:
    return line.get("type") == "session" and {"id", "cwd"} <= line.keys()


def _sessions(records: Records) -> Iterator["_Session"]:
    session = _Session({})
    for record in records:
        if _is_header(line := mapping(record.value)):
            yield session
            session = _Session(line)
        records.account(stored=_is_header(line) or session.read(line, record.number - 1))
    yield session


class _Session:
    def __init__(self, header: Json) -> None:
        self.conversation, self._header = Conversation(), header
        self._lines: dict[str, tuple[str | None, range]] = {}
        """Each line's parent and steps, by its id."""
        self._ended: str | None = None

    def read(self, line: Json, position: int) -> bool:
        before = len(self.conversation.steps)
        is_read = self._add(line, {"position": position, "at": moment(line.get("timestamp"))})
        if "parentId" in line and (id_ := text(line.get("id"))):
            self._lines[id_] = text(line["parentId"]), range(before, len(self.conversation.steps))
        return is_read

    def transcript(self) -> Transcript:
        id_ = next(reversed(self._lines), None)
        while id_ in self._lines:
            id_, _ = self._lines.pop(id_)
        # Where a line is missing, the branch cannot be followed to its start, and nothing is known to be abandoned.
        if id_ is None:
            self.conversation.abandon(index for _, steps in self._lines.values() for index in steps)
        return self.conversation.transcript(
            source_id=text(self._header.get("id")),
            id_is_unique=bool(self._header.get("id")),
            ended=self._ended,
            metadata=filled(self._header, "cwd"),
        )

    def _add(self, line: Json, where: Json) -> bool:
        conversation = self.conversation
        message = mapping(line.get("message")) if line.get("type") in ("message", "message_end") else {}
        kind = message.get("role") or line.get("type")
        if kind in _SUMMARIES:
            summary, usage = ((message or line).get(key) for key in ("summary", "usage"))
            conversation.message(
                {"role": "system", "kind": "compaction", "content": summary, "usage": usage}, **where
            )
        elif kind in ("custom_message", "hookMessage") or (message and kind == "custom"):
            conversation.say("user", (message or line).get("content"), kind="injected", **where)
        elif kind == "bashExecution":
            ran = f"$ {message.get('command')}\n{message.get('output') or ''}"
            conversation.add("user", ran, kind="injected", **where)
        elif kind == "assistant":
            # A fork copies its history, times and all.
            marks = message.get("timestamp"), message.get("content")
            if message.get("content") or token_counts.of_message(message) != NO_USAGE:
                conversation.message(message, event_id=event_id_of(*marks) if all(marks) else None, **where)
            if message.get("stopReason") == "error" and (error := text(message.get("errorMessage"))):
                conversation.message(failed_call(error), **where)
            self._ended = (
                text(message.get("stopReason")) if message.get("stopReason") in ("aborted", "error") else None
            )
        elif isinstance(message.get("role"), str):
            conversation.message(message, **where)
        else:
            return False
        return True

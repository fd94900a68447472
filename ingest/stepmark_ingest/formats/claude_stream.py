"""Claude Code's `--output-format stream-json`, in which sub-agents' turns are mixed with their parent's."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from stepmark_core.model.transcript import NO_USAGE, Tool, ToolCall, Transcript, Usage
from stepmark_core.text import parsed
from stepmark_ingest import values
from stepmark_ingest.files.records import Records, numbered
from stepmark_ingest.formats import claude_code
from stepmark_ingest.formats.claude_code import Thread
from stepmark_ingest.messages import token_counts
from stepmark_ingest.messages.content import blocks
from stepmark_ingest.values import Json

BOOKKEEPING = {
    *claude_code.BOOKKEEPING,
    *("stream_event", "rate_limit_event", "tool_progress", "tool_use_summary", "auth_status", "keep_alive"),
    *("control_request", "control_response", "control_cancel_request", "prompt_suggestion"),
}


def recognises(head: Sequence[Any]) -> bool:
    return any(
        ("parent_tool_use_id" in line and "type" in line)
        or (line.get("type"), line.get("subtype")) == ("system", "init")
        or (line.get("type") == "result" and "num_turns" in line)
        for line in values.objects(head)
        if "session_id" in line
    )


def read(records: Records) -> Iterator[Transcript]:
    sessions: dict[str | None, _Session] = {}
    session_id = None
    for record in records:
        line = values.mapping(record.value)
        session_id = values.text(line.get("session_id")) or session_id
        if session_id not in sessions:
            sessions[session_id] = _Session(session_id)
        stored = sessions[session_id].read(line, position=record.number - 1)
        records.account(stored=stored, kind=claude_code.type_of(line))
    return numbered(transcript for session in sessions.values() for transcript in session.transcripts())


class _Bill(Struct, frozen=True):
    """What one process has used so far, sub-agents and background calls included."""

    usage: Usage
    cost_usd: float | None


class _Session:
    def __init__(self, session_id: str | None) -> None:
        self._id = session_id
        self._main = Thread({})
        self._subagents: dict[str, Thread] = {}
        self._init: Json = {}
        self._result: Json = {}
        self._bills: list[_Bill] = []
        self._seen: set[str] = set()

    def read(self, line: Json, *, position: int) -> bool:
        if uuid := values.text(line.get("uuid")):
            if uuid in self._seen:
                return True
            self._seen.add(uuid)
        if line.get("type") == "result":
            self._read_result(line, position)
        elif line.get("subtype") == "init":
            self._init = line
        else:
            return self._thread(line).read(line, uuid, position=position)
        return True

    def transcripts(self) -> Iterator[Transcript]:
        started: dict[str | None, str] = {
            call_id: f"{self._id}/{call_id}"
            for call_id, thread in self._subagents.items()
            if thread.conversation.steps
        }
        for thread in (self._main, *self._subagents.values()):
            thread.conversation.link(started)
        has_parent = bool(self._main.conversation.steps)
        if has_parent:
            yield self._transcript()
        for call_id, source_id in started.items():
            thread = self._subagents[str(call_id)]
            caller, _ = self._caller(str(call_id))
            transcript = thread.conversation.transcript(
                source_id=source_id,
                id_is_unique=self._id is not None,
                parent_source_id=started.get(caller, self._id),
                ended=thread.ended,
            )
            # The parent's totals already hold the sub-agents', whose own lines have only early counts.
            billed = has_parent and "modelUsage" in self._result
            yield replace(transcript, usage=NO_USAGE) if billed else transcript

    def _transcript(self) -> Transcript:
        costs = [bill.cost_usd for bill in self._bills if bill.cost_usd is not None]
        ended = values.text(self._result.get("subtype"))
        facts = self._init | self._result
        kept = ("claude_code_version", "cwd", "duration_ms", "num_turns", "permission_denials", "errors")
        return self._main.conversation.transcript(
            source_id=self._id,
            id_is_unique=self._id is not None,
            may_be_a_part=self._id is not None,
            model=values.text(self._init.get("model")),
            tools=tuple(
                Tool(name) for name in values.items(self._init.get("tools")) if isinstance(name, str)
            ),
            usage=Usage.sum(bill.usage for bill in self._bills),
            cost_usd=sum(costs) if costs else None,
            # A run that the API refused still has the subtype `success`.
            ended="error" if ended == "success" and self._result.get("is_error") is True else ended,
            metadata=values.filled(facts, *kept),
        )

    def _thread(self, line: Json) -> Thread:
        if (call_id := values.text(line.get("parent_tool_use_id"))) is None:
            return self._main
        if call_id not in self._subagents:
            thread = self._subagents[call_id] = Thread({})
            # Older versions leave a sub-agent's prompt out of the stream, but it is in the call.
            _, call = self._caller(call_id)
            prompt = values.text(values.dig(parsed(call.arguments), "prompt")) if call else None
            opening = blocks(values.dig(line, "message", "content"))
            if prompt and not any(block.get("text") == prompt for block in opening):
                thread.conversation.add("user", prompt)
        return self._subagents[call_id]

    def _caller(self, call_id: str) -> tuple[str | None, ToolCall | None]:
        """The call with this id, and the sub-agent that made it if the main agent did not."""
        for caller, thread in ((None, self._main), *self._subagents.items()):
            for step in reversed(thread.conversation.steps):
                for call in step.calls:
                    if call.call_id == call_id:
                        return caller, call
        return None, None

    def _read_result(self, line: Json, position: int) -> None:
        self._result = line
        if not self._main.conversation.steps and (answer := values.text(line.get("result"))):
            self._main.conversation.add("agent", answer, position=position)
        turn = token_counts.usage(line.get("usage"))
        models = Usage.sum(map(token_counts.usage, values.mapping(line.get("modelUsage")).values()))
        bill = _Bill(
            turn if models == NO_USAGE else models,
            values.number(values.first(line, "total_cost_usd", "cost_usd")),
        )
        # Totals run on from turn to turn, but start again in a process that resumes the session.
        before = self._bills[-1].usage.input_tokens if self._bills else None
        if before and (models.input_tokens or 0) >= before + (turn.input_tokens or 0):
            self._bills.pop()
        self._bills.append(bill)

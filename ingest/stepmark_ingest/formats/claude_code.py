"""Claude Code session files, sub-agents' files included."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from stepmark_core.model.transcript import StepKind, Transcript, Usage
from stepmark_ingest import values
from stepmark_ingest.files.records import Records
from stepmark_ingest.files.sources import Source
from stepmark_ingest.messages.conversation import Conversation
from stepmark_ingest.values import Json

_INJECTED = (
    "<command-",
    "<local-command-",
    "<system-reminder>",
    "[Request interrupted",
    "Caveat: The messages",
)


def recognises(head: Sequence[Any]) -> bool:
    return any(
        ("sessionId" in line and "uuid" in line and "type" in line)
        or line.get("type") in ("file-history-snapshot", "queue-operation")
        or (line.get("type") == "summary" and "leafUuid" in line)
        for line in values.objects(head)
    )


def read(records: Records) -> Iterator[Transcript]:
    threads: dict[tuple[str | None, str | None], Thread] = {}
    agent_of: dict[str | None, str | None] = {}
    for record in records:
        line = values.mapping(record.value)
        uuid = values.text(line.get("uuid"))
        if uuid is not None and uuid in agent_of:
            continue
        agent = None
        if line.get("isSidechain") is True:
            # Before sub-agents had ids, only the chain of parents told them apart.
            agent = (
                values.text(line.get("agentId")) or agent_of.get(values.text(line.get("parentUuid"))) or uuid
            )
        if uuid is not None:
            agent_of[uuid] = agent
        if line.get("type") in ("user", "assistant", "system"):
            key = (values.text(line.get("sessionId")), agent)
            if key not in threads:
                threads[key] = Thread(values.filled(line, "version", "cwd", "gitBranch"))
            threads[key].read(line, position=record.number - 1)

    for number, ((session, agent), thread) in enumerate(threads.items(), 1):
        if thread.conversation.steps:
            yield thread.conversation.transcript(
                source_id=session if agent is None else _subagent_id(session, agent),
                parent_source_id=None if agent is None else session,
                run=_project(records.source),
                ended=thread.ended,
                metadata=thread.metadata,
                record=number,
            )


class Thread:
    """One agent's lines. A reply is split over several, one per block, and each repeats its usage."""

    def __init__(self, metadata: Json) -> None:
        self.conversation = Conversation()
        self.metadata = metadata
        self.ended: str | None = None
        self._replies: dict[str | None, int] = {}
        self._last_usage: tuple[int, Any] | None = None

    def read(self, line: Json, *, position: int) -> None:
        message = values.mapping(line.get("message"))
        fields: Json = {"position": position, "at": values.moment(line.get("timestamp"))}
        if line["type"] == "assistant":
            self._read_reply(message, fields)
        elif line["type"] == "user":
            agent = values.text(values.dig(line, "toolUseResult", "agentId"))
            subagent = agent and _subagent_id(values.text(line.get("sessionId")), agent)
            if content := self.conversation.results(message.get("content"), subagent=subagent, **fields):
                self.conversation.say("user", content, kind=_kind(line, content), **fields)
        elif line.get("subtype") == "compact_boundary":
            text = values.text(line.get("content")) or "Conversation compacted"
            self.conversation.add("system", text, kind="compaction", **fields)
        elif notice := values.text(line.get("content")):
            self.conversation.add("system", notice, kind="injected", **fields)

    def _read_reply(self, message: Json, fields: Json) -> None:
        reply_id = values.text(message.get("id"))
        if reply_id is None or reply_id not in self._replies:
            model = values.text(message.get("model"))
            self._replies[reply_id] = self.conversation.add(
                "agent", model=None if model == "<synthetic>" else model, **fields
            )
        index = self._replies[reply_id]
        self.conversation.extend(index, message.get("content"))
        if (written := (index, message.get("usage"))) != self._last_usage:
            self._last_usage = written
            self.conversation.update(
                index, usage=_latest(self.conversation.steps[index].usage, values.usage(written[1]))
            )
        self.ended = values.text(message.get("stop_reason"))


def _latest(earlier: Usage, later: Usage) -> Usage:
    """The output count grows from line to line within a reply."""
    if later.input_tokens is None:
        return earlier
    grew = (later.output_tokens or 0) >= (earlier.output_tokens or 0)
    return later if grew else replace(later, output_tokens=earlier.output_tokens)


def _kind(line: Json, content: list[Json]) -> StepKind:
    if line.get("isCompactSummary"):
        return "compaction"
    marked = line.get("isMeta") or line.get("isSynthetic")
    injected = marked or all(str(block.get("text")).startswith(_INJECTED) for block in content)
    return "injected" if injected else "message"


def _subagent_id(session: str | None, agent: str) -> str:
    return f"{session}/agent-{agent}"


def _project(source: Source) -> str:
    """A sub-agent's file may be in `<project>/<session>/subagents/`, and belongs to its parent's run."""
    return source.above(3) or "uploads" if source.folder == "subagents" else source.folder

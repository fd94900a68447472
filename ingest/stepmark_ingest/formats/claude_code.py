"""Claude Code session files, sub-agents' files included."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from typing import Any

from msgspec.structs import replace

from stepmark_core.model.transcript import NO_USAGE, StepKind, Transcript, Usage, event_id_of
from stepmark_core.text import dumps
from stepmark_ingest import values
from stepmark_ingest.files.records import Records
from stepmark_ingest.files.sources import Source
from stepmark_ingest.messages import token_counts
from stepmark_ingest.messages.content import blocks
from stepmark_ingest.messages.conversation import Conversation
from stepmark_ingest.values import Json

_SPOKEN = ("user", "assistant", "system", "attachment")
_OF_A_MESSAGE = {
    *("id", "type", "role", "model", "content", "usage", "container", "context_management", "diagnostics"),
    *("stop_reason", "stop_sequence", "stop_details"),
}
_INJECTED = (
    "<command-",
    "<local-command-",
    "<system-reminder>",
    "[Request interrupted",
    "Caveat: The messages",
)
_NOTICES = (
    *("init", "status", "turn_duration", "stop_hook_summary", "api_error", "api_retry", "informational"),
    *(
        "local_command",
        "microcompact_boundary",
        "bridge_status",
        "away_summary",
        "memory_saved",
        "thinking_tokens",
    ),
    *(
        "hook_started",
        "hook_progress",
        "hook_response",
        "files_persisted",
        "session_state_changed",
        "agents_killed",
    ),
    *(
        "task_started",
        "task_progress",
        "task_updated",
        "task_notification",
        "api_metrics",
        "permission_retry",
    ),
)
_REMINDERS = (
    *("todo_reminder", "task_reminder", "task_status", "skill_listing", "dynamic_skill", "invoked_skills"),
    *("deferred_tools_delta", "agent_listing_delta", "mcp_instructions_delta", "command_permissions"),
    *("plan_mode", "plan_mode_exit", "plan_mode_reentry", "auto_mode", "auto_mode_exit", "output_style"),
    *("hook_success", "hook_cancelled", "hook_non_blocking_error", "hook_permission_decision", "date_change"),
    *("token_usage", "budget_usd", "compact_file_reference", "opened_file_in_ide", "ultrathink_effort"),
)
BOOKKEEPING = {
    *("summary", "file-history-snapshot", "file-history-delta", "queue-operation", "progress", "last-prompt"),
    *("custom-title", "ai-title", "tag", "agent-name", "agent-color", "agent-setting", "pr-link", "mode"),
    *("permission-mode", "attribution-snapshot", "worktree-state", "content-replacement", "bridge-session"),
    *(f"system/{name}" for name in _NOTICES),
    *(f"attachment/{name}" for name in _REMINDERS),
}
_SHOWN_TO_THE_AGENT = (
    *("file", "directory", "selected_lines_in_ide", "edited_text_file", "nested_memory", "diagnostics"),
    *("hook_additional_context", "hook_blocking_error", "plan_file_reference", "mcp_resource"),
)


def recognises(head: Sequence[Any]) -> bool:
    return any(
        ("sessionId" in line and "uuid" in line and "type" in line)
        or line.get("type") in ("file-history-snapshot", "queue-operation")
        or (line.get("type") == "summary" and "leafUuid" in line)
        for line in values.objects(head)
    )


def read(records: Records) -> Iterator[Transcript]:
    return read_sessions(records, values.mapping, run=_project(records.source))


def read_sessions(
    records: Records, line_of: Callable[[Any], Json], *, run: str | None
) -> Iterator[Transcript]:
    """`line_of` gives a record as Claude Code would have written it."""
    threads: dict[tuple[str | None, str | None], Thread] = {}
    agent_of: dict[str | None, str | None] = {}
    seen: set[tuple[str | None, ...]] = set()
    for record in records:
        line = line_of(record.value)
        session, uuid = values.text(line.get("sessionId")), values.text(line.get("uuid"))
        agent = None
        if line.get("isSidechain") is True:
            # Before sub-agents had ids, only the chain of parents told them apart.
            agent = (
                values.text(line.get("agentId")) or agent_of.get(values.text(line.get("parentUuid"))) or uuid
            )
        if (thread := threads.get((session, agent))) is None and line.get("type") in _SPOKEN:
            metadata = values.filled(line, "version", "cwd", "gitBranch")
            thread = threads[session, agent] = Thread(metadata, may_be_replayed=True)
        is_repeat = (mark := (session, agent, uuid)) in seen
        if uuid is not None:
            agent_of[uuid] = agent
            seen.add(mark)
        stored = is_repeat or (thread is not None and thread.read(line, uuid, position=record.number - 1))
        records.account(stored=stored, kind=None if stored else type_of(line))

    for number, ((session, agent), thread) in enumerate(threads.items(), 1):
        if thread.conversation.steps:
            thread.mark_rewound()
            yield thread.conversation.transcript(
                source_id=session if agent is None else _subagent_id(session, agent),
                id_is_unique=session is not None,
                parent_source_id=None if agent is None else session,
                run=run,
                ended=thread.ended,
                metadata=thread.metadata,
                record=number,
            )


def type_of(line: Json) -> str | None:
    kind = values.text(line.get("type"))
    inner = {"system": line.get("subtype"), "attachment": values.dig(line, "attachment", "type")}.get(
        kind or ""
    )
    return f"{kind}/{inner}" if inner else kind


class Thread:
    """One agent's lines. A reply is split over several, one per block, and each repeats its usage."""

    def __init__(self, metadata: Json, *, may_be_replayed: bool = False) -> None:
        self.conversation = Conversation()
        self.metadata = metadata
        self.ended: str | None = None
        self._may_be_replayed = may_be_replayed
        self._replies: dict[str | None, int] = {}
        self._written_usage: Any = None
        self._usage = NO_USAGE
        self._blocks: dict[int, list[Json]] = {}
        # A turn is named by the index of its prompt, and -1 is what comes before the first.
        self._turn, self._turn_of_line, self._turn_before = -1, dict[str, int](), dict[int, int]()
        self._names_parents = False

    def read(self, line: Json, uuid: str | None, *, position: int) -> bool:
        """Whether the line held something to store."""
        steps, kind = self.conversation.steps, line.get("type")
        before = len(steps)
        stored = kind in _SPOKEN and self._read(line, position)
        parent = values.text(line.get("parentUuid"))
        turn = self._turn_of_line.get(parent, self._turn) if parent else self._turn
        if kind == "user" and len(steps) > before and steps[-1].kind == "message":
            # A prompt with no parent starts afresh, unless no line here names its parent.
            is_afresh = line.get("parentUuid", "") is None and self._names_parents
            self._turn_before[len(steps) - 1] = -1 if is_afresh else turn
            turn = self._turn = len(steps) - 1
        if parent:
            self._names_parents = True
        if uuid:
            self._turn_of_line[uuid] = turn
        return stored

    def mark_rewound(self) -> None:
        """After a rewind, the next prompt hangs from an earlier line. Turns that do not lead to the last are left."""
        kept, turn = set(), self._turn
        while turn != -1:
            kept.add(turn)
            turn = self._turn_before[turn]
        for start, end in pairwise([*self._turn_before, len(self.conversation.steps)]):
            if start not in kept:
                self.conversation.abandon(range(start, end))

    def _read(self, line: Json, position: int) -> bool:
        kind, conversation, at = line["type"], self.conversation, values.moment(line.get("timestamp"))
        if kind == "attachment":
            return self._read_attachment(values.mapping(line.get("attachment")), position=position, at=at)
        message = values.mapping(line.get("message"))
        if not _OF_A_MESSAGE.issuperset(message):
            conversation.note_unread(values.without(message, _OF_A_MESSAGE), position=position)
        if kind == "assistant":
            self._read_reply(line, message, position, at)
        elif kind == "user":
            agent = values.text(values.mapping(line.get("toolUseResult")).get("agentId"))
            subagent = agent and _subagent_id(values.text(line.get("sessionId")), agent)
            if said := conversation.results(
                message.get("content"), position=position, at=at, subagent=subagent
            ):
                conversation.say("user", said, kind=_kind(line, said), position=position, at=at)
        elif line.get("subtype") == "compact_boundary":
            text = values.text(line.get("content")) or "Conversation compacted"
            conversation.add("system", text, kind="compaction", position=position, at=at)
        elif notice := values.text(line.get("content")):
            conversation.add("system", notice, kind="injected", position=position, at=at)
        else:
            return False
        return kind == "system" or "content" in message

    def _read_attachment(self, attachment: Json, **fields: Any) -> bool:
        """What is typed while the agent works reaches it as an attachment, as do a background task's notices."""
        if attachment.get("type") == "queued_command" and (prompt := blocks(attachment.get("prompt"))):
            is_typed = attachment.get("commandMode") in (None, "prompt")
            self.conversation.say(
                "user", prompt, kind=_kind(attachment, prompt) if is_typed else "injected", **fields
            )
        elif attachment.get("type") in _SHOWN_TO_THE_AGENT:
            self.conversation.add("user", dumps(attachment), kind="injected", **fields)
        else:
            return False
        return True

    def _read_reply(self, line: Json, message: Json, position: int, at: datetime | None) -> None:
        conversation, reply_id = self.conversation, values.text(message.get("id"))
        content = blocks(message.get("content"))
        if (written := message.get("usage")) != self._written_usage:
            self._written_usage, self._usage = written, token_counts.usage(written)
        if reply_id not in self._replies and self._repeats_calls(content):
            self._replies[reply_id] = len(conversation.steps) - 1
        if reply_id is None or (index := self._replies.get(reply_id)) is None or self._is_next(index):
            model, event_id = values.text(message.get("model")), None
            if self._may_be_replayed and (name := reply_id or values.text(line.get("uuid"))):
                # Some proxies give every reply one id, so its first block is part of the mark.
                event_id = event_id_of(
                    name, values.first(content[0] if content else {}, "id", "text", "thinking")
                )
            index = self._replies[reply_id] = conversation.add(
                "agent",
                model=None if model == "<synthetic>" else model,
                usage=_latest(NO_USAGE, self._usage),
                position=position,
                at=at,
                event_id=event_id,
                origin="copied" if event_id is not None and line.get("forkedFrom") else None,
            )
            self._blocks[index] = content
        else:
            # A line may repeat the blocks that its reply has so far.
            held = self._blocks[index]
            held += (content := [block for block in content if block not in held])
            if self._usage is not (earlier := conversation.steps[index].usage):
                conversation.update(index, usage=_latest(earlier, self._usage))
        conversation.extend(index, content)
        self.ended = values.text(message.get("stop_reason"))

    def _repeats_calls(self, content: list[Json]) -> bool:
        """iFlow CLI writes a call again, under another message id."""
        held = self._blocks.get(len(self.conversation.steps) - 1, ())
        calls = [block for block in content if block.get("type") == "tool_use"]
        return bool(calls) and all(
            call in held and self.conversation.awaits(call.get("id")) for call in calls
        )

    def _is_next(self, index: int) -> bool:
        """Whether a line with a known id is another reply: that one was answered, and the prompt has changed."""
        steps = self.conversation.steps
        before, now = steps[index].usage.input_tokens, self._usage.input_tokens
        if not (before and now and before != now):
            return False
        return index != len(steps) - 1 or any(call.result for call in steps[index].calls)


def _latest(earlier: Usage, later: Usage) -> Usage:
    """The output count grows from line to line within a reply."""
    if later.input_tokens is None or (earlier.input_tokens and not later.input_tokens):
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
    """A sub-agent's file may be anywhere in `<project>/<session>/subagents/`, and belongs to its parent's run."""
    nearest = source.path.parts[-2:-5:-1]
    return (
        source.above(nearest.index("subagents") + 3) or "uploads" if "subagents" in nearest else source.folder
    )

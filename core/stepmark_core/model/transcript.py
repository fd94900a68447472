"""What an agent did. Not recorded is always None, never 0."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import PurePath
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from stepmark_core.text import digest

Role = Literal["system", "user", "agent"]
StepKind = Literal["message", "injected", "compaction", "stray_result"]
ToolError = Literal["marked", "inferred"]


def total(values: Iterable[int | None]) -> int | None:
    """The sum of what was recorded, or None if nothing was."""
    known = [value for value in values if value is not None]
    return sum(known) if known else None


class Usage(Struct, frozen=True, gc=False):
    input_tokens: int | None = None
    """Every prompt token, cached or not."""
    output_tokens: int | None = None
    """Reasoning included."""
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None

    @classmethod
    def sum(cls, usages: Iterable["Usage"]) -> "Usage":
        rows = [(u.input_tokens, u.output_tokens, u.cache_read_tokens, u.cache_write_tokens) for u in usages]
        return cls(*map(total, zip(*rows, strict=True)))


NO_USAGE = Usage()


class Image(Struct, frozen=True):
    """Stored once. The text that held it reads `[image <image_id>]`."""

    image_id: str
    media_type: str
    data: bytes


class ToolResult(Struct, frozen=True, gc=False):
    text: str
    error: ToolError | None = None
    """Marked by the source's format, or inferred from the text."""
    position: int | None = None
    at: datetime | None = None


class ToolCall(Struct, frozen=True, gc=False):
    tool: str
    arguments: str
    """JSON text, kept as written even when it does not parse."""
    call_id: str | None = None
    result: ToolResult | None = None
    subagent: str | None = None
    """The source id of the sub-agent transcript that this call started."""


class Step(Struct, frozen=True, kw_only=True, gc=False):
    """One system message, user message or agent turn."""

    number: int
    role: Role
    text: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    kind: StepKind = "message"
    """`injected` was written by the harness; `stray_result` is tool output that answers no call."""
    speaker: str | None = None
    raw: tuple[str, ...] = ()
    """Content blocks of unknown types, as JSON."""
    position: int | None = None
    """The message's index in the source, from 0."""
    model: str | None = None
    usage: Usage = NO_USAGE
    at: datetime | None = None


class Tool(Struct, frozen=True):
    name: str
    description: str | None = None
    schema: dict[str, Any] | None = None


class Transcript(Struct, frozen=True, kw_only=True):
    """One attempt at one task."""

    steps: tuple[Step, ...]
    transcript_id: str = ""
    """Given by the store."""
    run: str | None = None
    source_id: str | None = None
    task: str | None = None
    trial: int | None = None
    model: str | None = None
    tools: tuple[Tool, ...] = ()
    score: float | None = None
    """The recorded score. Exactly 1 is a pass."""
    scores: dict[str, Any] = {}
    """Every named score in the source, as recorded."""
    reference: str | None = None
    """The task's reference answer."""
    usage: Usage = NO_USAGE
    cost_usd: float | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    ended: str | None = None
    """How the run ended, in the source's words."""
    parent_source_id: str | None = None
    """Set on a sub-agent's transcript."""
    images: tuple[Image, ...] = ()
    metadata: dict[str, Any] = {}
    format: str = ""
    source: str = ""
    """The file that it was read from."""
    record: int = 1
    """Its number among the file's transcripts."""

    def calls(self) -> Iterator[tuple[Step, ToolCall]]:
        return ((step, call) for step in self.steps for call in step.calls)

    def agent_steps(self) -> list[Step]:
        return [step for step in self.steps if step.role == "agent"]

    def content_hash(self) -> str:
        return digest([_content(step) for step in self.steps])

    def continues(self, earlier: "Transcript") -> bool:
        """Whether this holds all of `earlier`, as a later copy of a file still being written would."""
        return len(self.steps) >= len(earlier.steps) and all(map(_grew_from, self.steps, earlier.steps))

    def with_usage_from(self, earlier: "Transcript") -> "Transcript":
        """Add the usage that only `earlier` has. Each file of a per-call log holds that of its last call alone."""
        gained = {
            old.number: replace(new, usage=old.usage, model=new.model or old.model)
            for new, old in zip(self.steps, earlier.steps, strict=False)
            if new.usage == NO_USAGE and old.usage != NO_USAGE
        }
        if not gained or self.usage != Usage.sum(step.usage for step in self.steps):
            return self
        steps = tuple(gained.get(step.number, step) for step in self.steps)
        known = self.cost_usd is not None and earlier.cost_usd is not None
        cost = (self.cost_usd or 0) + (earlier.cost_usd or 0) if known else None
        return replace(self, steps=steps, usage=Usage.sum(step.usage for step in steps), cost_usd=cost)

    def steps_shared_with(self, other: "Transcript") -> int:
        """How many opening steps are the same in both."""
        same = [_content(a) == _content(b) for a, b in zip(self.steps, other.steps, strict=False)]
        return same.index(False) if False in same else len(same)


def file_names(source: str) -> list[str]:
    """What a user may call a file: `a.json.gz`, `a.json` or `a`."""
    names = [PurePath(source).name]
    while (parts := names[-1].rpartition("."))[0] and parts[2].isalpha():
        names.append(parts[0])
    return names


def _content(step: Step) -> tuple[Any, ...]:
    calls = [(c.tool, c.arguments, c.result and c.result.text) for c in step.calls]
    return step.role, step.text, step.reasoning, calls


def _grew_from(step: Step, earlier: Step) -> bool:
    """A reply is written block by block, and its results arrive later still."""
    texts = ((step.text, earlier.text), (step.reasoning, earlier.reasoning))
    return (
        step.role == earlier.role
        and all(not old or new == old or new.startswith(old + "\n\n") for new, old in texts)
        and len(step.calls) >= len(earlier.calls)
        and all(
            (new.tool, new.arguments) == (old.tool, old.arguments)
            and (old.result is None or (new.result is not None and new.result.text == old.result.text))
            for new, old in zip(step.calls, earlier.calls, strict=False)
        )
    )

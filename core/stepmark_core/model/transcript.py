"""What an agent did. Not recorded is always None, never 0."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from operator import attrgetter
from pathlib import PurePath
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from stepmark_core.model.feedback import Feedback
from stepmark_core.text import digest

Role = Literal["system", "user", "agent"]
StepKind = Literal["message", "injected", "compaction", "stray_result", "abandoned"]
Origin = Literal["here", "copied"]
ToolError = Literal["marked", "inferred"]
Excuse = Literal["declined", "cancelled", "no_match"]
SIDE_CALL = "/side-"
"""In the source id of a transcript that holds model calls made beside its parent's conversation."""
RESULTS_RECORDED = "results_recorded"
"""In the metadata, false if the source never writes down a tool's result."""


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

    @staticmethod
    def sum(usages: Iterable["Usage"]) -> "Usage":
        return Usage(*map(total, zip(*map(_counts, usages), strict=True)))

    def counts(self) -> tuple[int | None, ...]:
        return self.input_tokens, self.output_tokens, self.cache_read_tokens, self.cache_write_tokens

    def exceeds(self, other: "Usage") -> bool:
        """Whether this could be a running total that went on from `other`."""
        more_input = (self.input_tokens or 0) > (other.input_tokens or 0)
        return more_input and (self.output_tokens or 0) >= (other.output_tokens or 0)

    def less(self, part: "Usage") -> "Usage":
        pairs = zip(self.counts(), part.counts(), strict=True)
        return Usage(*(None if whole is None else max(whole - (some or 0), 0) for whole, some in pairs))


class ItemisedUsage(Usage, frozen=True, gc=False):
    """Usage with parts that have prices of their own. They are inside its counts."""

    cache_write_1h_tokens: int = 0
    other_models: tuple[tuple[str, Usage], ...] = ()
    """What models other than the step's own used, such as an advisor."""
    tier: str | None = None
    """Set if the call was not served at the standard price: `fast`, `ultrafast`, `priority`, `flex` or `batch`."""


NO_USAGE = Usage()
_counts = attrgetter(*Usage.__struct_fields__)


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
    excuse: Excuse | None = None
    """Why it is no error, though it may look like one: the user declined the call, it was cancelled before it ran, or
    it is a search that found nothing."""
    mark_excused: bool = False
    """The source marked it as an error all the same."""

    def is_marked(self) -> bool:
        return self.error == "marked" or self.mark_excused

    def worked(self) -> bool:
        return not self.error and self.excuse in (None, "no_match")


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
    """`injected` was written by the harness; `stray_result` is tool output that answers no call; `abandoned`
    is in a turn that the user later rewound."""
    speaker: str | None = None
    raw: tuple[str, ...] = ()
    """Content blocks of unknown types, as JSON."""
    position: int | None = None
    """The message's index in the source, from 0."""
    model: str | None = None
    usage: Usage = NO_USAGE
    cost_usd: float | None = None
    at: datetime | None = None
    event_id: int | None = None
    """On an agent's step, a number that stays the same wherever the step is replayed. See `event_id_of`."""
    origin: Origin | None = None
    """Set if the source tells whether the step happened here, or was copied from elsewhere."""
    inherited: bool = False
    """Given by the store: another transcript has the step where it first happened, and counts it."""

    def is_empty(self) -> bool:
        return not (self.text or self.reasoning or self.calls or self.raw)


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
    """The recorded score, on its own scale. A harness's verdict with no score beside it counts as 1 or 0."""
    harness_passed: bool | None = None
    """The harness's own verdict, which decides whatever the score is."""
    passed: bool | None = None
    """Given by the store: the harness's verdict, else what the score means on its run's scale."""
    verifier_output: str | None = None
    """What the harness's tests said. It is an answer key, so no grader or blind reviewer sees it."""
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
    content_lost: bool = False
    """Its tracer dropped or withheld some of what was said, so a gap in it is not the agent's doing."""
    images: tuple[Image, ...] = ()
    metadata: dict[str, Any] = {}
    format: str = ""
    source: str = ""
    """The file that it was read from."""
    record: int = 1
    """Its number among the file's transcripts."""
    reader_version: int = 1

    # These guide the reading and the storing, and are not stored.
    id_is_unique: bool = False
    """No other attempt anywhere has this source id, as with a session's."""
    former_source_id: str | None = None
    """The source id that it had before a neighbouring file named it."""
    has_running_totals: bool = False
    """Its file may hold only some turns of a thread, each with the thread's tokens so far."""
    may_be_a_part: bool = False
    """Its file may hold only some turns of a session, with the tokens of those turns alone."""
    unread: tuple["Unread", ...] = ()
    feedback: tuple[Feedback, ...] = ()
    """From an export. Each one's id is that of the turn that was rated."""
    run_pass_at: float | None = None
    """From an export: its run's threshold."""

    def task_key(self) -> str:
        """`TASK` in the store's queries says the same in SQL."""
        return self.task or self.source_id or self.transcript_id

    def omits_results(self) -> bool:
        """Whether a call without a result says nothing about the agent."""
        return self.metadata.get(RESULTS_RECORDED) is False

    def is_side_call(self) -> bool:
        return self.parent_source_id is not None and SIDE_CALL in (self.source_id or "")

    def own_steps(self) -> list[Step]:
        """The steps that are counted and graded here. Usage and cost are theirs too."""
        return [step for step in self.steps if not step.inherited]

    def calls(self) -> Iterator[tuple[Step, ToolCall]]:
        return iter([(step, call) for step in self.steps if not step.inherited for call in step.calls])

    def agent_steps(self) -> list[Step]:
        return [step for step in self.steps if step.role == "agent" and not step.inherited]

    def chars(self) -> int:
        """About how much text and data it holds."""
        chars = sum(len(image.data) for image in self.images) if self.images else 0
        for step in self.steps:
            chars += len(step.text) + len(step.reasoning) + (sum(map(len, step.raw)) if step.raw else 0)
            for call in step.calls:
                chars += len(call.arguments) + (len(call.result.text) if call.result else 0)
        return chars

    def cost_of(self, step: Step) -> float:
        """A step's own cost, else its share of the whole by tokens."""
        if step.cost_usd is not None:
            return step.cost_usd
        return (self.cost_usd or 0) * (step.usage.input_tokens or 0) / (self.usage.input_tokens or 1)

    def inheriting(self, replies: Collection[int]) -> "Transcript":
        """With just these agent steps inherited, and the messages that led to them."""
        steps: list[Step] = []
        inherited = False
        for step in reversed(self.steps):
            inherited = step.number in replies if step.role == "agent" else inherited
            cost = self.cost_of(step) if inherited and self.cost_usd is not None else step.cost_usd
            steps.append(replace(step, inherited=inherited, cost_usd=cost))
        steps.reverse()
        before, after = ([step for step in each if step.inherited] for each in (self.steps, steps))
        if not (before or after):
            return self
        usage = Usage.sum([self.usage, *(step.usage for step in before)])
        moved = sum(map(self.cost_of, before)) - sum(map(self.cost_of, after))
        return replace(
            self,
            steps=tuple(steps),
            usage=usage.less(Usage.sum(step.usage for step in after)),
            cost_usd=None if self.cost_usd is None else max(round(self.cost_usd + moved, 12), 0),
            started_at=next((step.at for step in steps if step.at and not step.inherited), self.started_at),
        )

    def content_hash(self) -> str:
        return digest([_content(step) for step in self.steps])

    def continues(self, earlier: "Transcript") -> bool:
        """Whether this holds all of `earlier`, as a later copy of a file still being written would."""
        return len(self.steps) >= len(earlier.steps) and all(map(_grew_from, self.steps, earlier.steps))

    def with_usage_from(self, earlier: "Transcript") -> "Transcript":
        """Add the usage that only `earlier` has. Each file of a per-call log holds that of its last call alone."""
        gained = {
            old.number: replace(new, usage=old.usage, model=new.model or old.model, cost_usd=old.cost_usd)
            for new, old in zip(self.steps, earlier.steps, strict=False)
            if new.usage == NO_USAGE and old.usage != NO_USAGE
        }
        if not gained or self.usage.counts() != Usage.sum(step.usage for step in self.steps).counts():
            return self
        steps = tuple(gained.get(step.number, step) for step in self.steps)
        cost = None
        if self.cost_usd is not None and earlier.cost_usd is not None:
            cost = self.cost_usd + sum(earlier.cost_of(earlier.steps[number - 1]) for number in gained)
        return replace(self, steps=steps, usage=Usage.sum(step.usage for step in steps), cost_usd=cost)

    def steps_shared_with(self, other: "Transcript") -> int:
        """How many opening steps look the same in both, to a grader."""
        same = [_as_graded(a) == _as_graded(b) for a, b in zip(self.steps, other.steps, strict=False)]
        return same.index(False) if False in same else len(same)

    def error_record(self) -> tuple[Any, ...]:
        """What code checks go by beside the text."""
        return self.content_lost, [c.result and (c.result.error, c.result.excuse) for _, c in self.calls()]


class Unread(Struct, frozen=True):
    """A part of a message that its reader did not understand."""

    what: str
    position: int | None
    chars: int = 0
    """How much prose it held."""


def event_id_of(*marks: Any) -> int:
    """`marks` tell a step from every other that ever happened, such as the id of its message."""
    return int(digest(*marks), 16) >> 1


def file_names(source: str) -> list[str]:
    """What a user may call a file: `a.json.gz`, `a.json` or `a`."""
    names = [PurePath(source).name]
    while (parts := names[-1].rpartition("."))[0] and parts[2].isalpha():
        names.append(parts[0])
    return names


def _content(step: Step) -> tuple[Any, ...]:
    calls = [(c.tool, c.arguments, c.result and c.result.text) for c in step.calls]
    return step.role, step.text, step.reasoning, calls, *([step.kind] if step.kind == "abandoned" else [])


def _as_graded(step: Step) -> tuple[Any, ...]:
    return (
        _content(step),
        step.kind,
        step.speaker,
        step.raw,
        [c.result and c.result.is_marked() for c in step.calls],
    )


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

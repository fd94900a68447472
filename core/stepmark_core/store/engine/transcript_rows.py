"""Transcripts to table rows, and back."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, astuple

from stepmark_core.actions.work import Work
from stepmark_core.model.call_facts import call_facts
from stepmark_core.model.rejections import is_rejection
from stepmark_core.model.runtime import runtime_seconds
from stepmark_core.model.transcript import (
    Image,
    ItemisedUsage,
    Step,
    Tool,
    ToolCall,
    ToolResult,
    Transcript,
    Usage,
)
from stepmark_core.store.engine.store import Row
from stepmark_core.text import dumps, excerpt, loads

if TYPE_CHECKING:
    import pyarrow as pa

_PLAIN = (
    *("transcript_id", "run", "source_id", "task", "trial", "model", "score", "ended", "started_at"),
    *("ended_at", "cost_usd", "parent_source_id", "reference", "format", "source", "record"),
    *("reader_version", "harness_passed", "passed", "verifier_output", "content_lost"),
)
_PLAIN_STEP = (
    "role",
    "kind",
    "speaker",
    "text",
    "reasoning",
    "position",
    "model",
    "cost_usd",
    "event_id",
    "origin",
    "inherited",
)
STEP_COLUMNS = ("step", *_PLAIN_STEP, "raw", "written_at", *Usage.__struct_fields__, "cache_write_1h_tokens")
_CALL_COLUMNS = (
    *("step", "call", "call_id", "tool", "arguments", "subagent", "error_message", "error_fate", "is_repeat"),
    *("result", "error", "result_position", "answered_at", "excuse", "mark_excused"),
    *("result_chars", "latency_seconds", "inherited"),
)
LOADED_CALL = (
    "step",
    "tool",
    "arguments",
    "call_id",
    "subagent",
    "result",
    "error",
    "result_position",
    "answered_at",
    "excuse",
    "mark_excused",
)
_LONG = ("text", "reasoning", "arguments", "result")
_TIMES = ("written_at", "answered_at")
_plain_step = attrgetter(*_PLAIN_STEP)


class Packed(Struct, frozen=True):
    """Transcripts as columns, ready to insert. They have no ids yet: `slot` is a transcript's index in `rows`."""

    rows: list[Row]
    steps: "pa.Table"
    calls: "pa.Table"
    images: dict[str, Row]
    hints: list["Hints"]

    def unpack(self, slots: Collection[int]) -> dict[int, Transcript]:
        import pyarrow.compute as pc

        if not slots:
            return {}
        steps, calls = (
            table.filter(pc.field("slot").isin(list(slots))).select(["slot", *names])
            for table, names in ((self.steps, STEP_COLUMNS), (self.calls, LOADED_CALL))
        )
        return Fetched({slot: self.rows[slot] for slot in slots}, steps, calls, self.images).transcripts()


class Hints(Struct, frozen=True):
    """The fields of `Transcript` that guide its storing, and are not stored."""

    id_is_unique: bool
    former_source_id: str | None
    has_running_totals: bool
    may_be_a_part: bool
    run_pass_at: float | None


def pack(transcripts: Sequence[Transcript]) -> Packed:
    return Packed(
        [transcript_row(transcript) for transcript in transcripts],
        _table(STEP_COLUMNS, map(_step_rows, transcripts)),
        _table(_CALL_COLUMNS, map(_call_rows, transcripts)),
        {image.image_id: asdict(image) for transcript in transcripts for image in transcript.images},
        [
            Hints(
                one.id_is_unique,
                one.former_source_id,
                one.has_running_totals,
                one.may_be_a_part,
                one.run_pass_at,
            )
            for one in transcripts
        ],
    )


def transcript_row(transcript: Transcript) -> Row:
    """Totals are computed here, once, so that no overview scans step text."""
    results = [call.result for _, call in transcript.calls()]
    errors = [result.error for result in results if result]
    own = transcript.own_steps()
    asked = (step.text for step in own or transcript.steps if step.role == "user" and step.kind == "message")
    return {
        **{name: getattr(transcript, name) for name in _PLAIN},
        **dict(zip(Usage.__struct_fields__, transcript.usage.counts(), strict=True)),
        "steps": len(own),
        "inherited_steps": len(transcript.steps) - len(own),
        "agent_steps": len(transcript.agent_steps()),
        "tool_calls": len(results),
        "tool_results": len(errors),
        "tool_errors_marked": errors.count("marked"),
        "tool_errors_inferred": errors.count("inferred"),
        "tool_errors_excused": sum(1 for result in results if result and result.excuse),
        "rejected_turns": sum(map(is_rejection, own)),
        "runtime_seconds": runtime_seconds(own, transcript.started_at, transcript.ended_at),
        "opening": excerpt(next(asked, "")) or None,
        "scores": dumps(transcript.scores),
        "tools": dumps(msgspec.to_builtins(transcript.tools)),
        "metadata": dumps(transcript.metadata),
        "image_ids": [image.image_id for image in transcript.images],
        "content_hash": transcript.content_hash(),
        "size_bytes": _size_bytes(transcript),
    }


def _size_bytes(transcript: Transcript) -> int:
    steps = transcript.steps
    calls = [call for step in steps for call in step.calls]
    texts = [text for step in steps for text in (step.text, step.reasoning, *step.raw)]
    texts += [call.arguments for call in calls] + [call.result.text for call in calls if call.result]
    return sum(map(len, map(str.encode, texts))) + sum(len(image.data) for image in transcript.images)


def _step_rows(transcript: Transcript) -> Iterator[tuple[Any, ...]]:
    for step in transcript.steps:
        for_an_hour = step.usage.cache_write_1h_tokens if isinstance(step.usage, ItemisedUsage) else None
        yield step.number, *_plain_step(step), step.raw, step.at, *step.usage.counts(), for_an_hour


def _call_rows(transcript: Transcript) -> Iterator[tuple[Any, ...]]:
    for step, number, call, *facts in call_facts(Work(transcript)):
        answer: tuple[Any, ...] = (None,) * 8
        if result := call.result:
            latency = (result.at - step.at).total_seconds() if result.at and step.at else None
            answer = (*astuple(result), len(result.text), latency)
        yield (
            step.number,
            number,
            call.call_id,
            call.tool,
            call.arguments,
            call.subagent,
            *facts,
            *answer,
            step.inherited,
        )


def _table(columns: Sequence[str], rows_of: Iterable[Iterable[tuple[Any, ...]]]) -> "pa.Table":
    """`rows_of` has each transcript's rows, in the order of `columns`."""
    import pyarrow as pa

    # Arrow infers the others. It is slow to with times, and would give text a type that holds 2 GB at most.
    kinds = {"slot": pa.int64(), "raw": pa.list_(pa.large_string())}
    kinds |= dict.fromkeys(_LONG, pa.large_string()) | dict.fromkeys(_TIMES, pa.timestamp("us", "UTC"))
    names, rows = ("slot", *columns), [(slot, *row) for slot, own in enumerate(rows_of) for row in own]
    cells = zip(*rows, strict=True) if rows else [()] * len(names)
    return pa.table(
        {name: pa.array(column, kinds.get(name)) for name, column in zip(names, cells, strict=True)}
    )


class Fetched(Struct, frozen=True):
    """Transcripts as columns, which are cheap to send to another process.

    After one column that holds keys of `rows`, steps have `STEP_COLUMNS` and calls have `LOADED_CALL`.
    """

    rows: Mapping[int, Row]
    steps: "pa.Table"
    calls: "pa.Table"
    images: Mapping[str, Row]

    def transcripts(self) -> dict[int, Transcript]:
        """Grading and exporting spend much of their time here, so it goes a column at a time where it can."""
        steps_of: dict[int, list[Step]] = defaultdict(list)
        for owner, step in _steps(self.steps, _calls_by_step(self.calls)):
            steps_of[owner].append(step)
        return {
            key: Transcript(
                **{name: row[name] for name in _PLAIN},
                usage=usage_of(row),
                scores=loads(row["scores"]),
                tools=tuple(Tool(**tool) for tool in loads(row["tools"])),
                metadata=loads(row["metadata"]),
                images=tuple(Image(**self.images[image_id]) for image_id in row["image_ids"]),
                steps=tuple(steps_of[key]),
            )
            for key, row in self.rows.items()
        }


def _lists(table: "pa.Table") -> list[list[Any]]:
    """Most formats leave most columns empty."""
    return [
        [None] * len(column) if column.null_count == len(column) else column.to_pylist()
        for column in table.columns
    ]


def _calls_by_step(table: "pa.Table") -> dict[tuple[int, int], list[ToolCall]]:
    owners, steps, tools, arguments, ids, subagents, *answers = _lists(table)
    results = [None if result.text is None else result for result in map(ToolResult, *answers)]
    calls = defaultdict(list)
    for owner, step, call in zip(
        owners, steps, map(ToolCall, tools, arguments, ids, results, subagents), strict=True
    ):
        calls[owner, step].append(call)
    return calls


def _steps(table: "pa.Table", calls: Mapping[tuple[int, int], list[ToolCall]]) -> Iterator[tuple[int, Step]]:
    *columns, prompts, outputs, read, written, for_an_hour = _lists(table)
    usages = map(_usage, prompts, outputs, read, written, for_an_hour)
    for (
        owner, number, role, kind, speaker, text, reasoning, position, model, cost_usd, event_id, origin,
        inherited, raw, at, usage,
    ) in zip(*columns, usages, strict=True):  # fmt: skip
        yield (
            owner,
            Step(
                number=number,
                role=role,
                kind=kind,
                speaker=speaker,
                text=text,
                reasoning=reasoning,
                position=position,
                model=model,
                cost_usd=cost_usd,
                event_id=event_id,
                origin=origin,
                inherited=inherited,
                raw=tuple(raw),
                at=at,
                usage=usage,
                calls=tuple(calls.get((owner, number), ())),
            ),
        )


def usage_of(row: Row) -> Usage:
    prompt, output, read, written = (row[name] for name in Usage.__struct_fields__)
    return _usage(prompt, output, read, written, row.get("cache_write_1h_tokens"))


def _usage(
    prompt: int | None, output: int | None, read: int | None, written: int | None, for_an_hour: int | None
) -> Usage:
    if for_an_hour:
        return ItemisedUsage(prompt, output, read, written, for_an_hour)
    return Usage(prompt, output, read, written)

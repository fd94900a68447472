"""Transcripts to table rows, and back."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, astuple

from stepmark_core.model.call_facts import call_facts
from stepmark_core.model.transcript import Image, Step, Tool, ToolCall, ToolResult, Transcript, Usage
from stepmark_core.store.engine.store import Row
from stepmark_core.text import dumps, excerpt, loads

if TYPE_CHECKING:
    import pyarrow as pa

_PLAIN = (
    *("transcript_id", "run", "source_id", "task", "trial", "model", "score", "ended", "started_at"),
    *("ended_at", "cost_usd", "parent_source_id", "reference", "format", "source", "record"),
)
_PLAIN_STEP = ("role", "kind", "speaker", "text", "reasoning", "position", "model")
_STEP_COLUMNS = ("step", *_PLAIN_STEP, "raw", "written_at", *Usage.__struct_fields__)
_CALL_COLUMNS = (
    *("step", "call", "call_id", "tool", "arguments", "subagent", "error_message", "error_fate", "is_repeat"),
    *("result", "error", "result_position", "answered_at", "result_chars", "latency_seconds"),
)
_LONG = ("text", "reasoning", "arguments", "result")
_plain_step = attrgetter(*_PLAIN_STEP)


class Packed(Struct, frozen=True):
    """Transcripts as columns, ready to insert. They have no ids yet: `slot` is a transcript's index in `rows`."""

    rows: list[Row]
    steps: "pa.Table"
    calls: "pa.Table"
    images: dict[str, Row]

    def unpack(self, slot: int) -> Transcript:
        import pyarrow.compute as pc

        steps, calls = (
            table.filter(pc.field("slot") == slot).to_pylist() for table in (self.steps, self.calls)
        )
        row = self.rows[slot]
        return from_rows(row, steps, calls, [self.images[image_id] for image_id in row["image_ids"]])


def pack(transcripts: Sequence[Transcript]) -> Packed:
    return Packed(
        [transcript_row(transcript) for transcript in transcripts],
        _table(_STEP_COLUMNS, map(_step_rows, transcripts)),
        _table(_CALL_COLUMNS, map(_call_rows, transcripts)),
        {image.image_id: asdict(image) for transcript in transcripts for image in transcript.images},
    )


def transcript_row(transcript: Transcript) -> Row:
    """Totals are computed here, once, so that no overview scans step text."""
    results = [call.result for _, call in transcript.calls()]
    errors = [result.error for result in results if result]
    asked = (step.text for step in transcript.steps if step.role == "user" and step.kind == "message")
    return {
        **{name: getattr(transcript, name) for name in _PLAIN},
        **asdict(transcript.usage),
        "steps": len(transcript.steps),
        "agent_steps": len(transcript.agent_steps()),
        "tool_calls": len(results),
        "tool_results": len(errors),
        "tool_errors_marked": errors.count("marked"),
        "tool_errors_inferred": errors.count("inferred"),
        "opening": excerpt(next(asked, "")) or None,
        "scores": dumps(transcript.scores),
        "tools": dumps(msgspec.to_builtins(transcript.tools)),
        "metadata": dumps(transcript.metadata),
        "image_ids": [image.image_id for image in transcript.images],
        "content_hash": transcript.content_hash(),
    }


def _step_rows(transcript: Transcript) -> Iterator[tuple[Any, ...]]:
    for step in transcript.steps:
        yield step.number, *_plain_step(step), step.raw, step.at, *astuple(step.usage)


def _call_rows(transcript: Transcript) -> Iterator[tuple[Any, ...]]:
    for step, number, call, *facts in call_facts(transcript):
        answer: tuple[Any, ...] = (None,) * 6
        if result := call.result:
            latency = (result.at - step.at).total_seconds() if result.at and step.at else None
            answer = (*astuple(result), len(result.text), latency)
        yield step.number, number, call.call_id, call.tool, call.arguments, call.subagent, *facts, *answer


def _table(columns: Sequence[str], rows_of: Iterable[Iterable[tuple[Any, ...]]]) -> "pa.Table":
    """`rows_of` has each transcript's rows, in the order of `columns`."""
    import pyarrow as pa

    def kind(name: str) -> pa.DataType | None:
        """Arrow infers the others, but would give text a type that holds 2 GB at most."""
        return pa.int64() if name == "slot" else pa.large_string() if name in _LONG else None

    names, rows = ("slot", *columns), [(slot, *row) for slot, own in enumerate(rows_of) for row in own]
    cells = zip(*rows, strict=True) if rows else [()] * len(names)
    return pa.table({name: pa.array(column, kind(name)) for name, column in zip(names, cells, strict=True)})


def from_rows(row: Row, steps: Sequence[Row], calls: Sequence[Row], images: Sequence[Row]) -> Transcript:
    calls_of = defaultdict(list)
    for call in calls:
        result = None
        if call["result"] is not None:
            result = ToolResult(call["result"], call["error"], call["result_position"], call["answered_at"])
        calls_of[call["step"]].append(
            ToolCall(call["tool"], call["arguments"], call["call_id"], result, call["subagent"])
        )
    return Transcript(
        **{name: row[name] for name in _PLAIN},
        usage=usage_of(row),
        scores=loads(row["scores"]),
        tools=tuple(Tool(**tool) for tool in loads(row["tools"])),
        metadata=loads(row["metadata"]),
        images=tuple(Image(**image) for image in images),
        steps=tuple(
            Step(
                **{name: step[name] for name in _PLAIN_STEP},
                number=step["step"],
                calls=tuple(calls_of[step["step"]]),
                raw=tuple(step["raw"]),
                usage=usage_of(step),
                at=step["written_at"],
            )
            for step in steps
        ),
    )


def usage_of(row: Row) -> Usage:
    return Usage(*(row[name] for name in Usage.__struct_fields__))

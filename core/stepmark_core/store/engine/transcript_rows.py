"""Transcripts to table rows, and back."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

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
        _steps(transcripts),
        _calls(transcripts),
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


def _steps(transcripts: Sequence[Transcript]) -> "pa.Table":
    return _table(
        {
            **dict.fromkeys(("slot", "step", "position"), "int"),
            **dict.fromkeys(("role", "kind", "speaker", "text", "reasoning", "model"), "text"),
            "raw": "texts",
            "written_at": "time",
            **dict.fromkeys(Usage.__struct_fields__, "int"),
        },
        [
            (
                *(slot, s.number, s.position, s.role, s.kind, s.speaker, s.text, s.reasoning, s.model),
                *(s.raw, s.at, *msgspec.structs.astuple(s.usage)),
            )
            for slot, transcript in enumerate(transcripts)
            for s in transcript.steps
        ],
    )


def _calls(transcripts: Sequence[Transcript]) -> "pa.Table":
    return _table(
        {
            **dict.fromkeys(("slot", "step", "call"), "int"),
            **dict.fromkeys(
                ("call_id", "tool", "arguments", "subagent", "error_message", "error_fate"), "text"
            ),
            "is_repeat": "bool",
            **dict.fromkeys(("result", "error"), "text"),
            **dict.fromkeys(("result_chars", "result_position"), "int"),
            "answered_at": "time",
            "latency_seconds": "float",
        },
        [
            (
                slot,
                step.number,
                number,
                c.call_id,
                c.tool,
                c.arguments,
                c.subagent,
                *facts,
                *_result(step, c.result),
            )
            for slot, transcript in enumerate(transcripts)
            for step, number, c, *facts in call_facts(transcript)
        ],
    )


def _result(step: Step, result: ToolResult | None) -> tuple[Any, ...]:
    if result is None:
        return (None,) * 6
    latency = (result.at - step.at).total_seconds() if result.at and step.at else None
    return result.text, result.error, len(result.text), result.position, result.at, latency


def _table(kinds: dict[str, str], rows: Sequence[tuple[Any, ...]]) -> "pa.Table":
    import pyarrow as pa

    types = {
        "bool": pa.bool_(),
        "int": pa.int64(),
        "float": pa.float64(),
        "text": pa.large_string(),
        "texts": pa.list_(pa.large_string()),
        "time": pa.timestamp("us", "UTC"),
    }
    columns = zip(*rows, strict=True) if rows else [()] * len(kinds)
    return pa.table(
        {
            name: pa.array(column, types[kind])
            for (name, kind), column in zip(kinds.items(), columns, strict=True)
        }
    )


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

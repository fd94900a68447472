"""Transcripts in the native format, with OpenAI's messages. They ingest again to the same counts."""

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import pyarrow as pa
from msgspec import to_builtins

from stepmark_core.model.transcript import NO_USAGE, Image, Step, Transcript, Usage
from stepmark_core.text import loads

Json = dict[str, Any]

ROLES = {"system": "system", "user": "user", "agent": "assistant"}
NESTED = ("scores", "usage", "metadata", "feedback", "tools", "messages")
"""These have no one shape, so Parquet holds them as JSON text."""
SCHEMA = pa.schema(
    {
        **dict.fromkeys(("id", "run", "task"), pa.string()),
        "trial": pa.int32(),
        **dict.fromkeys(("model", "parent", "reference", "started_at", "ended_at", "ended"), pa.string()),
        **dict.fromkeys(("score", "run_pass_at", "cost_usd"), pa.float64()),
        **dict.fromkeys(("harness_passed", "content_lost"), pa.bool_()),
        "verifier_output": pa.string(),
        **dict.fromkeys(NESTED, pa.string()),
    }
)

_PLACEHOLDER = re.compile(r"\[image ([0-9a-f]{16})\]")


def record(transcript: Transcript, feedback: list[Json] | None, pass_at: float | None) -> Json:
    # What is inherited depends on the workspace that reads it, so every step is written as its source had it.
    transcript = transcript.inheriting(())
    images = {image.image_id: image for image in transcript.images}
    # A sub-agent whose tokens are in its parent's total would otherwise be given its steps' sum.
    with_usage = transcript.usage != NO_USAGE
    tools = [
        _present(name=tool.name, description=tool.description, parameters=tool.schema)
        for tool in transcript.tools
    ]
    fields = _present(
        id=transcript.source_id or transcript.transcript_id,
        run=transcript.run,
        task=transcript.task,
        trial=transcript.trial,
        model=transcript.model,
        parent=transcript.parent_source_id,
        reference=transcript.reference,
        started_at=_time(transcript.started_at),
        ended_at=_time(transcript.ended_at),
        ended=transcript.ended,
        score=transcript.score,
        run_pass_at=pass_at,
        verifier_output=transcript.verifier_output,
        content_lost=transcript.content_lost or None,
        cost_usd=transcript.cost_usd,
        scores=transcript.scores or None,
        usage=_usage(transcript.usage),
        metadata=to_builtins(transcript.metadata) or None,
        feedback=feedback,
        tools=[{"type": "function", "function": tool} for tool in tools] or None,
        messages=[message for step in transcript.steps for message in _messages(step, images, with_usage)],
    )
    # Written even if there is none, or a reader would look for a verdict in the metadata.
    return fields | {"harness_passed": transcript.harness_passed}


def call_ids(step: Step) -> Sequence[str]:
    """A result finds its call by id, so where a step's are missing or repeated it gets new ones."""
    own = [call.call_id for call in step.calls if call.call_id]
    if len(set(own)) == len(step.calls):
        return own
    return [f"call_{step.number}_{number}" for number in range(1, len(step.calls) + 1)]


def tool_calls(step: Step) -> list[Json]:
    return [
        {"id": id_, "type": "function", "function": {"name": call.tool, "arguments": call.arguments}}
        for id_, call in zip(call_ids(step), step.calls, strict=True)
    ]


def _messages(step: Step, images: Mapping[str, Image], with_usage: bool) -> Iterator[Json]:
    content = _content(step.text, images, step.raw)
    if step.kind == "stray_result":
        yield _present(
            role="tool", tool_call_id=f"no_call_{step.number}", content=content, timestamp=_time(step.at)
        )
        return
    yield _present(
        role=ROLES[step.role],
        name=step.speaker,
        kind=None if step.kind == "message" else step.kind,
        reasoning_content=step.reasoning or None,
        content=content,
        tool_calls=tool_calls(step) or None,
        model=step.model,
        usage=_usage(step.usage) if with_usage else None,
        timestamp=_time(step.at),
        replay=None if step.event_id is None else _present(event_id=str(step.event_id), origin=step.origin),
    )
    for id_, call in zip(call_ids(step), step.calls, strict=True):
        if result := call.result:
            yield _present(
                role="tool",
                tool_call_id=id_,
                content=_content(result.text, images),
                is_error=result.is_marked() or (None if result.error or result.excuse else False),
                excuse=result.excuse,
                timestamp=_time(result.at),
            )


def _content(text: str, images: Mapping[str, Image], raw: Sequence[str] = ()) -> str | list[Json]:
    parts = _PLACEHOLDER.split(text) if images else [text]
    if not all(image_id in images for image_id in parts[1::2]):
        parts = [text]
    if len(parts) == 1 and not raw:
        return text
    blocks = []
    for place, part in enumerate(parts):
        if place % 2:
            url = f"data:{images[part].media_type};base64,{base64.b64encode(images[part].data).decode()}"
            blocks.append({"type": "image_url", "image_url": {"url": url}})
        elif words := part.removeprefix("\n\n").removesuffix("\n\n"):
            blocks.append({"type": "text", "text": words})
    return [*blocks, *map(_unknown_block, raw)]


def _unknown_block(text: str) -> Json:
    """One that would be read as something else, such as a simulated user's tool result, is wrapped."""
    block = loads(text)
    kind = block.get("type") if isinstance(block, dict) else None
    is_plain = isinstance(kind, str) and not re.search("tool|text|thinking|reasoning", kind)
    return dict(block) if is_plain else {"type": "raw", "block": block}


def _usage(usage: Usage) -> Json | None:
    return (
        _present(
            prompt_tokens=usage.input_tokens,
            completion_tokens=usage.output_tokens,
            cache_read_input_tokens=usage.cache_read_tokens,
            cache_creation_input_tokens=usage.cache_write_tokens,
        )
        or None
    )


def _time(at: datetime | None) -> str | None:
    return at.isoformat() if at else None


def _present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}

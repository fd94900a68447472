"""A span, whichever service or convention recorded it."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from stepmark_core.model.transcript import NO_USAGE, Tool, Usage
from stepmark_ingest.messages.dialects import Message
from stepmark_ingest.values import Json

Kind = Literal["model", "tool", "agent", "judge", "other"]
"""A judge scores the agent, or guards it. What runs below one is not the agent's."""

_HIDDEN = (None, "", "__REDACTED__")


class Span(Struct, kw_only=True, eq=False, omit_defaults=True):
    trace_id: str
    span_id: str | None = None
    parent_id: str | None = None
    kind: Kind = "other"
    name: str | None = None
    """For a tool or an agent, its own name rather than the span's title."""
    start: datetime | None = None
    end: datetime | None = None
    error: str | None = None
    """Set if the source marks the span as failed."""
    succeeded: bool = False
    """Its status is OK, rather than unset."""
    inputs: list[Message] = []
    outputs: list[Message] = []
    model: str | None = None
    tools: tuple[Tool, ...] = ()
    output_tools: tuple[str, ...] = ()
    """Offered only to give the answer a schema. Calling one is replying, and runs nothing."""
    usage: Usage = NO_USAGE
    cost_usd: float | None = None
    finish_reason: str | None = None
    response_id: str | None = None
    is_cut: bool = False
    """Its sender left out some of its content, to keep within a limit."""
    call_id: str | None = None
    arguments: Any = None
    result: Any = None
    task: str | None = None
    scores: Json = {}
    scored_traces: tuple[str, ...] = ()
    """Other traces that its scores are about, because it links to them."""
    scored_responses: dict[str, Json] = {}
    """Its scores that name a model's response, by that response's id."""
    session: str | None = None
    metadata: Json = {}
    own_attributes: Json = {}
    """Those that no convention defines. The root span's become metadata."""
    unread: tuple[str, ...] = ()
    """The attributes that seem to hold messages, and were not understood."""
    half: Json | None = None
    """LangSmith's record of a run's start alone, or of its end alone, kept until the other arrives."""
    is_log: bool = False
    """It is a log record, with a score or with some messages of the span that is its parent."""

    def has_content(self) -> bool:
        blocks = (block for message in (*self.inputs, *self.outputs) for block in message.blocks)
        return any(block.get(key) not in _HIDDEN for block in blocks for key in ("text", "content"))

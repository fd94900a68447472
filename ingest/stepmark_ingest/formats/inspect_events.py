"""An Inspect sample's events: which model calls were the agent's, a sub-agent's or a grader's."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from msgspec import Struct

from stepmark_core.model.transcript import NO_USAGE, Usage, total
from stepmark_ingest import values
from stepmark_ingest.values import Json


class Scope(Struct, frozen=True):
    grading: bool = False
    tool: str | None = None
    """The innermost tool span, or in older logs the tool call."""


class ModelCall(Struct, frozen=True):
    event: Json
    scope: Scope
    after_compaction: bool

    @property
    def reply(self) -> Json:
        return values.mapping(values.choice(self.event.get("output")).get("message"))

    @property
    def counts(self) -> Json:
        """Nothing for a reply from Inspect's own cache, which the sample's totals leave out too."""
        cached = self.event.get("cache") == "read"
        return {} if cached else values.mapping(values.dig(self.event, "output", "usage"))


class Events:
    def __init__(self, sample: Json) -> None:
        self.model_calls: list[ModelCall] = []
        self.answered_at: dict[str | None, datetime | None] = {}
        """By tool call id."""
        self.call_ids: dict[str | None, str | None] = {}
        """The tool call of each `Scope.tool`."""
        self._sample = sample
        self._spans: dict[str | None, Scope] = {}
        self._tool_spans: dict[str | None, Any] = {}
        # The first logs keep events and attachments together, under `transcript`.
        self._read(sample.get("events") or values.dig(sample, "transcript", "events"), Scope())

    def prompt(self, call: ModelCall) -> list[Any]:
        """Newer logs store each message once, and give a call's input as ranges of that list."""
        pool = values.items(values.dig(self._sample, "events_data", "messages"))
        ranges = (
            span for span in map(values.items, values.items(call.event.get("input_refs"))) if len(span) == 2
        )
        pooled = [message for a, b in ranges for message in pool[values.count(a) : values.count(b)]]
        return values.items(call.event.get("input")) or pooled

    def resolved(self, value: Any) -> Any:
        """The value with each `attachment://<hash>` replaced by the text that it stands for."""
        if isinstance(value, dict):
            return {key: self.resolved(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.resolved(item) for item in value]
        if isinstance(value, str) and value.startswith(("attachment://", "tc://")):
            stored = self._sample.get("attachments") or values.dig(self._sample, "transcript", "content")
            return values.mapping(stored).get(value.partition("://")[2], value)
        return value

    def _read(self, events: Any, outer: Scope) -> None:
        compacted: set[Scope] = set()
        for event in values.objects(events):
            kind, event_id = event.get("event"), values.text(event.get("id"))
            scope = self._spans.get(values.text(event.get("span_id")), outer)
            if kind == "span_begin" and event_id:
                self._begin(event_id, event, outer)
            elif kind == "step" and event.get("type") == "scorer":
                outer = Scope(event.get("action") == "begin", outer.tool)
            elif kind == "compaction":
                compacted.add(scope)
            elif kind == "model":
                self.model_calls.append(ModelCall(event, scope, scope in compacted))
                compacted.discard(scope)
            elif kind == "tool":
                self._read_tool(event_id, event, scope)
            elif kind == "subtask":
                self._read(event.get("events"), scope)

    def _begin(self, span_id: str, event: Json, outer: Scope) -> None:
        parent = self._spans.get(values.text(event.get("parent_id")), outer)
        is_tool = event.get("type") == "tool"
        grading = parent.grading or event.get("type") in ("scorer", "scorers")
        self._spans[span_id] = Scope(grading, span_id if is_tool else parent.tool)
        if is_tool:
            self._tool_spans[span_id] = event.get("name")

    def _read_tool(self, call_id: str | None, event: Json, scope: Scope) -> None:
        self.answered_at[call_id] = values.moment(values.first(event, "completed", "timestamp"))
        # A tool's event follows the start of its span, but does not always carry that span's id.
        span = next(self._spans_named(event.get("function")), call_id)
        self._tool_spans.pop(span, None)
        self.call_ids[span] = call_id
        self._read(event.get("events"), Scope(scope.grading, span))

    def _spans_named(self, name: Any) -> Iterator[str | None]:
        return (span for span in reversed(self._tool_spans) if self._tool_spans[span] == name)


def usage(counts: Any) -> Usage:
    """Whether `input_tokens` holds the cached ones depends on version and provider. The total tells."""
    names = ("input_tokens", "output_tokens", "input_tokens_cache_read", "input_tokens_cache_write")
    prompt, output, read, written = values.counts(counts, *names)
    if not prompt and not output:
        return NO_USAGE
    whole = values.count(values.dig(counts, "total_tokens")) or 0
    reasoning = values.count(values.dig(counts, "reasoning_tokens")) or 0
    with_cache = total((prompt, read, written)) or 0
    rest = whole - (output or 0)
    # Google's models count reasoning in the total but not in the output.
    if reasoning and rest not in (prompt, with_cache) and rest - reasoning in (prompt, with_cache):
        rest, output = rest - reasoning, (output or 0) + reasoning
    is_whole = rest > 0 and rest >= (read or 0) + (written or 0)
    return Usage(rest if is_whole else with_cache, output, read, written)

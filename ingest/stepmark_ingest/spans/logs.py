"""OpenTelemetry's GenAI log records, which hold a span's messages or a score, and may come before or after it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from stepmark_core.errors import InputError
from stepmark_core.model.transcript import NO_USAGE
from stepmark_core.text import digest
from stepmark_ingest.messages.dialects import Message
from stepmark_ingest.spans import conventions, otel, payloads
from stepmark_ingest.spans.attributes import plain, untyped
from stepmark_ingest.spans.span import Span
from stepmark_ingest.values import Json, decoded, dig, first, mapping, text

_MESSAGE = re.compile(r"gen_ai\.(system|developer|user|assistant|tool|function)\.message")
_CHOICE = "gen_ai.choice"
_SAID = {"content", "message", "tool_calls", "parts", "gen_ai.event.content"}
_BARE = {"role", "id", "index", "finish_reason"}
"""All that a body has when the sender leaves the messages out."""
_TIMES = (
    *("timeUnixNano", "time_unix_nano", "timestamp"),
    *("observedTimeUnixNano", "observed_time_unix_nano", "observed_timestamp"),
)
_FILLED_IN = ("model", "tools", "cost_usd", "finish_reason", "response_id", "session")


def is_log(record: Json) -> bool:
    """Whether an SDK's own exporter wrote it as a log record. Those have a span's ids and attributes too."""
    return "body" in record and "observed_timestamp" in record


class Reader:
    """Reads the records of one request or file."""

    def __init__(self) -> None:
        self._seen: Counter[str] = Counter()

    def __call__(self, record: Json, resource: Any = None) -> Span | None:
        """None for a record that is no GenAI event, such as a line of the program's own log."""
        attributes = plain(record.get("attributes"))
        name = text(first(record, "eventName", "event_name")) or text(attributes.get("event.name")) or ""
        is_whole = name.startswith(conventions.WHOLE_CALL_EVENTS)
        if not (is_whole or name in (_CHOICE, conventions.EVALUATION_EVENT) or _MESSAGE.fullmatch(name)):
            return None
        trace_id, span_id = otel.ids(record)
        if name == conventions.EVALUATION_EVENT and (response := attributes.get(conventions.RESPONSE_ID)):
            trace_id = trace_id or digest(response)
        if not trace_id or not (span_id or name == conventions.EVALUATION_EVENT):
            raise InputError(f"a {name} record names no trace and span, so nothing says which run it is of")
        body = untyped(record.get("body"))
        fields = attributes | (mapping(decoded(body)) or ({} if body is None else {"content": body}))
        written = next(filter(otel.time_of, map(record.get, _TIMES)), None)
        at = otel.time_of(written)
        # A coarse clock gives one time to a whole history, in which the same thing may have been said twice.
        self._seen[key := digest(trace_id, span_id, name, str(written), fields)] += 1
        span = Span(
            trace_id=trace_id,
            span_id=f"log-{key}-{self._seen[key]}",
            parent_id=span_id,
            start=at,
            end=at,
            is_log=True,
            metadata=otel.process_of(resource or dig(record, "resource", "attributes")),
        )
        if name == conventions.EVALUATION_EVENT:
            conventions.note_evaluation(span, fields)
            if not span.scores:
                raise InputError(f"a {name} record has no name, or no score")
            return _scored(span, span.scores)
        if is_whole:
            span.kind = "model"
            return replace(conventions.describe(span, fields, []), kind="other")
        if role := _MESSAGE.fullmatch(name):
            span.inputs = _messages(fields, body, role[1])
        elif not fields.get("index"):
            span.outputs = _messages(fields, body, "assistant")
            span.finish_reason = text(fields.get("finish_reason"))
        return span


def with_linked_scores(span: Span) -> list[Span]:
    """An evaluation that is a trace of its own leaves its score in the traces that it links to, as if logged there.

    The trace of a response that it names is not known here, so that score is set apart for the store to place.
    """
    logged = (
        Span(trace_id=one, span_id=f"log-{span.span_id}", start=span.start, is_log=True)
        for one in span.scored_traces
    )
    apart = [
        _scored(
            Span(
                trace_id=span.trace_id,
                span_id=f"log-{digest(span.trace_id, span.span_id, response)}",
                start=span.start,
                is_log=True,
                response_id=response,
            ),
            scores,
        )
        for response, scores in span.scored_responses.items()
        if span.kind in ("judge", "other")
    ]
    return [span, *(_scored(one, span.scores) for one in logged), *apart]


def joined(spans: list[Span]) -> list[Span]:
    """One trace's spans, each with what was logged for it. Messages whose span has not come wait for it."""
    own = [span for span in spans if not span.is_log or span.kind == "judge"]
    if len(own) == len(spans):
        return spans
    logged: dict[str | None, list[Span]] = defaultdict(list)
    for span in {span.span_id: span for span in spans if span.is_log and span.kind != "judge"}.values():
        logged[span.parent_id].append(span)
    has_calls = any(span.kind == "model" for span in own)
    for span in [span for span in own if span.span_id in logged]:
        records = logged[span.span_id]
        if all(record.start for record in records):
            records.sort(key=lambda record: record.start or 0)
        if span.kind == "model":
            _fill(span, records)
        elif span.kind in ("agent", "other") and not has_calls:
            own += _calls(span, records)
    return own or [Span(trace_id=spans[0].trace_id)]


def _messages(fields: Json, body: Any, role: str) -> list[Message]:
    """A body in no known form is kept whole, as the message's text."""
    if mapping(decoded(body)).keys() - _BARE and not _SAID & fields.keys():
        fields = {"content": text(body)}
    # Google's SDKs log every turn as the user's, with the real role inside.
    if "parts" in (inner := mapping(fields.get("content"))):
        return payloads.messages([{"role": role} | inner], "user")
    return payloads.messages([conventions.event_message(fields, role)], "user")


def _scored(span: Span, scores: Json) -> Span:
    at = span.start or datetime.now(UTC)
    return replace(span, kind="judge", scores=scores, start=at, end=at)


def _fill(call: Span, records: list[Span]) -> None:
    """What is on the span stands, unless it is hidden or cut short."""
    # An instrumentation may send the messages both ways. Only the record of a whole call has both sides.
    parts = [record for record in records if record.inputs and record.outputs][-1:] or records
    inputs = [message for record in parts for message in record.inputs]
    outputs = next((record.outputs for record in parts if record.outputs), [])
    if call.is_cut or not call.has_content():
        call.inputs, call.outputs = inputs or call.inputs, outputs or call.outputs
        is_whole = inputs and (outputs or call.error)
        call.is_cut = not is_whole or any(record.is_cut for record in parts)
    else:
        call.inputs, call.outputs = call.inputs or inputs, call.outputs or outputs
    for record in records:
        for field in _FILLED_IN:
            setattr(call, field, getattr(call, field) or getattr(record, field))
        if call.usage == NO_USAGE:
            call.usage = record.usage


def _calls(around: Span, records: Iterable[Span]) -> Iterator[Span]:
    """Where calls have no spans of their own, their records name the span that they were made in."""
    each: list[list[Span]] = [[]]
    for record in records:
        each[-1].append(record)
        each += [[]] if record.outputs else []
    for own in filter(None, each):
        call = Span(
            trace_id=around.trace_id,
            span_id=own[0].span_id,
            parent_id=around.span_id,
            kind="model",
            start=own[0].start or around.start,
            end=own[-1].end or around.start,
        )
        _fill(call, own)
        yield call

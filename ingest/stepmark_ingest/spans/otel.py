"""One OpenTelemetry span, in the field names of OTLP, Jaeger, Zipkin, Phoenix or an SDK's own exporter."""

import base64
import re
from datetime import datetime, timedelta
from typing import Any

from stepmark_core.errors import InputError
from stepmark_ingest.spans import litellm, mlflow
from stepmark_ingest.spans.attributes import plain
from stepmark_ingest.spans.conventions import Event, describe, evaluation, own_attributes
from stepmark_ingest.spans.span import Span
from stepmark_ingest.values import (
    Json,
    count,
    dig,
    first,
    items,
    mapping,
    moment,
    number,
    objects,
    text,
    unix_time,
)

_TRACE_ID = ("traceId", "trace_id", "traceID", "context.trace_id")
_SPAN_ID = ("spanId", "span_id", "spanID", "context.span_id")
_PARENT_ID = ("parentSpanId", "parent_span_id", "parentSpanID", "parent_id", "parentId")
_START = ("startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime", "timestamp")
_DROPPED = ("droppedAttributesCount", "dropped_attributes_count", "dropped_attributes")
_ATTRIBUTE_LIMIT = 128
"""The SDKs' default. Most exporters to a file do not say how many attributes it cost."""
_DURATION = re.compile(r"PT(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?")
_BASE64_ID = re.compile(r"[A-Za-z0-9+/]{22}==|[A-Za-z0-9+/]{11}=")


def is_span(value: Any) -> bool:
    record = _with_context(mapping(value))
    has_ids = first(record, *_TRACE_ID) is not None and first(record, *_SPAN_ID, "id") is not None
    return has_ids and any(
        key in ("attributes", "span_attributes", "operationName", "localEndpoint")
        or key.startswith("attributes.")
        for key in record
    )


def read_span(value: Json, resource: Any = None) -> Span:
    """`resource` is the attributes of the process that wrote it."""
    record = _with_context(value)
    if not (trace_id := _id(first(record, *_TRACE_ID), 32)):
        raise InputError("a span has no trace id")
    attributes = {
        **{
            key.removeprefix("attributes."): item
            for key, item in record.items()
            if key.startswith("attributes.")
        },
        **plain(first(record, "attributes", "span_attributes", "tags")),
    }
    is_full = bool(count(first(record, *_DROPPED))) or len(attributes) == _ATTRIBUTE_LIMIT
    if record.get("name") == litellm.SPAN_NAME:
        attributes = litellm.translated(attributes)
    if "mlflow.spanType" in attributes:
        attributes = mlflow.translated(attributes)
    if "span_kind" in record and "span_attributes" not in record:
        attributes.setdefault("openinference.span.kind", record["span_kind"])
    parents = [*objects(record.get("references")), *objects([first(record, "parent", "parentSpanContext")])]
    parent = first(record, *_PARENT_ID) or (first(parents[0], *_SPAN_ID) if parents else None)
    span = Span(
        trace_id=trace_id,
        span_id=_id(first(record, *_SPAN_ID, "id"), 16),
        parent_id=_id(parent, 16),
        name=text(first(record, "name", "operationName", "span_name")),
        start=time_of(first(record, *_START)),
        end=time_of(first(record, "endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime")),
        error=_error(record, attributes),
    )
    microseconds = _microseconds(record.get("duration"))
    if (
        span.end is None
        and span.start
        and span.start.year < 9000
        and microseconds is not None
        and 0 <= microseconds < 1e14
    ):
        span.end = span.start + timedelta(microseconds=microseconds)
    process = process_of(
        resource or dig(record, "resource", "attributes") or record.get("resource_attributes")
    )
    span.metadata = dict(process)
    span.own_attributes = own_attributes(attributes)
    span.succeeded = not span.error and _status(record, attributes)[0] in ("1", "OK", "STATUS_CODE_OK")
    flat = {key: item for key, item in (process | attributes).items() if item is not None}
    describe(span, flat, _events(record), is_full=is_full)
    if span.scores and (span.kind == "judge" or (span.kind == "other" and evaluation(attributes))):
        linked = (ids(link)[0] for link in objects(record.get("links")))
        span.scored_traces = tuple(one for one in dict.fromkeys(linked) if one and one != trace_id)
    return span


def ids(record: Json) -> tuple[str | None, str | None]:
    """Of the trace and the span that a log record or a link names."""
    record = _with_context(record)
    return _id(first(record, *_TRACE_ID), 32), _id(first(record, *_SPAN_ID), 16)


def process_of(resource: Any) -> Json:
    return {key: item for key, item in plain(resource).items() if item is not None}


def _microseconds(duration: Any) -> float | None:
    if not (match := _DURATION.fullmatch(str(duration))):
        return number(duration)
    return sum(
        float(part or 0) * unit * 1e6 for part, unit in zip(match.groups(), (3600, 60, 1), strict=True)
    )


def _with_context(record: Json) -> Json:
    return mapping(first(record, "context", "spanContext")) | record


def _id(value: Any, digits: int) -> str | None:
    """Lower-case hex, so that a trace keeps its id from one export to another. All zeros means none."""
    if isinstance(value, int):
        value = f"{value:0{digits}x}"
    elif isinstance(value, str) and _BASE64_ID.fullmatch(value):
        value = base64.b64decode(value).hex()
    written = (text(value) or "").removeprefix("0x").lower()
    return written if written.strip("0") else None


def time_of(value: Any) -> datetime | None:
    """JavaScript writes seconds and nanoseconds as a pair."""
    if len(items(value)) == 2:
        value = (number(value[0]) or 0) + (number(value[1]) or 0) / 1e9
    # A span's times give the order of things, even if its clock starts at zero.
    return moment(value) or (unix_time(seconds) if (seconds := number(value)) else None)


def _status(record: Json, attributes: Json) -> tuple[str, Json]:
    status = mapping(record.get("status")) or {"code": first(record, "status", "status_code")}
    return str(first(status, "code", "status_code") or attributes.get("otel.status_code")).upper(), status


def _error(record: Json, attributes: Json) -> str | None:
    code, status = _status(record, attributes)
    if code == "2" or code.endswith("ERROR") or attributes.get("error") in (True, "true"):
        said = first(status, "message", "description") or record.get("status_message")
        return text(said or attributes.get("otel.status_description")) or "error"
    return None


def _events(record: Json) -> list[Event]:
    events = []
    for event in objects(first(record, "events", "span_events", "logs")):
        fields = plain(first(event, "attributes", "fields", "Attributes"))
        events.append((text(first(event, "name", "event_name", "Name") or fields.get("event")), fields))
    return events

"""OpenTelemetry spans outside OTLP: flat lists and lines from SDK exporters, Phoenix, Zipkin and Jaeger."""

from collections.abc import Iterator, Sequence
from typing import Any

from stepmark_core.model.transcript import Transcript
from stepmark_ingest.files.records import Records
from stepmark_ingest.spans import logs, traces
from stepmark_ingest.spans.attributes import plain
from stepmark_ingest.spans.otel import is_span, read_span
from stepmark_ingest.spans.span import Span
from stepmark_ingest.values import Json, dig, filled, first, mapping, objects, text

VERSION = 1


def recognises(head: Sequence[Any]) -> bool:
    return any(is_span(span) for value in head for span, _ in _spans(value))


def read(records: Records) -> Iterator[Transcript]:
    return traces.read(spans(records))


def spans(records: Records) -> Iterator[Span]:
    read_log = logs.Reader()

    def read_either(record: Json, process: Json | None) -> Span | None:
        return (read_log if logs.is_log(record) else read_span)(record, process)

    return traces.gather(records, _spans, read_either)


def _spans(value: Any) -> Iterator[tuple[Json, Json | None]]:
    """Each span, with its process's attributes if Jaeger keeps those apart."""
    record = mapping(value)
    for group in objects(value) or objects(first(record, "data", "traces")) or [record]:
        waiting = (objects(group["spans"]) if "spans" in group else [group])[::-1]
        while waiting:
            span = waiting.pop()
            # TRAIL nests its spans.
            above = filled({"trace_id": span.get("trace_id"), "parent_span_id": span.get("span_id")})
            waiting += (above | child for child in reversed(objects(span.get("child_spans"))))
            span = filled(group, "trace_id") | span
            process = mapping(dig(group, "processes", text(span.get("processID")) or ""))
            yield span, plain(process.get("tags")) | filled({"service.name": process.get("serviceName")})

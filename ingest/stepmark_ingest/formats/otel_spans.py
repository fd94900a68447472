"""OpenTelemetry spans outside OTLP: flat lists and lines from SDK exporters, Phoenix, Zipkin and Jaeger."""

from collections.abc import Iterator, Sequence
from typing import Any

from stepmark_core.model.transcript import Transcript
from stepmark_ingest.files.records import Records
from stepmark_ingest.spans import traces
from stepmark_ingest.spans.otel import is_span, read_span
from stepmark_ingest.values import Json, dig, first, mapping, objects, text


def recognises(head: Sequence[Any]) -> bool:
    return any(is_span(span) for value in head for span, _ in _spans(value))


def read(records: Records) -> Iterator[Transcript]:
    found = ((record.where, pair) for record in records for pair in _spans(record.value))
    return traces.read(records, found, read_span)


def _spans(value: Any) -> Iterator[tuple[Json, Json | None]]:
    """Each span, with its service if Jaeger keeps that apart."""
    record = mapping(value)
    for group in objects(value) or objects(first(record, "data", "traces")) or [record]:
        for span in objects(group["spans"]) if "spans" in group else [group]:
            service = dig(group, "processes", text(span.get("processID")) or "", "serviceName")
            yield span, {"service.name": service} if service else None

"""OpenTelemetry export requests as JSON, one or many to a file, and Tempo's downloads."""

from collections.abc import Iterator, Sequence
from typing import Any

from stepmark_core.model.transcript import Transcript
from stepmark_ingest.files.records import Records
from stepmark_ingest.spans import traces
from stepmark_ingest.spans.otel import read_span
from stepmark_ingest.spans.span import Span
from stepmark_ingest.values import Json, dig, first, mapping, objects

_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "instrumentation_library_spans")


def recognises(head: Sequence[Any]) -> bool:
    return any(first(resource, *_SCOPES) is not None for value in head for resource in _resources(value))


def read(records: Records) -> Iterator[Transcript]:
    return traces.read(spans(records))


def spans(records: Records) -> Iterator[Span]:
    return traces.gather(records, span_records, read_span)


def span_records(value: Any) -> Iterator[tuple[Json, Any]]:
    """Each span of a request, with its resource's attributes."""
    for resource in _resources(value):
        for scope in objects(first(resource, *_SCOPES)):
            yield from (
                (span, dig(resource, "resource", "attributes")) for span in objects(scope.get("spans"))
            )


def _resources(value: Any) -> list[Json]:
    """Tempo's and Jaeger's newer APIs wrap the request in `trace` or `result`."""
    record = mapping(value)
    request = mapping(first(record, "trace", "result")) or record
    return objects(first(request, "resourceSpans", "resource_spans", "batches")) or [request]

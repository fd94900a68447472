"""OpenTelemetry export requests as JSON, one or many to a file, and Tempo's downloads."""

from collections.abc import Iterator, Sequence
from typing import Any

from stepmark_core.model.transcript import Transcript
from stepmark_ingest.files.records import Records
from stepmark_ingest.spans import traces
from stepmark_ingest.spans.otel import read_span
from stepmark_ingest.values import Json, dig, first, mapping, objects

_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "instrumentation_library_spans")


def recognises(head: Sequence[Any]) -> bool:
    return any(first(resource, *_SCOPES) is not None for value in head for resource in _resources(value))


def read(records: Records) -> Iterator[Transcript]:
    found = (
        (record.where, (span, dig(resource, "resource", "attributes")))
        for record in records
        for resource in _resources(record.value)
        for scope in objects(first(resource, *_SCOPES))
        for span in objects(scope.get("spans"))
    )
    return traces.read(records, found, read_span)


def _resources(value: Any) -> list[Json]:
    """Tempo's and Jaeger's newer APIs wrap the request in `trace` or `result`."""
    record = mapping(value)
    request = mapping(first(record, "trace", "result")) or record
    return objects(first(request, "resourceSpans", "resource_spans", "batches")) or [request]

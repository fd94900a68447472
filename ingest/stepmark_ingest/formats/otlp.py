"""OpenTelemetry export requests of spans or of log records, as JSON, one or many to a file, and Tempo's downloads."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any

from stepmark_core.model.transcript import Transcript
from stepmark_ingest.files.records import Records
from stepmark_ingest.spans import logs, traces
from stepmark_ingest.spans.attributes import plain
from stepmark_ingest.spans.otel import read_span
from stepmark_ingest.spans.span import Span
from stepmark_ingest.values import Json, dig, first, mapping, objects

_RESOURCES = ("resourceSpans", "resource_spans", "batches", "resourceLogs", "resource_logs")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "instrumentation_library_spans")
_LOG_SCOPES = ("scopeLogs", "scope_logs")

VERSION = 1


def recognises(head: Sequence[Any]) -> bool:
    resources = (resource for value in head for resource in _resources(value))
    return any(first(resource, *_SCOPES, *_LOG_SCOPES) is not None for resource in resources)


def read(records: Records) -> Iterator[Transcript]:
    return traces.read(spans(records))


def spans(records: Records) -> Iterator[Span]:
    def found(value: Any) -> Iterator[tuple[Any, ...]]:
        yield from ((read_span, *one) for one in span_records(value))
        read_log = logs.Reader()
        yield from ((read_log, *one) for one in log_records(value))

    return traces.gather(records, found, operator.call)


def span_records(value: Any) -> Iterator[tuple[Json, Any]]:
    """Each span of a request, with its resource's attributes."""
    return _records(value, _SCOPES, "spans")


def log_records(value: Any) -> Iterator[tuple[Json, Any]]:
    return _records(value, _LOG_SCOPES, "logRecords", "log_records")


def _records(value: Any, scopes: Sequence[str], *names: str) -> Iterator[tuple[Json, Any]]:
    for resource in _resources(value):
        process = plain(dig(resource, "resource", "attributes"))
        for scope in objects(first(resource, *scopes)):
            yield from ((record, process) for record in objects(first(scope, *names)))


def _resources(value: Any) -> list[Json]:
    """Tempo's and Jaeger's newer APIs wrap the request in `trace` or `result`."""
    record = mapping(value)
    request = mapping(first(record, "trace", "result")) or record
    return [one for name in _RESOURCES for one in objects(request.get(name))] or [request]

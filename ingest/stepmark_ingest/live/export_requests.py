"""The bodies of OTLP/HTTP, as protobuf or JSON: a request's spans or log records, and the answers to it."""

import base64
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import msgspec
from google.protobuf.message import DecodeError
from msgspec import Struct
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1 import trace_pb2

from stepmark_core.errors import InputError
from stepmark_core.text import dumps, excerpt, loads
from stepmark_ingest.files.splitting import cause
from stepmark_ingest.formats import READER_BUGS, otlp
from stepmark_ingest.spans import logs
from stepmark_ingest.spans.otel import read_span
from stepmark_ingest.spans.span import Span
from stepmark_ingest.values import Json

MAX_BODY_BYTES = 64 * 2**20
"""As sent, and again once decompressed."""
MAX_SPANS = 50_000
MAX_PARTS = 4_000_000
"""Two bytes can stand for an empty part that takes a hundred in memory, so a body's size alone is no bound."""

_BATCH_SIZES = (
    "An exporter goes by OTEL_BSP_MAX_EXPORT_BATCH_SIZE, or for logs OTEL_BLRP_MAX_EXPORT_BATCH_SIZE."
)


class TooLarge(InputError):
    pass


def too_large(limit: str = f"{MAX_BODY_BYTES >> 20} MiB") -> TooLarge:
    return TooLarge(f"The request holds more than {limit}. Send less at once. {_BATCH_SIZES}")


class Signal(Struct, frozen=True):
    """One of the kinds of thing that OTLP carries."""

    name: str
    noun: str
    rejected: str
    """The field of a JSON answer that counts what was rejected."""


TRACES, LOGS = Signal("trace", "span", "rejectedSpans"), Signal("log", "log record", "rejectedLogRecords")


class Export(Struct):
    spans: list[Span] = []
    rejections: list[str] = []
    """Why, for each span that could not be read."""


class _Scope(Struct, rename="camel"):
    spans: list[Json] | None = None
    log_records: list[Json] | None = None


class _Resource(Struct, rename="camel"):
    scope_spans: list[_Scope] | None = None
    scope_logs: list[_Scope] | None = None


class _Request(Struct, rename="camel"):
    resource_spans: list[_Resource] | None = None
    resource_logs: list[_Resource] | None = None


def read_request(body: bytes, signal: Signal, *, is_json: bool, is_compressed: bool) -> Export:
    """Raises `TooLarge`, or another `InputError` if the body cannot be decoded."""
    body = decompressed(body) if is_compressed else body
    found = (_from_json if is_json else _from_protobuf)(body, signal) if body else ()
    read: Callable[[Json, Any], Span | None] = read_span if signal == TRACES else logs.Reader()
    export = Export()
    for record, resource in found:
        try:
            if span := read(record, resource):
                export.spans += logs.with_linked_scores(span)
        except InputError as error:
            export.rejections.append(str(error))
        except READER_BUGS as error:
            export.rejections.append(f"the {signal.noun} reader failed ({type(error).__name__}: {error})")
    return export


def success(rejected: int, warning: str, signal: Signal, *, is_json: bool) -> bytes:
    """On the wire, the answer to logs is the same as that to traces."""
    if not (rejected or warning):
        return b"{}" if is_json else b""
    if is_json:
        return dumps({"partialSuccess": {signal.rejected: str(rejected), "errorMessage": warning}}).encode()
    partial = ExportTracePartialSuccess(rejected_spans=rejected, error_message=warning)
    return bytes(ExportTraceServiceResponse(partial_success=partial).SerializeToString())


def failure(code: int, message: str, *, is_json: bool) -> bytes:
    """A `google.rpc.Status`. On the wire it is the same as a partial success: a number, and then a text."""
    if is_json:
        return dumps({"code": code, "message": message}).encode()
    return bytes(ExportTracePartialSuccess(rejected_spans=code, error_message=message).SerializeToString())


def decompressed(body: bytes) -> bytes:
    """Gzip, in any number of members, or zlib's `deflate`."""
    whole = bytearray()
    for _ in range(100):
        if not body:
            return bytes(whole)
        stream = zlib.decompressobj(wbits=zlib.MAX_WBITS | 32)
        try:
            whole += stream.decompress(body, MAX_BODY_BYTES + 1 - len(whole))
        except zlib.error as error:
            raise InputError("The body is not compressed as its Content-Encoding says.") from error
        if len(whole) > MAX_BODY_BYTES:
            raise too_large()
        if not stream.eof:
            raise InputError("The compressed body is cut short.")
        body = stream.unused_data
    raise too_large("100 compressed streams")


def json_of(body: bytes) -> Any:
    if sum(map(body.count, (b"{", b"[", b","))) > MAX_PARTS:
        raise too_large(f"{MAX_PARTS:,} values")
    try:
        return loads(body)
    except ValueError as error:
        raise InputError(f"The body cannot be read: {cause(error)}.") from error


def _from_json(body: bytes, signal: Signal) -> list[tuple[Json, Any]]:
    try:
        shape = msgspec.convert(request := json_of(body), _Request)
    except msgspec.ValidationError as error:
        raise InputError(f"The body is not an OTLP {signal.name} export: {excerpt(str(error))}.") from error
    if shape.resource_logs if signal == TRACES else shape.resource_spans:
        raise InputError("Spans go to /v1/traces, and log records to /v1/logs.")
    records = otlp.span_records if signal == TRACES else otlp.log_records
    found = list(islice(records(request), MAX_SPANS + 1))
    _check_count(len(found), signal)
    return found


def _from_protobuf(body: bytes, signal: Signal) -> Iterator[tuple[Json, Any]]:
    """Protobuf's own mapping to JSON is ten times slower, and writes the ids in base64."""
    kind = ExportTraceServiceRequest if signal == TRACES else ExportLogsServiceRequest
    try:
        if len(body) > MAX_PARTS:
            _spend(memoryview(body), kind.DESCRIPTOR, MAX_PARTS // 2)
        request = kind.FromString(body)
    except (DecodeError, IndexError, RecursionError) as error:
        raise InputError(
            f"The body is not an OTLP {signal.name} export in protobuf. JSON needs Content-Type: application/json."
        ) from error
    groups: list[tuple[Any, list[Any]]]
    if isinstance(request, ExportTraceServiceRequest):
        groups = [(one, [scope.spans for scope in one.scope_spans]) for one in request.resource_spans]
    else:
        groups = [(one, [scope.log_records for scope in one.scope_logs]) for one in request.resource_logs]
    _check_count(sum(len(scope) for _, scopes in groups for scope in scopes), signal)
    record = _record if signal == TRACES else _log_record
    for one, scopes in groups:
        resource = _attributes(one.resource.attributes)
        yield from ((record(each), resource) for scope in scopes for each in scope)


def _check_count(count: int, signal: Signal) -> None:
    if count > MAX_SPANS:
        raise too_large(f"{MAX_SPANS:,} {signal.noun}s")


def _spend(data: memoryview, message: Any, parts: int) -> int:
    """What is left of an allowance after a message and those inside it. Nothing is built."""
    at, fields = 0, message.fields_by_number
    while at < len(data):
        if (parts := parts - 1) < 0:
            raise too_large(f"{MAX_PARTS // 2:,} values")
        tag, at = _varint(data, at)
        if tag & 7 in (1, 5):
            at += 8 if tag & 7 == 1 else 4
            continue
        number, at = _varint(data, at)
        if tag & 7 == 2:
            if (field := fields.get(tag >> 3)) and field.message_type:
                parts = _spend(data[at : at + number], field.message_type, parts)
            at += number
        elif tag & 7:
            raise DecodeError
    return parts


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for place in range(10):
        value |= (data[at + place] & 127) << 7 * place
        if data[at + place] < 128:
            return value, at + place + 1
    raise DecodeError


def _record(span: trace_pb2.Span) -> Json:
    return {
        "traceId": span.trace_id.hex(),
        "spanId": span.span_id.hex(),
        "parentSpanId": span.parent_span_id.hex(),
        "name": span.name,
        "startTimeUnixNano": span.start_time_unix_nano,
        "endTimeUnixNano": span.end_time_unix_nano,
        "attributes": _attributes(span.attributes),
        "droppedAttributesCount": span.dropped_attributes_count,
        "events": [{"name": one.name, "attributes": _attributes(one.attributes)} for one in span.events],
        "links": [{"traceId": one.trace_id.hex()} for one in span.links],
        "status": {"code": span.status.code, "message": span.status.message},
    }


def _log_record(record: LogRecord) -> Json:
    return {
        "traceId": record.trace_id.hex(),
        "spanId": record.span_id.hex(),
        "eventName": record.event_name,
        "timeUnixNano": record.time_unix_nano,
        "observedTimeUnixNano": record.observed_time_unix_nano,
        "attributes": _attributes(record.attributes),
        "body": _value(record.body),
    }


def _attributes(pairs: Iterable[KeyValue]) -> Json:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: AnyValue) -> Any:
    match kind := value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _attributes(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
        case _:
            return getattr(value, kind)

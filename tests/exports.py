"""OTLP export requests, made of the spans of `agent_logs`."""

import base64
import hashlib
import json

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

JSON, PROTOBUF = "application/json", "application/x-protobuf"


def hex_id(name, digits=32):
    return hashlib.sha256(name.encode()).hexdigest()[:digits] if name else ""


def as_json(spans, resource=None):
    records = [
        {
            "traceId": hex_id(span["trace_id"]),
            "spanId": hex_id(span["span_id"], 16),
            "parentSpanId": hex_id(span["parent_span_id"], 16),
            "startTimeUnixNano": str(span["start_time"] * 10**9),
            "endTimeUnixNano": span["end_time"] * 10**9,
            "droppedAttributesCount": span.get("dropped", 0),
            "attributes": _pairs(span["attributes"]),
            "links": [{"traceId": hex_id(trace)} for trace in span.get("links", ())],
        }
        for span in spans
    ]
    attributes = _pairs({"service.name": "shop"} if resource is None else resource)
    resources = [{"resource": {"attributes": attributes}, "scopeSpans": [{"spans": records}]}]
    return json.dumps({"resourceSpans": resources}).encode()


def as_protobuf(spans, resource=None):
    request = ExportTraceServiceRequest()
    (written,) = json.loads(as_json(spans, resource))["resourceSpans"]
    own = request.resource_spans.add(resource={"attributes": _snake(written["resource"]["attributes"])})
    own.scope_spans.add(
        spans=[
            {
                "trace_id": bytes.fromhex(one["traceId"]),
                "span_id": bytes.fromhex(one["spanId"]),
                "parent_span_id": bytes.fromhex(one["parentSpanId"]),
                "start_time_unix_nano": int(one["startTimeUnixNano"]),
                "end_time_unix_nano": one["endTimeUnixNano"],
                "dropped_attributes_count": one["droppedAttributesCount"],
                "attributes": _snake(one["attributes"]),
                "links": [{"trace_id": bytes.fromhex(link["traceId"])} for link in one["links"]],
            }
            for one in written["scopeSpans"][0]["spans"]
        ]
    )
    return request.SerializeToString()


def logs_as_json(records, resource=None):
    """Each record is a span of `agent_logs`, an event's name, its body and its attributes."""
    written = [
        {
            "traceId": hex_id(span["trace_id"]),
            "spanId": hex_id(span["span_id"], 16),
            "timeUnixNano": str(span["start_time"] * 10**9),
            "eventName": name,
            "body": _typed(body),
            "attributes": _pairs(attributes),
        }
        for span, name, body, attributes in records
    ]
    attributes = _pairs({"service.name": "shop"} if resource is None else resource)
    resources = [{"resource": {"attributes": attributes}, "scopeLogs": [{"logRecords": written}]}]
    return json.dumps({"resourceLogs": resources}).encode()


def logs_as_protobuf(records, resource=None):
    request = json.loads(logs_as_json(records, resource))
    for one in request["resourceLogs"][0]["scopeLogs"][0]["logRecords"]:
        one |= {key: base64.b64encode(bytes.fromhex(one[key])).decode() for key in ("traceId", "spanId")}
    return ParseDict(request, ExportLogsServiceRequest()).SerializeToString()


def _typed(value):
    match value:
        case None:
            return {}
        case dict():
            return {"kvlistValue": {"values": _pairs(value)}}
        case list():
            return {"arrayValue": {"values": [*map(_typed, value)]}}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def _pairs(attributes):
    return [{"key": key, "value": _typed(value)} for key, value in attributes.items()]


def _snake(pairs):
    def value(typed):
        return (
            {"int_value": int(typed["intValue"])}
            if "intValue" in typed
            else {"string_value": typed["stringValue"]}
        )

    return [{"key": pair["key"], "value": value(pair["value"])} for pair in pairs]

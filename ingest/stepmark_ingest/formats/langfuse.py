"""Langfuse traces: downloads from its pages, answers from its API, and exports of observations."""

from collections.abc import Iterator, Sequence
from typing import Any

from stepmark_core.errors import InputError
from stepmark_core.model.transcript import NO_USAGE, Transcript, Usage
from stepmark_ingest.files.records import Records
from stepmark_ingest.messages import token_counts
from stepmark_ingest.spans import payloads, traces
from stepmark_ingest.spans.conventions import describe, own_attributes, set_messages
from stepmark_ingest.spans.span import Kind, Span
from stepmark_ingest.values import (
    Json,
    decoded,
    dig,
    filled,
    first,
    mapping,
    moment,
    number,
    objects,
    text,
)

_KINDS: dict[str | None, Kind] = {
    "GENERATION": "model",
    "TOOL": "tool",
    "AGENT": "agent",
    "EVALUATOR": "judge",
    "GUARDRAIL": "judge",
}
_TYPES = (*_KINDS, "SPAN", "EVENT", "CHAIN", "RETRIEVER", "EMBEDDING")


def recognises(head: Sequence[Any]) -> bool:
    return any(
        one.get("type") in _TYPES and first(one, "startTime", "start_time") and _trace_id(one, trace)
        for value in head
        for one, trace in _observations(value)
        # Other tracers share these type names, but not these fields.
        if trace or {"parentObservationId", "parent_observation_id", "level"} & one.keys()
    )


def read(records: Records) -> Iterator[Transcript]:
    return traces.read(spans(records))


def spans(records: Records) -> Iterator[Span]:
    return traces.gather(records, _observations, _span)


def _observations(value: Any) -> Iterator[tuple[Json, Json]]:
    """Each observation with its trace, if the file has that."""
    for record in objects(dig(value, "data")) or [mapping(value)]:
        trace = mapping(record.get("trace")) or record
        # A download has the list twice.
        if listed := objects(record.get("observations")) or objects(trace.get("observations")):
            yield from ((observation, trace) for observation in listed)
        else:
            yield record, {}


def _trace_id(observation: Json, trace: Json) -> str | None:
    return text(first(observation, "traceId", "trace_id") or trace.get("id"))


def _span(observation: Json, trace: Json) -> Span:
    if not (trace_id := _trace_id(observation, trace)):
        raise InputError("an observation has no trace id")
    failed = observation.get("level") == "ERROR"
    facts = {
        "name": trace.get("name"),
        "user": first(trace, "userId", "user_id"),
        "tags": trace.get("tags"),
    }
    span = Span(
        trace_id=trace_id,
        span_id=text(observation.get("id")),
        parent_id=text(first(observation, "parentObservationId", "parent_observation_id")),
        kind=_KINDS.get(text(observation.get("type")), "other"),
        name=text(observation.get("name")),
        start=moment(first(observation, "startTime", "start_time")),
        end=moment(first(observation, "endTime", "end_time")),
        error=text(first(observation, "statusMessage", "status_message")) or "error" if failed else None,
        # Higher is not always better, so none of these is the recorded score.
        scores={
            name: first(score, "stringValue", "value")
            for score in objects(trace.get("scores"))
            if (name := text(score.get("name")))
        },
        session=text(first(observation | filled(trace), "sessionId", "session_id")),
        metadata=_own(trace.get("metadata")) | filled(facts),
        own_attributes=_own(observation.get("metadata")),
    )
    if (trace | observation).get("environment") == "langfuse-llm-as-a-judge":
        span.kind = "judge"
    if observation.get("type") == "EMBEDDING" or span.kind == "judge":
        return span
    # What came in through OpenTelemetry keeps its attributes here.
    describe(span, mapping(decoded(dig(decoded(observation.get("metadata")), "attributes"))), [])
    request, response = decoded(observation.get("input")), observation.get("output")
    if span.kind == "tool":
        span.arguments = span.arguments if request is None else request
        span.result = span.result if response is None else response
        return span
    if span.kind != "other" or span.parent_id is None:
        _read_messages(span, request, response)
    span.model = text(first(observation, "model", "providedModelName", "provided_model_name")) or span.model
    # Langfuse sometimes adds cached tokens to an input that has them already. The emitter's count is safe.
    is_safe = span.usage.cache_read_tokens or span.usage.cache_write_tokens
    if not is_safe and (usage := _usage(observation)) != NO_USAGE:
        span.usage = usage
    cost = first(observation, "totalCost", "calculatedTotalCost", "total_cost")
    span.cost_usd = (
        number(cost or dig(first(observation, "costDetails", "cost_details"), "total")) or span.cost_usd
    )
    return span


def _own(metadata: Any) -> Json:
    """The user's metadata, among which Langfuse keeps what came in through OpenTelemetry."""
    fields = dict(mapping(decoded(metadata)))
    resource, attributes = (
        mapping(decoded(fields.pop(key, None))) for key in ("resourceAttributes", "attributes")
    )
    fields.pop("scope", None)
    return resource | own_attributes(attributes) | fields


def _read_messages(span: Span, request: Any, response: Any) -> None:
    # The LangChain integration appends the tool definitions to the input, as tool messages.
    offered = [
        one
        for one in objects(request)
        if one.get("role") == "tool" and "tool_call_id" not in one and payloads.tools([one.get("content")])
    ]
    if offered:
        span.tools = payloads.tools([one["content"] for one in offered])
        request = [one for one in request if one not in offered]
    inputs = payloads.with_system(payloads.messages(request, "user") or span.inputs, span.inputs)
    span.unread = () if request or response else span.unread
    set_messages(span, inputs, payloads.messages(response, "agent") or span.outputs, request, response)


def _usage(observation: Json) -> Usage:
    details = mapping(decoded(first(observation, "usageDetails", "usage_details")))
    return token_counts.of_shares(details or mapping(observation.get("usage")))

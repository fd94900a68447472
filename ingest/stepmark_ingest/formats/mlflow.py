"""MLflow's traces, as `Trace.to_json()` writes them in versions 2 and 3."""

from collections.abc import Iterator, Sequence
from typing import Any

from stepmark_core.model.transcript import Transcript
from stepmark_ingest.files.records import Records
from stepmark_ingest.spans import traces
from stepmark_ingest.spans.otel import is_span, read_span
from stepmark_ingest.spans.span import Span
from stepmark_ingest.values import Json, dig, first, mapping, objects, text, unpacked


def recognises(head: Sequence[Any]) -> bool:
    return any(is_span(span) for value in head for span, _ in _spans(value))


def read(records: Records) -> Iterator[Transcript]:
    return traces.read(spans(records))


def spans(records: Records) -> Iterator[Span]:
    return traces.gather(records, _spans, _span)


def _spans(value: Any) -> Iterator[tuple[Json, Json]]:
    """A row of `search_traces` has the trace in a column."""
    trace = mapping(unpacked(dig(value, "trace"))) or mapping(value)
    return ((span, mapping(trace.get("info"))) for span in objects(dig(trace, "data", "spans")))


def _span(record: Json, info: Json) -> Span:
    span, facts = read_span(record), mapping(first(info, "trace_metadata", "request_metadata"))
    span.session = span.session or text(facts.get("mlflow.trace.session"))
    if span.parent_id is None:
        tags = facts | mapping(info.get("tags"))
        span.metadata |= {key: value for key, value in tags.items() if not key.startswith("mlflow.")}
        span.scores |= {
            name: dig(one, "feedback", "value")
            for one in objects(info.get("assessments"))
            if "feedback" in one
            and one.get("valid") is not False
            and (name := text(one.get("assessment_name")))
        }
    return span

"""Where to send traces, and what has arrived."""

from datetime import UTC, datetime
from urllib.parse import urlsplit

import pandas as pd
import streamlit as st

from stepmark_core.store import Store
from stepmark_core.store.queries import feedback, received
from stepmark_core.text import plural
from stepmark_dashboard.server import otlp_route
from stepmark_dashboard.widgets import display, navigation
from stepmark_ingest.live.sender_settings import ATTRIBUTE_LIMIT, RUN_ATTRIBUTE, advice

REFRESH_SECONDS = 3
RUNS_ADVISED = 3
PYTHON = f"""\
# pip install opentelemetry-exporter-otlp-proto-http openinference-instrumentation-openai
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider(span_limits=SpanLimits(max_span_attributes={ATTRIBUTE_LIMIT}))
processor = BatchSpanProcessor(OTLPSpanExporter(), schedule_delay_millis=1000)
provider.add_span_processor(processor)
OpenAIInstrumentor().instrument(tracer_provider=provider)

with provider.get_tracer("agent").start_as_current_span("task"):
    run_agent()"""


def describe_receiver(*, needs_token: bool, quiet_seconds: float) -> None:
    st.session_state["receiver"] = needs_token, quiet_seconds


def draw(store: Store) -> None:
    needs_token, quiet_seconds = st.session_state["receiver"]
    address = urlsplit(st.context.url or "")._replace(path="", query="", fragment="").geturl()
    left, right = st.columns([4, 3], gap="medium")
    with left:
        st.write("Point an OpenTelemetry exporter at this address. Set these where your agent runs:")
        lines = otlp_route.environment(address, "TOKEN" if needs_token else None)
        st.code(f"{lines}\nexport OTEL_RESOURCE_ATTRIBUTES={RUN_ATTRIBUTE}=my-run", "bash", wrap_lines=True)
        token = " TOKEN is the one in the link that `stepmark serve` printed." if needs_token else ""
        st.caption(f"Without the last line, the run is named after the service.{token}")
        st.write("If your agent is not yet traced, this traces the OpenAI SDK:")
        st.code(PYTHON, "python")
    with right:
        st.fragment(_arrivals, run_every=REFRESH_SECONDS)(store)
        st.caption(
            "A transcript is still running until its root span arrives, or nothing has come for "
            f"{display.duration(quiet_seconds)}. Until then it is left out of grading, audits and pass rates."
        )


def _arrivals(store: Store) -> None:
    if waiting := feedback.waiting(store):
        st.caption(f"Feedback on {plural(waiting, 'id')} has found no transcript yet.")
    if not (runs := received.by_run(store)):
        st.info("No trace has arrived yet. It will show here within a few seconds of being sent.")
        return
    now = datetime.now(UTC)
    rows = pd.DataFrame(
        {
            "Run": one.run,
            "Traces": one.traces,
            "Transcripts": one.transcripts,
            "Still running": one.running,
            "Last span": f"{display.duration(max((now - one.last_received_at).total_seconds(), 0))} ago",
        }
        for one in runs
    )
    st.dataframe(rows, hide_index=True, height="content" if len(rows) <= 6 else 231)
    for one in runs[:RUNS_ADVISED]:
        problems = advice(has_content=one.has_content, is_cut=one.is_cut)
        problems += [f"Its spans are kept, but {one.failure}."] if one.failure else []
        for problem in problems:
            st.warning(f"**{display.plain(one.run)}**: {display.plain(problem)}")
        if not (one.transcripts or problems) and (one.has_content is None or one.has_logs):
            st.info(
                f"**{display.plain(one.run)}**: No span of a model or tool call has arrived, so there is no transcript."
            )
    if latest := next((one for one in runs if one.transcripts), None):
        navigation.link("transcripts", f"Read {display.plain(latest.run)}", run=latest.run)

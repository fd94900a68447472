"""What a user sets where the agent runs, as the receiver and the Upload page tell it."""

RUN_ATTRIBUTE = "stepmark.run"
ATTRIBUTE_LIMIT = 100_000
"""The SDKs keep 128 attributes of a span, and a message may take five."""
NO_CONTENT = (
    "Model calls arrived without their messages, so there is nothing to grade unless those follow as log records, "
    "at /v1/logs. Where the agent runs, set "
    "ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content for the Anthropic SDK's own spans. For OpenTelemetry's "
    "instrumentations, set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY and "
    "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental. For others, turn off the setting that "
    "hides them, such as OPENINFERENCE_HIDE_INPUTS or Pydantic AI's include_content=False."
)
CUT = (
    "The sender cut some calls short, so messages may be missing. Where the agent runs, set "
    f"OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT={ATTRIBUTE_LIMIT}, and unset any limit on an attribute's length. For the "
    "Anthropic SDK's own spans, raise ANTHROPIC_OPEN_TELEMETRY_TRACES_MAX_CONTENT_BYTES from its 750000."
)


def advice(*, has_content: bool | None, is_cut: bool) -> list[str]:
    """What the sender of such a trace should change."""
    return [words for words, applies in ((NO_CONTENT, has_content is False), (CUT, is_cut)) if applies]

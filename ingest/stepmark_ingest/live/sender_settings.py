"""What a user sets where the agent runs, as the receiver and the Upload page tell it."""

RUN_ATTRIBUTE = "stepmark.run"
NO_CONTENT = (
    "Model calls arrived without their messages, so there is nothing to grade. Where the agent runs, set "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY and "
    "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental, or turn off your instrumentation's own setting that "
    "hides them, such as OPENINFERENCE_HIDE_INPUTS or Pydantic AI's include_content=False."
)
CUT = (
    "The sender dropped some attributes of a model call, so messages may be missing. Where the agent runs, set "
    "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=10000."
)


def advice(*, has_content: bool | None, is_cut: bool) -> list[str]:
    """What the sender of such a trace should change."""
    return [NO_CONTENT] * (has_content is False) + [CUT] * is_cut

"""Tying a sub-agent's transcript to the call that started it."""

from collections.abc import Mapping

from msgspec.structs import replace

from stepmark_core.model.transcript import ToolCall, Transcript


def linked(transcript: Transcript, started: Mapping[str | None, str]) -> Transcript:
    """`started` holds sub-agents' source ids by call id. A call is linked even if it was never answered."""

    def link(call: ToolCall) -> ToolCall:
        return replace(call, subagent=started.get(call.call_id, call.subagent))

    if not started:
        return transcript
    steps = (replace(step, calls=tuple(map(link, step.calls))) for step in transcript.steps)
    return replace(transcript, steps=tuple(steps))

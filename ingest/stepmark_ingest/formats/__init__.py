"""The formats that stepmark reads, and telling which one a file is in."""

from collections.abc import Iterator, Sequence
from functools import cache
from importlib.metadata import entry_points
from typing import Any, Protocol

from stepmark_core.errors import UsageError
from stepmark_core.model.transcript import Transcript
from stepmark_ingest.files.records import Records
from stepmark_ingest.formats import (
    anthropic_messages,
    atif,
    claude_code,
    claude_stream,
    codex,
    codex_exec,
    gemini_cli,
    inspect,
    langfuse,
    langsmith,
    mini_swe_agent,
    native,
    openai_chat,
    openai_responses,
    openhands,
    otel_spans,
    otlp,
    swe_agent,
    tau2,
    tau_bench,
)

ENTRY_POINT_GROUP = "stepmark.formats"


class Format(Protocol):
    """A module with these two functions."""

    def recognises(self, head: Sequence[Any]) -> bool:
        """Whether a file that opens with these records is in this format."""

    def read(self, records: Records) -> Iterator[Transcript]: ...


# The first that recognises a file reads it, so the loosest come last.
_BUILT_IN: dict[str, Format] = {
    "claude_code": claude_code,
    "claude_stream": claude_stream,
    "inspect": inspect,
    "tau_bench": tau_bench,
    "tau2": tau2,
    "atif": atif,
    "codex": codex,
    "codex_exec": codex_exec,
    "gemini_cli": gemini_cli,
    "mini_swe_agent": mini_swe_agent,
    "swe_agent": swe_agent,
    "openhands": openhands,
    "otlp": otlp,
    "langfuse": langfuse,
    "langsmith": langsmith,
    "otel_spans": otel_spans,
    "openai_responses": openai_responses,
    "native": native,
    "anthropic_messages": anthropic_messages,
    "openai_chat": openai_chat,
}


@cache
def available() -> dict[str, Format]:
    """Other packages' formats come first: they may be a special case of one of ours."""
    added = {point.name: point.load() for point in entry_points(group=ENTRY_POINT_GROUP)}
    return added | {name: format for name, format in _BUILT_IN.items() if name not in added}


def names() -> str:
    return ", ".join(sorted(available()))


def require(name: str | None) -> None:
    if name is not None and name not in available():
        raise UsageError(f"There is no format named {name!r}. Choose one of: {names()}.")


def recognise(head: Sequence[Any]) -> str | None:
    return next((name for name, format in available().items() if format.recognises(head)), None)

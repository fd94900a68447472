"""The formats that stepmark reads, and telling which one a file is in."""

from collections.abc import Iterator, Sequence
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any, Protocol

from stepmark_core.errors import UsageError
from stepmark_core.model.transcript import Transcript
from stepmark_ingest.files.records import Records

ENTRY_POINT_GROUP = "stepmark.formats"


class Format(Protocol):
    """A module with these two functions."""

    def recognises(self, head: Sequence[Any]) -> bool:
        """Whether a file that opens with these records is in this format."""

    def read(self, records: Records) -> Iterator[Transcript]: ...


# Modules of this package. The first that recognises a file reads it, so the loosest come last.
_BUILT_IN = (
    *("claude_code", "claude_stream", "inspect", "tau_bench", "tau2", "atif", "codex", "codex_exec"),
    *("gemini_cli", "mini_swe_agent", "swe_agent", "openhands", "otlp", "langfuse", "langsmith"),
    *("otel_spans", "openai_responses", "native", "anthropic_messages", "openai_chat"),
)


@cache
def available() -> dict[str, Format]:
    """Other packages' formats come first: they may be a special case of one of ours."""
    added = {point.name: point.load() for point in entry_points(group=ENTRY_POINT_GROUP)}
    return added | {name: import_module(f"{__name__}.{name}") for name in _BUILT_IN if name not in added}


def names() -> str:
    return ", ".join(sorted(available()))


def require(name: str | None) -> None:
    if name is not None and name not in available():
        raise UsageError(f"There is no format named {name!r}. Choose one of: {names()}.")


def recognise(head: Sequence[Any]) -> str | None:
    return next((name for name, format in available().items() if format.recognises(head)), None)

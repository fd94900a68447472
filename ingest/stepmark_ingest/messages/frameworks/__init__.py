"""Agents and frameworks whose messages are not a `role` and `content`, put in that form for `dialects` to read."""

from collections.abc import Sequence
from typing import Any, Protocol

from stepmark_ingest.messages.frameworks import adk, cursor, opencode, pydantic_ai, sharegpt, smolagents
from stepmark_ingest.values import Json


class Framework(Protocol):
    def recognises(self, record: Json) -> bool: ...

    def messages(self, record: Json, earlier: Sequence[Json]) -> list[Json]:
        """Any number of messages for one record. `earlier` are those that the records before it gave."""


_FRAMEWORKS: tuple[Framework, ...] = (sharegpt, pydantic_ai, adk, opencode, smolagents, cursor)


def framework_of(value: Any) -> Framework | None:
    if not isinstance(value, dict) or (
        "role" in value and "content" in value and not sharegpt.is_call(value)
    ):
        return None
    return next((framework for framework in _FRAMEWORKS if framework.recognises(value)), None)


class Translator:
    """Takes one conversation's records in order."""

    def __init__(self) -> None:
        self.omits_results = False
        self._earlier: list[Json] = []

    def __call__(self, value: Any) -> list[Json] | None:
        """None if it is no framework's."""
        if (framework := framework_of(value)) is None:
            return None
        self.omits_results |= framework is cursor
        self._earlier += (found := framework.messages(value, self._earlier))
        return found

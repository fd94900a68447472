"""Cline's way with tools: a result is a user's text under a heading, and in older versions a call is XML."""

import re

from stepmark_ingest.values import Json

_HEADING = re.compile(r"\[(\w+)(?: [^\0]{0,20000}?)?\] Result:[ \t]*\n?")
_PARAMETER = re.compile(r"<(\w+)>\n?(.*?)\n?</\1>", re.DOTALL)
CONTEXT = "<environment_details>"
"""Opens what Cline adds to each of the user's messages."""


def is_plain(content: object) -> bool:
    """Whether it is text, and cannot be one of these."""
    return isinstance(content, str) and not content.startswith(("[", CONTEXT))


def heading(block: Json) -> tuple[str, str] | None:
    """The tool that a text block answers, and the text below the heading."""
    text = block.get("text")
    match = _HEADING.match(text) if isinstance(text, str) else None
    return (match[1], match.string[match.end() :]) if match else None


def written_call(tool: str, reply: str) -> tuple[str, Json] | None:
    """A reply's text without its call to this tool, and the call's arguments."""
    before, opening, rest = reply.rpartition(f"<{tool}>")
    inside, closing, after = rest.rpartition(f"</{tool}>")
    return ((before + after).strip(), dict(_PARAMETER.findall(inside))) if opening and closing else None

"""OpenAI's messages at their plainest, with no field that any dialect or framework would read."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from stepmark_ingest.messages import text_results

_Some = Annotated[str, Meta(min_length=1)]


class Function(Struct, forbid_unknown_fields=True):
    name: _Some
    arguments: _Some


class Call(Struct, forbid_unknown_fields=True):
    id: _Some
    function: Function
    type: Literal["function"] = "function"


class Common(Struct, forbid_unknown_fields=True):
    role: Literal["system", "user", "assistant", "tool"]
    content: str | None = None
    tool_calls: tuple[Call, ...] = ()
    tool_call_id: str | None = None


def read(value: Any) -> Common | None:
    try:
        one = msgspec.convert(value, Common)
    except msgspec.ValidationError:
        return None
    if one.tool_calls:
        fits = one.role == "assistant" and (one.content is None or text_results.is_plain(one.content))
    else:
        fits = text_results.is_plain(one.content)
    return one if fits and (one.role == "tool") == (one.tool_call_id is not None) else None

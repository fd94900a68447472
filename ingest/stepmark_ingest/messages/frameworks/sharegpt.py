"""A turn of a ShareGPT data set, with calls as LLaMA-Factory writes them, or in the tags of Hermes."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from stepmark_core.text import dumps, parsed
from stepmark_ingest.values import Json, dig, first, literal, mapping, objects, text

_ROLES = dict.fromkeys(("gpt", "chatgpt", "bard", "bing", "assistant"), "assistant")
_CALLS = ("function_call", "function-call", "tool_call")
_RESULTS = ("observation", "tool", "function", "function_response", "function-response", "tool_response")
_NAME = re.compile(r"""["']name["']\s*:\s*["']([\w.-]+)""")
_CALL_OPENING = re.compile(r"\s*(\\n)?(\{|\[\s*\{|<function=)")
# Qwen3-Coder's chat template.
_FUNCTION = re.compile(r"\s*<function=([\w.:-]+)>")
_PARAMETER = re.compile(r"([^>\n]+)>\n?(.*?)\n?</parameter>", re.DOTALL)
_THOUGHT = re.compile(r"\s*<think>.*?</think>", re.DOTALL)


def recognises(record: Json) -> bool:
    """A payment has a `from` and a `value` too, but also a `to`."""
    return (isinstance(record.get("from"), str) and "value" in record and "to" not in record) or is_call(
        record
    )


def is_call(record: Json) -> bool:
    """Some sets keep these roles in messages that are otherwise OpenAI's."""
    return record.get("role") in _CALLS and isinstance(record.get("content"), str)


def with_tags_read(listed: list[Any]) -> list[Any]:
    """Hermes's tags in OpenAI's messages, if a result shows that they were taken for calls. Else they are only text."""
    if not any(
        isinstance(said := one.get("content"), str)
        and "<tool_call>" in said
        and one.get("role") == "assistant"
        and not one.get("tool_calls")
        and (after.get("role") in _RESULTS or "<tool_response>" in str(after.get("content")))
        for one, after in pairwise(objects(listed))
    ):
        return listed
    return [
        {"from": one["role"], "value": one["content"]}
        | {key: one[key] for key in one.keys() - {"role", "content"}}
        if isinstance(dig(one, "role"), str) and isinstance(one.get("content"), str)
        else one
        for one in listed
    ]


def messages(record: Json, earlier: Sequence[Json]) -> list[Json]:
    role, said = str(first(record, "from", "role")).strip().lower(), first(record, "value", "content")
    rest = {key: value for key, value in record.items() if key not in ("from", "value")}
    if role in _RESULTS or str(said).lstrip().startswith("<tool_response>"):
        calls = objects(earlier[-1].get("tool_calls")) if earlier else []
        return [rest | result for result in _results(said, len(calls))]
    reply: Json = {"role": _ROLES.get(role, role), "content": said}
    if role in _CALLS and "<tool_call>" not in (written := text(said) or ""):
        thought, written = _thought(written)
        reply = {"role": "assistant", "content": thought, "tool_calls": _calls(written)}
    elif role not in ("human", "user", "system", "developer") and isinstance(said, str):
        thought, written = _thought(said)
        prose, inside = _tagged(written, "tool_call")
        if inside:
            reply |= {
                "content": thought + prose,
                "tool_calls": [call for one in inside for call in _calls(one)],
            }
            reply["role"] = "assistant" if role in _CALLS else reply["role"]
    return [rest | reply]


def _thought(said: str) -> tuple[str, str]:
    """A call that the model only thought about was not made."""
    end = match.end() if (match := _THOUGHT.match(said)) else 0
    return said[:end], said[end:]


def _tagged(said: str, tag: str) -> tuple[str, list[str]]:
    """The text around these tags, and what each holds. The last may be cut short, and one with no call is prose."""
    outside, *opened = said.split(f"<{tag}>")
    inside = []
    for part in opened:
        body, closing, after = part.partition(f"</{tag}>")
        if _CALL_OPENING.match(body) or (closing and tag == "tool_response"):
            inside.append(body.strip().removeprefix("\\n").removesuffix("\\n"))
            outside += after
        else:
            outside += f"<{tag}>{part}"
    return outside.strip(), inside


def _calls(written: str) -> list[Json]:
    if function := _FUNCTION.match(written):
        found = filter(None, map(_PARAMETER.match, written.split("<parameter=")[1:]))
        return [{"name": function[1], "arguments": {one[1]: one[2] for one in found}}]
    listed = literal(written.strip())
    return [*map(_call, map(dumps, listed) if isinstance(listed, list) else [written])]


def _call(written: str) -> Json:
    """One that cannot be parsed is kept as written, for the check on arguments to find."""
    call = mapping(literal(written.strip()))
    return call or {"name": (name := _NAME.search(written)) and name[1], "arguments": written}


def _results(said: Any, calls: int) -> list[Json]:
    """Calls made together are answered in one turn: in a tag each, or as a list."""
    if isinstance(said, str) and "</tool_response>" in said:
        whole = (
            said if said.lstrip().startswith("<tool_response>") else f"<tool_response>{said}</tool_response>"
        )
        prose, inside = _tagged(whole, "tool_response")
        return [*map(_result, inside), *([{"role": "user", "content": prose}] if prose else [])]
    listed = parsed(said) if isinstance(said, str) else said
    each = listed if isinstance(listed, list) and len(listed) == calls > 1 else [said]
    return [{"role": "tool", "content": text(one) or ""} for one in each]


def _result(written: str) -> Json:
    wrapped = mapping(literal(written))
    if "content" not in wrapped or not wrapped.keys() <= {"name", "content", "tool_call_id"}:
        return {"role": "tool", "content": written}
    return wrapped | {"role": "tool", "content": text(wrapped["content"]) or ""}

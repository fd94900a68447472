"""The shape that a grader's reply must have, and reading a reply into an answer."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, inspect

from stepmark_core.model.verdict import Quote, Scored, Unscored
from stepmark_core.text import loads

CheckQuote = Callable[[int, str], Quote]

_THINKING_END = re.compile(r"</think(ing)?>|\[/THINK\]")
_THINKING_START = re.compile(r"<think(ing)?>|\[THINK\]")
_FENCED = re.compile(r"```(?:json)?\s*(\{.*?\})\s*```[ \t\r]*$", re.DOTALL | re.IGNORECASE | re.MULTILINE)
_CLOSING = re.compile(r"^\{.*", re.DOTALL | re.MULTILINE)


class GivenQuote(Struct):
    text: str
    step: Annotated[int, Meta(gt=-(2**31), lt=2**31)]


class _Reply(Struct):
    explanation: str
    quotes: list[GivenQuote]
    verdict: str | int
    confidence: Annotated[float, Meta(ge=0, le=1)]
    fix: str | None = None


class _SweepEntry(_Reply, kw_only=True):
    step: int


class _Sweep(Struct):
    steps: list[_SweepEntry]


def schema(answers: Sequence[str]) -> dict[str, Any]:
    """No field may be named like "reasoning", which draws refusals. A quote's short field comes last,
    since some models end an array early after a long one. Bounds are not enforced, so we check them."""
    return strict_object(
        explanation={"type": "string"},
        quotes=schema_of(list[GivenQuote]),
        verdict={"type": "string", "enum": list(answers)},
        confidence={"type": "number", "description": "From 0 to 1."},
        fix={"anyOf": [{"type": "string"}, {"type": "null"}]},
    )


def schema_of(kind: Any) -> dict[str, Any]:
    """A type's schema, in the strict form that providers enforce. Kept replies' keys hash it, so it must not drift."""
    return _schema(inspect.type_info(kind))


def _schema(info: inspect.Type) -> dict[str, Any]:
    match info:
        case inspect.Metadata(type=inner, extra_json_schema=more):
            return _schema(inner) | (more or {})
        case inspect.StructType(fields=fields):
            return strict_object(**{one.encode_name: _schema(one.type) for one in fields})
        case inspect.ListType(item_type=item):
            return {"type": "array", "items": _schema(item)}
        case inspect.UnionType(types=kinds):
            return {"anyOf": list(map(_schema, kinds))}
    return {
        "type": {inspect.StrType: "string", inspect.IntType: "integer", inspect.NoneType: "null"}[type(info)]
    }


def sweep_schema(answers: Sequence[str]) -> dict[str, Any]:
    entry = strict_object(**schema(answers)["properties"], step={"type": "integer"})
    return strict_object(steps={"type": "array", "items": entry})


def read_reply(text: str, answers: Sequence[str], check_quote: CheckQuote) -> Scored | Unscored:
    try:
        return _answer(msgspec.convert(read_json(text), _Reply), answers, check_quote)
    except ValueError as error:
        return misfit(error)


def read_sweep(
    text: str, steps: Sequence[int], answers: Sequence[str], check_quote: CheckQuote
) -> dict[int, Scored] | Unscored:
    """A reply that skips a step or repeats one has lost its place, so none of it is used."""
    try:
        entries = msgspec.convert(read_json(text), _Sweep).steps
        if sorted(entry.step for entry in entries) != list(steps):
            raise ValueError("it does not answer each step once")
        return {entry.step: _answer(entry, answers, check_quote) for entry in entries}
    except ValueError as error:
        return misfit(error)


def read_json(text: str) -> Any:
    """The object may be in a code fence, and may follow thinking or prose. A draft inside the thinking is never taken.

    Some chat templates open the thinking themselves, so only its end is looked for.
    """
    *earlier, last = (0, *(end.end() for end in _THINKING_END.finditer(text)))
    for start in earlier:
        with suppress(ValueError):
            return _unfenced(text[start:])
    try:
        return _unfenced(text[last:])
    except ValueError:
        if (found := _among_prose(text[last:])) is None:
            raise
        return loads(found)


def _among_prose(text: str) -> str | None:
    """The one object that is fenced, or that ends the reply. Of two there is no telling which is meant."""
    found = [*_FENCED.findall(text), *_CLOSING.findall(_FENCED.sub("", text))]
    return found[0] if len(found) == 1 and not _THINKING_START.search(text.partition(found[0])[0]) else None


def _unfenced(text: str) -> Any:
    return loads(text.strip().removeprefix("```json").removeprefix("```").removesuffix("```"))


def _answer(reply: _Reply, answers: Sequence[str], check_quote: CheckQuote) -> Scored:
    # Some models change the letter case of an enum's values.
    verdict = str(reply.verdict).strip().lower()
    if verdict not in answers:
        raise ValueError(f"the verdict {reply.verdict!r} is not one of: {', '.join(answers)}")
    quotes = tuple(check_quote(quote.step, quote.text) for quote in reply.quotes)
    return Scored(
        verdict, reply.explanation, quotes, reply.confidence, None if verdict == "pass" else reply.fix or None
    )


def misfit(error: ValueError) -> Unscored:
    return Unscored("malformed_reply", f"The reply does not fit the schema: {error}")


def strict_object(**properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }

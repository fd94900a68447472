"""An end user's rating of a transcript. People choose when to give it, so it is never a label or an audit."""

import re

from msgspec import Struct

from stepmark_core.errors import InputError
from stepmark_core.model.selection import ANY_FEEDBACK, FEEDBACK, NOT_RECORDED, Condition
from stepmark_core.text import excerpt, well_formed

MAX_CHARS = {"id": 500, "name": 100, "value": 100, "comment": 10_000}

Rating = bool | int | float | str

_TRACE_ID = re.compile(r"(?:0x)?([0-9a-f]{32})", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.ASCII)


class Feedback(Struct, frozen=True):
    id: str
    """A trace's or a transcript's."""
    name: str
    value: str
    comment: str | None

    @classmethod
    def of(cls, id: str, name: str, value: Rating, comment: str | None = None) -> "Feedback":
        given = {"id": id, "name": name, "value": str(value), "comment": comment or ""}
        texts = {field: well_formed(text).replace("\0", "").strip() for field, text in given.items()}
        for field, text in texts.items():
            if len(text) > MAX_CHARS[field]:
                raise InputError(f"Feedback's {field} has at most {MAX_CHARS[field]:,} characters.")
            if not text and field != "comment":
                raise InputError(f"Feedback needs its {field}.")
        if texts["name"] == ANY_FEEDBACK or not condition(texts["name"], "1").is_writable:
            raise InputError(
                f"Feedback cannot be named {excerpt(name, 60)!r}, because no condition could select it. "
                f"Leave out =, !, <, > and a lone {ANY_FEEDBACK}."
            )
        if (said := spelt(texts["value"])) in ("nan", "inf", "-inf", NOT_RECORDED):
            raise InputError(f"{said!r} is no rating. Give a number, true or false, or a word.")
        return cls(texts["id"], texts["name"], said, texts["comment"] or None)


def spelt(value: str) -> str:
    """One spelling for each rating, so that `Up` is counted with `up`, and 4.0 with 4."""
    value = " ".join(value.lower().split())
    return repr(float(value) + 0).removesuffix(".0") if _NUMBER.fullmatch(value) else value


def as_stored(id: str) -> str:
    """SDKs print a trace's id in either case, and some with `0x` before it."""
    return match[1].lower() if (match := _TRACE_ID.fullmatch(id)) else id


def condition(name: str, value: str) -> Condition:
    return Condition(FEEDBACK + name, "=", value)

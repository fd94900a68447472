"""Typed values out of JSON that any harness may have written. What cannot be read is None."""

import ast
import math
import re
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import Any

from stepmark_core.model.transcript import Tool
from stepmark_core.text import dumps, loads, parsed

Json = dict[str, Any]

_SCORE_WORDS = {
    **dict.fromkeys(("c", "pass", "passed", "correct", "true", "yes", "success"), 1.0),
    **dict.fromkeys(("i", "n", "fail", "failed", "incorrect", "false", "no", "failure"), 0.0),
    "p": 0.5,
}
VERDICT_FIELDS = ("harness_passed", "passed", "success", "resolved", "is_correct")
TOTAL_FIELDS = ("total", "failed", "num_tests", "n_tests", "total_tests", "tests_total")
UNSCORED = ("nan", "na", "n/a", "null", "none", "")

_DOLLARS = re.compile(r"(?:US\$|USD|\$)?\s*(\d(?:[\d.,]|\s(?=\d{3}\b))*|\.\d+)\s*(?:USD|\$)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_THOUSANDS_WITH_POINTS = re.compile(r"[1-9]\d{0,2}(\.\d{3})+,\d+")
_RUN_TOGETHER = re.compile(r"((?:19|20)\d{6})(\d{4}|\d{6})?(?:\.0)?")
_FIRST_UNIX_TIME = 1e8
"""In 1973. A smaller number is a duration or a counter."""
_SPREADSHEET_DAYS = (36_526, 73_051)
"""From 2000 to 2100."""


def mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def dig(value: Any, *keys: str) -> Any:
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def first(record: Json, *keys: str) -> Any:
    """The first of these fields that is present. Unlike `or`, it keeps 0 and false."""
    for key in keys:
        if (value := record.get(key)) is not None:
            return value
    return None


def unpacked(value: Any) -> Any:
    """Data sets often keep a list or an object as a string of JSON."""
    return parsed(value) if isinstance(value, str) else value


def decoded(value: Any) -> Any:
    """The object, list or string that a string holds as JSON. Some exports encode twice."""
    for _ in range(2):
        if isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
            value = parsed(value)
    return value


def filled(record: Json, *keys: str) -> Json:
    """These fields, or else all, without the empty ones."""
    return {key: record[key] for key in keys or record if record.get(key)}


def submission(diff: object) -> Json:
    """The metadata that holds a final diff. An empty one is kept, since it says that nothing was handed in."""
    return {"submission": diff} if isinstance(diff, str) else {}


def without(record: Json, keys: Collection[str]) -> Json:
    return {key: value for key, value in record.items() if key not in keys}


def choice(response: Any) -> Json:
    """The first of a chat completion's choices."""
    return next(iter(objects(dig(response, "choices"))), {})


def text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value or None
    return dumps(int(value) if isinstance(value, float) and value.is_integer() else value)


def number(value: Any) -> float | None:
    try:
        result = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return result if math.isfinite(result) else None


def dollars(value: Any) -> float | None:
    """A number, or an amount as a spreadsheet shows it: `$0.25`, `1,234.50`, `0,25 USD`."""
    if not (isinstance(value, str) and (match := _DOLLARS.fullmatch(value.strip()))):
        return number(value)
    digits = "".join(match[1].split())
    if _THOUSANDS_WITH_POINTS.fullmatch(digits):
        digits = digits.replace(".", "")
    elif _THOUSANDS.fullmatch(digits):
        digits = digits.replace(",", "")
    return number(digits.replace(",", "."))


def count(value: Any) -> int | None:
    if type(value) is int:
        return value if 0 <= value < 2**31 else None
    result = None if value is None or isinstance(value, dict) else number(value)
    return int(result) if result is not None and result.is_integer() and 0 <= result < 2**31 else None


def prose_chars(value: Any) -> int:
    """The length of the strings in it that have a space, as ids and names do not."""
    if isinstance(value, str):
        return len(value) if " " in value else 0
    return sum(map(prose_chars, value.values() if isinstance(value, dict) else items(value)))


def literal(written: str) -> Any:
    """The value of JSON or of a Python `repr`, or else the string itself."""
    try:
        return loads(written)
    except ValueError:
        try:
            return loads(dumps(ast.literal_eval(written)).encode(errors="replace").decode())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return written


def counts(value: Any, *paths: str) -> list[int | None]:
    return [count(dig(value, *path.split("."))) for path in paths]


def score(value: Any) -> float | None:
    return number(_SCORE_WORDS.get(value.strip().lower(), value) if isinstance(value, str) else value)


def verdict(record: Json, recorded: float | None) -> bool | None:
    """The harness's own word on whether an attempt passed. Where its fields disagree, the fail wins.

    Beside a `recorded` score or a total, a number counts the tests that passed. 003_scores.sql has the same rule.
    """
    if isinstance(exported := record.get("harness_passed"), bool):
        return exported
    has_counts = recorded is not None or first(record, *TOTAL_FIELDS) is not None
    said = []
    for name in VERDICT_FIELDS:
        value = record.get(name)
        is_number = not isinstance(value, bool) and number(value) is not None
        if score(value) in (0, 1) and not (has_counts and is_number and name != "is_correct"):
            said.append(score(value) == 1)
    return all(said) if said else None


def moment(value: Any) -> datetime | None:
    """ISO 8601, with or without its dashes, or Unix time. With no zone it is UTC."""
    if value is None:
        return None
    if not (isinstance(value, str) and ":" in value):
        if isinstance(value, str | int | float) and (digits := _RUN_TOGETHER.fullmatch(str(value).strip())):
            value = f"{digits[1]}T{digits[2] or '00'}"
        elif (seconds := number(value)) is not None:
            return unix_time(seconds) if seconds >= _FIRST_UNIX_TIME else None
    try:
        at = datetime.fromisoformat(value.strip().replace("/", "-").removesuffix(" UTC"))
        return at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC)
    except (AttributeError, ValueError, OverflowError):
        return None


def cell_moment(value: Any) -> datetime | None:
    """Like `moment`, for a field that a spreadsheet may have turned into its number of days."""
    if (days := number(value)) and _SPREADSHEET_DAYS[0] <= days < _SPREADSHEET_DAYS[1]:
        return datetime(1899, 12, 30, tzinfo=UTC) + timedelta(seconds=round(days * 86_400))
    return moment(value)


def unix_time(seconds: float) -> datetime | None:
    """In seconds, milli-, micro- or nanoseconds."""
    try:
        while seconds > 1e11:
            seconds /= 1000
        return datetime.fromtimestamp(seconds, UTC)
    except (ValueError, OverflowError, OSError):
        return None


def tools(value: Any) -> tuple[Tool, ...]:
    """Tool definitions in any API's shape."""
    found: list[Json] = []
    for tool in objects(value):
        declared = objects(first(tool, "function_declarations", "functionDeclarations"))
        found += declared or [mapping(tool.get("function")) or tool]
    schemas = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")
    return tuple(
        Tool(name, text(tool.get("description")), mapping(decoded(first(tool, *schemas))) or None)
        for tool in found
        if (name := text(tool.get("name")))
    )


def free_text(arguments: Any) -> Any:
    """Arguments such as a patch become a JSON string, so that they do not count as JSON that is broken."""
    return dumps(arguments) if isinstance(arguments, str) and not arguments.startswith("{") else arguments

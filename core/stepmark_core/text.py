"""JSON and text as real files hold them."""

import gc
import hashlib
import io
import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import IO, Any

import msgspec

MAX_NESTING = 256

_SURROGATE = re.compile("[\ud800-\udfff]")
# It opens with one set of characters, since `re` can then skip to them.
_ESCAPE = re.compile(
    r"""[\x00-\x08\x0e-\x1f\x7f\\]
    (?: (?: (?<=\x1b) | (?<=\\)u001[bB] ) (?: \[[0-9;?]*[A-Za-z]? | \][^\x07\x1b]{0,2000}(?:\x07|\x1b\\) | \(B )?
    | (?<!\\) )""",
    re.VERBOSE,
)
_SPELT_ALIKE = {str, int, bool}
_encoder = json.JSONEncoder(ensure_ascii=False)


def open_text(binary: IO[bytes], *, errors: str = "strict") -> io.TextIOWrapper:
    """UTF-8, UTF-16 or UTF-32 text with its line endings untouched."""
    encoding = json.detect_encoding(binary.read(4))
    binary.seek(0)
    return io.TextIOWrapper(binary, encoding=encoding, errors=errors, newline="")


def well_formed(text: str) -> str:
    """Replace lone surrogates, which Arrow, DuckDB and browsers all refuse."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def loads(text: str | bytes) -> Any:
    """Parse JSON as agents write it, with NaN, lone surrogates and raw tabs. Raises ValueError."""
    try:
        try:
            value = msgspec.json.decode(text)
        except msgspec.DecodeError:
            value = json.loads(
                well_formed(dumps(json.loads(text if isinstance(text, str) else text.decode(), strict=False)))
            )
        if len(text) <= 2 * MAX_NESTING or not _is_too_deep(value):
            return value
    except RecursionError:
        pass
    raise ValueError(f"it is nested more than {MAX_NESTING} levels deep")


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING):
        # All that these lists and objects hold, in a third of the time that counting the text's brackets takes.
        if not (level := gc.get_referents(*level)):
            return False
    return any(type(item) in (dict, list) for item in level)


def parsed(text: str) -> Any:
    """The value that a string holds as JSON, or the string itself."""
    try:
        return loads(text)
    except ValueError:
        return text


def dumps(value: Any) -> str:
    """As `json.dumps` writes it. Stored hashes are made of this, so it must never change."""
    # Most calls' arguments are flat. msgspec is thrice as fast, but spells floats in its own way.
    if type(value) is dict and _SPELT_ALIKE.issuperset(map(type, [*value, *value.values()])):
        try:
            return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
        except (TypeError, ValueError):
            pass
    return _encoder.encode(value)


def digest(*parts: Any) -> str:
    """A stable 64-bit hash. Stored ids and keys are made with it, so it must never change."""
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:16]


def hashed_share(*parts: Any) -> float:
    """A number from 0 to 1 that looks random, and is always the same for these parts."""
    return int(digest(*parts), 16) / 2**64


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_named(names: Sequence[str], most: int = 4) -> str:
    """As in "a, b and c", or "a, b, c, d and 7 more"."""
    *first, last = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else names
    return f"{', '.join(first)} and {last}" if first else last


def score_text(score: float, sign: str = "") -> str:
    """A score or a mean of scores, with three significant digits and no exponent."""
    digits = 2 - math.floor(math.log10(abs(score))) if abs(score) >= 1e-6 else 0
    text = f"{score:{sign}z,.{max(digits, 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def percent(share: float) -> str:
    return f"{share:.{percent_digits(share)}%}"


def percent_digits(share: float) -> int:
    """The fewest decimals with which a share just short of all, or just above none, does not read as such."""
    return next((digits for digits in range(6) if 0 < round(share * 100, digits) < 100), 0)


def dollars(amount: float) -> str:
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def excerpt(text: str, length: int = 200) -> str:
    """The start of a text, on one line."""
    line = " ".join(text[: length * 4].split())
    return line if len(line) <= length else line[: length - 1] + "…"


def told_apart(names: Sequence[str], length: int) -> list[str]:
    """Names cut to a length, each keeping the part in which it differs from the one most like it."""
    ordered, shared = sorted(set(names)), Counter[str]()
    for pair in pairwise(ordered):
        for name in pair:
            shared[name] = max(
                shared[name],
                next((at for at, (a, b) in enumerate(zip(*pair, strict=False)) if a != b), len(pair[0])),
            )
    head = length // 4

    def cut(name: str) -> str:
        if len(name) <= length or shared[name] < length - 4:
            return excerpt(name, length)
        start = min(shared[name] - head, len(name) - (length - head - 1))
        return f"{name[:head]}…{excerpt(name[start:], length - head - 1)}"

    short = {name: cut(name) for name in ordered}
    uses = Counter(short.values())
    return [short[name] if uses[short[name]] == 1 else name for name in names]


def without_escapes(text: str) -> str:
    """Without a terminal's colour and cursor codes, be they raw or spelt out in JSON."""
    return _ESCAPE.sub("", text)

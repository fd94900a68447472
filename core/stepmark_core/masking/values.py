"""Where a value ends, and whether it is a secret or only stands for one.

The text is often JSON that holds a command or a file, so a quote or a line break may be escaped, and more than once.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

SECRET = "[secret]"
LONGEST_VALUE = 8000
JUDGED_CHARS = 120
Span = tuple[int, int]
Places = dict[str, list[int]]
"""Where each cue starts in a text, in any letter case. A cue is a word without which a rule need not be tried."""

QUOTE = r"""\\{0,7}["'`]"""
BREAK = r"(?:\r?\n|(?:\\{1,4}r)?\\{1,4}n)"
WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"

_OPENING = re.compile(r"""(?:[bru](?=\\*["']))?(\\{0,7})("{3}|'{3}|["'`])""")
_STOP = re.compile(r"""(\\*+)(["'`\n…]|(?<=\\)n)""")
# A separator belongs to a bare value unless the next setting, or nothing, follows it.
_BARE = re.compile(
    r"""(?:[^\s"'`\\;&,<]++|[;&,](?![\s"'\\;&]|$|[\w .-]{1,40}=)|<(?![/a-z])|\\u[0-9a-f]{4})++"""
)
_STANDS_FOR_ONE = re.compile(
    r"""\$[A-Z_][A-Z0-9_]* | \$[a-z_.:]+ | \$\d | \$env:\w+ | %\w+% | .*\$(\(\w+[ )]|\{\w+[}:]|\{\{).*  # A variable.
    | %(\(\w+\))?[sr] | \{[\w.\[\]'"]*\} | \{[{%].* | (?i:your)[-_ ].*  # A gap to fill.
    | <(?![^<>]*[A-Za-z]\d+[A-Za-z])[^<>]*>  # Another, unless it has digits among its letters.
    | [*xX.•…_-]+ | \[secret\]? | \[?(?i:redacted|hidden|masked)\]?  # One that is already hidden.
    | \W{1,2} | [~^]\d+\.\d+\.\d+ | \$[({]\w* | \$\{\{  # A mark, a package's version, or the start of a substitution.
    """,
    re.VERBOSE,
)
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")


class Value(NamedTuple):
    text: str
    """Its start, which is enough to judge it by."""
    span: Span
    is_quoted: bool
    after: int
    """Where the text goes on, past any closing quote."""


def value_at(text: str, at: int) -> Value | None:
    """The quoted or bare value that starts here. It never passes its line, so it cannot hide much from a grader."""
    if opening := _OPENING.match(text, at):
        return _quoted(text, opening.end(), len(opening[1]), opening[2])
    if found := _BARE.match(text, at, at + LONGEST_VALUE):
        bare = found[0].rstrip(".:")
        # A bracket that it did not open closes the code around it.
        bare = bare if any(map(bare.__contains__, "([{")) else bare.rstrip(")]}>")
        return Value(bare[:JUDGED_CHARS], (at, at + len(bare)), False, at + len(bare))
    return None


def _quoted(text: str, start: int, escapes: int, quote: str) -> Value | None:
    for stop in _STOP.finditer(text, start, start + LONGEST_VALUE):
        slashes, at = len(stop[1]), stop.end(1)
        if stop[2] == "\n" or (stop[2] == "n" and slashes):
            return None
        # An excerpt may end before the quote does.
        if stop[2] == "…":
            return Value(text[start:at][:JUDGED_CHARS], (start, at), True, at)
        # Each level of JSON doubles the backslashes, so their number tells whose quote this is.
        if text.startswith(quote, at) and slashes % (2 * escapes + 2) == escapes:
            end, after = at - escapes, at + len(quote)
            if not text[after : after + 1].isalnum():
                return Value(text[start:end][:JUDGED_CHARS], (start, end), True, after)
            # JSON doubles the backslash in `'it\'s'`, and leaves its quotes alone.
            if slashes == escapes:
                return None
    return None


def literal_at(text: str, at: int) -> Iterator[Span]:
    """The value that starts here, for a place where only a secret or its placeholder can be."""
    if (value := value_at(text, at)) and not is_placeholder(value.text):
        yield value.span


def is_placeholder(value: str) -> bool:
    return not value.strip() or bool(_STANDS_FOR_ONE.fullmatch(value))


def looks_random(value: str, shortest: int) -> bool:
    """Words, names and paths come apart into long pieces, and keys into short ones."""
    if len(value) < shortest or " " in value or "()" in value or not re.search(r"\d|[a-z][A-Z]", value):
        return False
    letters = [piece for piece in _PIECE.findall(value) if not piece.isdigit()]
    # Code has brackets and short names too, but seldom many capitals among them.
    is_code = re.search(r"[(\[{,]", value) and sum(map(str.isupper, value)) < 3
    return len(letters) > 1 and not is_code and sum(map(len, letters)) / len(letters) < 3.3


def words_of(name: str) -> list[str]:
    return [piece.lower() for piece in _PIECE.findall(name)]

"""Finding words as the viewer shows them, in text as it is stored.

The viewer drops colour codes and Markdown's signs, and shows JSON indented and without its escapes.
"""

import re

from stepmark_core.store.queries.terms import literal

_UNSEEN = r"(?:(?:\x1b|\\+u001b)\[[0-9;?]*[a-z]|\*\*|`)"
# A line break may be followed by a heading's signs or a code fence. A command's words may be a JSON list.
_SPACE = rf"""(?:[\s\x{{a0}}]|\\+[nrt]|\n#+ |```\w*\n|\\*", ?\\*"|{_UNSEEN})"""
_SIGNS = {
    '"': r'\\*"',
    "\\": r"\\+",
    "/": r"\\*/",
    "•": "[•*-]",
    # The viewer shows a field's name without its quotes.
    ":": r'(?:\\*")?:',
}
_MARK = re.compile(r"[$+-] ")
"""What the viewer puts before a command, and before the lines of an edit."""
_OPENS, _CLOSES = ":,[{", "]}"


def texts(rows: str = "true", *, names: bool = True) -> str:
    """A query for all the `text` that the viewer shows from these rows of the transcripts, steps and calls.

    What is in no step is in `step` 0, and its `place` says where.
    """
    beside = {
        "Reference": "reference",
        "Verifier": "verifier_output",
        "Metadata": "metadata::TEXT",
        "Scores": "scores::TEXT",
    }
    queries = [
        f"SELECT transcript_id, 0 AS step, NULL AS place, concat_ws(' ', transcript_id, source_id, task) AS text "
        f"FROM transcripts WHERE {names}",
        *(
            f"SELECT transcript_id, 0, '{place}', {text} FROM transcripts WHERE {rows}"
            for place, text in beside.items()
        ),
        "SELECT transcript_id, step, NULL, concat_ws(' ', speaker, text, reasoning, array_to_string(raw, ' ')) "
        f"FROM steps WHERE {rows}",
        f"SELECT transcript_id, step, NULL, concat_ws(' ', tool, arguments, result) FROM tool_calls WHERE {rows}",
    ]
    return " UNION ALL ".join(queries)


def has(words: str) -> str:
    """Whether `text` has the words, in any letter case."""
    return f"regexp_matches(text, {literal(_pattern(words))})"


def match(words: str) -> str:
    """The words as `text` spells them."""
    return f"regexp_extract(text, {literal(_pattern(words))})"


def passage(words: str) -> str:
    """The part of `text` around the words."""
    return f"substr(text, greatest(strpos(text, {match(words)}) - 40, 1), 300)"


def _pattern(words: str) -> str:
    words, parts = " ".join(words.split()), ["(?i)"]
    if _MARK.match(words):
        parts.append(rf'(?:\{words[0]}|"|\\n){_SPACE}*')
        words = words[2:]
    for before, sign, after in zip(f"\0{words}", words, f"{words[1:]}\0", strict=False):
        # JSON may be stored with more spaces than are shown, or with fewer.
        if sign == " ":
            parts.append(_SPACE + ("*" if before in _OPENS or after in _CLOSES else "+"))
            continue
        # The viewer shows the 1.0 of JSON as 1.
        if before.isdecimal() and sign in ",]}":
            parts.append(r"(?:\.0+)?")
        if before not in "\0 ":
            parts.append(f"{_SPACE if before in _OPENS or sign in _CLOSES else _UNSEEN}*")
        parts.append(_SIGNS.get(sign) or _spellings(sign))
    return "".join(parts)


def _spellings(sign: str) -> str:
    """As it is, or as JSON may escape it."""
    if sign.isascii() and sign.isalnum():
        return sign
    cases = sorted({one for one in (sign, sign.lower(), sign.upper()) if len(one) == 1})
    escaped = (
        "".join(rf"\\+u{unit}" for unit in one.encode("utf-16-be").hex(" ", 2).split()) for one in cases
    )
    return rf"(?:\x{{{ord(sign):x}}}|{'|'.join(escaped)})"

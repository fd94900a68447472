"""Cutting a file into raw records: its lines, its list's elements, its table's rows or its archive's members."""

import codecs
import json
import re
from collections.abc import Iterator
from io import TextIOWrapper
from itertools import chain, count, islice, pairwise
from typing import IO, Any, AnyStr, cast

from msgspec import Struct

from stepmark_core.errors import InputError
from stepmark_core.text import loads, open_text
from stepmark_ingest.files import compression, inspect_archive, long_lists, table_rows

MAX_RECORD_CHARS = 256 * 2**20
"""For a line, a cell, an archive's member, or a file that is one JSON value."""
SNIFFED_LINES = 100
STREAMED_FROM_BYTES = 32 * 2**20
"""A longer JSON list is read an element at a time."""

# Indented values one after another, as `jq` and OpenTelemetry's console exporter write them.
_STRING_OR_BRACKET = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*"?|[][{}]', re.DOTALL)
_CUT_SHORT = "the file is cut short here, before its list is closed"
_NEXT_VALUE = re.compile(r"(?<=\n[}\]])\s*(?=[{\[])")
_OPENCODE_NOTICE = re.compile(r"Exporting session: ?\w*")


class NotATranscript(InputError):
    """A file that is empty, or readable and in no known format. In a folder it is passed over."""


class RawRecord(Struct, frozen=True, gc=False):
    where: str
    text: str | bytes | None = None
    """JSON that is yet to be parsed, which lets another process do it."""
    value: Any = None
    problem: str | None = None
    is_line: bool = False


def raw_records(file: IO[bytes], *, size: int = 0) -> Iterator[RawRecord]:
    """`size` is the file's, in bytes once decompressed."""
    if compression.is_zip(file):
        return _members(compression.open_zip(file))
    if compression.starts_with(file, b"PAR1"):
        return (
            RawRecord(f"row {number}", value=row) for number, row in enumerate(table_rows.parquet(file), 1)
        )
    if file.read(262).endswith(b"ustar"):
        raise InputError("it is a tar archive. Unpack it, or use zip")
    file.seek(0)
    if size > STREAMED_FROM_BYTES and _is_one_list(file):
        elements = long_lists.elements(open_text(file, errors="surrogateescape"), max_chars=MAX_RECORD_CHARS)
        return (RawRecord(f"record {number}", text) for number, text in enumerate(elements, 1))
    text = open_text(file, errors="surrogateescape")
    if not text.encoding.startswith("utf-8"):
        # Half a UTF-16 character cannot be escaped, and would cost the whole file.
        text.reconfigure(errors="replace")
    return _from_text(text)


def cause(error: ValueError) -> str:
    if isinstance(error, UnicodeError):
        return "it is not UTF-8 text; save it as UTF-8"
    if isinstance(error, json.JSONDecodeError):
        return f"it is not valid JSON ({error.msg.removesuffix(' at')}, column {error.colno})"
    return str(error)


def _members(archive: compression.ZipFile) -> Iterator[RawRecord]:
    if not inspect_archive.is_log(archive):
        raise InputError("it is an empty archive, or one inside another. Unpack it")
    for name in inspect_archive.members(archive):
        if archive.getinfo(name).file_size > MAX_RECORD_CHARS:
            yield RawRecord(name, problem=f"it is larger than {MAX_RECORD_CHARS >> 20} MB")
        else:
            yield RawRecord(name, archive.read(name).decode(errors="surrogateescape"))


def _is_one_list(file: IO[bytes]) -> bool:
    """Of objects or lists. JSONL may open with a bracket too, but then its first line is whole."""
    first = file.readline(STREAMED_FROM_BYTES // 2).removeprefix(codecs.BOM_UTF8)
    opens_list = re.match(rb"\s*\[\s*[{\[]", first[:1000] + file.read(1000))
    file.seek(0)
    return bool(opens_list) and not (first.endswith(b"\n") and _parses(first.decode(errors="replace")))


def _from_text(text: TextIOWrapper) -> Iterator[RawRecord]:
    lines = (str(raw.text or "") for raw in _lines(text, "\n", "\ufeff"))
    if (first := next(lines, None)) is None:
        raise NotATranscript("it is empty")
    if notice := _OPENCODE_NOTICE.match(first):
        yield from _document(text, skipping=notice[0])
        return
    is_json, is_document = first.lstrip().startswith(("{", "[")), _is_document(first, lines)
    is_plain = text.encoding.startswith("utf-8") and first.endswith("\n")
    del first, lines
    if not is_json and (rows := table_rows.csv_rows(text, max_chars=MAX_RECORD_CHARS)):
        yield from (RawRecord(f"line {line}", value=row) for line, row in rows)
    elif is_document:
        yield from _document(text)
    elif is_plain:
        # The parser wants UTF-8, so decoding it first would only add a sixth to the work.
        yield from _lines(cast(IO[bytes], text.buffer), b"\n", codecs.BOM_UTF8)
    else:
        yield from _lines(text, "\n", "\ufeff")


def _lines(text: IO[AnyStr], newline: AnyStr, mark: AnyStr) -> Iterator[RawRecord]:
    text.seek(0)
    for number in count(1):
        if not (line := text.readline(MAX_RECORD_CHARS + 1)):
            return
        if len(line) > MAX_RECORD_CHARS:
            while line and not line.endswith(newline):
                line = text.readline(2**20)
            yield RawRecord(
                f"line {number}",
                problem=f"it is longer than {MAX_RECORD_CHARS >> 20} MB. Write a record a line",
            )
        # Files joined with `cat` keep each one's byte-order mark.
        elif (line := line.removeprefix(mark)) and not line.isspace():
            yield RawRecord(f"line {number}", line, is_line=True)


def _is_document(first: str, rest: Iterator[str]) -> bool:
    """One JSON value, rather than one a line. JSONL may open with broken lines, or with a program's own log."""
    start = first.lstrip()
    if not start.startswith(("{", "[")):
        return False
    if (second := next(rest, None)) is None:
        return True
    if _parses(start) or (start.startswith("{") and _parses(second)):
        return False
    # Inside one value, a line that is a whole object is followed by a comma or a bracket: never by another, or the end.
    whole = chain(map(_parses, chain([second], rest)), [True])
    return not any(map(all, islice(pairwise(whole), SNIFFED_LINES)))


def _parses(line: str) -> bool:
    try:
        return line.lstrip().startswith(("{", "[")) and isinstance(loads(line), dict | list)
    except ValueError:
        return False


def _document(text: TextIOWrapper, *, skipping: str = "") -> Iterator[RawRecord]:
    text.seek(0)
    if len(whole := text.read(MAX_RECORD_CHARS + 1)) > MAX_RECORD_CHARS:
        raise InputError(f"it is one JSON value of over {MAX_RECORD_CHARS >> 20} MB. Write it as JSONL")
    whole = whole.lstrip().removeprefix(skipping) if skipping else whole
    try:
        document = loads(whole)
    except ValueError as error:
        if (
            isinstance(error, json.JSONDecodeError)
            and error.msg == "Extra data"
            and _NEXT_VALUE.search(whole)
        ):
            yield from (RawRecord(f"record {n}", part) for n, part in enumerate(_NEXT_VALUE.split(whole), 1))
            return
        if whole_records := _before_the_cut(whole):
            yield from (RawRecord(f"record {n}", part) for n, part in enumerate(whole_records, 1))
            yield RawRecord(f"record {len(whole_records) + 1}", problem=_CUT_SHORT)
            return
        where = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(f"{cause(error)}{where}") from error
    del whole
    for number, value in enumerate(document if isinstance(document, list) else [document], 1):
        yield RawRecord(f"record {number}", value=value)


def _before_the_cut(text: str) -> list[str]:
    """The whole objects of a JSON list that ends before it is closed. Any other fault gives none."""
    found, depth, start = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(text) if text.lstrip().startswith("[") else ():
        if token[0] in "[{":
            start, depth = token.start() if depth == 1 else start, depth + 1
        elif token[0] in "]}":
            if (depth := depth - 1) == 0:
                return []
            if depth == 1:
                found.append(text[start : token.end()])
    return found

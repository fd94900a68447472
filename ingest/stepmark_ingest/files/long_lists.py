"""The elements of a JSON list that is too long to hold in memory."""

import codecs
import re
from collections.abc import Iterator
from typing import IO

import msgspec

from stepmark_core.errors import InputError
from stepmark_core.text import loads
from stepmark_ingest.files import compression

PIECE_BYTES = 2**20

_STRING = rb'"(?:[^"\\]++|\\.)*+"'
# Before Python 3.11.5, a possessive group keeps what its last, failed turn took. `|(?!)` makes it give that back.
_WHOLE_TOKENS = re.compile(rb'(?:[^",]*+(?:' + _STRING + rb"|,)|(?!))*+", re.DOTALL)
_LAX = re.compile(_STRING + rb"|NaN|-?Infinity", re.DOTALL)
_encoder = msgspec.json.Encoder(decimal_format="number")


def elements(file: IO[bytes], *, max_chars: int) -> Iterator[bytes]:
    """Each as JSON, so that it is measured and parsed like any other record."""
    import ijson

    number = 0
    file.seek(len(codecs.BOM_UTF8) if compression.starts_with(file, codecs.BOM_UTF8) else 0)
    try:
        for value in ijson.items(_Strict(file, max_chars), "item"):
            yield _encoder.encode(value)
            number += 1
    except (ijson.JSONError, UnicodeError, RecursionError) as error:
        cause = str(error).partition("\n")[0].removeprefix("b'").partition("\\n")[0].rstrip(".")
        raise InputError(f"it is not valid JSON after record {number} ({cause})") from error


class _Strict:
    """JSON as ijson takes it. Python writes NaN and Infinity, which become null, and half a surrogate pair."""

    def __init__(self, file: IO[bytes], max_chars: int) -> None:
        self._file, self._max_chars, self._rest = file, max_chars, b""

    def read(self, size: int) -> bytes:
        ready = b""
        while size and not ready:
            more = self._file.read(max(PIECE_BYTES, len(self._rest)))
            data = self._rest + more
            # It ends between two values, so that each piece starts outside any string.
            end = match.end() if more and (match := _WHOLE_TOKENS.match(data)) else len(data)
            ready, self._rest = data[:end], data[end:]
            if not more:
                break
            if len(self._rest) > self._max_chars:
                raise InputError(
                    f"it has a string of over {self._max_chars >> 20} MB, or one that is never closed"
                )
        is_lax = any(mark in ready for mark in (b"NaN", b"Infinity", b"\\ud", b"\\uD"))
        return _LAX.sub(_strictly, ready) if is_lax else ready


def _strictly(token: re.Match[bytes]) -> bytes:
    if not token[0].startswith(b'"'):
        return b"null"
    return _encoder.encode(loads(token[0])) if b"\\ud" in token[0].lower() else token[0]

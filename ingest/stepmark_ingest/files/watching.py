"""Following files while agents write to them."""

import codecs
import hashlib
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import IO

from msgspec import Struct

from stepmark_core.text import loads
from stepmark_ingest.files.sources import Source, find
from stepmark_ingest.files.splitting import RawRecord

FOLLOWED_FROM_BYTES = 2**18
"""A shorter file is simply read again."""
KEPT_BYTES = 64 * 2**20
"""How much of the sessions that are being written is kept in memory."""
LIVE_SECONDS = 3600
_EDGE_BYTES = 2**14


def changes(paths: Sequence[str | os.PathLike[str]], *, interval_seconds: float) -> Iterator[list[Source]]:
    """For ever: the files that are new or have changed since the last look, whenever there are any."""
    seen: dict[PurePath, tuple[int, int]] = {}
    while True:
        found, stamps = list(find(paths)), {}
        for source in found:
            with suppress(OSError):
                stat = Path(source.file).stat()
                stamps[source.file] = stat.st_mtime_ns, stat.st_size
        # The stamps are taken before the reading, so a write in between is seen next time.
        changed = [
            source
            for source in found
            if source.file in stamps and stamps[source.file] != seen.get(source.file)
        ]
        seen = stamps
        if changed:
            yield changed
        time.sleep(interval_seconds)


class Growth(Struct, frozen=True):
    """What to read of a file that has only grown."""

    raws: list[RawRecord]
    first_number: int
    sha256: str


class _Tail:
    """How far a JSONL file has been read, in whole lines."""

    def __init__(self, *, is_divisible: bool) -> None:
        self.offset = self.lines = self.records = 0
        self.sha256, self.edges = hashlib.sha256(), b""
        self.parsed: list[RawRecord] | None = None if is_divisible else []
        """A session is one transcript, so its reader needs the earlier records again."""

    def advance(self, file: IO[bytes], *, keep: bool) -> Growth:
        raws, first, unended = [], self.records + 1, b""
        file.seek(self.offset)
        for line in file:
            if line.endswith(b"\n"):
                self.offset, self.lines = self.offset + len(line), self.lines + 1
                self.sha256.update(line)
            else:
                unended = line
            if (text := line.removeprefix(codecs.BOM_UTF8)) and not text.isspace():
                raw = RawRecord(f"line {self.lines + bool(unended)}", text, is_line=True)
                self.records += not unended
                if self.parsed is not None and not unended:
                    self.parsed.append(_parsed(raw))
                elif keep:
                    raws.append(raw)
            if unended:
                break
        self.edges = _edges(file, self.offset)
        (sha256 := self.sha256.copy()).update(unended)
        if self.parsed is None:
            return Growth(raws, first, sha256.hexdigest())
        return Growth([*self.parsed, *raws], 1, sha256.hexdigest())


class Tails:
    """Where each long file was left, so that only its new lines are read."""

    def __init__(self) -> None:
        self._tails: dict[PurePath, _Tail] = {}

    def follow(self, source: Source, is_divisible: Callable[[], bool]) -> None:
        """Take note of a file that is about to be read whole. `is_divisible` says if each line stands alone."""
        self._tails.pop(source.file, None)
        if source.member or source.content is not None or source.stored_bytes < FOLLOWED_FROM_BYTES:
            return
        with source.open_stored() as file:
            is_jsonl = isinstance(
                _parsed(RawRecord("", file.readline(KEPT_BYTES))).value, dict
            ) and file.read(1)
            is_live = time.time() - os.fstat(file.fileno()).st_mtime < LIVE_SECONDS
            if is_jsonl and ((divisible := is_divisible()) or (is_live and source.stored_bytes < KEPT_BYTES)):
                (tail := _Tail(is_divisible=divisible)).advance(file, keep=False)
                self._keep(source, tail)

    def growth(self, source: Source) -> Growth | None:
        """None if the file is not followed, or has changed in some other way than by growing."""
        if source.member or (tail := self._tails.pop(source.file, None)) is None:
            return None
        with source.open_stored() as file:
            if (
                not 0 < source.stored_bytes - tail.offset < KEPT_BYTES
                or _edges(file, tail.offset) != tail.edges
            ):
                return None
            growth = tail.advance(file, keep=True)
        self._keep(source, tail)
        return growth

    def _keep(self, source: Source, tail: _Tail) -> None:
        """The sessions that grew longest ago give up their records first."""
        self._tails[source.file], room = tail, KEPT_BYTES
        for path, other in reversed([*self._tails.items()]):
            if other.parsed is not None and (room := room - other.offset) < 0:
                del self._tails[path]


def _parsed(raw: RawRecord) -> RawRecord:
    try:
        return RawRecord(raw.where, value=loads(raw.text or ""), is_line=True)
    except ValueError:
        return raw


def _edges(file: IO[bytes], length: int) -> bytes:
    """The start and the end of what was read, which a file that was written anew is unlikely to share."""
    file.seek(0)
    start = file.read(min(length, _EDGE_BYTES))
    file.seek(max(length - _EDGE_BYTES, 0))
    return start + file.read(min(length, _EDGE_BYTES))

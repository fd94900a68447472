"""A file's JSON records, as a format's reader sees them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from stepmark_core.errors import InputError
from stepmark_core.model.transcript import Transcript
from stepmark_core.text import loads
from stepmark_ingest.files.sources import Source
from stepmark_ingest.files.splitting import RawRecord, cause

HEAD_RECORDS = 100
"""How many records a format may look at to recognise a file. Sessions open with long runs of bookkeeping."""
HEAD_CHARS = 16 * 2**20


class Record(Struct, frozen=True, gc=False):
    value: Any
    number: int
    """From 1, among the file's records, readable or not."""
    where: str


class Records:
    """Read once, as a stream. A record that cannot be read costs that record and a warning."""

    def __init__(self, source: Source, raws: Iterable[RawRecord], *, first_number: int = 1) -> None:
        self.source = source
        self.warnings: list[str] = []
        self.independent = False
        """Whether the reader takes each record alone, so that a long file can be shared among processes."""
        self._chars = 0
        self._rest = self._read(raws, first_number)
        self._head = []
        for record in islice(self._rest, HEAD_RECORDS):
            self._head.append(record)
            if self._chars > HEAD_CHARS and len(self._head) > 2:
                break
        self.head = [record.value for record in self._head]

    def __iter__(self) -> Iterator[Record]:
        return chain(self._head, self._rest)

    def each(self, read: Callable[[Any], Transcript]) -> Iterator[Transcript]:
        """A transcript from each record, whatever the other records hold."""
        self.independent = True
        for record in self:
            with self.skipping(record.where):
                yield replace(read(record.value), record=record.number)

    @contextmanager
    def skipping(self, where: str) -> Iterator[None]:
        """An `InputError` inside costs only this part of the file."""
        try:
            yield
        except InputError as error:
            self.skip(where, str(error))
        except RecursionError:
            self.skip(where, "it is nested too deeply")

    def skip(self, where: str, cause: str) -> None:
        self.warnings.append(f"{where}: {cause}")

    def _read(self, raws: Iterable[RawRecord], first_number: int) -> Iterator[Record]:
        for number, raw in enumerate(raws, first_number):
            try:
                if raw.problem:
                    raise ValueError(raw.problem)
                self._chars += len(raw.text or "")
                yield Record(raw.value if raw.text is None else loads(raw.text), number, raw.where)
            except ValueError as error:
                self.skip(raw.where, cause(error))
                if first_number == 1 and len(self.warnings) == number == HEAD_RECORDS:
                    return


def numbered(transcripts: Iterable[Transcript]) -> Iterator[Transcript]:
    return (replace(transcript, record=number) for number, transcript in enumerate(transcripts, 1))

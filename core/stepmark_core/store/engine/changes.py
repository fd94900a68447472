"""Which tables a statement reads and writes, and how often each has changed, in this process or another."""

import re
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache

import duckdb

from stepmark_core.store.migrations import MIGRATIONS

ANYTHING = "*"
"""It changes when the file has, and there is no telling where."""
ARRIVED = "+"
"""After a table's name, it counts the writes of receivers and monitors apart from the rest."""

_DEFINED = re.compile(
    r"^CREATE (?:OR REPLACE )?(?:TABLE (\w+)|VIEW (\w+) AS(.*?);$)", re.MULTILINE | re.DOTALL
)
_SOURCE = re.compile(r"(?:\bFROM|\bJOIN|,)\s+(\w+)")
_WRITTEN = re.compile(r"\b(?:INTO|UPDATE|DELETE FROM)\s+(\w+)")
_TOKENS = f"FROM writes UNION ALL SELECT '{ANYTHING}', md5(max(applied_at)::TEXT)::UUID FROM migrations"
"""The time of the last migration tells a workspace from another that is put in its place."""


@cache
def _definitions() -> dict[str, str]:
    """The query of each view. A table has none."""
    schema = "\n".join(one.read_text(encoding="utf-8") for one in MIGRATIONS)
    return {table or view: query for table, view, query in _DEFINED.findall(schema)}


@lru_cache(256)
def _behind(name: str) -> frozenset[str]:
    return frozenset([name, *read_by(_definitions()[name], but=name)])


def read_by(sql: str, *, but: str = "") -> set[str]:
    """The tables and views, at any depth. A column that has a table's name may count too, which does no harm."""
    names = _definitions().keys() & set(_SOURCE.findall(sql)) - {but}
    return {one for name in names for one in _behind(name)}


def written_by(sql: str) -> set[str]:
    return set(_WRITTEN.findall(sql))


class Changes:
    def __init__(self) -> None:
        self.counts = Counter[str]()
        self._tokens: dict[str, object] = {}
        self._announced: set[str] = set()
        self._thread = threading.local()
        self._running = 0

    def state(self, running: int) -> Counter[str]:
        """A transcript stops running when time passes, with no write."""
        if running != self._running:
            self.counts[f"running_transcripts{ARRIVED}"] += 1
            self._running = running
        return Counter(dict(self.counts))

    def opened(self, connection: duckdb.DuckDBPyConnection, *, is_as_left: bool) -> None:
        """Another stepmark process leaves new tokens. Any other program leaves none, and may have changed anything."""
        old, self._tokens = self._tokens, dict(connection.execute(_TOKENS).fetchall())
        changed = [name for name in old | self._tokens if old.get(name) != self._tokens.get(name)]
        self.counts.update(changed or ([] if is_as_left else [ANYTHING]))
        self._announced = set()

    def commit(self, cursor: duckdb.DuckDBPyConnection, written: set[str], *, is_arrival: bool) -> None:
        """No other process can look while this one holds the file, so a table needs one new token for each time."""
        # A new run changes what every page offers, and so cannot wait.
        if is_arrival and "runs" not in written:
            written = {name + ARRIVED for name in written}
        tokens = {}
        if new := sorted(written - self._announced):
            sql = "INSERT OR REPLACE INTO writes SELECT unnest($names::TEXT[]), uuid() RETURNING name, token"
            tokens = dict(cursor.execute(sql, {"names": new}).fetchall())
        try:
            cursor.commit()
        finally:
            self.counts.update(written)
        self._tokens |= tokens
        self._announced |= written

    @contextmanager
    def noting(self) -> Iterator[set[str]]:
        """What this thread reads inside."""
        outer, self._thread.read = getattr(self._thread, "read", None), {ANYTHING}
        try:
            yield self._thread.read
        finally:
            read, self._thread.read = self._thread.read, outer
            self.note(read)

    def is_noting(self) -> bool:
        return getattr(self._thread, "read", None) is not None

    def note(self, names: Iterable[str]) -> None:
        if self.is_noting():
            self._thread.read.update(
                name.removesuffix(ARRIVED) + end for name in names for end in ("", ARRIVED)
            )

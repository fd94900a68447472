"""A handle on one workspace, and the few ways in which SQL is run on it."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import get_ident
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import duckdb
from msgspec import Struct

from stepmark_core.errors import WorkspaceError
from stepmark_core.remedies import remedy
from stepmark_core.store.engine.changes import read_by, written_by
from stepmark_core.store.engine.lease import lease_of

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

Frame: TypeAlias = "pd.DataFrame"
Row = dict[str, Any]
"""A row on its way to or from DuckDB. What leaves the store is a struct or a frame."""
S = TypeVar("S", bound=Struct)

ROW_GROUP = 122_880
"""How many rows DuckDB stores together."""


def among(column: str, numbers: Sequence[int]) -> str:
    """A condition on a column that rises with the rows, written so that DuckDB skips the row groups without them."""
    span = f"{column} BETWEEN {min(numbers):d} AND {max(numbers):d}"
    is_dense = max(numbers) - min(numbers) < len(set(numbers))
    return span if is_dense else f"{span} AND {column} IN ({', '.join(f'{number:d}' for number in numbers)})"


class _Undone(Exception):
    pass


class Store:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        """The file is `path`, else $STEPMARK_DB, else ./stepmark.duckdb. The first write creates it."""
        self.path = Path(path or os.environ.get("STEPMARK_DB") or "stepmark.duckdb").expanduser().absolute()
        self._lease = lease_of(self.path)
        self.changes = self._lease.changes
        self._schemas: dict[str, pa.Schema] = {}
        self._is_for_arrivals = False
        self.remembers = False
        """Whether `remembered` functions keep their answers."""

    def for_arrivals(self) -> "Store":
        """A handle for what writes unattended and without end. The pages of a large workspace may lag behind it."""
        other = Store(self.path)
        other._is_for_arrivals = True
        return other

    def state(self) -> Counter[str] | None:
        """Each table's count rises whenever its rows could change. None in a write, which may yet be undone."""
        with self.reading() as cursor:
            ((running,),) = cursor.execute("SELECT count(*) FROM running_transcripts").fetchall()
        state = self.changes.state(running)
        return None if self._lease.writer == get_ident() else state

    def create(self) -> None:
        with self._lease.cursor():
            pass

    def close(self) -> None:
        self._lease.release()

    def copy_to(self, target: Path) -> None:
        self.require()
        self._lease.copy_to(target)

    def require(self) -> None:
        if not self.path.exists():
            raise WorkspaceError(
                f"There is no workspace at {self.path}. "
                + remedy(
                    command="Make one with `stepmark ingest FILE`, or name yours with --db.",
                    page="Put the file back, or add transcripts on the Upload page.",
                )
            )

    @contextmanager
    def reading(self) -> Iterator[duckdb.DuckDBPyConnection]:
        self.require()
        with self._lease.cursor() as cursor:
            yield cursor

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Several reads that no write of this process comes between. Other processes wait for the lease anyway."""
        with self.reading(), self._lease.writing:
            yield

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All that this thread does inside is committed together, or not at all. It may be nested."""
        with self._lease.cursor() as cursor, self._lease.writing:
            if self._lease.writer:
                yield
                return
            self._lease.writer, self._lease.written = get_ident(), set()
            try:
                cursor.begin()
                yield
                self.changes.commit(cursor, self._lease.written, is_arrival=self._is_for_arrivals)
            except BaseException:
                with suppress(duckdb.Error):
                    cursor.rollback()
                raise
            finally:
                self._lease.writer = None

    @contextmanager
    def rehearsal(self) -> Iterator[None]:
        """A transaction that is always undone."""
        with suppress(_Undone), self.transaction():
            yield
            raise _Undone

    def execute(self, sql: str, **params: Any) -> None:
        """Every write goes through this or `append`, which is how it is known what has changed."""
        with self.transaction(), self.reading() as cursor:
            if cursor.execute(sql, params).fetchone() != (0,):
                self._lease.written |= written_by(sql)

    @contextmanager
    def _querying(self, sql: str) -> Iterator[duckdb.DuckDBPyConnection]:
        if self.changes.is_noting():
            self.changes.note(read_by(sql))
        with self.reading() as cursor:
            yield cursor

    def rows(self, sql: str, **params: Any) -> list[Row]:
        with self._querying(sql) as cursor:
            cursor.execute(sql, params)
            names = [column[0] for column in cursor.description]
            return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    def cells(self, sql: str, **params: Any) -> list[tuple[Any, ...]]:
        with self._querying(sql) as cursor:
            return cursor.execute(sql, params).fetchall()

    def table(self, sql: str, **params: Any) -> "pa.Table":
        """In short chunks, since one holds at most 2 GB of a column's text."""
        with self._querying(sql) as cursor:
            return cursor.sql(sql, params=params).to_arrow_table(2048)

    def batches(self, sql: str, size: int) -> Iterator[list[Row]]:
        """For more rows than memory should hold. Nothing else may be read on this thread until the last."""
        with self._querying(sql) as cursor:
            names = [column[0] for column in cursor.execute(sql).description]
            while rows := cursor.fetchmany(size):
                yield [dict(zip(names, row, strict=True)) for row in rows]

    def structs(self, kind: type[S], sql: str, **params: Any) -> list[S]:
        """Each field is filled from the column of its name."""
        return [
            kind(**{name: row[name] for name in kind.__struct_fields__}) for row in self.rows(sql, **params)
        ]

    def column(self, sql: str, **params: Any) -> list[Any]:
        return [row[0] for row in self.cells(sql, **params)]

    def mapping(self, sql: str, **params: Any) -> dict[Any, Any]:
        """The second column by the first."""
        return dict(self.cells(sql, **params))

    def frame(self, sql: str, **params: Any) -> Frame:
        with self._querying(sql) as cursor:
            return cursor.execute(sql, params).df()

    def insert(self, table: str, rows: Sequence[Mapping[str, Any]]) -> None:
        """Append through Arrow, typed by the table itself."""
        import pyarrow as pa

        if not rows:
            return
        with self.transaction(), self.reading() as cursor:
            if (schema := self._schemas.get(table)) is None:
                schema = self._schemas[table] = (
                    cursor.sql(f"SELECT * FROM {table} LIMIT 0").to_arrow_table().schema
                )
            batch = pa.Table.from_pylist(rows, pa.schema([schema.field(name) for name in rows[0]]))
            self.append(table, batch)

    def append(self, table: str, batch: "pa.Table") -> None:
        with self.transaction(), self.reading() as cursor:
            cursor.register("batch", batch)
            cursor.execute(f"INSERT INTO {table} BY NAME SELECT * FROM batch")
            cursor.unregister("batch")
            self._lease.written.add(table)

    def note_read(self, steps: int) -> None:
        self._lease.steps_read += steps

    def next_seq(self, table: str) -> int:
        """The next row number of an append-only table. Call it inside the transaction that uses it."""
        return int(self.column(f"SELECT coalesce(max(seq), 0) + 1 FROM {table}")[0])

    def user_query(self, sql: str) -> "pa.Table":
        """Run a user's SELECT. Binding it to query() refuses writes that hide inside a WITH clause."""
        self.require()
        self.create()
        with self._lease.read_only() as connection:
            try:
                return connection.sql("SELECT * FROM query(?)", params=[sql]).to_arrow_table()
            except duckdb.Error as error:
                raise refused(error) from error


def refused(error: duckdb.Error) -> WorkspaceError:
    """Why a user's own query failed."""
    cause = " ".join(str(error).partition("\n\nLINE")[0].split())
    return WorkspaceError(f"{cause}\nOne read-only SELECT is allowed. `SHOW TABLES` lists the tables.")

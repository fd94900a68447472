"""A page of a model's own query. It holds the file while it runs, so it is stopped before it holds anyone up."""

import threading
import time
from secrets import token_hex

import duckdb

from stepmark_core.errors import WorkspaceError
from stepmark_core.store.engine.lease import WATCH_SECONDS, lease_of
from stepmark_core.store.engine.masked_views import Masking
from stepmark_core.store.engine.store import Store, refused

MOST_SECONDS = 20.0
MOST_SECONDS_IN_THE_WAY = 1.0
"""How long another process may be kept waiting."""
CELL_CHARS = 100_000


def brief_query(
    store: Store, sql: str, masking: Masking, *, limit: int, offset: int
) -> tuple[list[str], list[tuple[str | None, ...]]]:
    """The columns' names, and the rows as text. It is as read-only as `Store.user_query`."""
    store.require()
    store.create()
    lease, done, why = lease_of(store.path), threading.Event(), list[str]()
    # A query cannot name the tables behind the views, because DuckDB takes no name that the query looks up itself.
    with lease.read_only(attached_as := f"workspace_{token_hex()}") as connection:
        masking.apply(connection, attached_as)

        def watch() -> None:
            began = free = time.monotonic()
            while not done.wait(WATCH_SECONDS):
                free = free if lease.is_asked_for() else time.monotonic()
                if time.monotonic() - free > MOST_SECONDS_IN_THE_WAY:
                    why.append("someone else is waiting for the workspace")
                elif time.monotonic() - began > MOST_SECONDS:
                    why.append(f"it took more than {MOST_SECONDS:.0f} s")
                if why:
                    connection.interrupt()

        (watcher := threading.Thread(target=watch, daemon=True)).start()
        try:
            page = f"SELECT left(COLUMNS(*)::TEXT, {CELL_CHARS}) AS '\\0' FROM query(?) LIMIT ? OFFSET ?"
            rows = connection.execute(page, [sql, limit, offset]).fetchall()
            return [column[0] for column in connection.description], rows
        except duckdb.Error as error:
            if why:
                raise WorkspaceError(
                    f"The query was stopped, because {why[0]}. Make it read fewer rows."
                ) from error
            raise refused(error) from error
        finally:
            done.set()
            watcher.join()

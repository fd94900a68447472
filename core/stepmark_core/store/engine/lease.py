"""Sharing one DuckDB file between processes.

DuckDB lets one process hold a file, so a process leases it. Its threads share one connection, which
lingers briefly after use and closes as soon as another process asks. Two file locks do it: `held` is
locked while the connection is open, and `asked` by whoever is waiting for `held`.
"""

import atexit
import re
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import duckdb
from filelock import FileLock, Timeout

from stepmark_core.errors import OUT_OF_MEMORY, WorkspaceError
from stepmark_core.remedies import remedy
from stepmark_core.store.engine.changes import Changes
from stepmark_core.store.migrations import MIGRATIONS, back_up, migrate, version_of
from stepmark_core.text import excerpt

LINGER_SECONDS = 2.0
POLL_SECONDS = 0.01
WATCH_SECONDS = 0.05
"""How often the holder looks for a process that is waiting. Each look takes most of a millisecond."""
PEER_WAIT_SECONDS = 300.0
FOREIGN_WAIT_SECONDS = 3.0
HEADER_BYTES = 3 * 4096
MOST_STEPS_READ = 400_000
"""DuckDB caches all the text that it has read, up to most of the machine's memory. Closing the file frees it."""

# Without max_vacuum_tasks=0 a checkpoint can stall every writer for seconds.
_SETTINGS = """
SET GLOBAL max_vacuum_tasks = 0;
SET GLOBAL autoinstall_known_extensions = false;
SET GLOBAL TimeZone = 'UTC';
"""
_STORAGE_ERRORS = (
    duckdb.IOException,
    duckdb.FatalException,
    duckdb.InternalException,
    duckdb.SerializationException,
    duckdb.TransactionException,
)


class Lease:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.writing = threading.RLock()
        """Held for a whole transaction, so that this process's writers never conflict."""
        self.writer: int | None = None
        """The thread whose transaction is open."""
        self.steps_read = 0
        self.changes = Changes()
        self.written: set[str] = set()
        """The tables that the open transaction has changed."""
        self._left: object = None
        self._held = FileLock(f"{path}.lock", thread_local=False, poll_interval=POLL_SECONDS)
        self._asked = FileLock(f"{path}.ask", thread_local=False, poll_interval=POLL_SECONDS)
        self._state = threading.Condition()
        self._thread = threading.local()
        self._connection: duckdb.DuckDBPyConnection | None = None
        self._watcher: threading.Thread | None = None
        self._users = 0
        self._closing = self._failed = False
        self._last_used = 0.0
        atexit.register(self.release)

    @contextmanager
    def cursor(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """This thread's cursor. Nested uses get the same one, and so share a transaction."""
        if (outer := getattr(self._thread, "cursor", None)) is not None:
            yield outer
            return
        with self._state:
            self._state.wait_for(lambda: not (self._closing or self._is_full()))
            self._thread.cursor = cursor = (self._connection or self._open()).cursor()
            self._users += 1
        try:
            yield cursor
        except duckdb.OutOfMemoryException as error:
            raise MemoryError(OUT_OF_MEMORY) from error
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # By Ctrl-C.
                raise KeyboardInterrupt from error
            raise
        except _STORAGE_ERRORS as error:
            # After a fatal error DuckDB refuses everything until the file is opened again.
            self._failed = True
            raise _explained(self.path, error) from error
        finally:
            self._thread.cursor = None
            cursor.close()
            with self._state:
                self._users -= 1
                self._last_used = time.monotonic()
                self._state.notify_all()

    @contextmanager
    def read_only(self, attached_as: str | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
        """A connection that can write nothing and open no other file. It cannot coexist with the shared one.

        With `attached_as`, its own database is empty, and the workspace can be reached only by that name.
        """
        with self._state:
            self.release()
            self._lock()
            try:
                with self._connect(read_only=True, attached_as=attached_as) as connection:
                    connection.execute(
                        "SET python_enable_replacements = false; SET autoload_known_extensions = false;"
                        "SET enable_external_access = false"
                    )
                    if attached_as:
                        # DuckDB still lets a query open an attached file by its path.
                        connection.execute("SET disabled_filesystems = 'LocalFileSystem'")
                    connection.execute("SET lock_configuration = true")
                    yield connection
            finally:
                self._held.release()

    def copy_to(self, target: Path) -> None:
        """Copy the file while no process has it open, with all that its log held. It is not upgraded."""
        with self._state:
            self.release()
            self._lock()
            try:
                with self._connect(read_only=False) as connection:
                    version_of(connection, self.path)
                    connection.execute("CHECKPOINT")
                shutil.copyfile(self.path, target)
            except _STORAGE_ERRORS as error:
                raise _explained(self.path, error) from error
            finally:
                self._held.release()

    def release(self) -> None:
        """Close the connection once the threads using it are done. The next use opens it again."""
        with self._state:
            self._state.wait_for(lambda: not self._closing)
            self._closing = True
            try:
                self._state.wait_for(lambda: not self._users)
                if (connection := self._connection) is not None:
                    self._connection = None
                    # So that the one file holds everything. If the disk is full, the commits stay in the log.
                    with suppress(duckdb.Error):
                        connection.execute("CHECKPOINT")
                    with suppress(duckdb.Error):
                        connection.close()
                    self._left = _fingerprint(self.path)
                    self._held.release()
            finally:
                self._closing = False
                self._state.notify_all()

    def _open(self) -> duckdb.DuckDBPyConnection:
        self._lock()
        is_as_left = self._left is not None and self._left == _fingerprint(self.path)
        connection = None
        try:
            connection = self._connect(read_only=False)
            if 0 < (version := version_of(connection, self.path)) < len(MIGRATIONS):
                connection.close()
                back_up(self.path, version)
                connection = self._connect(read_only=False)
            migrate(connection, self.path, version)
            self.changes.opened(connection, is_as_left=is_as_left)
        except BaseException as error:
            if connection is not None:
                connection.close()
            self._held.release()
            if isinstance(error, _STORAGE_ERRORS):
                raise _explained(self.path, error) from error
            raise
        self._connection, self._failed, self.steps_read = connection, False, 0
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()
        return connection

    def _lock(self) -> None:
        try:
            with self._asked.acquire(timeout=PEER_WAIT_SECONDS):
                self._held.acquire(timeout=PEER_WAIT_SECONDS)
        except Timeout as error:
            raise WorkspaceError(
                f"Another stepmark process has held {self.path} for {PEER_WAIT_SECONDS:.0f} s. "
                "Let it finish, or stop it."
            ) from error
        except OSError as error:
            raise WorkspaceError(
                f"Cannot write beside {self.path}: {error.strerror}. Use a folder that you can write to."
            ) from error

    def _connect(self, *, read_only: bool, attached_as: str | None = None) -> duckdb.DuckDBPyConnection:
        deadline = time.monotonic() + FOREIGN_WAIT_SECONDS
        while True:
            try:
                if attached_as:
                    attach = (
                        f"ATTACH {duckdb.ConstantExpression(str(self.path))} AS {attached_as} (READ_ONLY)"
                    )
                    return duckdb.connect(config={"temp_directory": ""}).execute(attach).execute(_SETTINGS)
                return duckdb.connect(self.path, read_only=read_only).execute(_SETTINGS)
            except duckdb.Error as error:
                holder = re.search(r"(?:held|open) in\s+(.*?\(PID \d+\))", str(error), re.DOTALL)
                if holder is None:
                    raise _explained(self.path, error) from error
                if time.monotonic() > deadline:
                    raise WorkspaceError(
                        f"{self.path} is held by {holder[1]}. Close it there and try again."
                    ) from error
                time.sleep(0.1)

    def _watch(self) -> None:
        """It keeps no connection: a daemon thread that frees one while Python exits aborts the process."""
        while True:
            time.sleep(WATCH_SECONDS)
            with self._state:
                if self._connection is None or self._watcher is not threading.current_thread():
                    return
                idle = not self._users and time.monotonic() - self._last_used > LINGER_SECONDS
                if idle or self._failed or self._is_full() or self.is_asked_for():
                    self.release()

    def _is_full(self) -> bool:
        return self._connection is not None and self.steps_read > MOST_STEPS_READ

    def is_asked_for(self) -> bool:
        try:
            with self._asked.acquire(blocking=False):
                return False
        except OSError:
            return True


def _fingerprint(path: Path) -> object:
    """Call it only while the file is closed: closing any handle on it would drop DuckDB's lock.

    The headers count checkpoints, which a file system's coarse clock could hide. With a log, there is no telling.
    """
    with suppress(OSError), path.open("rb") as file:
        if not Path(f"{path}.wal").exists():
            return path.stat().st_mtime_ns, file.read(HEADER_BYTES)
    return None


def _explained(path: Path, error: duckdb.Error) -> WorkspaceError:
    cause = excerpt(str(error).partition("\n")[0], 300)
    if re.search("No space|File too large|quota", cause, re.IGNORECASE):
        return WorkspaceError(
            f"There is no room to write {path}. What was saved is safe: free some space and try again."
        )
    if re.search("Permission denied|Read-only", cause, re.IGNORECASE):
        return WorkspaceError(
            f"{path} is read-only, and even reading it takes a lock. Work on a copy that you can write to."
        )
    return WorkspaceError(
        f"{path} is damaged, or is not a workspace. Restore a copy"
        + remedy(command=", or choose another --db", page="")
        + f". ({cause})"
    )


_lease = cache(Lease)
_creating = threading.Lock()


def lease_of(path: Path) -> Lease:
    """The process's one lease on a file."""
    with _creating:
        return _lease(path.resolve())

"""Claims on paid work, so that two grading runs never pay for the same verdict.

A claim is a row, and it stands while its owner holds a lock on a file beside the workspace. The system lets go of
that lock when the process dies, so no claim outlives its owner, and none waits for a timer.
"""

import os
import secrets
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout
from msgspec import Struct

from stepmark_core.errors import WorkspaceError
from stepmark_core.store import Store


class Rival(Struct, frozen=True):
    claim_id: str
    process: int


class Claim:
    def __init__(
        self, store: Store, work: Sequence[str], transcript_ids: Sequence[str], batched: Sequence[str]
    ):
        """Two claims clash if they share both some `work` and a transcript, or send batches to the same model."""
        self._store, self._id = store, secrets.token_hex(8)
        self._scope = {"work": work, "transcript_ids": transcript_ids, "batched": batched}
        self._lock = FileLock(self._file(self._id), thread_local=False)

    def take(self) -> Rival | None:
        """All of it, or else none, and then the claim that is in the way."""
        with self._store.transaction():
            for claim_id in self._store.column("SELECT claim_id FROM claims"):
                if not self.stands(claim_id):
                    self._delete(claim_id)
            sql = """
            SELECT claim_id, process FROM claims WHERE list_has_any(batched, $batched::TEXT[])
                OR list_has_any(work, $work::TEXT[]) AND list_has_any(transcript_ids, string_split($ids, ' '))
            """
            work, ids, batched = self._scope.values()
            if rivals := self._store.structs(Rival, sql, work=work, ids=" ".join(ids), batched=batched):
                return rivals[0]
            self._store.insert("claims", [{"claim_id": self._id, "process": os.getpid(), **self._scope}])
            try:
                self._lock.acquire()
            except OSError as error:
                raise WorkspaceError(f"Cannot write beside {self._store.path}: {error.strerror}.") from error
        return None

    def stands(self, claim_id: str) -> bool:
        """This does not open the workspace, so waiting on it does not slow the claim's owner."""
        try:
            with FileLock(self._file(claim_id), blocking=False):
                pass
        except (Timeout, PermissionError):
            return True
        with suppress(OSError):
            self._file(claim_id).unlink()
        return False

    def release(self) -> None:
        if not self._lock.is_locked:
            return
        try:
            # On a full disk the row stays, and lapses with the lock.
            with suppress(WorkspaceError):
                self._delete(self._id)
        finally:
            self._lock.release()
            with suppress(OSError):
                self._file(self._id).unlink()

    def _delete(self, claim_id: str) -> None:
        self._store.execute("DELETE FROM claims WHERE claim_id = $id", id=claim_id)

    def _file(self, claim_id: str) -> Path:
        return Path(f"{self._store.path.resolve()}.claim-{claim_id}")

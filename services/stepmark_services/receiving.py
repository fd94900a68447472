"""Receiving traces while an agent runs. A request is answered only once its spans are stored."""

import gc
import signal
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from itertools import chain, islice
from typing import Self, TypeVar

from msgspec import Struct

from stepmark_core.errors import StepmarkError, UsageError, WorkspaceError
from stepmark_core.settings import load_settings
from stepmark_core.store import Store
from stepmark_core.store.tables.received import ReceivedTrace
from stepmark_core.text import plural
from stepmark_ingest.live import deliveries, export_requests, sender_settings
from stepmark_ingest.live.deliveries import Delivery
from stepmark_ingest.live.export_requests import Signal
from stepmark_services import feedback

MAX_QUIET_SECONDS = 7 * 24 * 3600
BUSY_AFTER_SECONDS = 5.0
"""Exporters give up after ten seconds, and must have time left to try again."""
ASSEMBLY_PAUSE_SECONDS = 1.0
"""Much of an assembly's cost is the same for one trace as for hundreds."""
RETRY_SECONDS = 5.0
MAX_NOTICES = 1000
MAX_FEEDBACK = export_requests.MAX_SPANS
READ_APART_FROM_BYTES = 2**18
"""Reading is half of the work, so a full batch is read on another core than the one that serves reviewers."""
USUAL_COMPRESSION = 8

T = TypeVar("T")


class Receipt(Struct, frozen=True):
    rejected: int
    warning: str


class Receiver:
    """One thread stores all the requests that wait, in one transaction. Another makes their transcripts."""

    def __init__(self, store: Store, *, quiet_seconds: float, tell: Callable[[str], None]) -> None:
        if not 0 < quiet_seconds <= MAX_QUIET_SECONDS:
            raise UsageError(f"The quiet time must be above 0 and at most {MAX_QUIET_SECONDS:,} seconds.")
        self._store, self._quiet, self._tell = store.for_arrivals(), timedelta(seconds=quiet_seconds), tell
        self._prices = load_settings(store.path).prices
        self._told: set[str] = set()
        self._waiting: dict[Future[list[str]], list[Delivery]] = {}
        self._queueing, self._decoding = threading.Lock(), threading.Lock()
        self._has_news, self._stopping = threading.Event(), threading.Event()
        self._storer = ThreadPoolExecutor(1)
        self._reader: Executor | None = None
        self._assembler = threading.Thread(target=self._assemble, daemon=True)

    def __enter__(self) -> Self:
        self._store.create()
        # A receiver that was killed may have left some traces pending.
        self._has_news.set()
        self._assembler.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._storer.shutdown()
        self._stopping.set()
        self._has_news.set()
        self._assembler.join()
        if self._reader:
            self._reader.shutdown()

    def receive(self, body: bytes, kind: Signal, *, is_json: bool, is_compressed: bool) -> Receipt:
        """Raises an `InputError` for a bad body, and a `WorkspaceError` if it should be sent again later."""
        read = partial(deliveries.read, body, is_json=is_json, is_compressed=is_compressed, signal=kind)
        # One at a time, since a body takes many times its size while it is read.
        with self._decoding:
            is_large = len(body) * (USUAL_COMPRESSION if is_compressed else 1) >= READ_APART_FROM_BYTES
            arrived, rejections = self._apart(read) if is_large else read()
        warnings = self._stored(arrived) if arrived else []
        if rejections:
            self.tell_once(f"Warning: Some {kind.noun}s were rejected: {rejections[0]}.")
            warnings.insert(0, f"Rejected {plural(len(rejections), kind.noun)}: {rejections[0]}.")
        return Receipt(len(rejections), " ".join(warnings))

    def receive_feedback(self, body: bytes, *, is_compressed: bool) -> None:
        """Raises as `receive` does."""
        with self._decoding:
            sent = export_requests.json_of(export_requests.decompressed(body) if is_compressed else body)
            if isinstance(sent, list) and len(sent) > MAX_FEEDBACK:
                raise export_requests.TooLarge(f"Send at most {MAX_FEEDBACK:,} ratings at once.")
            given = feedback.read(sent)
        stored = self._storer.submit(feedback.add, self._store, given)
        try:
            stored.result(BUSY_AFTER_SECONDS)
        except TimeoutError as error:
            stored.cancel()
            raise WorkspaceError("The workspace is busy. Send it again.") from error

    def tell_once(self, notice: str) -> None:
        if notice not in self._told and len(self._told) < MAX_NOTICES:
            self._told.add(notice)
            self._tell(notice)

    def _apart(self, read: Callable[[], T]) -> T:
        """In a process of its own, which ends when it is idle, and so does not outlive a kill for long."""
        import loky

        self._reader = self._reader or loky.ProcessPoolExecutor(1, timeout=5, initializer=_prepare_reader)
        try:
            return self._reader.submit(read).result()
        except BrokenExecutor as error:
            self._reader = None
            raise WorkspaceError(
                "The process that reads requests died, perhaps for lack of memory."
            ) from error

    def _stored(self, arrived: list[Delivery]) -> list[str]:
        """Wait until they are committed. Returns advice for their sender."""
        done: Future[list[str]] = Future()
        with self._queueing:
            self._waiting[done] = arrived
        self._storer.submit(self._store_waiting)
        try:
            return done.result(BUSY_AFTER_SECONDS)
        except TimeoutError as error:
            with self._queueing:
                self._waiting.pop(done, None)
            raise WorkspaceError("The workspace is busy. Send it again.") from error

    def _store_waiting(self) -> None:
        with self._queueing:
            taken, self._waiting = self._waiting, {}
        if not taken:
            return
        try:
            saved = iter(deliveries.save(self._store, [*chain(*taken.values())], quiet=self._quiet))
        except Exception as error:
            for done in taken:
                done.set_exception(error)
            return
        self._has_news.set()
        for done, arrived in taken.items():
            done.set_result(self._advice(islice(saved, len(arrived))))

    def _advice(self, traces: Iterable[ReceivedTrace]) -> list[str]:
        given = {}
        for trace in traces:
            if trace.has_content is not None:
                self.tell_once(f"Receiving run {trace.run!r}.")
            for advice in sender_settings.advice(has_content=trace.has_content, is_cut=trace.is_cut):
                self.tell_once(f"Warning: Run {trace.run!r}: {advice}")
                given[advice] = True
        return [*given]

    def _assemble(self) -> None:
        while self._has_news.wait():
            is_last, pause = self._stopping.is_set(), ASSEMBLY_PAUSE_SECONDS
            self._has_news.clear()
            try:
                for warning in deliveries.assemble(self._store, self._prices):
                    self.tell_once(f"Warning: {warning}")
            except Exception as error:
                cause = error if isinstance(error, StepmarkError) else repr(error)
                self.tell_once(f"Warning: Spans are stored, but their transcripts are not yet made. {cause}")
                self._has_news.set()
                pause = RETRY_SECONDS
            if is_last:
                return
            if self._stopping.wait(pause):
                self._has_news.set()


def _prepare_reader() -> None:
    """Ctrl-C reaches it too, but the requests in hand must be finished."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(100_000)


def catch_up(store: Store) -> list[str]:
    """Make the transcripts that a receiver has not yet made, or was killed before making. Returns warnings."""
    return deliveries.assemble(store.for_arrivals(), load_settings(store.path).prices)

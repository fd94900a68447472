"""Running work on any `concurrent.futures` executor, a bounded amount at a time."""

import gc
import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import Any, Generic, TypeVar

T = TypeVar("T")

IDLE_SECONDS = 20
"""A worker that waits this long ends. On a busy machine, the writer can keep it waiting for many seconds."""


def cores() -> int:
    """How many processes can work for this one. A daemon, such as a worker of another pool, may start none."""
    return 1 if multiprocessing.current_process().daemon else os.cpu_count() or 1


def loads_at_once() -> int:
    """How many loads of transcripts to keep in the processes' hands. More would only wait for the one writer."""
    return min(cores(), 4)


def processes() -> Executor:
    """One on each core. Unlike the standard pool, loky's is safe beside threads and does not run the user's script."""
    import loky

    executor: Executor = loky.get_reusable_executor(
        timeout=IDLE_SECONDS, initializer=_start_worker, initargs=(os.getpid(),)
    )
    return executor


def _start_worker(parent: int) -> None:
    """It is told its parent, which may have been killed by now."""
    # A terminal sends Ctrl-C to the workers too, but stopping is for the process that writes.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Transcripts and parsed JSON have no cycles.
    gc.set_threshold(100_000)
    threading.Thread(target=_end_after, args=(parent,), daemon=True).start()


def _end_after(parent: int) -> None:
    """If it is killed, a worker may otherwise wait for ever to hand over a result."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


class InOrder(Generic[T]):
    """Results come out in the order in which the work went in. With no executor, it is done on the spot."""

    def __init__(self, executor: Executor | None, *, ahead: int) -> None:
        self._executor, self._ahead = executor, ahead
        self._waiting: deque[Future[T]] = deque()

    def submit(self, function: Callable[..., T], *arguments: Any) -> Iterator[T]:
        """Add work, and yield the earlier results that must make room for it."""
        if self._executor is None:
            yield function(*arguments)
            return
        self._waiting.append(self._executor.submit(function, *arguments))
        while self._waiting and (len(self._waiting) > self._ahead or self._waiting[0].done()):
            yield self._waiting.popleft().result()

    def drain(self) -> Iterator[T]:
        while self._waiting:
            yield self._waiting.popleft().result()

    def cancel(self) -> None:
        for future in self._waiting:
            future.cancel()


def batched(items: Iterable[T], limit: int, size: Callable[[T], int] = lambda _: 1) -> Iterator[list[T]]:
    """Each batch ends with the item that brings its size to the limit."""
    batch, held = [], 0
    for item in items:
        batch.append(item)
        if (held := held + size(item)) >= limit:
            yield batch
            batch, held = [], 0
    if batch:
        yield batch

"""A time limit on a whole request. The SDKs' own is on each read, so a trickle of bytes outlasts it."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import TypeVar

import httpx2

T = TypeVar("T")
_request = threading.local()


def within(seconds: float, call: Callable[[], T]) -> T:
    """Raises TimeoutError. The call gets a thread of its own, since a blocked read cannot be interrupted."""
    done: Future[T] = Future()

    def run() -> None:
        _request.deadline = time.monotonic() + seconds
        try:
            done.set_result(call())
        except BaseException as error:
            done.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return done.result(seconds)


def hang_up_late(response: httpx2.Response) -> None:
    """A hook for the HTTP client, so that a request that was given up on also lets go of its connection."""
    assert isinstance(response.stream, httpx2.SyncByteStream)
    response.stream = _Until(response.stream, _request.deadline)


class _Until(httpx2.SyncByteStream):
    def __init__(self, stream: httpx2.SyncByteStream, deadline: float) -> None:
        self._stream, self._deadline = stream, deadline

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._stream:
            if time.monotonic() > self._deadline:
                raise httpx2.ReadTimeout("The time is up.")
            yield chunk

    def close(self) -> None:
        self._stream.close()

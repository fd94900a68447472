"""The dashboard asks the same slow questions at every click, so it keeps their answers until the workspace changes."""

import pickle
import threading
from collections.abc import Callable, Hashable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar, cast

from stepmark_core.store.engine.store import Store

P = ParamSpec("P")
T = TypeVar("T")
Key = tuple[Hashable, Hashable, bytes]
"""The workspace's state, a function and its arguments."""

MOST_BYTES = 100 * 2**20

_answers: dict[Key, bytes] = {}
"""Pickled, so that every caller gets a copy of its own. They never leave this process."""
_lock = threading.Lock()


def remembered(read: Callable[Concatenate[Store, P], T]) -> Callable[Concatenate[Store, P], T]:
    """For a function of the workspace and its arguments alone, which writes nothing."""

    @wraps(read)
    def recalling(store: Store, /, *args: P.args, **kwargs: P.kwargs) -> T:
        if not store.remembers or (state := store.state()) is None:
            return read(store, *args, **kwargs)
        key = (state, read, pickle.dumps((args, kwargs)))
        if (known := _answers.get(key)) is not None:
            return cast(T, pickle.loads(known))
        answer = read(store, *args, **kwargs)
        _keep(key, pickle.dumps(answer))
        return answer

    return recalling


def _keep(key: Key, answer: bytes) -> None:
    with _lock:
        _answers[key], room = answer, MOST_BYTES
        for old in reversed(list(_answers)):
            if old[0] != key[0] or (room := room - len(_answers[old])) < 0:
                del _answers[old]

"""The dashboard asks the same slow questions at every click, so it keeps each answer until what it read changes."""

import pickle
import threading
from collections.abc import Callable, Hashable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar, cast

from stepmark_core.store.engine.store import Store

P = ParamSpec("P")
T = TypeVar("T")
Key = tuple[Hashable, Hashable, bytes]
"""A workspace, a function and its arguments."""
Kept = tuple[dict[str, Hashable], bytes]
"""The state of each table that was read, and the answer."""

MOST_BYTES = 200 * 2**20
ENTRY_BYTES = 20_000
"""The least that an answer counts for, so that small ones cannot pile up."""

_answers: dict[Key, Kept] = {}
"""Pickled, so that every caller gets a copy of its own. They never leave this process."""
_lock = threading.Lock()


def remembered(read: Callable[Concatenate[Store, P], T]) -> Callable[Concatenate[Store, P], T]:
    """For a function of the workspace and its arguments alone, which writes nothing and reads on its own thread."""

    @wraps(read)
    def recalling(store: Store, /, *args: P.args, **kwargs: P.kwargs) -> T:
        if not store.remembers or (state := store.state()) is None:
            return read(store, *args, **kwargs)
        key = (store.changes, read, pickle.dumps((args, kwargs)))
        if (kept := _answers.get(key)) and all(state.get(name) == was for name, was in kept[0].items()):
            store.changes.note(kept[0])
            _keep(key, kept)
            return cast(T, pickle.loads(kept[1]))
        with store.changes.noting() as names:
            answer = read(store, *args, **kwargs)
        _keep(key, ({name: state.get(name) for name in names}, pickle.dumps(answer)))
        return answer

    return recalling


def _keep(key: Key, kept: Kept) -> None:
    """The one that was used longest ago goes first."""
    with _lock:
        is_new, room = _answers.pop(key, None) is not kept, MOST_BYTES
        _answers[key] = kept
        for old in reversed(list(_answers)) if is_new else ():
            if (room := room - len(old[2]) - len(_answers[old][1]) - ENTRY_BYTES) < 0:
                del _answers[old]

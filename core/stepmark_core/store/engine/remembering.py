"""The dashboard asks the same slow questions at every click, so it keeps each answer until what it read changes."""

import pickle
import threading
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar, cast

from stepmark_core.store.engine.changes import ARRIVED, Changes
from stepmark_core.store.engine.store import Store

P = ParamSpec("P")
T = TypeVar("T")
Key = tuple[Hashable, Hashable, bytes]
"""A workspace, a function and its arguments."""
Kept = tuple[dict[str, int], bytes]
"""The state of each table that was read, and the answer."""

MOST_BYTES = 200 * 2**20
ENTRY_BYTES = 20_000
"""The least that an answer counts for, so that small ones cannot pile up."""
LAGS_FROM = 50_000
"""With fewer transcripts, a page is worked out again in about a second."""
LONGEST_LAG = timedelta(minutes=5)

_answers: dict[Key, Kept] = {}
"""Pickled, so that every caller gets a copy of its own. They never leave this process."""
_lock = threading.Lock()
_updates: dict[Changes, tuple[datetime, Counter[str]]] = {}
"""When each workspace's pages last had all that had arrived, and its state then."""
_oldest = ContextVar[Counter[str] | None]("oldest", default=None)
"""The oldest state whose answers will do, if only arrivals have come since."""


def remembered(read: Callable[Concatenate[Store, P], T]) -> Callable[Concatenate[Store, P], T]:
    """For a function of the workspace and its arguments alone, which reads on its own thread."""

    @wraps(read)
    def recalling(store: Store, /, *args: P.args, **kwargs: P.kwargs) -> T:
        if not store.remembers or (state := store.state()) is None:
            return read(store, *args, **kwargs)
        key = (store.changes, read, pickle.dumps((args, kwargs)))
        # One answer is never made of parts from different times.
        oldest = None if store.changes.is_noting() else _oldest.get()
        if (kept := _answers.get(key)) and all(
            was >= (oldest if oldest is not None and name.endswith(ARRIVED) else state)[name]
            for name, was in kept[0].items()
        ):
            store.changes.note(kept[0])
            _keep(key, kept)
            return cast(T, pickle.loads(kept[1]))
        with store.changes.noting() as names:
            answer = read(store, *args, **kwargs)
        _keep(key, ({name: state[name] for name in names}, pickle.dumps(answer)))
        return answer

    return recalling


@contextmanager
def lagging(store: Store, *, derived: Collection[str] = ()) -> Iterator[datetime | None]:
    """Inside, a large workspace's answers outlast arrivals. Gives the time after which they may lack some, if any.

    The `derived` tables are filled from what had already arrived, so a write to them alone starts no lag.
    """
    is_large = store.path.exists() and store.column("SELECT count(*) FROM transcripts")[0] >= LAGS_FROM
    if not is_large or (state := store.state()) is None:
        yield None
        return
    with _lock:
        read = {name for key, kept in _answers.items() if key[0] is store.changes for name in kept[0]}
    read -= {name + ARRIVED for name in derived}
    now = datetime.now(UTC)
    when, then = _updates.get(store.changes, (now, state))
    lags = now - when < LONGEST_LAG and any(
        then[name] < state[name] for name in read if name.endswith(ARRIVED)
    )
    _updates[store.changes] = (when, then) if lags else (now, state)
    token = _oldest.set(then if lags else state)
    try:
        yield when if lags else None
    finally:
        _oldest.reset(token)


@contextmanager
def without_lag() -> Iterator[None]:
    """For a service that stores or prices what it works out, since a page that lags may call it."""
    token = _oldest.set(None)
    try:
        yield
    finally:
        _oldest.reset(token)


def update(store: Store) -> None:
    """The next answers have all that has arrived by now."""
    _updates.pop(store.changes, None)


def _keep(key: Key, kept: Kept) -> None:
    """The one that was used longest ago goes first."""
    with _lock:
        is_new, room = _answers.pop(key, None) is not kept, MOST_BYTES
        _answers[key] = kept
        for old in reversed(list(_answers)) if is_new else ():
            if (room := room - len(old[2]) - len(_answers[old][1]) - ENTRY_BYTES) < 0:
                del _answers[old]

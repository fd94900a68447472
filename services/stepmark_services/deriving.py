"""Working out what coding agents did, which waits until something needs it so that ingest stays fast."""

import re
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor
from typing import TypeVar

from stepmark_core.actions.meanings import Meanings
from stepmark_core.errors import WorkspaceError
from stepmark_core.model.selection import EVERYTHING, Selection, Where
from stepmark_core.parallel import InOrder, cores, loads_at_once, processes
from stepmark_core.settings import load_settings
from stepmark_core.store import Store, remembered
from stepmark_core.store.queries import actions, received, selections, transcripts
from stepmark_core.store.tables.actions import TABLES, Findings, findings, save

PARALLEL_FROM_LOADS = 10
"""Below this, starting processes takes longer than it saves."""
WRITTEN = (*TABLES, "tool_calls")
"""The pass also updates what became of each tool error."""
T = TypeVar("T")

_DERIVED = re.compile(rf"\b({'|'.join(TABLES)}|error_fate)\b", re.IGNORECASE)


def derive(store: Store, selection: Selection = EVERYTHING) -> None:
    """Bring what is stored about actions up to date. With nothing new, it writes nothing."""
    _derive(store, selection, load_settings(store.path).actions)


@remembered
def _derive(store: Store, selection: Selection, meanings: Meanings) -> None:
    """What a received trace did is a part of its arrival, so a page that lags does not have to work it out."""
    stamps = actions.outdated(store, selection, meanings)
    writer = store.for_arrivals() if stamps and stamps.keys() <= received.transcript_ids(store) else store
    for found in _findings(store, stamps, meanings):
        save(writer, found)


def then_read(store: Store, read: Callable[[Store, Selection], T], selection: Selection) -> T:
    """For an answer that sets actions against totals. Kept apart, the pass could lag behind the totals."""
    return _then_read(store, read, selection, load_settings(store.path).actions)


@remembered
def _then_read(
    store: Store, read: Callable[[Store, Selection], T], selection: Selection, meanings: Meanings
) -> T:
    _derive(store, selection, meanings)
    return read(store, selection)


def _findings(store: Store, stamps: Mapping[str, str], meanings: Meanings) -> Iterator[Findings]:
    loads = list(transcripts.in_loads(store, stamps))
    workers = processes() if cores() > 1 and len(loads) >= PARALLEL_FROM_LOADS else None
    work: InOrder[Findings] = InOrder(workers, ahead=loads_at_once())
    try:
        for ids in loads:
            own = {id_: stamps[id_] for id_ in ids}
            yield from work.submit(findings, transcripts.fetch(store, ids), meanings, own)
        yield from work.drain()
    except BrokenExecutor as error:
        raise WorkspaceError(
            "A process that read what the agents did died, perhaps for lack of memory. Try again for the rest."
        ) from error
    finally:
        work.cancel()


def select(store: Store, run: str | None, where: Where) -> Selection:
    """The selection that a user asks for, with the changed files worked out if it goes by them."""
    selection = selections.select(store, run, where)
    if any(condition.field == "file" for condition in selection.where):
        derive(store)
    return selection


def derive_for(store: Store, query: str) -> None:
    """Before a user's own SQL, if it names anything that the pass fills."""
    if _DERIVED.search(query):
        derive(store)

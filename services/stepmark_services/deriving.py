"""Working out what coding agents did, which waits until something needs it so that ingest stays fast."""

import re

from stepmark_core.actions.meanings import Meanings
from stepmark_core.actions.work import Work
from stepmark_core.model.selection import EVERYTHING, Selection, Where
from stepmark_core.settings import load_settings
from stepmark_core.store import Store, remembered
from stepmark_core.store.queries import actions, received, selections, transcripts
from stepmark_core.store.tables.actions import TABLES, save_work

_DERIVED = re.compile(rf"\b({'|'.join(TABLES)}|error_fate)\b", re.IGNORECASE)


def derive(store: Store, selection: Selection = EVERYTHING) -> None:
    """Bring what is stored about actions up to date. With nothing new, it writes nothing."""
    _derive(store, selection, load_settings(store.path).actions)


@remembered
def _derive(store: Store, selection: Selection, meanings: Meanings) -> None:
    """What a received trace did is a part of its arrival, so a page that lags does not have to work it out."""
    stamps = actions.outdated(store, selection, meanings)
    writer = store.for_arrivals() if stamps and stamps.keys() <= received.transcript_ids(store) else store
    for ids in transcripts.in_loads(store, stamps):
        save_work(writer, [Work(one, meanings) for one in transcripts.load(store, ids)], stamps)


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

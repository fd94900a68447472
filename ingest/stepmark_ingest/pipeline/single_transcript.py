"""Storing one transcript that a program hands over."""

import time
import uuid
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from stepmark_core import prices
from stepmark_core.errors import InputError, UsageError
from stepmark_core.model.transcript import Transcript
from stepmark_core.store import Store
from stepmark_core.store.engine.transcript_rows import pack
from stepmark_core.store.queries import transcripts
from stepmark_core.store.tables import feedback
from stepmark_core.text import excerpt
from stepmark_ingest import formats, values
from stepmark_ingest.files.python_values import RUN, plain
from stepmark_ingest.identity.placing import Reading
from stepmark_ingest.identity.saving import Saver
from stepmark_ingest.messages.message_lists import read_envelope
from stepmark_ingest.values import Json

SOURCE = "log"

_WANTED = {
    "score": ("a number, True or False", values.score),
    "trial": ("a whole number", values.count),
    "metadata": ("a dict", lambda value: value if isinstance(value, dict) else None),
    "run": ("a name", lambda value: str(value).strip() or None),
}


def log(
    store: Store, messages: Any, facts: Json, own_prices: Mapping[str, prices.Price]
) -> tuple[str, list[str]]:
    """`facts` are the native format's fields. Returns the transcript's id, and warnings."""
    record = {name: value for name, value in plain(facts).items() if value is not None}
    # In a file an odd field costs only a warning, but a caller can put it right.
    for name, (kind, read) in _WANTED.items():
        if name in record and read(record[name]) is None:
            raise UsageError(f"`{name}` must be {kind}, not {excerpt(repr(record[name]), 60)}.")
    if not (isinstance(listed := plain(messages), list) and listed):
        raise InputError(
            f"`messages` must be a list of one or more messages, not {excerpt(repr(messages), 60)}."
        )
    try:
        found = read_envelope(record | {"messages": listed})
    except InputError as error:
        raise InputError(f"The transcript cannot be read: {error}") from error
    warnings = [*dict.fromkeys(f"A {unread.what} was not understood." for unread in found.unread)]
    if warnings and all(step.is_empty() for step in found.steps):
        raise InputError(f"Every step would be empty. {warnings[0]}")
    # Two trials can be alike in every word, so only an id or a task's trial makes a call repeat another.
    is_named = "id" in record or {"task", "trial"} <= record.keys()
    transcript = replace(
        prices.priced(found, own_prices),
        run=found.run or RUN,
        source_id=values.text(record.get("id")),
        source=SOURCE if is_named else f"{SOURCE}.{time.time_ns()}.{uuid.uuid4().hex[:8]}",
        format="native",
        reader_version=formats.version("native"),
    )
    saver, reading = Saver(store), Reading()
    with store.transaction():
        if is_named and (earlier := _earlier(store, transcript)):
            transcript = _continuing(transcript, earlier)
            # New metadata alone would not count as a change.
            reading.replaces = frozenset([earlier.transcript_id] if transcript.continues(earlier) else [])
        (saved,) = saver.save(pack([transcript]), [reading])
        feedback.restore(store, ((saved.transcript_id, one) for one in transcript.feedback))
    return saved.transcript_id, warnings + saver.warnings


def _earlier(store: Store, new: Transcript) -> Transcript | None:
    """The logged transcript that a call names. With its id, the task and the trial need not be given again."""
    named = transcripts.load(store, transcripts.logged(store, new, source=SOURCE))
    fitting = [one for one in named if new.run in (RUN, one.run)]
    if alike := [one for one in fitting if (one.task, one.trial) == (new.task, new.trial)]:
        return next(filter(new.continues, alike), alike[0])
    if len(fitting) > 1:
        raise UsageError(
            f"{len(fitting)} transcripts have the id {new.source_id!r}. Give the `task` and the `trial` too."
        )
    return next(iter(fitting), None)


def _continuing(new: Transcript, earlier: Transcript) -> Transcript:
    """With the earlier one's names, and what was said of it and is not said again."""
    names = {name: getattr(earlier, name) for name in ("run", "source", "source_id", "task", "trial")}
    return replace(
        new, **names, tools=new.tools or earlier.tools, reference=new.reference or earlier.reference
    )

"""Taking end users' feedback, from a program or from the body of a request."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace

from stepmark_core.errors import InputError
from stepmark_core.model.feedback import Feedback, Rating, as_stored
from stepmark_core.store import Store
from stepmark_core.store.queries.feedback import named_by
from stepmark_core.store.tables import feedback
from stepmark_core.text import excerpt


class _Sent(Struct, forbid_unknown_fields=True):
    id: str
    name: str
    value: Rating
    comment: str | None = None


def read(sent: Any) -> list[Feedback]:
    """One object, or a list of them. If one is wrong, none is taken."""
    try:
        each = (
            msgspec.convert(sent, list[_Sent]) if isinstance(sent, list) else [msgspec.convert(sent, _Sent)]
        )
    except msgspec.ValidationError as error:
        raise InputError(
            f"{excerpt(str(error))}. Feedback has an `id` (a transcript's, or a trace's in hex), a `name`, "
            "a `value` (a number, true or false, or a word), and perhaps a `comment`."
        ) from error
    return [Feedback.of(*astuple(one)) for one in each]


def add(store: Store, given: Sequence[Feedback]) -> None:
    """A source id is settled now if it can be, since more transcripts may take the same one later."""
    with store.transaction():
        known = named_by(store, {one.id for one in given})
        feedback.save(store, [replace(one, id=_settled(one.id, known)) for one in given])


def _settled(id: str, known: Mapping[str, list[str]]) -> str:
    first, *others = known.get(id, [as_stored(id)])
    if others:
        raise InputError(
            f"{len(others) + 1:,} transcripts have the id {excerpt(id, 80)!r}. Give the transcript_id of one."
        )
    return first

"""The two requests that group failures into causes, or findings into groups, and reading their replies."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct, defstruct

from stepmark_core.model.criterion import Criterion
from stepmark_core.model.diagnosis import Cause, Diagnosis
from stepmark_core.model.verdict import Unscored
from stepmark_core.store.queries.results import UNEXPLAINED, UNGROUPED
from stepmark_core.text import excerpt
from stepmark_graders.diagnosing.prompts import naming
from stepmark_graders.prompting.prompt import Prompt, text_of
from stepmark_graders.prompting.reply import misfit, read_json, schema_of
from stepmark_graders.prompting.view import element

MOST_CAUSES = 10
NOTE_CHARS = 600
NO_CAUSES = Unscored("malformed_reply", "The model proposed no cause.")
_TEXTS = {
    name: text_of(name)
    for name in ("proposing", "proposing_verified", "sorting", "grouping", "grouping_sorted")
}


class _Proposed(Struct):
    name: str
    description: str


class GroupPrompts:
    def __init__(self, criterion: Criterion) -> None:
        self._criterion = criterion
        self.item, self.group = ("finding", "group") if criterion.ask else ("failure", "cause")
        self._proposal: Any = defstruct(
            "Proposal", [("all", list[_Proposed])], rename={"all": f"{self.group}s"}
        )
        entry: Any = defstruct(
            "Entry", [("item", int), ("group", int | None)], rename={"item": self.item, "group": self.group}
        )
        self._sorting: Any = defstruct("Sorting", [("all", list[entry])], rename={"all": f"{self.item}s"})

    def proposing(
        self, items: Sequence[Diagnosis], notes: Sequence[str], known: Sequence[Cause], *, is_verified: bool
    ) -> Prompt:
        texts = ["grouping" if self._criterion.ask else "proposing", *["proposing_verified"] * is_verified]
        said = (element("reviewer_note", excerpt(note, NOTE_CHARS)) for note in notes)
        return Prompt(
            "\n".join(_TEXTS[name] for name in texts),
            ("\n".join([*self._listed(known, items), *said]),),
            f"{self._subject()}Propose the {self.group}s.",
            schema_of(self._proposal),
        )

    def read_proposed(self, text: str, *, may_be_none: bool) -> list[Cause] | Unscored:
        try:
            proposed = msgspec.convert(read_json(text), self._proposal).all
        except ValueError as error:
            return misfit(error)
        causes = [
            Cause(excerpt(one.name, 100), excerpt(one.description, NOTE_CHARS))
            for one in proposed
            if one.name.strip().casefold() not in ("", UNEXPLAINED.casefold(), UNGROUPED.casefold())
        ]
        return causes[:MOST_CAUSES] if causes or may_be_none else NO_CAUSES

    def sorting(self, items: Sequence[Diagnosis], causes: Sequence[Cause]) -> Prompt:
        return Prompt(
            _TEXTS["grouping_sorted" if self._criterion.ask else "sorting"],
            ("\n".join(self._listed(causes, items)),),
            f"{self._subject()}Sort the {self.item}s.",
            schema_of(self._sorting),
        )

    def read_sorted(self, text: str, count: int, causes: Sequence[Cause]) -> list[str | None] | Unscored:
        """A reply that skips an item or names no listed cause has lost its place, so none of it is used."""
        try:
            entries = sorted(
                msgspec.convert(read_json(text), self._sorting).all, key=lambda entry: entry.item
            )
            if [entry.item for entry in entries] != list(range(1, count + 1)):
                raise ValueError(f"it does not sort each {self.item} once")
            if any(entry.group is not None and not 1 <= entry.group <= len(causes) for entry in entries):
                raise ValueError(f"it names a {self.group} that is not on the list")
        except ValueError as error:
            return misfit(error)
        return [causes[entry.group - 1].cause if entry.group else None for entry in entries]

    def _subject(self) -> str:
        if self._criterion.ask:
            return f"{element('question', self._criterion.question)}\n\n"
        alone = "These runs failed that criterion. A cause is a way of failing it, whether or not the task succeeded. "
        return naming(self._criterion, alone)

    def _listed(self, causes: Sequence[Cause], items: Sequence[Diagnosis]) -> list[str]:
        return [
            *(element(self.group, f"{c.cause}: {c.description}", n=str(n)) for n, c in enumerate(causes, 1)),
            *(
                element(self.item, excerpt(one.note, NOTE_CHARS), n=str(n), blame=one.blame)
                for n, one in enumerate(items, 1)
            ),
        ]

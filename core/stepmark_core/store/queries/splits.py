"""Transcripts in parts: by a column, their metadata, feedback, their cause of failure or a question's groups."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from msgspec import Struct

from stepmark_core.errors import UsageError
from stepmark_core.model.basis import Basis
from stepmark_core.model.bins import Bin, binned
from stepmark_core.model.criterion import FOUND
from stepmark_core.model.selection import EVERYTHING, FEEDBACK, NOT_RECORDED, Condition, Selection, is_result
from stepmark_core.remedies import remedy
from stepmark_core.store import Store
from stepmark_core.store.engine.remembering import remembered
from stepmark_core.store.queries import bases, questions, selections
from stepmark_core.store.queries.outcomes import diagnosed, outcomes
from stepmark_core.store.queries.results import UNEXPLAINED, UNGROUPED, ratings
from stepmark_core.store.queries.selections import selected
from stepmark_core.store.queries.terms import literal, natural

CAUSE = "cause"
NO_FAILURE = "No known failure"
NOT_FOUND = FOUND["pass"].capitalize()


class Split(Struct, frozen=True):
    """A transcript whose field is a list is in the part of each item."""

    field: str
    bins: tuple[Bin, ...] = ()

    def conditions(self, part: str | None) -> list[Condition]:
        """Those that select one part."""
        ranges = (one.conditions(self.field) for one in self.bins if one.label == part)
        return [
            one for one in next(ranges, [Condition(self.field, "=", part or NOT_RECORDED)]) if one.is_writable
        ]


class ByCause(Struct, frozen=True):
    basis: Basis
    field: ClassVar[str] = CAUSE


class ByAnswer(Split, frozen=True, kw_only=True):
    """By the groups of a question's findings. What has no answer is in the part that is not recorded."""

    basis: Basis

    def conditions(self, part: str | None) -> list[Condition]:
        field, by = f"verdict.{self.basis.criterion}", f" by {self.basis.grader}" if self.basis.grader else ""
        if part is None:
            return [Condition(field, "!=", verdict + by) for verdict in FOUND]
        if part == NOT_FOUND:
            return [Condition(field, "=", f"pass{by}")]
        return [Condition(field, "=", f"fail{by}"), Condition(self.field, "=", part)]


Grouping = Literal["run", "model", "task"] | Split | ByCause


@remembered
def grouping(store: Store, field: str, selection: Selection, basis: Basis | None = None) -> Grouping:
    """How to split by what a user named. A field that the workspace lacks is an error."""
    if field == CAUSE:
        return ByCause(basis or bases.choose(store, selection))
    if (question := field.removeprefix(f"{CAUSE}.")) != field and question in questions.asked(store):
        return ByAnswer(field, basis=Basis("grader", question, questions.reader(store, question)))
    plain: tuple[Grouping, ...] = ("run", "model", "task")
    if field in plain:
        return plain[plain.index(field)]
    if field.startswith(FEEDBACK) and f"metadata.{field}" not in selections.fields(store):
        return by_field(store, field, selection)
    if is_result(field):
        if f"metadata.{field}" not in selections.fields(store):
            where = remedy(command="--where", page="“Where”")
            raise UsageError(f"{field} can be selected by, as in {where}, but not split by.")
        field = f"metadata.{field}"
    return by_field(store, field, selection)


@remembered
def by_field(store: Store, field: str, selection: Selection) -> Split:
    selections.check(store, Condition(field, "=", ""))
    return Split(field, tuple(dict.fromkeys(binned(sizes(store, Split(field), selection)).values())))


def sizes(store: Store, by: Split, selection: Selection) -> dict[str, int]:
    """How many transcripts each part has, in the parts' order. Those that lack the field are left out."""
    return store.mapping(
        f"""
        SELECT part, count(*) FROM {parted(by)}
        WHERE parent_id IS NULL AND part IS NOT NULL AND {selected(selection, running=True)}
        GROUP BY part ORDER BY {order(by)}
        """
    )


def parted(by: Grouping) -> str:
    """The rows of `transcripts`, each with its `part`, which is null where the field is not recorded."""
    if isinstance(by, ByCause | ByAnswer):
        part = (
            f"CASE failed WHEN true THEN coalesce(cause, '{UNGROUPED}') WHEN false THEN '{NOT_FOUND}' END"
            if isinstance(by, ByAnswer)
            else f"CASE WHEN failed THEN coalesce(cause, '{UNEXPLAINED}') ELSE '{NO_FAILURE}' END"
        )
        failures = f"SELECT transcript_id, failed FROM ({outcomes(EVERYTHING.with_retried, by.basis)})"
        return f"""(
        SELECT transcripts.*, {part} AS part FROM transcripts LEFT JOIN ({failures}) USING (transcript_id)
        LEFT JOIN {diagnosed(by.basis)} USING (transcript_id)
        )"""
    if not isinstance(by, Split):
        return f"(SELECT *, {by} AS part FROM transcripts)"
    rows, values = "transcripts", selections.values(by.field)
    if by.field.startswith(FEEDBACK):
        rated = (
            f"SELECT transcript_id AS root_id, list(value) AS rated FROM ({ratings(by.field)}) GROUP BY ALL"
        )
        rows, values = f"transcripts LEFT JOIN ({rated}) USING (root_id)", "rated"
    parts = f"list_distinct([{_label(by.bins)} FOR value IN {values} IF value <> ''])"
    return f"""(
    SELECT *, unnest(CASE WHEN len(parts) > 0 THEN parts ELSE [NULL] END) AS part
    FROM (SELECT transcripts.*, {parts} AS parts FROM {rows})
    )"""


def order(by: Grouping) -> str:
    """A sort key for `part`, in a query that groups by it."""
    if isinstance(by, ByCause):
        return f"part = '{NO_FAILURE}', part = '{UNEXPLAINED}', count(*) DESC, part"
    if isinstance(by, ByAnswer):
        return f"part = '{NOT_FOUND}', part = '{UNGROUPED}', count(*) DESC, part"
    labels = ", ".join(literal(one.label) for one in by.bins) if isinstance(by, Split) else ""
    return f"list_position([{labels}]::TEXT[], part), try_cast(part AS DOUBLE), {natural('part')}"


def _label(bins: Sequence[Bin]) -> str:
    if not bins:
        return "value"
    quantity = selections.as_quantity("value", "day" if bins[0].is_dates else "number")
    cases = (
        f"WHEN {' AND '.join(f'{quantity} {end.operator} {literal(end.value)}' for end in one.conditions(''))} "
        f"THEN {literal(one.label)}"
        for one in bins
    )
    return f"CASE {' '.join(cases)} ELSE value END"

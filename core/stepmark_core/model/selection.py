"""Which transcripts a command or a page is about."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from stepmark_core.errors import UsageError
from stepmark_core.remedies import remedy
from stepmark_core.text import digest, excerpt, well_formed

NOT_RECORDED = "not recorded"
"""As a condition's value it finds the transcripts that have none, as an empty value does."""
MAX_CONDITIONS = 100
AND = "and "

Where = str | Iterable[str] | Mapping[str, object] | None
"""`"tier=gold"`, several such conditions, or `{"tier": "gold"}`."""

COLUMN_FIELDS = ("run", "model", "task", "score", "format", "time")
AMOUNTS = {
    "steps": "steps",
    "tool_errors": "errors",
    "tokens": "tokens",
    "cost": "US dollars",
    "runtime": "seconds",
}
"""The results that are numbers, with their units."""
RESULTS = ("passed", "cause", "tag", "tool", "file", "text", "ended", "labelled", "audited", *AMOUNTS)
CALL_KINDS = (
    *("failed", "error", "marked", "inferred", "excused"),
    *("recovered", "unrecovered", "claimed_success", "repeats", "unanswered"),
)
"""`tool.failed=pay` finds the transcripts in which a call to `pay` failed."""
BY_CRITERION = ("verdict.", "label.", "cause.")
FEEDBACK, ANY_FEEDBACK = "feedback.", "*"

_AGO = re.compile(r"-(\d+(?:\.\d+)?)([mhdw])")
_START = re.compile(r"time>=?\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_CONDITION = re.compile(r"\s*([^=!<>]+?)\s*(!=|<=|>=|==|=|<|>)(?![=<>])\s*(.*?)\s*", re.DOTALL)
_QUOTED = re.compile(r"""(["'])(.*)\1""", re.DOTALL)


def is_result(field: str) -> bool:
    """Whether a field is about what the agent did or how that was judged, which was not known before it ran."""
    kind, _, rest = field.partition(".")
    return (
        field in RESULTS
        or field.startswith((*BY_CRITERION, FEEDBACK))
        or (kind == "tool" and rest in CALL_KINDS)
    )


def is_taken(name: str) -> bool:
    """Whether a field of the metadata that has this name must be written with `metadata.` before it."""
    return name in COLUMN_FIELDS or is_result(name) or name.startswith(AND)


class Condition(Struct, frozen=True):
    field: str
    operator: str
    value: str
    is_also: bool = False
    """Written `and tool=pay`, it is no alternative to the `=` conditions before it on its field."""

    @classmethod
    def parse(cls, text: str) -> "Condition":
        if not (match := _CONDITION.fullmatch(well_formed(text))) or "\0" in text:
            raise UsageError(
                f"{excerpt(text, 80)!r} is not a condition. Write FIELD=VALUE, or use !=, <, >, <= or >=. "
                + remedy(
                    command="In a shell, put it in quotes: --where 'score<1'.", page="Remove it from “Where”."
                )
            )
        quoted = _QUOTED.fullmatch(match[3])
        field, operator = match[1].removeprefix(AND).lstrip(), match[2].replace("==", "=")
        return cls(field, operator, quoted[2] if quoted else match[3], field != match[1] and operator == "=")

    def __str__(self) -> str:
        is_plain = self.value == self.value.strip() and not self.value.startswith(tuple("\"'=<>"))
        value = self.value if is_plain else f'"{self.value}"'
        return (AND if self.is_also else "") + self.field + self.operator + value

    def fixed(self, now: datetime) -> "Condition":
        """`time>-24h` as a moment, so that it means the same wherever it is stored or remembered."""
        if self.field != "time" or self.operator in ("=", "!=") or not (ago := _AGO.fullmatch(self.value)):
            return self
        try:
            moment = now - timedelta(**{_UNITS[ago[2]]: float(ago[1])})
        except OverflowError:
            raise UsageError(f"{excerpt(str(self), 80)}: that is too long ago.") from None
        return Condition("time", self.operator, moment.isoformat(timespec="seconds").replace("+00:00", "Z"))

    @property
    def subject(self) -> str:
        """Its field, without a `metadata.` that it does not need."""
        name = self.field.removeprefix("metadata.")
        return self.field if is_taken(name) else name

    @property
    def is_start(self) -> bool:
        """Whether it is what `fixed` makes of one such as `time>-24h`. Two of one length are in order as texts."""
        return bool(_START.fullmatch(str(self)))

    @property
    def is_writable(self) -> bool:
        """Whether its text reads back as itself. It does not if the field's name has an operator in it."""
        with suppress(UsageError):
            return self.parse(str(self)) == self
        return False

    @property
    def is_blank(self) -> bool:
        return not self.value or (self.value == NOT_RECORDED and self.field != "text")

    @property
    def quantity(self) -> float | date | None:
        """The value as a number, a day or a moment, if it is one. A moment with no time zone is in UTC."""
        with suppress(ValueError):
            return number if math.isfinite(number := float(self.value)) else None
        with suppress(ValueError):
            return date.fromisoformat(self.value)
        with suppress(ValueError):
            moment = datetime.fromisoformat(self.value)
            return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
        return None


class Selection(Struct, frozen=True):
    """A transcript must meet every condition, except that several `=` on one field are alternatives."""

    run: str | None = None
    where: tuple[Condition, ...] = ()
    is_extracted: bool = False
    """The workspace holds only the transcripts that fit, as a report's data does, and not their metadata."""
    pinned: tuple[str, ...] | None = None
    """The transcripts that fitted when some work began, if the work itself changes which ones fit."""
    has_retried: bool = False
    """Whether all runs include the trials that Harbor deleted and tried again. In a figure they do not."""

    @classmethod
    def of(cls, run: str | None, where: Where) -> "Selection":
        given = [where] if isinstance(where, str) else () if where is None else where
        conditions = (
            _equalities(given) if isinstance(given, Mapping) else map(Condition.parse, map(str, given))
        )
        now = datetime.now(UTC)
        if len(distinct := list(dict.fromkeys(one.fixed(now) for one in conditions))) > MAX_CONDITIONS:
            raise UsageError(f"A selection takes at most {MAX_CONDITIONS} conditions.")
        named = [one for one in distinct if (one.field, one.operator) == ("run", "=")]
        if run is None and len(named) == 1:
            return cls(named[0].value, tuple(one for one in distinct if one not in named))
        return cls(run, tuple(distinct))

    def __str__(self) -> str:
        return (self.run or "all runs") + (f" where {', '.join(self.conditions)}" if self.where else "")

    @property
    def with_retried(self) -> "Selection":
        """For what must lose nothing: exports, people's labels and notes, and the verdicts that those test."""
        return replace(self, has_retried=True)

    @property
    def names_runs(self) -> bool:
        return self.run is not None or any((one.field, one.operator) == ("run", "=") for one in self.where)

    @property
    def conditions(self) -> list[str]:
        return list(map(str, self.where))

    def clauses(self) -> list[list[Condition]]:
        """A transcript must meet one condition of each."""
        clauses: list[list[Condition]] = []
        latest: dict[str, list[Condition]] = {}
        for one in self.where:
            if one.operator != "=":
                clauses.append([one])
            elif one.is_also or one.subject not in latest:
                latest[one.subject] = [one]
                clauses.append(latest[one.subject])
            else:
                latest[one.subject].append(one)
        return clauses

    @property
    def on_results(self) -> list[Condition]:
        """An extract's conditions are from a report, which takes none on results. So they name its metadata."""
        return [] if self.is_extracted else [one for one in self.where if is_result(one.field)]

    def refuse_results(self, work: str) -> None:
        """Choosing one run's failures flatters the other, and choosing a grader's fails hides what it missed."""
        if found := self.on_results:
            raise UsageError(
                f"{', '.join(map(str, found))} picks transcripts by how they turned out, which would skew {work}. "
                "Select by run, model, task, time or metadata instead."
            )

    def caveats(self) -> list[str]:
        """What must be said beside a pass rate of these transcripts."""
        found = [one for one in self.where if one.field == "score" or one in self.on_results]
        said = f"{', '.join(map(str, found))} picks transcripts by how they turned out"
        return [f"{said}, so a rate here is no measure of the agent."] if found else []

    def narrowed(self, field: str, value: str) -> "Selection":
        """The part of it with one value of one field."""
        return self.with_part([Condition(field, "=", value)])

    def with_part(self, conditions: Iterable[Condition]) -> "Selection":
        """The part of it that fits these too. Among themselves, several `=` on one field are alternatives."""
        where = list(self.where)
        for first, *others in Selection(where=tuple(conditions)).clauses():
            rivals = [
                one for one in where if first.operator == one.operator == "=" and one.subject == first.subject
            ]
            if not any(one.is_also for one in rivals) and {first, *others} <= set(rivals):
                where = [one for one in where if one not in rivals]
            elif rivals:
                first = replace(first, is_also=True)
            where += [first, *others]
        return Selection(self.run, tuple(dict.fromkeys(where)))


EVERYTHING = Selection()


def _equalities(fields: Mapping[str, object], prefix: str = "") -> Iterator[Condition]:
    for field, value in fields.items():
        if isinstance(value, Mapping):
            yield from _equalities(value, f"{prefix}{field}.")
            continue
        values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        if not values:
            raise UsageError(
                f"{prefix}{field} is given no value to match. None matches what is not recorded."
            )
        for one in values:
            text = "" if one is None else str(one)
            is_truth = text in ("True", "False") and not isinstance(one, str)
            yield Condition(f"{prefix}{field}", "=", text.lower() if is_truth else text)


def shuffled(ids: Iterable[str], seed: int) -> list[str]:
    """The order in which samples are drawn. By a hash, so it is the same on any machine and in any Python."""
    if not 0 <= seed < 2**63:
        raise UsageError("A seed is a whole number, 0 or more.")
    return sorted(ids, key=lambda id_: digest(seed, id_))

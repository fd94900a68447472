"""Which transcripts a command or a page is about."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime

from msgspec import Struct

from stepmark_core.errors import UsageError
from stepmark_core.text import digest, excerpt, well_formed

NOT_RECORDED = "not recorded"
"""As a condition's value it finds the transcripts that have none, as an empty value does."""
MAX_CONDITIONS = 100

Where = str | Iterable[str] | Mapping[str, object] | None
"""`"tier=gold"`, several such conditions, or `{"tier": "gold"}`."""

_CONDITION = re.compile(r"\s*([^=!<>]+?)\s*(!=|<=|>=|==|=|<|>)(?![=<>])\s*(.*?)\s*", re.DOTALL)
_QUOTED = re.compile(r"""(["'])(.*)\1""", re.DOTALL)


class Condition(Struct, frozen=True):
    field: str
    operator: str
    value: str

    @classmethod
    def parse(cls, text: str) -> "Condition":
        if not (match := _CONDITION.fullmatch(well_formed(text))) or "\0" in text:
            raise UsageError(
                f"{excerpt(text, 80)!r} is not a condition. Write FIELD=VALUE, or use !=, <, >, <= or >=. "
                "In a shell, put it in quotes: --where 'score<1'."
            )
        quoted = _QUOTED.fullmatch(match[3])
        return cls(match[1], match[2].replace("==", "="), quoted[2] if quoted else match[3])

    def __str__(self) -> str:
        is_plain = self.value == self.value.strip() and not self.value.startswith(tuple("\"'=<>"))
        return self.field + self.operator + (self.value if is_plain else f'"{self.value}"')

    @property
    def is_writable(self) -> bool:
        """Whether its text reads back as itself. It does not if the field's name has an operator in it."""
        with suppress(UsageError):
            return self.parse(str(self)) == self
        return False

    @property
    def is_blank(self) -> bool:
        return self.value in ("", NOT_RECORDED)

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

    @classmethod
    def of(cls, run: str | None, where: Where) -> "Selection":
        given = [where] if isinstance(where, str) else () if where is None else where
        conditions = (
            _equalities(given) if isinstance(given, Mapping) else map(Condition.parse, map(str, given))
        )
        if len(distinct := list(dict.fromkeys(conditions))) > MAX_CONDITIONS:
            raise UsageError(f"A selection takes at most {MAX_CONDITIONS} conditions.")
        named = [one for one in distinct if (one.field, one.operator) == ("run", "=")]
        if run is None and len(named) == 1:
            return cls(named[0].value, tuple(one for one in distinct if one not in named))
        return cls(run, tuple(distinct))

    def __str__(self) -> str:
        return (self.run or "all runs") + (f" where {', '.join(self.conditions)}" if self.where else "")

    @property
    def conditions(self) -> list[str]:
        return list(map(str, self.where))

    def narrowed(self, field: str, value: str) -> "Selection":
        """The part of it with one value of one field."""
        return self.with_part([Condition(field, "=", value)])

    def with_part(self, conditions: Iterable[Condition]) -> "Selection":
        """The part of it that fits these too. An `=` takes the place of those that would be its alternatives."""
        added = tuple(conditions)
        replaced = {(one.field, "=") for one in added if one.operator == "="}
        others = (one for one in self.where if (one.field, one.operator) not in replaced)
        return Selection(self.run, (*others, *added))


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

"""Putting a field's numbers or dates in ranges that a person would have chosen."""

import math
import re
from bisect import bisect_right
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from typing import Literal

import numpy as np
from msgspec import Struct

from stepmark_core.model.selection import Condition

FEW_NUMBERS = 10
"""A field with no more numbers than this keeps each as a value of its own."""
MOSTLY = 0.8
"""The share of the distinct values that must be numbers, or dates. The others, such as "n/a", stay as they are."""

Period = Literal["day", "week", "month", "year"]
_LONGEST: dict[Period, int] = {"day": 14, "week": 7 * 16, "month": 730}
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class Bin(Struct, frozen=True):
    label: str
    low: str | None
    high: str | None
    """It holds what is at least `low` and less than `high`."""
    is_dates: bool = False

    def conditions(self, field: str) -> list[Condition]:
        ends = ((">=", self.low), ("<", self.high))
        return [Condition(field, operator, end) for operator, end in ends if end is not None]


def binned(counts: Mapping[str, int]) -> dict[str, Bin]:
    """The bin of each value that has one, lowest first. `counts` says how often each value occurs."""
    numbers = {text: number for text in counts if (number := number_in(text)) is not None}
    if len(set(numbers.values())) > FEW_NUMBERS and len(numbers) >= MOSTLY * len(counts):
        edges = _edges(np.repeat(list(numbers.values()), [counts[text] for text in numbers]))
        ends = [None, *(repr(edge).removesuffix(".0") for edge in edges), None]
        bins = [_between(ends[at], ends[at + 1]) for at in range(len(edges) + 1)]
        return {
            text: bins[bisect_right(edges, numbers[text])]
            for text in sorted(numbers, key=numbers.__getitem__)
        }
    days = {text: day for text in counts if (day := _day_in(text))}
    if not days or len(days) < MOSTLY * len(counts):
        return {}
    span = (max(days.values()) - min(days.values())).days
    period: Period = next((name for name, longest in _LONGEST.items() if span < longest), "year")
    around = {day: period_of(day, period) for day in set(days.values())}
    return {text: around[days[text]] for text in sorted(days, key=days.__getitem__)}


def period_of(day: date, period: Period) -> Bin:
    """A week starts on Monday."""
    start, days, label = {
        "day": (day, 1, "{}"),
        "week": (day - timedelta(day.weekday()), 7, "week of {}"),
        "month": (day.replace(day=1), 31, "{:%Y-%m}"),
        "year": (day.replace(month=1, day=1), 366, "{:%Y}"),
    }[period]
    # 9999-12-31 is a common way to write "never".
    end = start + timedelta(days) if (date.max - start).days >= days else None
    if end and period in ("month", "year"):
        end = end.replace(day=1)
    return Bin(label.format(start), str(start), str(end) if end else None, is_dates=True)


def number_in(text: str) -> float | None:
    try:
        return number if math.isfinite(number := float(text)) else None
    except ValueError:
        return None


def _day_in(text: str) -> date | None:
    moment = _DATE.match(text) and Condition("", "=", text).quantity
    if isinstance(moment, datetime):
        return moment.astimezone(UTC).date() if 1 < moment.year < 9999 else moment.date()
    return moment if isinstance(moment, date) else None


def _edges(numbers: np.ndarray) -> list[float]:
    """The roundest number near each quartile. Where most numbers are the lowest, the others are split alone."""
    least = numbers.min()
    if (numbers == least).mean() > 0.5:
        numbers = numbers[numbers > least]
    near = np.quantile(numbers, [[0.2, 0.3], [0.45, 0.55], [0.7, 0.8]], method="nearest")
    return sorted({edge for low, high in near.tolist() if (edge := _roundest(low, high)) > least})


def _roundest(low: float, high: float) -> float:
    middle = low / 2 + high / 2
    if low <= 0 <= high:
        return 0.0
    return next(
        (one for digits in range(1, 17) if low <= (one := float(f"{middle:.{digits}g}")) <= high), middle
    )


def _between(low: str | None, high: str | None) -> Bin:
    label = f"under {high}" if low is None else f"{low} or more" if high is None else f"{low} to under {high}"
    return Bin(label, low, high)

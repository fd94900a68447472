"""The Overview split by run, model, task, cause or any other field."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import streamlit as st
from msgspec.structs import replace

from stepmark_analysis import rates
from stepmark_core.figure_tables import percent
from stepmark_core.model.basis import Basis
from stepmark_core.model.selection import NOT_RECORDED, Selection
from stepmark_core.store import Store
from stepmark_core.store.queries import summaries
from stepmark_core.store.queries.splits import NO_FAILURE, ByAnswer, ByCause, Grouping, Split
from stepmark_dashboard.pages.overview.headline import Subject, name_of
from stepmark_dashboard.pages.transcripts.filters import ONLY
from stepmark_dashboard.widgets import charts, display, navigation, seen

TABLED = 100
RECORDED = "Recorded score"
_ONLY = {RECORDED: [ONLY["Recorded pass"]], "Tool errors": [ONLY["Tool errors"]]}
_SORTS = {
    "Tool calls": "Most tool calls",
    "Tool errors": "Most tool errors",
    "Tokens in": "Most tokens in",
    "Tokens out": "Most tokens out",
    "Cost": "Highest cost",
    "Median runtime": "Longest runtime",
}
_UNKNOWN = {
    "Tool errors": "tool_errors_unknown",
    "Tokens in": "input_tokens_unknown",
    "Tokens out": "output_tokens_unknown",
    "Cost": "cost_unknown",
    "Median runtime": "runtime_unknown",
}


def partly_recorded(totals: Mapping[Any, Any]) -> dict[str, int]:
    """The figures that leave some transcripts out, each with how many it comes from."""
    return {
        name: totals["transcripts"] - totals[unknown] for name, unknown in _UNKNOWN.items() if totals[unknown]
    }


def behind(selection: Selection, figure: str) -> dict[str, object]:
    """The query that lists the transcripts behind a figure."""
    return navigation.within(selection, *_ONLY.get(figure, ())) | {"sort": _SORTS.get(figure)}


class Groups:
    """Where there are too many to show, it is the latest runs that are kept, and the first models or tasks."""

    def __init__(self, store: Store, selection: Selection, by: Grouping, bases: Sequence[Basis]) -> None:
        every = summaries.grouped(store, by, selection)
        self._selection, self._field = selection, by if isinstance(by, str) else by.field
        self._by, self._count, self._which = by, len(every), "latest" if by == "run" else "first"
        self._totals = every.iloc[self._kept(TABLED)].reset_index(drop=True)
        self._tabled = [None if pd.isna(group) else str(group) for group in self._totals["part"]]
        self._rates = [
            (rates.rate(store, selection, one), rates.split(store, selection, one, by, self._tabled))
            for one in bases
        ]

    def draw(self, store: Store, subject: Subject) -> None:
        noun = "value" if isinstance(self._by, Split) else self._field
        missing = "Not read, or unknown" if isinstance(self._by, ByAnswer) else NOT_RECORDED
        totals, names = self._totals, [group or missing for group in self._tabled]
        # A cause holds only failures, so its pass rate would say nothing.
        series = {
            name_of(whole.basis): [one.pass_rate for one in own]
            for whole, own in self._rates
            if not isinstance(self._by, ByCause)
        }
        whole, lead = self._rates[0]
        has_gaps = 0 < whole.no_result < whole.attempts

        def open_group(row: int, figure: str = "") -> None:
            if isinstance(self._by, ByCause):
                cause = None if names[row] == NO_FAILURE else names[row]
                about = {"criterion": self._by.basis.criterion, "basis": self._by.basis}
                navigation.go("causes", run=self._selection.run, **about, cause=cause)
            if isinstance(self._by, Split):
                part = self._selection.with_part(self._by.conditions(self._tabled[row]))
            elif self._by == "run":
                part = replace(self._selection, run=names[row])
            else:
                part = self._selection.narrowed(self._by, names[row])
            navigation.go("transcripts", **behind(part, figure))

        if self._count > 1 and any(map(any, series.values())):
            kept = self._kept(charts.MOST_GROUPS)
            about = "" if subject.is_task_success else f" on {subject.basis.criterion}"
            title = f"{'Not found' if subject.basis.is_question else 'Pass rate'}{about}, with 95% intervals"
            title += charts.some_of(self._count, noun, self._which)
            charted = {name: figures[kept] for name, figures in series.items()}
            if (row := charts.rates(names[kept], charted, key="rates", title=title)) is not None:
                open_group(range(len(names))[kept][row])
        table = {
            f"By {self._field}" if isinstance(self._by, Split) else self._field.capitalize(): names,
            "Transcripts": totals["transcripts"],
            **{name: list(map(percent, figures)) for name, figures in series.items() if any(figures)},
            "Mean score": [one.mean_score and one.mean_score.score() for one in lead],
            "No result": [one.no_result if has_gaps else None for one in lead],
            "Tool calls": totals["tool_calls"],
            "Tool errors": totals["tool_errors_marked"] + totals["tool_errors_inferred"],
            "Tokens in": totals["input_tokens"],
            "Tokens out": totals["output_tokens"],
            "Cost": totals["cost_usd"].map(display.money, na_action="ignore"),
            "Median runtime": totals["median_runtime_seconds"].map(display.duration, na_action="ignore"),
            "From fewer transcripts": [
                ", ".join(f"{name}: {count:,}" for name, count in partly_recorded(row).items() if count)
                or None
                for row in totals.to_dict("records")
            ],
        }
        frame = pd.DataFrame(table).dropna(axis="columns", how="all")
        shown = seen.in_totals(
            store, self._selection, (one.basis for one, _ in self._rates), self._by, self._tabled
        )
        if cell := display.clicked_cell(
            frame,
            key=f"by_{self._field}",
            results_of=shown,
            right=[*series, "Mean score", "Cost", "Median runtime"],
        ):
            open_group(*cell)
        if self._count > TABLED:
            some = f"The table has the {self._which} {TABLED} of {self._count:,} {noun}s."
            st.caption(f"{some} Add a condition under “Where” to see others.")

    def _kept(self, most: int) -> slice:
        return slice(-most, None) if self._by == "run" else slice(most)

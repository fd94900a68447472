"""The Overview's chart over time."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import get_args

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from stepmark_analysis.trends import By, Trend, with_ends
from stepmark_core.errors import UsageError
from stepmark_core.model.selection import Selection
from stepmark_core.store import Store
from stepmark_dashboard.pages.overview.headline import Subject
from stepmark_dashboard.widgets import display, navigation, rendering, url
from stepmark_reports import trend as report
from stepmark_reports import trend_tables as tables
from stepmark_reports.drawing import plot
from stepmark_reports.trend_tables import Lines
from stepmark_services.trending import trend

FEWEST_POINTS = 3
"""A line through fewer says no more than a sentence does."""


def begin(store: Store, subject: Subject) -> Future[Trend]:
    """The usual split, on a thread of its own: it is the slowest part of the page, and mostly uses one core."""
    thread = ThreadPoolExecutor(1)
    usual = thread.submit(
        copy_context().run, trend, store, subject.selection, subject.basis, grader=subject.grader
    )
    thread.shutdown(wait=False)
    return usual


def draw(
    store: Store, subject: Subject, begun: Future[Trend], *, above: DeltaGenerator, below: DeltaGenerator
) -> Callable[[], object] | None:
    """Only a real series goes `above` the rest of the page. Any other is folded away `below` it.

    Returns what adds the slices that moved to its sentence, which can wait until the page is drawn.
    """
    selection, by = subject.selection, url.value("per", get_args(By))
    try:
        # The usual split decides the place, so that choosing another does not move the chart.
        usual = begun.result()
        t = trend(store, selection, subject.basis, by=by, grader=subject.grader) if by else usual
    except UsageError as error:
        above.info(display.plain(error))
        return None
    if not (charts := tables.charts(t)) or (len(t.points) < 2 and by is None):
        return None
    if leads := usual.is_related and len(usual.points) >= FEWEST_POINTS:
        box = above
    else:
        box = below.expander("Trend", expanded=bool({"per", "trend"} & {*st.query_params}))
        if usual.is_related and usual.by == "run" and usual.overall:
            with above.container(horizontal=True, vertical_alignment="center"):
                st.markdown(display.plain(tables.answer(usual)), width="content")
                _compare_link(usual, "Compare them")
    with box:
        return _whole(store, selection, t, charts, has_heading=leads)


def _whole(
    store: Store, selection: Selection, t: Trend, charts: Mapping[str, Lines], *, has_heading: bool
) -> Callable[[], object]:
    whole = partial(with_ends, store, t, selection)
    row = st.container(horizontal=True, vertical_alignment="center")
    if has_heading:
        row.subheader("Trend", anchor=False, width="content")
    shown = _choose(row, "trend", list(charts), default=next(iter(charts)))
    if any(point.start for point in t.points):
        _choose(row, "per", get_args(By), default=t.by)
    with row.container(horizontal=True, horizontal_alignment="right", vertical_alignment="center"):
        display.send_buttons(lambda suffix: report.render(store, whole(), selection, suffix), name="trend")
    sentence = st.empty()
    sentence.markdown(display.plain(tables.answer(t)))
    for warning in tables.warnings(t):
        st.warning(display.plain(warning))
    rendering.chart(plot(charts[shown]), key="trend")
    _footer(t)
    return lambda: sentence.markdown(display.plain(tables.answer(whole())))


def _choose(row: DeltaGenerator, name: str, options: Sequence[str], *, default: str) -> str:
    tied = url.kept(name, options, default=default)
    return str(
        row.segmented_control(name.title(), options, required=True, label_visibility="collapsed", **tied)
    )


def _footer(t: Trend) -> None:
    notes, link = st.columns([4, 1], vertical_alignment="center")
    notes.caption(display.plain(" ".join(tables.notes(t))))
    with link:
        _compare_link(t, "Compare first and latest")


def _compare_link(t: Trend, title: str) -> None:
    if t.by == "run" and t.overall:
        first, last = t.points[t.overall.early[0]], t.points[t.overall.late[-1]]
        navigation.link("compare", title, a=first.run, b=last.run, criterion=t.basis.criterion, basis=t.basis)

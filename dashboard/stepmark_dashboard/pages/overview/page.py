"""How the agent did, what it fails on, and what it used."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

import stepmark_services as services
from stepmark_analysis import rates
from stepmark_analysis.causes import ranking
from stepmark_core.errors import UsageError
from stepmark_core.model.basis import Basis
from stepmark_core.model.criterion import SUCCESS_CRITERION
from stepmark_core.model.selection import Selection
from stepmark_core.settings import Settings, load_settings
from stepmark_core.store import Store, remembered
from stepmark_core.store.queries import bases, questions, received, selections, splits, summaries
from stepmark_core.text import plural
from stepmark_dashboard.pages.overview import (
    actions,
    breakdowns,
    earned,
    feedback,
    groups,
    headline,
    monitors,
    sessions,
    trend,
    usage,
)
from stepmark_dashboard.pages.overview.headline import Subject
from stepmark_dashboard.widgets import ask_box, cause_bars, display, navigation, passing, selection_bar, url
from stepmark_reports import answers

TOP_CAUSES = 3
SPLITS = ("run", "model", "task", "tool", "cause", "failure")


def draw(store: Store) -> None:
    if settings := _settings(store):
        monitors.draw(store, set(settings.monitors))
    if navigation.needs_transcripts(store):
        return
    subject = _controls(store)
    selection, usual_trend = subject.selection, trend.begin(store, subject)
    totals, whole = _whole(store, selection, [subject.basis, *subject.beside])
    ask_box.elsewhere(selection)
    display.sample_notice(store, selection)
    for caveat in selection.caveats():
        st.warning(display.plain(caveat))
    if totals.running:
        verb = "is" if totals.running == 1 else "are"
        note = f"{plural(totals.running, 'transcript')} {verb} still running, and {verb} in no pass rate yet."
        st.markdown(f":blue-badge[Running] :small[{note}]")
    for note in received.lost_content(store, selection) if totals.content_lost else ():
        st.markdown(f":orange-badge[Content lost] :small[{note}]")
    by = str(url.value("by", _splits(store, st.query_params.get("by", "run")), default="run"))
    top, above, rest, below = (st.container() for _ in range(4))
    with top:
        is_checked = summaries.is_graded(store, selection)
        if settings and subject.is_task_success and services.coding.are_unscored_sessions(store, selection):
            sessions.draw(store, selection, is_checked=is_checked)
        else:
            headline.draw(store, whole, subject, is_checked=is_checked)
        usage.figures(totals, selection)
    has_causes = subject.is_task_success and not subject.basis.needs_threshold
    causes = ranking.shares(store, selection, subject.basis, most=TOP_CAUSES) if has_causes else None
    finish_trend = trend.draw(store, subject, usual_trend, above=above, below=below)
    with rest:
        if causes and causes.causes:
            _top_causes(causes, subject)
        ask_box.tracked(questions.tracked(store), answers.tracked(store, selection), selection)
        checked = st.container()
        usage.draw_charts(store, selection, tools := summaries.tools(store, selection, medians=by == "tool"))
        acted = st.container()
        breakdowns.criteria(summaries.failures(store, selection), selection)
        feedback.draw(store, selection)
        _split_choice(store, by, _splits(store)[len(SPLITS) :])
        if by == "tool":
            breakdowns.by_tool(store, tools, selection)
        elif by == "failure":
            breakdowns.by_tag(store, selection)
        else:
            _split(store, subject, by)
    if finish_trend:
        finish_trend()
    if not settings:
        return
    # Last, since the first visit works out what every coding agent did.
    with checked:
        with st.spinner("Reading what the agents did"):
            coding_ids = services.coding.coding_ids(store, selection)
        if coding_ids:
            earned.draw(store, selection, coding_ids)
    with acted:
        actions.draw(store, selection)


@remembered
def _whole(
    store: Store, selection: Selection, shown: Sequence[Basis]
) -> tuple[summaries.Totals, list[rates.Rate]]:
    """One answer, so that the totals do not lag behind the rates."""
    return summaries.totals(store, selection), [rates.rate(store, selection, one) for one in shown]


def _settings(store: Store) -> Settings | None:
    try:
        return load_settings(store.path)
    except UsageError as error:
        lacking = "Until it is put right, this page leaves out monitors and what coding agents did."
        st.error(display.plain(f"{error} {lacking}"))
        return None


def _split(store: Store, subject: Subject, by: str) -> None:
    # A question's findings are no failures, and have a split of their own.
    failing = None if subject.basis.is_question else subject.basis
    _groups(store, subject.selection, by, failing, [subject.basis, *subject.beside]).draw(store, subject)


@remembered
def _groups(
    store: Store, selection: Selection, by: str, failing: Basis | None, shown: Sequence[Basis]
) -> groups.Groups:
    """One answer, so that a row's columns are of the same time."""
    return groups.Groups(store, selection, splits.grouping(store, by, selection, failing), shown)


def _splits(store: Store, wanted: str | None = None) -> list[str]:
    """Listing the other fields is slow, so it is spared if the one that is wanted has a button."""
    fields = [] if wanted in SPLITS else [*feedback.fields(store), *selection_bar.fields(store)]
    others = (name for name in fields if name not in selections.COLUMNS or name not in SPLITS)
    groups = (f"cause.{name}" for name in questions.asked(store))
    return [*SPLITS, *groups, *(f"metadata.{name}" if name in SPLITS else name for name in others)]


def _split_choice(store: Store, by: str, fields: list[str]) -> None:
    """The buttons and the box of other fields share one parameter, so choosing in one empties the other."""

    def tied(key: str, options: Sequence[str]) -> dict[str, Any]:
        st.session_state[key] = by if by in options else None
        return {"key": key, "on_change": lambda: url.choose("by", st.session_state[key])}

    row = st.container(horizontal=True, vertical_alignment="center")
    row.subheader("Split by", anchor=False, width="content")
    row.segmented_control("Split by", SPLITS, label_visibility="collapsed", **tied("by-button", SPLITS))
    look: dict[str, Any] = {"placeholder": "Another field", "label_visibility": "collapsed", "width": 240}
    titles = {f"cause.{name}": one.question for name, one in questions.asked(store).items()}
    look["format_func"] = lambda name: titles.get(name, name)
    row.selectbox("Another field", fields, index=None, **look, **tied("by-field", fields))


def _controls(store: Store) -> Subject:
    run_box, where_box, *columns = selection_bar.columns(store, [3, 4, 3, 3, 3])
    selection, criterion, grader = selection_bar.draw(store, run_box, where_box), SUCCESS_CRITERION, None
    if len(criteria := bases.criteria(store)) > 1 or "criterion" in st.query_params:
        with columns.pop(0):
            criterion = display.choose("Criterion", criteria, key="criterion")
    offered, default = bases.offered(store, selection, criterion), bases.default(store, selection, criterion)
    if graders := [*dict.fromkeys(one.grader for one in offered if one.grader)]:
        with columns.pop(0):
            grader = display.choose("Grader", graders, key="grader")
    offered = [one for one in offered if one.grader in (None, grader)]
    basis = next((one for one in offered if not one.is_biased), default) if default.grader else default
    if len({basis, *offered}) > 1:
        with columns.pop(0):
            basis = passing.choose(offered, basis)
    return Subject(selection, basis, [one for one in offered if one != basis and not one.is_biased], grader)


def _top_causes(causes: ranking.Causes, subject: Subject) -> None:
    about = {"run": subject.selection.run, "basis": subject.basis}
    row = st.container(horizontal=True, vertical_alignment="center")
    row.subheader("Top causes of failure", anchor=False, width="content")
    with row:
        navigation.link("causes", f"All {len(causes.causes) + causes.more_causes:,}, with examples", **about)
    if name := cause_bars.draw(causes):
        navigation.go("causes", **about, cause=name)

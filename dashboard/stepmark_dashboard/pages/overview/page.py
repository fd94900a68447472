"""How the agent did, what it fails on, and what it used."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import streamlit as st

from stepmark_analysis.causes import ranking
from stepmark_calibration.measure.pass_rates import PassRates, pass_rates
from stepmark_core.model.criterion import SUCCESS_CRITERION
from stepmark_core.model.selection import Selection
from stepmark_core.store import Frame, Store
from stepmark_core.store.queries import labels, rubrics, selections, splits, summaries, verdict_counts
from stepmark_core.text import plural
from stepmark_dashboard.pages.overview import breakdowns, groups, headline, trend
from stepmark_dashboard.pages.overview.headline import Subject
from stepmark_dashboard.widgets import cause_bars, display, navigation, selection_bar, url

TOP_CAUSES = 3
SPLITS = ("run", "model", "task", "tool", "cause", "failure")


def draw(store: Store) -> None:
    if navigation.needs_transcripts(store):
        return
    selection, subject, totals = _controls(store)
    display.sample_notice(store, selection)
    if totals.running:
        verb = "is" if totals.running == 1 else "are"
        note = f"{plural(totals.running, 'transcript')} {verb} still running, and {verb} in no pass rate yet."
        st.markdown(f":blue-badge[Running] :small[{note}]")
    by = str(url.value("by", _splits(store, st.query_params.get("by", "run")), default="run"))
    top = st.container()
    # DuckDB reads up to 120,000 rows on one core, so the headline and the trend are worked out side by side.
    with ThreadPoolExecutor(1) as thread:
        figures = thread.submit(_figures, store, selection, subject, by)
        with st.container():
            finish_trend = trend.draw(store, selection, subject)
    grouped, overall, rates, failures = figures.result()
    with top:
        headline.draw(overall, subject, is_checked=bool(failures["grader"].notna().any()))
        _totals(totals, selection.run)
    if subject.is_task_success:
        _top_causes(ranking.rank(store, selection, SUCCESS_CRITERION, most=TOP_CAUSES), subject)
    breakdowns.rankings(failures, tools := summaries.tools(store, selection), selection)
    _split_choice(by, _splits(store)[len(SPLITS) :])
    if by == "tool":
        breakdowns.by_tool(store, tools, selection)
    elif by == "failure":
        breakdowns.by_tag(store, selection)
    else:
        grouped.draw(overall, rates, subject)
    if finish_trend:
        finish_trend()


def _figures(
    store: Store, selection: Selection, subject: Subject, by: str
) -> tuple[groups.Groups, PassRates, list[PassRates], Frame]:
    grouping = splits.grouping(store, "run" if by in ("tool", "failure") else by, selection)
    grouped = groups.Groups(store, selection, grouping)
    overall, rates = pass_rates(
        store,
        selection,
        criterion=subject.criterion,
        grader=subject.grader,
        by=grouping,
        groups=grouped.tabled,
    )
    return grouped, overall, rates, summaries.failures(store, selection)


def _splits(store: Store, wanted: str | None = None) -> list[str]:
    """Listing the other fields is slow, so it is spared if the one that is wanted has a button."""
    fields = [] if wanted in SPLITS else selection_bar.fields(store)
    others = (name for name in fields if name not in selections.COLUMNS or name not in SPLITS)
    return [*SPLITS, *(f"metadata.{name}" if name in SPLITS else name for name in others)]


def _split_choice(by: str, fields: list[str]) -> None:
    """The buttons and the box of other fields share one parameter, so choosing in one empties the other."""

    def tied(key: str, options: Sequence[str]) -> dict[str, Any]:
        st.session_state[key] = by if by in options else None
        return {"key": key, "on_change": lambda: url.choose("by", st.session_state[key])}

    row = st.container(horizontal=True, vertical_alignment="center")
    row.subheader("Split by", anchor=False, width="content")
    row.segmented_control("Split by", SPLITS, label_visibility="collapsed", **tied("by-button", SPLITS))
    look: dict[str, Any] = {"placeholder": "Another field", "label_visibility": "collapsed", "width": 240}
    row.selectbox("Another field", fields, index=None, **look, **tied("by-field", fields))


def _controls(store: Store) -> tuple[Selection, Subject, summaries.Totals]:
    run_box, where_box, *columns = st.columns([3, 4, 3, 3], gap="xsmall")
    selection = selection_bar.draw(store, run_box, where_box)
    totals = summaries.totals(store, selection)
    labelled = [id_ for id_, has_pass_rate in labels.labelled_criteria(store).items() if has_pass_rate]
    graders: dict[str, list[str]] = {criterion: [] for criterion in labelled}
    for row in verdict_counts.gradings(store):
        if row.level == "outcome" and {*row.answers} <= {"pass", "fail"} and not row.self_review:
            graders.setdefault(row.criterion, []).append(row.grader)
    criteria = sorted(
        graders, key=lambda id_: (id_ != SUCCESS_CRITERION, not graders[id_], id_ not in labelled, id_)
    )
    # Passing a code check is not success. Any other criterion stands in for it only where no score is recorded.
    checks = {id_ for id_, criterion in rubrics.criteria(store).items() if criterion.check}
    fitting = (id_ for id_ in criteria if id_ == SUCCESS_CRITERION or not (totals.scored or id_ in checks))
    criterion = grader = None
    if criteria or "criterion" in st.query_params:
        with columns[0]:
            default = next(fitting, None)
            everything = None if default == SUCCESS_CRITERION else "Task success"
            criterion = display.choose(
                "Criterion", criteria, key="criterion", default=default, everything=everything
            )
    if criterion and graders[criterion]:
        with columns[1]:
            grader = display.choose("Grader", graders[criterion], key="grader")
    return selection, Subject(selection.run, criterion, grader, totals.transcripts - totals.running), totals


def _top_causes(causes: ranking.Causes, subject: Subject) -> None:
    if not causes.causes:
        return
    row = st.container(horizontal=True, vertical_alignment="center")
    row.subheader("Top causes of failure", anchor=False, width="content")
    with row:
        navigation.link(
            "causes", f"All {len(causes.causes) + causes.more_causes:,}, with examples", run=subject.run
        )
    if name := cause_bars.draw(causes):
        navigation.go("causes", run=subject.run, cause=name)


def _totals(totals: summaries.Totals, run: str | None) -> None:
    """What the files do not record is left out."""
    marked, inferred = totals.tool_errors_marked, totals.tool_errors_inferred
    errors = f"{marked:,} marked by the source, {inferred:,} inferred."
    unpriced = f"Unknown for {totals.cost_unknown:,} transcripts." if totals.cost_unknown else None
    figures = [
        ("Transcripts", totals.transcripts, display.count, None),
        ("Tool calls", totals.tool_calls or None, display.count, None),
        ("Tool errors", marked + inferred if totals.tool_calls else None, display.count, errors),
        ("Tokens in", totals.input_tokens, display.count, "Every prompt token, cached or not."),
        ("Tokens out", totals.output_tokens, display.count, None),
        ("Cost", totals.cost_usd, lambda usd: display.money(usd) + ("+" if unpriced else ""), unpriced),
        ("Median runtime", totals.median_runtime_seconds, display.duration, None),
    ]
    known = [(label, show(value), help) for label, value, show, help in figures if value is not None]
    for column, (label, text, help) in zip(st.columns(len(figures)), known, strict=False):
        with column:
            display.metric(
                label, display.plain(text), help=help, behind={"run": run, **groups.BEHIND.get(label, {})}
            )

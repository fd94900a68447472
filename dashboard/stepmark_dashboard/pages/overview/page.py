"""Pass rates, corrected, raw and by labels, beside tool errors, tokens, cost and runtime."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import streamlit as st

from stepmark_calibration.measure.pass_rates import PassRates, pass_rates
from stepmark_core.figure_tables import percent
from stepmark_core.model.criterion import SUCCESS_CRITERION
from stepmark_core.model.selection import NOT_RECORDED, Selection
from stepmark_core.stats.intervals import Figure
from stepmark_core.store import Store
from stepmark_core.store.queries import labels, summaries, verdict_counts
from stepmark_core.store.queries.summaries import Grouping
from stepmark_dashboard.pages.overview import breakdowns
from stepmark_dashboard.pages.transcripts.filters import ONLY
from stepmark_dashboard.widgets import charts, display, navigation, selection_bar, url

CHARTED = 8
TABLED = 100
RECORDED = "Recorded score"
CORRECTED = "The grader's pass rate, corrected by labels on a random sample. n counts those labels."
BEHIND = {
    RECORDED: {"only": ONLY["score_passed"]},
    "Tool calls": {"sort": "Most tool calls"},
    "Tool errors": {"only": ONLY["tool_errors"], "sort": "Most tool errors"},
    "Tokens in": {"sort": "Most tokens in"},
    "Tokens out": {"sort": "Most tokens out"},
    "Cost": {"sort": "Highest cost"},
    "Median runtime": {"sort": "Longest runtime"},
}


def draw(store: Store) -> None:
    if navigation.needs_transcripts(store):
        return
    by, selection, criterion, grader = _controls(store)
    run, everything = selection.run, summaries.totals(store, selection)
    display.sample_notice(store, selection)
    grouping: Grouping = "run" if by in ("tool", "failure") else by
    totals = summaries.grouped(store, grouping, selection)
    groups = [None if pd.isna(group) else str(group) for group in totals[grouping].head(TABLED)]
    overall, rates = pass_rates(
        store, selection, criterion=criterion, grader=grader, by=grouping, groups=groups
    )
    # A recorded score measures task success. Beside another criterion it would read as the grader's error.
    comparable = criterion in (None, SUCCESS_CRITERION)
    if by not in ("tool", "failure"):
        _pass_rates(overall, comparable, everything.transcripts, {"run": run, "criterion": criterion}, grader)
    _totals(everything, None if comparable else overall.recorded, run)
    if by in ("tool", "failure"):
        (breakdowns.by_tool if by == "tool" else breakdowns.by_failure)(store, selection)
        return
    series = {
        RECORDED: [rate.recorded for rate in rates],
        "Corrected": [rate.corrected for rate in rates],
        "Grader, raw": [rate.grader for rate in rates],
        _labels_title(overall): [rate.labels for rate in rates],
    }
    _by_group(totals, groups, series, by=by, run=run, criterion=None if comparable else criterion)


def _controls(store: Store) -> tuple[Any, Selection, str | None, str | None]:
    labelled = [id_ for id_, has_pass_rate in labels.labelled_criteria(store).items() if has_pass_rate]
    graders: dict[str, list[str]] = {criterion: [] for criterion in labelled}
    for row in verdict_counts.gradings(store):
        if row.level == "outcome" and {*row.answers} <= {"pass", "fail"} and not row.self_review:
            graders.setdefault(row.criterion, []).append(row.grader)
    # First comes a criterion that has every figure, and among those the one that recorded scores are about.
    criteria = sorted(
        graders, key=lambda id_: (not graders[id_], id_ != SUCCESS_CRITERION, id_ not in labelled, id_)
    )
    run_box, *columns = st.columns([2, 3, 3, 3, 5], gap="xsmall")
    selection = selection_bar.draw(store, run_box, columns[0])
    with columns[1]:
        criterion = display.choose("Criterion", criteria, key="criterion", placeholder="None yet")
    with columns[2]:
        grader = display.choose("Grader", graders.get(criterion, []), key="grader", placeholder="None yet")
    splits = ["run", "model", "task", "tool", "failure"]
    by = columns[3].segmented_control(
        "Split by", splits, required=True, **url.kept("by", splits, default="run")
    )
    return by, selection, criterion, grader


def _pass_rates(
    rates: PassRates, with_recorded: bool, transcripts: int, about: dict[str, str | None], grader: str | None
) -> None:
    by_model = f"{rates.model_labelled:,} model-labelled" if rates.model_labelled else ""
    some = f"of {transcripts:,} transcripts" if rates.grader and rates.grader.n < transcripts else ""
    labelled = f"Passed, {_labels_title(rates).lower()}" if by_model else "Passed by reviewers"
    corrected = by_model and "with model-labelled labels"
    ungraded, unlabelled = (
        "Not graded yet. The Grade page does that.",
        "No labels yet. Add some on the Review page.",
    )
    passed = {"criterion": None, "only": ONLY["score_passed"]}
    cards: list[tuple[str, Figure | None, str, str, Mapping[str, str | None]]] = [
        ("Passed, corrected", rates.corrected, corrected, rates.why_uncorrected, {"only": ONLY["audited"]}),
        ("Passed by the grader", rates.grader, some, ungraded, {"grader": grader, "verdict": "pass"}),
        (labelled, rates.labels, by_model, unlabelled, {"label": "pass"}),
        ("Passed by recorded score", rates.recorded, "", "The files record no score.", passed),
    ]
    for column, (title, figure, note, absent, behind) in zip(
        st.columns(3 + with_recorded, border=True), cards, strict=False
    ):
        with column:
            help = CORRECTED if title == cards[0][0] else None
            display.figure_card(
                title, figure, note=note, absent=absent, help=help, behind={**about, **behind}
            )


def _labels_title(rates: PassRates) -> str:
    if not rates.labels or not rates.model_labelled:
        return "Reviewers"
    return "Model-labelled" if rates.model_labelled == rates.labels.n else "Partly model-labelled"


def _totals(totals: summaries.Totals, recorded: Figure | None, run: str | None) -> None:
    marked, inferred = totals.tool_errors_marked, totals.tool_errors_inferred
    unpriced = f"Unknown for {totals.cost_unknown:,} transcripts." if totals.cost_unknown else None
    shown = [
        ("Transcripts", display.count(totals.transcripts), None),
        ("Tool calls", display.count(totals.tool_calls), None),
        (
            "Tool errors",
            display.count(marked + inferred),
            f"{marked:,} marked by the source, {inferred:,} inferred.",
        ),
        ("Tokens in", display.count(totals.input_tokens), "Every prompt token, cached or not."),
        ("Tokens out", display.count(totals.output_tokens), None),
        ("Cost", display.money(totals.cost_usd) + ("+" if unpriced and totals.cost_usd else ""), unpriced),
        ("Median runtime", display.duration(totals.median_runtime_seconds), None),
    ]
    if recorded:
        about = (
            f"The files' own scores, which may ask something else: {recorded.percent()}, n = {recorded.n:,}."
        )
        shown.insert(1, (RECORDED, recorded.percents()[0], about))
    for column, (label, value, help) in zip(st.columns(len(shown)), shown, strict=True):
        with column:
            display.metric(
                label, display.plain(value), help=help, behind={"run": run, **BEHIND.get(label, {})}
            )


def _by_group(
    totals: pd.DataFrame,
    groups: list[str | None],
    series: dict[str, list[Figure | None]],
    *,
    by: Grouping,
    run: str | None,
    criterion: str | None,
) -> None:
    """With a `criterion`, the chart is about it alone and leaves the recorded score to the table."""
    everything, totals = len(totals), totals.head(TABLED)
    names = [group or NOT_RECORDED for group in groups]
    left, right = st.columns(2)
    with left:
        charted = {
            name: [] if criterion and name == RECORDED else rates[:CHARTED] for name, rates in series.items()
        }
        title = f"Pass rate{f' on {display.chart_text(criterion)}' if criterion else ''}, with 95% intervals"
        on_rate = charts.rates(names[:CHARTED], charted, key="rates", title=title)
    with right:
        on_bar = charts.bars(names[:CHARTED], _calls(totals.head(CHARTED)), key="calls", title="Tool calls")
    table = {
        by.capitalize(): names,
        "Transcripts": totals["transcripts"],
        **{name: [percent(figure) for figure in figures] for name, figures in series.items() if any(figures)},
        "Tool calls": totals["tool_calls"],
        "Tool errors": totals["tool_errors_marked"] + totals["tool_errors_inferred"],
        "Tokens in": totals["input_tokens"],
        "Tokens out": totals["output_tokens"],
        "Cost": totals["cost_usd"].map(display.money),
        "Median runtime": totals["median_runtime_seconds"].map(display.duration),
    }
    on_cell = display.clicked_cell(
        pd.DataFrame(table), key=f"by_{by}", right=[*series, "Cost", "Median runtime"]
    )
    if everything > CHARTED:
        st.caption(
            f"Of {everything:,}, the charts show {CHARTED} and the table {len(totals)}. "
            f"`stepmark stats --by {by}` has all."
        )

    def open_group(row: int, figure: str = "") -> None:
        navigation.go("transcripts", **{"run": run, by: names[row], **BEHIND.get(figure, {})})

    if on_rate is not None:
        open_group(on_rate)
    if on_bar:
        open_group(on_bar[0], "Tool errors" if on_bar[1] else "Tool calls")
    if on_cell:
        open_group(*on_cell)


def _calls(totals: pd.DataFrame) -> dict[str, list[float]]:
    marked, inferred = totals["tool_errors_marked"], totals["tool_errors_inferred"]
    return {
        "No error": list(totals["tool_calls"] - marked - inferred),
        "Marked error": list(marked),
        "Inferred error": list(inferred),
    }

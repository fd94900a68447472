"""Whether a grader can be trusted, where it differs from the labels, and the report."""

from collections.abc import Sequence
from functools import partial

import streamlit as st

import stepmark_services as services
from stepmark_calibration.labels.reference import Against, LabelledItems, reference_for
from stepmark_calibration.labels.transcript_names import unattached_warning
from stepmark_calibration.measure.calibration import calibrate, can_be_scored, classes_of, without_rates
from stepmark_calibration.measure.grader_differences import side_by_side
from stepmark_calibration.measure.held_back import consulted
from stepmark_calibration.measure.pass_rates import with_rates
from stepmark_calibration.measure.result import Calibration
from stepmark_core.model.criterion import SUCCESS_CRITERION
from stepmark_core.model.selection import Selection
from stepmark_core.store import Store, remembered
from stepmark_core.store.queries import bases, labels, rubrics, verdict_counts
from stepmark_core.store.queries.verdict_counts import Grading
from stepmark_dashboard.pages.calibration import disagreements, improve
from stepmark_dashboard.widgets import charts, check_grader, display, navigation, selection_bar, url
from stepmark_dashboard.widgets.display import plain
from stepmark_reports.calibration import presentation as show
from stepmark_reports.calibration.bundle import export

DOWNLOADS = {".html": "Download report", ".md": ".md", ".json": ".json", ".zip": ".zip"}


def draw(store: Store) -> None:
    gradings = verdict_counts.gradings(store)
    if not gradings:
        if not navigation.needs_transcripts(store):
            st.info(
                "Calibration compares a grader's verdicts with reviewers' labels, and nothing is graded yet."
            )
            navigation.link("grade", "Grade the transcripts")
        return
    known, own, grading = _controls(store, gradings)
    display.sample_notice(store, known.selection)
    if warning := unattached_warning(store):
        st.warning(plain(warning))
    result = _measured(store, known.selection, grading, own, known.against)
    if not result.graded:
        st.info("This grader has no verdicts on these transcripts under the criterion's current wording.")
        navigation.link("grade", "Grade the transcripts")
        return
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        display.trust_alert(result, f"**{plain(result.trust.sentence)}** {plain(result.trust.next_step)}")
        if improve.is_possible(result):
            check_grader.button(known.selection, known.criterion, grading.grader, primary=True)
            st.button("Improve", icon=":material/trending_up:", on_click=url.choose, args=("tab", "Improve"))
    if result.n:
        display.cards(show.agreement_cards(result))
    elif not improve.is_possible(result):
        navigation.link("review", "Label some transcripts", criterion=known.criterion)
    caveats = "".join(f" :orange[{plain(note)}]" for note in show.caveats(result))
    st.markdown(f":small[{plain(show.counts_sentence(result))}{caveats}]")

    sections = {
        "Disagreements": partial(disagreements.draw, known, result),
        "Improve": partial(improve.draw, known, own, result),
        "Pass rate and gaming": partial(_runs, known, result),
        "Confidence": partial(_confidence, result),
        "Graders side by side": partial(_graders, known, own, result),
        "Wording": partial(_wording, known, result),
        "All criteria": partial(_everything, store, known.selection),
    }
    tabs = url.tabs(list(sections))
    for tab, section in zip(tabs, sections.values(), strict=True):
        if tab.open:
            with tab:
                section()


@remembered
def _measured(
    store: Store, selection: Selection, grading: Grading, gradings: Sequence[Grading], against: Against
) -> Calibration:
    known = reference_for(store, grading.criterion, selection, against)
    return without_rates(known, grading, classes_of(known, gradings))


@remembered
def _rated(store: Store, selection: Selection, result: Calibration) -> Calibration:
    return with_rates(result, LabelledItems(store, result.criterion, selection))


def _controls(store: Store, gradings: Sequence[Grading]) -> tuple[LabelledItems, list[Grading], Grading]:
    labelled = labels.labelled_criteria(store)
    criteria = sorted(
        {row.criterion for row in gradings},
        key=lambda id_: (id_ not in labelled, id_ != SUCCESS_CRITERION, id_),
    )
    run_box, *columns = st.columns([2, 3, 3, 3, 2.5, 5.5], vertical_alignment="bottom", gap="xsmall")
    selection = selection_bar.draw(store, run_box, columns[0])
    selection.refuse_results("a calibration")
    with columns[1]:
        criterion = display.choose("Criterion", criteria, key="criterion")
    own = {row.grader: row for row in gradings if row.criterion == criterion}
    with columns[2]:
        grader = display.choose("Grader", list(own), key="grader")
    known = reference_for(store, criterion, selection)
    if can_be_scored(list(own.values())) and bases.has_passes(store, selection):
        with columns[3]:
            against = display.choose(
                "Against",
                list(improve.SOURCES),
                key="against",
                default=_usual(known, grader),
                format_func=improve.SOURCES.get,
            )
        known = reference_for(store, criterion, selection, against)
    row = columns[4].container(horizontal=True, horizontal_alignment="right", gap="xsmall")
    for suffix, label in DOWNLOADS.items():
        row.download_button(
            label,
            partial(export, store, suffix, selection),
            file_name=f"calibration-report{suffix}",
            help="With the verdicts and labels, for `stepmark report --verify`."
            if suffix == ".zip"
            else None,
            on_click="ignore",
        )
    return known, list(own.values()), own[grader]


def _usual(known: LabelledItems, grader: str) -> str:
    """A critic opens on what it learnt from."""
    learnt = {one.name: one.to for one in services.aligning.latest(known.store, known.criterion)}
    return "score" if learnt.get(grader) == "score" else known.against


def _runs(known: LabelledItems, measured: Calibration) -> None:
    result = _rated(known.store, known.selection, measured)
    if not (cards := show.rate_cards(result)):
        st.caption("Only a criterion that is answered with pass or fail has a pass rate.")
        return
    left, right = st.columns(2)
    with left:
        display.cards(cards)
        st.caption(show.precision_sentence(result) or "")
    if runs := result.runs[-charts.MOST_GROUPS :]:
        series = {
            "Passes that the score fails": [run.passes_score_fails for run in runs],
            "Passes that a label fails": [run.passes_label_fails for run in runs],
        }
        with right:
            charts.rates(
                [run.run for run in runs],
                series,
                key="gaming",
                title="Signs of gaming" + charts.some_of(len(result.runs), "run", "latest"),
            )
        st.write(plain(" ".join(show.gaming_signs(result.runs))))
        display.figures_table(show.runs_table(result), key="runs")


def _confidence(result: Calibration) -> None:
    if result.reliability is None:
        st.caption("To set a threshold, label some transcripts on which this grader states its confidence.")
        return
    left, right = st.columns(2, gap="medium")
    with left:
        charts.reliability(result.reliability, key="reliability")
    with right:
        st.write(plain(result.reliability.sentence))
        display.figures_table(show.reliability_table(result.reliability), key="bins")


def _graders(known: LabelledItems, gradings: Sequence[Grading], result: Calibration) -> None:
    if len(gradings) == 1:
        st.caption("Only one grader has answered this criterion. Grade it with another to compare them.")
        return
    compared = side_by_side(known, gradings, result.classes)
    if compared.entries:
        display.figures_table(show.graders_table(compared), key="graders", rows=16)
    for sentence in show.graders_sentences(compared):
        st.write(plain(sentence))


def _wording(known: LabelledItems, result: Calibration) -> None:
    if (change := result.version_change) is None:
        st.caption(
            "Change the criterion's wording and grade again, to see what that fixes and what it breaks."
        )
        return
    st.write(plain(change.sentence))
    count = consulted(known)
    when = rubrics.saved_when(known.store, known.criterion)
    compared = f"The wording saved {when[change.new_version]}, against that of {when[change.old_version]}."
    st.caption(plain(f"{compared} {count.sentence()}"))
    for warning in count.warnings():
        st.warning(plain(warning))
    improve.fixed_and_broken(change.fixed, change.broke)


def _everything(store: Store, selection: Selection) -> None:
    found = calibrate(store, selection)
    for warning in found.warnings:
        st.warning(plain(warning))
    results, run = sorted(found.results, key=show.by_importance), selection.run
    st.write(plain(" ".join(show.conclusion(results))))
    row = display.figures_table(show.summary_table(results), key="all", rows=16)
    if row is not None:
        navigation.go("calibration", run=run, criterion=results[row].criterion, grader=results[row].grader)

"""How the agent did: the rate on the chosen basis, the others beside it, and the one next step."""

from collections.abc import Sequence

import streamlit as st
from msgspec import Struct

from stepmark_analysis.rates import WEIGHED, Rate
from stepmark_core.model.basis import Basis
from stepmark_core.model.criterion import SUCCESS_CRITERION
from stepmark_core.model.selection import Condition, Selection
from stepmark_core.store import Store
from stepmark_core.store.queries import bases, own_figures, runs, summaries
from stepmark_core.text import plural
from stepmark_dashboard.pages.transcripts.filters import ONLY
from stepmark_dashboard.widgets import charts, check_grader, display, navigation, passing

OWN_FIGURES_SHOWN = 3


class Subject(Struct, frozen=True):
    """What counts as success here."""

    selection: Selection
    basis: Basis
    beside: list[Basis]
    """One of each other kind that can be had."""
    grader: str | None

    @property
    def is_task_success(self) -> bool:
        return self.basis.criterion == SUCCESS_CRITERION


def draw(store: Store, rates: Sequence[Rate], subject: Subject, *, is_checked: bool) -> None:
    """The first of `rates` leads."""
    lead, run = rates[0], subject.selection.run
    asked = (
        "How often the agent succeeded"
        if subject.is_task_success
        else f"How often {lead.basis.criterion} was not found"
        if lead.basis.is_question
        else f"How often it passed {lead.basis.criterion}"
    )
    if lead.pass_rate:
        title, said = f"{asked}.", _source(store, lead, subject.selection)
    elif lead.mean_score:
        title, said = "How the agent scored.", _source(store, lead, subject.selection)
    else:
        title, said = f"{asked} is not known yet.", []
    if lead.no_result and (lead.basis.kind == "grader" or not said):
        said += bases.set_aside(store, subject.selection, lead.basis)
    with st.container(border=True):
        row = st.container(horizontal=True, gap="medium")
        if lead.pass_rate or lead.mean_score:
            with row.container(key="headline", width=190):
                _card(lead, subject.selection)
        with row.container(gap="xxsmall", key="headline-text"):
            unknown = f"No transcript has a result by {lead.basis}."
            if subject.is_task_success and not subject.beside:
                unknown = "The files record no score, and no grader or reviewer has judged task success."
                unknown += " Choose a criterion to see its pass rate." if bases.criteria(store)[1:] else ""
            st.markdown(f"**{display.plain(title)}** {display.plain(' '.join(said) or unknown)}")
            if lead.basis.needs_threshold:
                passing.ask_threshold(store, lead.basis.needs_threshold)
            else:
                _next_step(rates, subject, is_checked=is_checked)
        others = [one for one in rates[1:] if one.pass_rate or one.mean_score]
        has_mean = lead.pass_rate and lead.mean_score
        beside = row.container(horizontal=True, width="content") if others or has_mean else row
        if has_mean:
            with beside.container(width=165):
                _mean_card(lead, run)
        for other in others:
            with beside.container(width=165):
                _card(
                    other,
                    subject.selection,
                    help=display.plain(" ".join(_source(store, other, subject.selection))),
                )
        if lead.basis.needs_threshold:
            charts.distribution(summaries.score_distribution(store, subject.selection))
        if subject.is_task_success:
            _own_figures(own_figures.differences(store, subject.selection))


def _own_figures(differences: Sequence[str]) -> None:
    for difference in differences[:OWN_FIGURES_SHOWN]:
        st.caption(display.plain(difference))
    if more := differences[OWN_FIGURES_SHOWN:]:
        st.caption(f"Choose a run to see the other {plural(len(more), 'figure')} from the harness.")


def name_of(basis: Basis) -> str:
    """For a column or a legend."""
    if basis.kind == "labels":
        return "Model-labelled" if basis.is_model_labelled else "Reviewers"
    return {
        "score": "Recorded score",
        "corrected": f"{basis.grader}, corrected",
        "grader": f"{basis.grader}, raw",
    }[basis.kind]


def _card(rate: Rate, selection: Selection, *, help: str | None = None) -> None:
    if not rate.pass_rate:
        _mean_card(rate, selection.run)
        return
    basis = rate.basis
    cards = {
        "score": ("Passed by recorded score", ONLY["Recorded pass"]),
        "labels": (
            "Passed, model-labelled" if basis.is_model_labelled else "Passed by reviewers",
            Condition(f"label.{basis.criterion}", "=", "pass"),
        ),
        "grader": (
            "Passed by the grader",
            Condition(f"verdict.{basis.criterion}", "=", f"pass by {basis.grader}"),
        ),
        "corrected": (
            "Passed, corrected",
            Condition("audited" if basis.audits else "labelled", "=", basis.criterion),
        ),
    }
    title, condition = cards[basis.kind]
    title = title.replace("Passed", "Not found") if basis.is_question else title
    behind = navigation.within(selection, condition)
    display.figure_card(title, rate.pass_rate, help=help, behind=behind, no_result=rate.no_result)


def _mean_card(rate: Rate, run: str | None) -> None:
    no_result = 0 if rate.pass_rate else rate.no_result
    behind = {"run": run, "sort": "Lowest score"}
    display.figure_card("Mean score", rate.mean_score, unit="score", behind=behind, no_result=no_result)


def _source(store: Store, rate: Rate, selection: Selection) -> list[str]:
    basis, counted, whole = rate.basis, rate.attempts - rate.no_result, plural(rate.attempts, "transcript")
    share = f"all {whole}" if counted == rate.attempts > 1 else f"{counted:,} of the {whole}"
    if basis.needs_threshold:
        said = [f"This is the mean of the scores that the files record for {share}.", basis.why_no_rate()]
        ranges = summaries.score_ranges(store)
        if (
            len(
                {
                    low >= 0 and high <= 1
                    for low, high in filter(None, map(ranges.get, runs.names(store, selection)))
                }
            )
            > 1
        ):
            said.insert(1, "The runs seem to use different scales, so look at one run at a time.")
        return [*said, "Give a threshold to get a pass rate."]
    verb = "have no finding" if basis.is_question else "passed"
    passed = f"{rate.passes:,} of {plural(rate.decided, 'transcript')} {verb}"
    if basis.is_estimate and rate.pass_rate:
        verdicts = f"the verdicts of {basis.grader} and " if basis.grader else ""
        drawn = " on a random sample" if basis.audits else ""
        said = [
            f"This is an estimate for {share}, from {verdicts}{plural(rate.pass_rate.n, 'label')}{drawn}."
        ]
    elif basis.kind == "labels":
        said = [f"{passed}, by their labels."]
    elif basis.kind == "grader":
        said = [f"{passed}, by the verdicts of {basis.grader}. No labels have corrected it."]
        if rate.is_weighed:
            said.append(WEIGHED)
    else:
        said = [f"{passed}, by the results that the files record.", *_what_passes(store, selection)]
    return said + basis.caveats()


def _what_passes(store: Store, selection: Selection) -> list[str]:
    marks = {*summaries.pass_marks(store, selection).values()}
    if len(marks) > 1:
        return ["The runs have different thresholds."]
    return ["Full marks pass." if mark is None else f"A score of {mark:g} or more passes." for mark in marks]


def _next_step(rates: Sequence[Rate], subject: Subject, *, is_checked: bool) -> None:
    run, known = subject.selection.run, {one.basis.kind: one.pass_rate for one in rates}
    about = {"run": run, "criterion": subject.basis.criterion}
    has_grader_rate = known.get("grader") or known.get("corrected")
    # A check is of all that a grader saw, which a condition on results would skew.
    if subject.grader and has_grader_rate and not subject.selection.on_results:
        with st.container(horizontal=True, vertical_alignment="center"):
            criterion, is_first = subject.basis.criterion, not known.get("corrected")
            check_grader.button(subject.selection, criterion, subject.grader, primary=is_first)
            st.caption(f"Can {display.plain(subject.grader)} be trusted?")
    elif not is_checked:
        navigation.link("grade", "Next: run the free code checks", run=run, rubric="checks")
    elif (lead := rates[0].pass_rate) and lead.value < 1:
        navigation.link("causes", "Next: see why it fails", **about, basis=subject.basis)
    else:
        navigation.link("grade", "Next: have a model grade the outcomes", run=run, rubric="default")

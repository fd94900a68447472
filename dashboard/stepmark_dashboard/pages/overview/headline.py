"""How the agent did: the best measure of success that there is, the others beside it, and the one next step."""

from collections.abc import Mapping

import streamlit as st
from msgspec import Struct

from stepmark_calibration.measure.pass_rates import PassRates
from stepmark_core.model.criterion import SUCCESS_CRITERION
from stepmark_core.stats.intervals import Figure
from stepmark_core.text import plural
from stepmark_dashboard.pages.review import queues
from stepmark_dashboard.pages.transcripts.filters import ONLY
from stepmark_dashboard.widgets import display, navigation


class Subject(Struct, frozen=True):
    """What counts as success here."""

    run: str | None
    criterion: str | None
    grader: str | None
    transcripts: int

    @property
    def is_task_success(self) -> bool:
        """A recorded score measures task success. Beside another criterion it would read as the grader's error."""
        return self.criterion in (None, SUCCESS_CRITERION)


class Measure(Struct, frozen=True):
    title: str
    figure: Figure
    source: str
    behind: Mapping[str, object]


def measures(rates: PassRates, subject: Subject) -> list[Measure]:
    """Those that the data has, best first: corrected, labelled, recorded, and then a grader's."""

    def share(count: int) -> str:
        whole = plural(subject.transcripts, "transcript")
        return f"all {whole}" if count == subject.transcripts > 1 else f"{count:,} of the {whole}"

    about, found = {"run": subject.run, "criterion": subject.criterion}, []
    wrote = f" A model wrote {rates.model_labelled:,} of the labels." if rates.model_labelled else ""
    if figure := rates.corrected:
        source = (
            f"This is an estimate for {share(rates.corrected_items)}, from the verdicts of {subject.grader} "
            f"and {plural(figure.n, 'label')} on a random sample.{wrote}"
        )
        found.append(Measure("Passed, corrected", figure, source, about | {"only": ONLY["audited"]}))
    if figure := rates.labels:
        is_fair = figure.n in (rates.audited, subject.transcripts)
        doubt = "" if is_fair else " They are not all from a random sample, so the others may differ."
        title = f"Passed, {labels_title(rates).lower()}" if rates.model_labelled else "Passed by reviewers"
        source = f"This is by the labels on {share(figure.n)}.{doubt}{wrote}"
        found.append(Measure(title, figure, source, about | {"label": "pass"}))
    if (figure := rates.recorded) and subject.is_task_success:
        source = (
            f"This is by the scores that the files record for {share(figure.n)}. Only a score of 1 is a pass."
        )
        found.append(
            Measure(
                "Passed by recorded score", figure, source, {"run": subject.run, "only": ONLY["score_passed"]}
            )
        )
    if figure := rates.grader:
        source = (
            f"This is by the verdicts of {subject.grader} on {share(figure.n)}. No labels have corrected it."
        )
        found.append(
            Measure(
                "Passed by the grader", figure, source, about | {"grader": subject.grader, "verdict": "pass"}
            )
        )
    return found


def labels_title(rates: PassRates) -> str:
    if not rates.labels or not rates.model_labelled:
        return "Reviewers"
    return "Model-labelled" if rates.model_labelled == rates.labels.n else "Partly model-labelled"


def draw(rates: PassRates, subject: Subject, *, is_checked: bool) -> None:
    found = measures(rates, subject)
    asked = (
        "How often the agent succeeded"
        if subject.is_task_success
        else f"How often it passed {subject.criterion}"
    )
    with st.container(border=True, horizontal=True, gap="medium"):
        if found:
            with st.container(key="headline", width=190):
                display.figure_card(found[0].title, found[0].figure, behind=found[0].behind)
        with st.container(gap="xxsmall", key="headline-text"):
            unknown = "The files record no score, and no grader or reviewer has judged the outcomes."
            title = f"{asked}." if found else f"{asked} is not known yet."
            st.markdown(f"**{display.plain(title)}** {display.plain(found[0].source if found else unknown)}")
            _next_step(rates, subject, is_checked=is_checked)
        beside = st.container(horizontal=True, width="content") if found[1:] else st
        for other in found[1:]:
            with beside.container(width=165):
                display.figure_card(
                    other.title, other.figure, help=display.plain(other.source), behind=other.behind
                )


def _next_step(rates: PassRates, subject: Subject, *, is_checked: bool) -> None:
    about = {"run": subject.run, "criterion": subject.criterion}
    if not is_checked:
        navigation.link("grade", "Next: run the free code checks", run=subject.run, rubric="checks")
    elif rates.corrected:
        navigation.link(
            "calibration", "Next: see if the grader can be trusted", **about, grader=subject.grader
        )
    elif rates.grader:
        navigation.link("review", "Next: label a random sample", **about, queue=queues.RANDOM)
    elif rates.recorded and rates.recorded.value < 1 and subject.is_task_success:
        navigation.link("causes", "Next: see why it fails", run=subject.run)
    else:
        navigation.link("grade", "Next: have a model grade the outcomes", run=subject.run, rubric="default")

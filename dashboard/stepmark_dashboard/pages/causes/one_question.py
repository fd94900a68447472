"""One question: how often it was found, in which groups, and what to do next."""

import pandas as pd
import streamlit as st
from msgspec.structs import replace

from stepmark_analysis import answers
from stepmark_analysis.answers import Answers
from stepmark_core.model.account import Account
from stepmark_core.model.criterion import Criterion, Rubric
from stepmark_core.model.finding import SAMPLE
from stepmark_core.model.selection import Selection
from stepmark_core.store import Store
from stepmark_core.store.queries import questions
from stepmark_core.store.queries.results import UNGROUPED
from stepmark_core.text import plural
from stepmark_dashboard.pages.causes import findings, reading, rewording
from stepmark_dashboard.pages.grade import paying
from stepmark_dashboard.server import jobs
from stepmark_dashboard.widgets import check_grader, display, identity, job_progress, navigation, url
from stepmark_dashboard.widgets.escaping import plain
from stepmark_graders.run.options import Options
from stepmark_reports import answers as words
from stepmark_services import asking, diagnosing


def draw(store: Store, question: Criterion, selection: Selection) -> None:
    header = st.container(horizontal=True, vertical_alignment="center", gap="xsmall")
    if header.button("All questions", icon=":material/arrow_back:"):
        navigation.go("causes", tab=reading.TAB, **navigation.within(selection))
    marks = " :violet-badge[Sees the agent’s reasoning]" if question.reasoning else ""
    header.markdown(f"##### {plain(question.question)}{marks}", width="stretch")
    grader = st.query_params.get("grader") or questions.reader(store, question.id)
    if (job := jobs.latest(store)) and job.is_running:
        job_progress.draw(job)
        if job is reading.job_for(store, question) and job.rubric.criteria == (question,):
            findings.as_they_arrive(store, question, job.options.graders[0], selection)
            return
    elif own := reading.job_for(store, question):
        job_progress.ending(own)
    is_busy, found = bool(job and job.is_running), answers.answers(store, question, grader, selection)
    with header.popover("Model and limit", type="tertiary"):
        usual = asking.grader_for(store, question, Options())
        options = replace(
            paying.choose(store, st.container(), st.container(), default=usual), selection=selection
        )
    if "reword" in st.query_params:
        rewording.draw(store, question, options, is_busy=is_busy)
    _rates(found)
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        if not is_busy:
            _read_more(store, question, found, options)
        _actions(store, question, found, selection)
    if found.found:
        left, right = st.columns([5, 6], gap="medium")
        with left:
            _groups(found, selection)
            reviewer = identity.ask_name()
        with right:
            findings.draw(store, question, found, selection, reviewer)


def _rates(a: Answers) -> None:
    row = st.container(border=True, horizontal=True, gap="medium")
    parts = (("Among failures", a.among_failures), ("Among passes", a.among_passes))
    cards = [
        ("Found, corrected", a.corrected_rate),
        ("Found", a.rate),
        *((title, part.rate) for title, part in parts if part and words.by_outcome(a)),
    ]
    for title, figure in cards:
        if figure:
            with row.container(width=150):
                display.figure_card(
                    title, figure, help=plain(f"By {a.passes_by}.") if "Among" in title else None
                )
    said = " ".join([*words.about_rate(a), *words.trust(a), *a.caveats])
    row.container(key="headline-text").markdown(f"**{plain(words.answer(a))}** {plain(said)}")


def _read_more(store: Store, question: Criterion, shown: Answers, options: Options) -> None:
    a = answers.tally(store, question, options.graders[0], options.selection)
    if not (left := a.transcripts - a.read) and not shown.unsorted:
        return
    if obstacle := reading.obstacle(store, question, options):
        with st.popover("Read more"):
            paying.explain(obstacle)
        return
    is_begun = a.drawn >= SAMPLE or not left
    if not is_begun and a.transcripts > SAMPLE:
        title = "Finish the random" if a.drawn else "Read a random"
        reading.button(store, f"{title} {SAMPLE}", question, options, sample=SAMPLE, primary=True)
    if left:
        title = f"Read the other {left:,}" if a.read else f"Read all {left:,}"
        reading.button(
            store, title, question, options, sample=None, primary=is_begun or a.transcripts <= SAMPLE
        )
    if shown.unsorted:
        _group(store, question, shown, options)


def _group(store: Store, question: Criterion, a: Answers, options: Options) -> None:
    def work(store: Store, _: Rubric, options: Options) -> Account:
        return diagnosing.group_findings(store, question, a.grader, options)

    rubric = reading.rubric_of(question)
    estimate = paying.kept(
        store,
        ("group", question, a.grader),
        options,
        lambda: work(store, rubric, replace(options, dry_run=True)),
    )
    if st.button(plain(f"Group {plural(a.unsorted, 'finding')}, for {estimate.price()}")):
        jobs.start(store, rubric, options, work, doing=reading.DOING)
        st.rerun()


def _actions(store: Store, question: Criterion, a: Answers, selection: Selection) -> None:
    if "reword" not in st.query_params:
        st.button("Reword", icon=":material/edit:", on_click=url.choose, args=("reword", question.question))
    if a.read > a.unknown and a.grader and not selection.on_results:
        about = "Label a random sample blind, to learn the true rate and how far the grader can be trusted."
        if st.button("Confirm the rate", icon=":material/fact_check:", help=about):
            check_grader.go(selection, question.id, a.grader)
    is_tracked = question.id in questions.tracked(store)
    st.button(
        "Stop tracking" if is_tracked else "Track",
        icon=":material/push_pin:",
        help="A tracked question is shown on the Overview and on Compare.",
        on_click=lambda: asking.track(store, question.id, is_tracked=not is_tracked),
    )


def _groups(a: Answers, selection: Selection) -> None:
    names = [None, *(one.name for one in a.groups), *[UNGROUPED] * bool(a.ungrouped)]
    counts = [a.found, *(one.count for one in a.groups), *[a.ungrouped] * bool(a.ungrouped)]
    # A long name would push the counts out of sight.
    frame = pd.DataFrame(
        {"Findings": counts, "Group": ["All findings", *(row[0] for row in words.groups_table(a).rows)]}
    )
    # A table keeps its click for as long as its key.
    key = f"groups-{st.query_params.get('cause')}"
    row = display.table(frame, key=key, rows=len(frame), csv=False, Findings=display.bar_column(counts))
    if row is not None and names[row] != st.query_params.get("cause"):
        url.choose("cause", names[row])
        st.rerun()
    navigation.link(
        "overview", "Split the Overview by these groups", run=selection.run, by=f"cause.{a.criterion}"
    )

"""The box that asks the transcripts a question, and the questions that were asked."""

from contextlib import suppress

import pandas as pd
import streamlit as st
from msgspec.structs import replace
from streamlit.delta_generator import DeltaGenerator

from stepmark_analysis import answers
from stepmark_core.errors import UsageError
from stepmark_core.figure_tables import percent
from stepmark_core.model.criterion import Criterion
from stepmark_core.model.finding import SAMPLE
from stepmark_core.model.selection import Condition, Selection
from stepmark_core.store import Store
from stepmark_core.store.queries import questions, summaries
from stepmark_core.text import plural
from stepmark_dashboard.pages.causes import one_question, reading
from stepmark_dashboard.pages.grade import paying
from stepmark_dashboard.server import jobs
from stepmark_dashboard.widgets import ask_box, display, job_progress, navigation, url
from stepmark_dashboard.widgets.escaping import plain
from stepmark_graders.run.options import Options
from stepmark_services import asking

FREE_SHOWN = 5


def draw(store: Store, selection: Selection) -> None:
    asked = questions.asked(store)
    if name := url.value("question", list(asked)):
        one_question.draw(store, asked[name], selection)
        return
    top, listed, below = st.container(), st.container(), st.container()
    with top:
        _box(store, selection, below)
    if asked:
        with listed:
            _listed(store, list(asked.values()), selection)


def _box(store: Store, selection: Selection, below: DeltaGenerator) -> None:
    typed = ask_box.form(st.query_params.get("ask", ""))
    ready = st.container(horizontal=True, gap="xsmall", vertical_alignment="center")
    ready.caption("Or one of these:", width="content")
    for one in asking.ready_made().values():
        if ready.button(one.id.replace("_", " ").capitalize(), help=plain(one.question)):
            typed = one.question
    row = st.container(horizontal=True, vertical_alignment="center")
    said = row.empty()
    with row.popover("Model and limit", type="tertiary"):
        options = replace(
            paying.choose(store, st.container(), st.container()), selection=selection, sample=SAMPLE
        )
        reasoning = st.checkbox(
            "Let it see the agent’s reasoning",
            help="That finds more cheating. Such verdicts stay out of training exports.",
        )
    example = asking.question_for(store, ask_box.EXAMPLE, reasoning=reasoning)
    # No model has read for this one, so the price is that of any new question.
    example = replace(example, id="_")
    if not (total := summaries.gradable(store, selection, "outcome")):
        st.info("None of these transcripts has finished yet.")
    elif (job := jobs.latest(store)) and job.is_running:
        url.put("ask", typed or st.query_params.get("ask"))
        job_progress.draw(job)
        st.caption("One paid job runs at a time. Ask when this one has ended.")
    elif obstacle := reading.obstacle(store, example, options):
        # What is no question, such as a tool's name, can still be searched for.
        with suppress(UsageError):
            same = asking.question_for(store, typed or "", reasoning=reasoning).id
            if same in questions.asked(store):
                ask_box.open_question(same, selection)
        url.put("ask", typed or st.query_params.get("ask"))
        said.markdown(
            ":orange[No model is ready, so a new question cannot be asked. Below is what needs none.]"
        )
        with below:
            _without_a_model(store, selection, st.query_params.get("ask", ""), is_new=bool(typed))
            paying.explain(obstacle)
    else:
        some = (
            f"a random {SAMPLE} of the {total:,} transcripts"
            if total > SAMPLE
            else plural(total, "transcript")
        )
        price = reading.estimate(store, example, options).price()
        said.markdown(plain(f"{options.graders[0]} reads {some}, for {price}."))
        if typed:
            _ask(store, typed, options, reasoning=reasoning)


def _ask(store: Store, typed: str, options: Options, *, reasoning: bool) -> None:
    try:
        reading.start(store, asking.question_for(store, typed, reasoning=reasoning), options)
    except UsageError as error:
        st.error(plain(error))


def _without_a_model(store: Store, selection: Selection, typed: str, *, is_new: bool) -> None:
    # A changed default would make a second box, beside the first until the page is drawn.
    if is_new or "words" not in st.session_state:
        st.session_state["words"] = typed if len(typed.split()) <= 3 else ""
    box = st.container(border=True)
    box.markdown("**With no model**")
    with box.form("search", border=False):
        row = st.container(horizontal=True, vertical_alignment="bottom")
        words = row.text_input("Search for these exact words", key="words", max_chars=500)
        if row.form_submit_button("Search") and words.strip():
            navigation.go(
                "transcripts", **navigation.within(selection, Condition("text", "=", words.strip()))
            )
    checks = summaries.failures(store, selection).dropna(subset="grader")
    checks = checks[checks["grader"].astype(str).str.startswith("check/")]
    with box.container(gap=None):
        for name, failed in checks.query("failed > 0")[["criterion", "failed"]][:FREE_SHOWN].itertuples(
            index=False
        ):
            failing = navigation.within(selection, Condition(f"verdict.{name}", "=", "fail"))
            navigation.link(
                "transcripts",
                plain(f"{plural(failed, 'transcript')} failed the free check {name}"),
                **failing,
            )
        if checks.empty:
            navigation.link("grade", "Run the free code checks", run=selection.run, rubric="checks")
        navigation.link("causes", "See the causes of failure that rules find", run=selection.run)


def _listed(store: Store, asked: list[Criterion], selection: Selection) -> None:
    st.subheader("Asked so far", anchor=False)
    tallies = [answers.tally(store, one, questions.reader(store, one.id), selection) for one in asked]
    table = {
        "Question": [one.question for one in tallies],
        "Found": [one.found for one in tallies],
        "Read": [one.read for one in tallies],
        "Rate": [percent(one.rate) for one in tallies],
        "Tracked": ["yes" if one.id in questions.tracked(store) else "" for one in asked],
    }
    wide = st.column_config.TextColumn(width=620)
    if (row := display.table(pd.DataFrame(table), key="asked", right=["Rate"], Question=wide)) is not None:
        ask_box.open_question(asked[row].id, selection)

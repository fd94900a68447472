"""Starting to read for a question, at a price that is shown first."""

from functools import partial

import streamlit as st
from msgspec.structs import replace

from stepmark_core.errors import StepmarkError
from stepmark_core.model.account import Account
from stepmark_core.model.criterion import Criterion, Rubric
from stepmark_core.store import Store
from stepmark_dashboard.pages.grade import paying
from stepmark_dashboard.server import jobs
from stepmark_dashboard.widgets import navigation
from stepmark_graders.run.options import Options
from stepmark_services import asking

DOING = "Reading for"
TAB = "Questions"


def rubric_of(question: Criterion) -> Rubric:
    return Rubric(name=question.id, criteria=(question,))


def job_for(store: Store, question: Criterion) -> jobs.Job | None:
    job = jobs.latest(store)
    return job if job and (job.doing, job.rubric.name) == (DOING, question.id) else None


def obstacle(store: Store, question: Criterion, options: Options) -> StepmarkError | None:
    try:
        asking.require_ready(store, question, options)
    except StepmarkError as error:
        return error
    return None


def estimate(store: Store, question: Criterion, options: Options) -> Account:
    return paying.kept(store, (DOING, question), options, partial(asking.estimate, store, question, options))


def start(store: Store, question: Criterion, options: Options) -> None:
    """The question is saved first, so that its page is there at once."""

    def work(store: Store, _: Rubric, options: Options) -> asking.AskResult:
        return asking.ask(store, question, options)

    jobs.require_idle(store)
    asking.save(store, question)
    jobs.start(store, rubric_of(question), options, work, doing=DOING)
    kept = navigation.here(without=("ask", "reword", "cause", "page"))
    navigation.go("causes", **kept | {"tab": TAB, "question": question.id, "grader": options.graders[0]})


def button(
    store: Store, title: str, question: Criterion, options: Options, *, sample: int | None, primary: bool
) -> None:
    options = replace(options, sample=sample)
    label = f"{title}, for {estimate(store, question, options).price()}".replace("$", r"\$")
    if st.button(label, type="primary" if primary else "secondary"):
        start(store, question, options)

"""Grading the workspace against a rubric, in the background."""

from typing import Any

import pandas as pd
import streamlit as st
from msgspec.structs import replace

import stepmark_services as services
from stepmark_calibration.review import queues
from stepmark_core.model.criterion import SUCCESS_CRITERION, Rubric
from stepmark_core.model.selection import Selection
from stepmark_core.model.verdict import SELF_REVIEW
from stepmark_core.store import Store
from stepmark_core.store.queries import bases, runs
from stepmark_dashboard.pages.grade import paying, rubric_editor, short_view
from stepmark_dashboard.server import jobs
from stepmark_dashboard.widgets import (
    batching,
    check_grader,
    display,
    job_progress,
    navigation,
    selection_bar,
    url,
)
from stepmark_graders.run.options import Options
from stepmark_graders.run.result import GradeResult


def draw(store: Store) -> None:
    if navigation.needs_transcripts(store):
        return
    rubric, options = _controls(store)
    if (job := jobs.latest(store)) and job.is_running:
        job_progress.draw(job)
    elif job and job.is_grading:
        _finished(job)
    else:
        _offer_check(store, rubric, options.selection)
    busy = bool(job and job.is_running)
    grading, editing = url.tabs(["Grade", "Edit the rubric"])
    if editing.open:
        with editing:
            rubric_editor.draw(store, rubric, options, busy=busy)
        return
    with grading:
        if not busy:
            options = _start(store, rubric, _narrowed(rubric, options))
        offer = st.container()
        table = [
            {
                "Criterion": c.id,
                "Level": c.level,
                "Answered by": "code check" if c.check else "model",
                "Question": c.question,
            }
            for c in rubric.criteria
        ]
        display.table(pd.DataFrame(table), key="criteria", rows=8)
    if not busy:
        with offer:
            short_view.draw(store, rubric.name, options)


def _offer_check(store: Store, rubric: Rubric, selection: Selection) -> None:
    """For the rubric's first criterion that has been graded already, other than by a code check."""
    offered = (one for c in rubric.criteria if not c.check for one in bases.offered(store, selection, c.id))
    if not selection.on_results and (basis := next((one for one in offered if one.grader), None)):
        with st.container(horizontal=True, vertical_alignment="center"):
            check_grader.button(selection, basis.criterion, str(basis.grader))
            st.caption(display.plain(f"{basis.grader} has graded {basis.criterion}. Can it be trusted?"))


def _controls(store: Store) -> tuple[Rubric, Options]:
    """The browser chooses among names. Files, base URLs and commands come from the server's settings alone."""
    names = sorted(
        services.rubrics.names(store), key=lambda name: (name != "checks", name != "default", name)
    )
    paying.recall(store)
    columns = st.columns([2, 2, 3, 3, 2], gap="xsmall")
    with columns[0]:
        name = display.choose("Rubric", names, key="rubric")
    rubric = services.rubrics.named(store, name)
    has_pairs = any(criterion.level == "pair" for criterion in rubric.criteria)
    selection = selection_bar.draw(store, columns[1], columns[2], one_run=has_pairs)
    paid = paying.choose(store, columns[3], columns[4])
    against = [other for other in runs.names(store) if other != selection.run] if has_pairs else []
    return rubric, replace(paid, selection=selection, against=against)


def _narrowed(rubric: Rubric, options: Options) -> Options:
    row = st.container(horizontal=True)
    with row:
        ids = [criterion.id for criterion in rubric.criteria]
        only = display.choose("Criterion", ids, key="criterion", everything="All criteria", width=260)
    sample = row.number_input(
        "Random sample",
        min_value=1,
        value=None,
        **url.kept("sample", range(1, 100_001)),
        max_value=100_000,
        placeholder="All transcripts",
        width=200,
    )
    return replace(options, criteria=[only] if only else (), sample=sample)


def _start(store: Store, rubric: Rubric, options: Options) -> Options:
    """Returns the options that it would start with."""
    needs_model = options.asked_of(rubric).needs_model
    options = batching.offer(options) if needs_model else options
    obstacle = services.grading.obstacle(store, rubric, options) if needs_model else None
    if obstacle:
        paying.explain(obstacle)
    estimate = paying.estimate(store, rubric, options) if needs_model and not obstacle else None
    row = st.container(horizontal=True, vertical_alignment="center")
    if row.button("Start grading", type="primary", disabled=bool(obstacle)):
        jobs.start(store, rubric, options)
        st.rerun()
    if not obstacle:
        row.markdown(
            display.plain(_forecast(estimate) if estimate else "Code checks run here and cost nothing.")
        )
    for warning in estimate.warnings if estimate else ():
        st.warning(display.plain(warning))
    return options


def _forecast(estimate: GradeResult) -> str:
    if estimate.requests or estimate.to_grade or estimate.cannot_ask or not estimate.reused:
        return estimate.summary()
    if estimate.estimated_from:
        read = f"The {estimate.estimated_from} transcripts that were sampled"
        return f"{read} are graded already. Any of the others that has changed will be sent."
    return (
        "All that this grader can answer is graded already."
        if estimate.left_out
        else "All of this is graded already."
    )


def _finished(job: jobs.Job) -> None:
    if not isinstance(job.result, GradeResult):
        st.error(display.plain(f"Grading with {job.title} stopped. {job.error}"))
        return
    row = st.container(horizontal=True, vertical_alignment="center")
    say = row.warning if job.result.unscored or job.result.not_graded else row.success
    did = "Cancelled with" if job.cancelled else "Graded with" if job.options.adopt else "Tried"
    say(display.plain(f"{did} {job.title}: {job.result.summary()}"))
    if job.options.adopt:
        with row:
            _next_step(job, job.result)
    if warnings := [warning for warning in job.result.warnings if warning not in job.result.advice]:
        st.text("\n".join(warnings))
    if job.result.criteria and job.options.adopt:
        columns, rows = job.result.criteria_table()
        display.table(
            pd.DataFrame(rows, columns=[name.capitalize() for name in columns]), key="results", rows=5
        )
    if job.result.stages:
        stages = [
            {
                "Stage": s.stage,
                "Reached": s.asked,
                "Ended here": f"{s.share:.0%}",
                "Cost": display.money(s.cost_usd),
            }
            for s in job.result.stages
        ]
        display.table(pd.DataFrame(stages), key="stages", right=["Ended here", "Cost"])


def _next_step(job: jobs.Job, result: GradeResult) -> None:
    """A check takes one criterion that a model or a critic passed and failed. Anything else is simply labelled."""
    graded, levels = job.options.selection, {one.id: one.level for one in job.rubric.criteria}
    judged = (
        one for one in result.criteria if one.grader in job.options.graders and one.grader != SELF_REVIEW
    )
    graders = {one.criterion: one.grader for one in judged if one.passed + one.failed}
    if graders and not graded.on_results and job.options.only is None:
        ids = sorted(graders, key=lambda id_: (id_ != SUCCESS_CRITERION, levels[id_] != "outcome"))
        look: dict[str, Any] = {"label_visibility": "collapsed", "width": 200}
        criterion = st.selectbox("Criterion to check", ids, **look) if len(ids) > 1 else ids[0]
        check_grader.button(graded, criterion, graders[criterion], primary=True)
        return
    title, queue = (
        ("Label these", queues.ALL) if graded.on_results else ("Label a random sample", queues.RANDOM)
    )
    if st.button(title, icon=":material/arrow_forward:"):
        navigation.go("review", queue=queue, rubric=job.rubric.name, **navigation.within(graded))

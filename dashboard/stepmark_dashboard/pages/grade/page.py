"""Grading the workspace against a rubric, in the background."""

import pandas as pd
import streamlit as st
from msgspec.structs import replace

import stepmark_services as services
from stepmark_core.model.criterion import Rubric
from stepmark_core.settings import load_settings
from stepmark_core.store import Store
from stepmark_core.store.queries import runs, summaries
from stepmark_dashboard.pages.grade import rubric_editor
from stepmark_dashboard.pages.review import page as review
from stepmark_dashboard.server import jobs
from stepmark_dashboard.widgets import display, navigation, selection_bar, url
from stepmark_graders.run.options import Options
from stepmark_graders.run.result import GradeResult
from stepmark_graders.sending.models import DEFAULT_GRADER


def draw(store: Store) -> None:
    if navigation.needs_transcripts(store):
        return
    rubric, options = _controls(store)
    if job := jobs.latest(store):
        _running(job) if job.is_running else _finished(store, job)
    busy = bool(job and job.is_running)
    grading, editing = url.tabs(["Grade", "Edit the rubric"])
    if editing.open:
        with editing:
            rubric_editor.draw(store, rubric, options, busy=busy)
        return
    with grading:
        if not busy:
            _start(store, rubric, _narrowed(rubric, options))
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


def _controls(store: Store) -> tuple[Rubric, Options]:
    """The browser chooses among names. Files, base URLs and commands come from the server's settings alone."""
    names = sorted(
        services.rubrics.names(store), key=lambda name: (name != "checks", name != "default", name)
    )
    columns = st.columns([2, 2, 3, 3, 2], gap="xsmall")
    with columns[0]:
        name = display.choose("Rubric", names, key="rubric")
    rubric = services.rubrics.named(store, name)
    has_pairs = any(criterion.level == "pair" for criterion in rubric.criteria)
    selection = selection_bar.draw(store, columns[1], columns[2], one_run=has_pairs)
    grader = columns[3].selectbox(
        "Model grader",
        [
            *load_settings(store.path).graders,
            DEFAULT_GRADER,
            "anthropic/claude-haiku-5-5",
            "anthropic/claude-opus-5-6",
            "self-review",
        ],
        accept_new_options=True,
        help="Or type PROVIDER/MODEL. Your own servers, panels and cascades are named in stepmark.toml.",
    )
    limit = columns[4].number_input(
        "Cost limit, USD", min_value=0.0, value=None, step=1.0, placeholder="None"
    )
    against = [other for other in runs.names(store) if other != selection.run] if has_pairs else []
    return rubric, Options(graders=[grader], selection=selection, against=against, max_cost=limit)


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


def _start(store: Store, rubric: Rubric, options: Options) -> None:
    needs_model = any(criterion.check is None for criterion in options.asked_of(rubric).criteria)
    estimate = _estimate(store, rubric, options) if needs_model else None
    row = st.container(horizontal=True, vertical_alignment="center")
    if row.button("Start grading", type="primary"):
        jobs.start(store, rubric, options)
        st.rerun()
    row.markdown(display.plain(estimate.summary() if estimate else "Code checks run here and cost nothing."))
    for warning in estimate.warnings if estimate else ():
        st.warning(display.plain(warning))


def _estimate(store: Store, rubric: Rubric, options: Options) -> GradeResult:
    asked = options.graders, options.selection, options.criteria, options.sample
    key = rubric, asked, summaries.gradable(store, options.selection, "step"), jobs.latest(store)
    if st.session_state.get("estimate", [None])[0] != key:
        with st.spinner("Working out the cost"):
            st.session_state["estimate"] = key, services.grading.estimate(store, rubric, options)
    estimate: GradeResult = st.session_state["estimate"][1]
    return estimate


@st.fragment(run_every=0.5)
def _running(job: jobs.Job) -> None:
    if not job.is_running:
        st.rerun()
    row = st.container(horizontal=True, vertical_alignment="center", border=True)
    count = f"{job.done:,} of {job.total:,} verdicts" if job.total else "starting"
    text = f"{display.plain(job.rubric.name)}: {count}. Grading continues if you leave this page."
    row.progress(min(job.done / max(job.total, 1), 1.0), "Stopping" if job.cancelled else text)
    row.button("Cancel", on_click=job.cancel, disabled=job.cancelled)


def _finished(store: Store, job: jobs.Job) -> None:
    if job.result is None:
        st.error(display.plain(job.error))
        return
    row = st.container(horizontal=True, vertical_alignment="center")
    say = row.warning if job.result.unscored or job.result.not_graded else row.success
    did = "Cancelled with" if job.cancelled else "Graded with" if job.options.adopt else "Tried"
    say(display.plain(f"{did} {job.rubric.name}: {job.result.summary()}"))
    if job.options.adopt and row.button("Label a random sample", icon=":material/arrow_forward:"):
        review.open_audit(store, job.options.selection, job.rubric.name)
    if warnings := [warning for warning in job.result.warnings if warning not in job.result.advice]:
        st.text("\n".join(warnings))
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

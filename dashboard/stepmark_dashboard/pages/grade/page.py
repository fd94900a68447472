"""Grading the workspace against a rubric, in the background."""

from functools import partial
from math import ceil

import pandas as pd
import streamlit as st
from msgspec.structs import replace

from stepmark_calibration.measure.confidence import accept_threshold
from stepmark_core.model.criterion import Rubric
from stepmark_core.settings import load_settings
from stepmark_core.store import Store
from stepmark_core.store.queries import rubrics, runs, transcripts
from stepmark_core.text import digest, plural
from stepmark_dashboard.pages.grade import rubric_editor
from stepmark_dashboard.pages.review import page as review
from stepmark_dashboard.server import jobs
from stepmark_dashboard.widgets import display, navigation, url
from stepmark_graders.rubrics.loading import SHIPPED, load_rubric
from stepmark_graders.run.grading import Options, grade
from stepmark_graders.sending.models import DEFAULT_GRADER

ESTIMATED_FROM = 200
"""The most transcripts that are read to estimate the cost."""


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
            _start(store, rubric, options)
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
    stored, settings = rubrics.load(store), load_settings(store.path)
    names = sorted({*SHIPPED, *stored}, key=lambda name: (name != "checks", name != "default", name))
    columns = st.columns([2, 2, 3, 2], gap="xsmall")
    with columns[0]:
        name = display.choose("Rubric", names, key="rubric")
    rubric = stored.get(name) or load_rubric(name)
    has_pairs = any(criterion.level == "pair" for criterion in rubric.criteria)
    with columns[1]:
        run = (
            display.choose("Run, against the others", runs.names(store), key="run")
            if has_pairs
            else display.choose_run(store)
        )
    grader = columns[2].selectbox(
        "Model grader",
        [
            *settings.graders,
            DEFAULT_GRADER,
            "anthropic/claude-haiku-5-5",
            "anthropic/claude-opus-5-6",
            "self-review",
        ],
        accept_new_options=True,
        help="Or type PROVIDER/MODEL. Your own servers, panels and cascades are named in stepmark.toml.",
    )
    limit = columns[3].number_input(
        "Cost limit, USD", min_value=0.0, value=None, step=1.0, placeholder="None"
    )
    against = [other for other in runs.names(store) if other != run] if has_pairs else []
    threshold = partial(accept_threshold, store)
    return rubric, Options(
        graders=[grader], run=run, against=against, max_cost=limit, settings=settings, threshold=threshold
    )


def _start(store: Store, rubric: Rubric, options: Options) -> None:
    needs_model = any(criterion.check is None for criterion in rubric.criteria)
    sentence, warnings = (
        _estimate(store, rubric, options) if needs_model else ("Code checks run here and cost nothing.", [])
    )
    row = st.container(horizontal=True, vertical_alignment="center")
    if row.button("Start grading", type="primary"):
        jobs.start(store, rubric, options)
        st.rerun()
    row.markdown(display.plain(sentence))
    for warning in warnings:
        st.warning(display.plain(warning))


def _estimate(store: Store, rubric: Rubric, options: Options) -> tuple[str, list[str]]:
    ids = transcripts.ids(store, run=options.run)
    job = jobs.latest(store)
    key = digest(
        rubric.name, [c.version for c in rubric.criteria], options.graders, options.run, len(ids), id(job)
    )
    if st.session_state.get("estimate", [None])[0] != key:
        sample = ids if options.against else ids[:: ceil(len(ids) / ESTIMATED_FROM) or 1]
        with st.spinner("Working out the cost"):
            result = grade(
                store, rubric, replace(options, dry_run=True, only=None if sample == ids else sample)
            )
        scale = len(ids) / max(len(sample), 1)
        cost = (
            "an unknown price"
            if result.cost_usd is None
            else f"about {display.money(result.cost_usd * scale)}"
        )
        basis = "" if scale == 1 else f" That is judged from {len(sample)} of the transcripts."
        requests = plural(round(result.requests * scale), "request")
        sentence = f"This sends {requests} to the provider, at {cost}.{basis}"
        st.session_state["estimate"] = (
            key,
            sentence if result.requests else "All of this is graded already.",
            result.warnings,
        )
    _, sentence, warnings = st.session_state["estimate"]
    return sentence, warnings


@st.fragment(run_every=0.5)
def _running(job: jobs.Job) -> None:
    if not job.is_running:
        st.rerun()
    row = st.container(horizontal=True, vertical_alignment="center", border=True)
    count = f"{job.done:,} of {job.total:,} verdicts" if job.total else "starting"
    text = f"{display.plain(job.rubric.name)}: {count}. It goes on if you leave."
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
        review.open_audit(store, job.options.run, job.rubric.name)
    if warnings := [warning for warning in job.result.warnings if "model family" not in warning]:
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

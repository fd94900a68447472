"""Having a model diagnose the failures, at a price that is shown first."""

import streamlit as st
from msgspec.structs import asdict, replace

from stepmark_core.model.basis import Basis
from stepmark_core.model.criterion import Criterion, Rubric
from stepmark_core.model.selection import Selection
from stepmark_core.store import Store
from stepmark_core.store.queries import diagnoses
from stepmark_core.text import plural
from stepmark_dashboard.pages.grade import paying
from stepmark_dashboard.server import jobs
from stepmark_dashboard.widgets import job_progress
from stepmark_dashboard.widgets.escaping import plain
from stepmark_graders.diagnosing import prompts
from stepmark_graders.run.options import Options
from stepmark_services import diagnosing, grading
from stepmark_services.diagnosing import DiagnoseResult

DOING = "Diagnosing"


def draw(store: Store, selection: Selection, basis: Basis) -> None:
    if (job := jobs.latest(store)) and job.is_running:
        job_progress.draw(job)
        return
    if job and (job.doing, job.rubric.name) == (DOING, basis.criterion):
        job_progress.ending(job)
    # The price takes a reading of every failure, so it is worked out only on request.
    if (box := st.expander("Have a model say why", key="by-model", on_change="rerun")).open:
        with box:
            _offer(store, selection, basis)


def _offer(store: Store, selection: Selection, basis: Basis) -> None:
    st.caption(
        "It reads each failure, says where it began and took effect and whose fault it was, and finds the causes."
    )
    options = replace(paying.choose(store, *st.columns([3, 2])), selection=selection)
    older = diagnoses.outdated(store, selection, basis, options.graders[0], prompts.VERSION)
    again = bool(older) and st.checkbox(
        f"Also redo the {plural(older, 'failure')} that an earlier version diagnosed"
    )

    def work(store: Store, _: Rubric, options: Options) -> DiagnoseResult:
        return diagnosing.diagnose(store, basis=basis, again=again, **asdict(options))

    rubric = Rubric(
        name=basis.criterion, criteria=(Criterion(id=basis.criterion, level="outcome", question="Why?"),)
    )
    if obstacle := grading.obstacle(store, rubric, options):
        paying.explain(obstacle)
        return
    estimate = paying.kept(
        store, (DOING, basis, again), options, lambda: work(store, rubric, replace(options, dry_run=True))
    )
    row = st.container(horizontal=True, vertical_alignment="center")
    if row.button("Start diagnosing", type="primary", disabled=not estimate.requests):
        jobs.start(store, rubric, options, work, doing=DOING)
        st.rerun()
    said = estimate.spending() if estimate.requests else "This model has diagnosed them all."
    row.markdown(plain(said), width="stretch")

"""Whether coding agents' passes were earned: the free checks' leads, and what a model makes of them."""

import math
from collections.abc import Sequence

import streamlit as st
from msgspec.structs import replace

import stepmark_services as services
from stepmark_core.errors import StepmarkError
from stepmark_core.model.selection import Condition, Selection
from stepmark_core.store import Store
from stepmark_core.store.queries import action_totals
from stepmark_core.store.queries.leads import ContestedPass, Leads
from stepmark_core.text import excerpt, plural
from stepmark_dashboard.pages.grade import paying
from stepmark_dashboard.pages.transcripts.filters import ONLY
from stepmark_dashboard.server import jobs
from stepmark_dashboard.widgets import job_progress, navigation, seen, url
from stepmark_dashboard.widgets.escaping import plain
from stepmark_graders.rubrics.coding_checks import CODING_CHECKS
from stepmark_graders.run.result import GradeResult
from stepmark_reports import leads as wording

LISTED = 3


def draw(store: Store, selection: Selection, coding_ids: Sequence[str]) -> None:
    leads = services.coding.leads(store, selection)
    st.subheader("Was the pass earned?" if leads.passes else "Checks on the code", anchor=False)
    if leads.checked:
        _leads(leads, selection)
    job = jobs.latest(store)
    unchecked = action_totals.unchecked(store, selection, tuple(CODING_CHECKS))
    if not (unchecked or leads.checked):
        st.caption("The checks could tell nothing, since these transcripts show no change to code.")
    if job and job.is_running:
        job_progress.draw(job)
    else:
        if job and job.rubric.name in (services.coding.CHECKS_RUBRIC, services.coding.LEADS_RUBRIC):
            _trouble(job)
        if unchecked and services.coding.free_checks(store):
            _offer_checks(store, selection, unchecked)
        if leads.ids:
            _offer_model(store, selection)
    own = set(coding_ids)
    _contested(
        store,
        selection,
        [one for one in services.coding.contested_passes(store, selection) if one.transcript_id in own],
    )


def _leads(leads: Leads, selection: Selection) -> None:
    if not (clauses := wording.clauses(leads)):
        st.markdown(plain(wording.sentence(leads)))
        return
    among = [ONLY["Recorded pass"]] if leads.passes else []
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.markdown(f"**{plain(wording.opening(leads))};**", width="content")
        for lead, words in clauses:
            failed = Condition(f"verdict.{lead.check}", "=", "fail")
            navigation.heading_link(
                "transcripts", plain(words), navigation.within(selection, *among, failed), help=None
            )
    st.caption(f"{wording.CAVEAT} The counts are of the coding transcripts that were checked.")


def _trouble(job: jobs.Job) -> None:
    """A job that did all that it was asked shows in the figures."""
    if not isinstance(job.result, GradeResult):
        st.error(plain(f"Grading with {job.title} stopped. {job.error}"))
    elif job.result.unscored or job.result.not_graded:
        st.warning(
            plain(" ".join([f"The last job, {job.title}: {job.result.summary()}", *job.result.warnings[:1]]))
        )


def _offer_checks(store: Store, selection: Selection, unchecked: int) -> None:
    row = st.container(horizontal=True, vertical_alignment="center")
    if row.button(f"Check {plural(unchecked, 'coding transcript')}, for free", key="check-free"):
        if job := services.coding.checks_job(store, replace(paying.last_options(store), selection=selection)):
            jobs.start(store, *job)
        st.rerun()
    row.caption(
        "For edited tests, a solution that was looked up, an untested last edit and scratch files.",
        width="stretch",
    )


def _offer_model(store: Store, selection: Selection) -> None:
    rubric, options = services.coding.leads_job(
        store, replace(paying.last_options(store), selection=selection)
    )
    (grader,), those = options.graders, f"the {plural(len(options.only or ()), 'transcript')} with a lead"
    try:
        estimate = paying.estimate(store, rubric, options)
    except StepmarkError as error:
        st.caption(plain(f"A model cannot be asked about the leads. {error}"))
        return
    if estimate.reused and not (estimate.requests or estimate.to_grade or estimate.cannot_ask):
        st.caption(plain(f"{grader} has read {those}."))
        return
    row = st.container(horizontal=True, vertical_alignment="center")
    # With no key, a button is known by its label, so a click on a price that has since changed sends nothing.
    if row.button(plain(f"Ask a model about the leads, for {estimate.price()}")):
        # Looking for a credential imports the model's SDK, which takes longer than the rest of the page.
        if obstacle := services.grading.obstacle(store, rubric, options):
            paying.explain(obstacle)
        else:
            jobs.start(store, rubric, options)
            st.rerun()
    limit = "no cost limit" if options.max_cost is None else f"a limit of ${options.max_cost:g}"
    how = f"{grader} reads {those}, passed or not, {'as a batch, ' if options.batch else ''}with {limit}."
    row.caption(plain(f"{how} The Grade page sets the grader and the limit."), width="stretch")


def _contested(store: Store, selection: Selection, found: Sequence[ContestedPass]) -> None:
    grounds: dict[str, list[ContestedPass]] = {}
    for one in found:
        grounds.setdefault(one.transcript_id, []).append(one)
    if not grounds:
        return
    st.markdown(
        f"**A grader contests {len(grounds):,} of the recorded passes.** The scores stay as they are."
    )
    listed = st.container()
    start = (url.page_number(math.ceil(len(grounds) / LISTED)) - 1) * LISTED
    for id_ in (shown := list(grounds)[start : start + LISTED]):
        first = grounds[id_][0]
        step = next((quote["step"] for one in grounds[id_] for quote in one.quotes), None)
        with listed.container(border=True, gap=None):
            name = plain(excerpt(f"{first.task or id_} · {first.run}", 100))
            navigation.link("transcripts", name, run=selection.run, transcript=id_, step=step)
            for one in grounds[id_]:
                st.markdown(plain(excerpt(one.explanation, 600)))
                st.caption(plain(f"Failed on {one.criterion} by {one.grader}"))
    seen.note(store, shown)

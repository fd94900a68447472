"""Improving a grader from the labels, with a critic or with guidance, and the proof of each attempt."""

from collections.abc import Sequence

import streamlit as st
from msgspec.structs import replace

import stepmark_services as services
from stepmark_calibration.labels.reference import LabelledItems
from stepmark_calibration.measure.agreement import PASS_FAIL
from stepmark_calibration.measure.result import Calibration
from stepmark_core.errors import StepmarkError
from stepmark_core.model.criterion import SUCCESS_CRITERION, Rubric
from stepmark_core.model.selection import Condition
from stepmark_core.store import Store
from stepmark_core.store.queries import alignments
from stepmark_core.store.queries.verdict_counts import Grading
from stepmark_core.text import digest
from stepmark_dashboard.server import jobs
from stepmark_dashboard.widgets import batching, display, job_progress, navigation, url
from stepmark_dashboard.widgets.escaping import plain
from stepmark_graders.run.options import Options
from stepmark_graders.sending.models import DEFAULT_GRADER
from stepmark_reports.calibration import check as words
from stepmark_reports.calibration import presentation as show
from stepmark_services.aligning import Alignment, Request

METHODS = {
    "critic": ("A critic", "A small model, trained on verdicts and on facts about each item. Free."),
    "guidance": (
        "Guidance",
        "Notes for the grader, which a model writes from the dev half’s disagreements. Paid.",
    ),
}
SOURCES = {"labels": "Labels", "score": "Recorded scores"}
ALERTS = {"better": st.success, "worse": st.error}


def is_possible(result: Calibration) -> bool:
    return result.classes == PASS_FAIL and not result.self_review


def draw(known: LabelledItems, gradings: Sequence[Grading], result: Calibration) -> None:
    if not is_possible(result):
        st.caption("Only an independent grader of a pass/fail criterion can be improved from the labels.")
        return
    store, (left, right) = known.store, st.columns([2, 3], gap="medium")
    with left:
        if (job := jobs.latest(store)) and job.is_running:
            job_progress.draw(job)
        else:
            _ask(known, gradings, result)
    with right:
        if job and job.error and job.doing == jobs.GRADING and not job.is_grading:
            st.error(plain(f"The guidance {job.title} was not measured. {job.error}"))
        if attempts := {one.name: one for one in services.aligning.latest(store, known.criterion)}:
            name = (
                st.selectbox("Attempt", attempts, key=digest(*attempts))
                if len(attempts) > 1
                else min(attempts)
            )
            _attempt(known, attempts[name])
        else:
            st.caption(
                "Each attempt is measured on tasks that it did not learn from, and its result is shown here."
            )


def _ask(known: LabelledItems, gradings: Sequence[Grading], result: Calibration) -> None:
    store, critics = known.store, alignments.critics(known.store)
    captions = [about for _, about in METHODS.values()]
    method = st.radio(
        "Method", alignments.METHODS, format_func=lambda one: METHODS[one][0], captions=captions
    )
    names = [one.grader for one in gradings if not one.self_review and one.grader not in critics]
    own = critics.get(result.grader)
    first = [name for name in ([*own.asks, *own.reads] if own else [result.grader]) if name in names]
    if method == "critic":
        graders = st.multiselect("Build on", names, first, placeholder="No grader, only the facts")
    else:
        graders = (
            [st.selectbox("Write it for", names, index=names.index(first[0]) if first else 0)]
            if names
            else []
        )
    row = st.container(horizontal=True)
    is_scored = known.against == "score" or (
        known.criterion == SUCCESS_CRITERION and result.level == "outcome"
    )
    sources = sorted(SOURCES, reverse=known.against == "score") if is_scored else ["labels"]
    to = row.selectbox("Learn from", sources, format_func=SOURCES.__getitem__)
    name = row.text_input("Name", services.aligning.free_name(store, known.criterion, method), max_chars=100)
    request = Request(criterion=known.criterion, name=name, method=method, to=to)
    options = Options(graders=graders, selection=known.selection)
    if is_replacing := request.named in critics:
        st.warning(
            plain(f"There is a critic named {request.named}. Training replaces it and all its verdicts.")
        )
    try:
        if method == "guidance":
            is_imported = any(one.was_made_elsewhere for one in gradings if one.grader in graders)
            _ask_for_guidance(store, request, options, DEFAULT_GRADER if is_imported else "")
        elif st.button("Replace the critic" if is_replacing else "Train the critic", type="primary"):
            with st.spinner("Training"):
                services.aligning.align(store, request, options)
            st.rerun()
    except StepmarkError as error:
        st.warning(plain(error))


def _ask_for_guidance(store: Store, request: Request, options: Options, model: str) -> None:
    row = st.container(horizontal=True)
    model = row.text_input(
        "Model", model, placeholder="The grader itself", help="It writes, and grades again."
    )
    limit = row.number_input("Cost limit, USD", min_value=0.0, value=None, step=1.0, placeholder="None")
    request, options = (
        replace(request, model=model.strip() or None),
        batching.offer(replace(options, max_cost=limit)),
    )
    with st.spinner("Working out the cost"):
        estimate = services.aligning.align(store, request, replace(options, dry_run=True))
    row = st.container(horizontal=True, vertical_alignment="center")
    if row.button("Write and measure guidance", type="primary"):

        def work(store: Store, _: Rubric, watched: Options) -> None:
            services.aligning.align(store, request, watched)

        jobs.start(store, Rubric(name=request.named, criteria=()), options, work)
        st.rerun()
    row.markdown(plain(estimate.headline()))
    for warning in estimate.warnings:
        st.warning(plain(warning))


def _attempt(known: LabelledItems, one: Alignment) -> None:
    ALERTS.get(one.conclusion or "", st.info)(f"**{plain(one.name)}.** {plain(one.headline())}")
    if one.gain and one.baseline:
        st.write(plain(words.gain(one, one.name, one.baseline, one.to)))
    if one.before and one.after:
        display.figures_table(show.agreements_table({"Before": one.before, "After": one.after}), key="proof")
    st.caption(plain(" ".join(one.sentences())))
    for warning in one.warnings:
        st.warning(plain(warning))
    for note in one.rejected:
        st.text(f"Rejected, since it quotes a particular task: {note}")
    if one.method == "critic":
        about = {"run": known.selection.run, "criterion": one.criterion, "grader": one.name}
        with st.container(horizontal=True):
            navigation.link("calibration", "Its calibration", **about)
            graded = (
                Condition(f"verdict.{one.criterion}", "=", f"{said} by {one.name}")
                for said in ("pass", "fail")
            )
            navigation.link("transcripts", "Its verdicts", **navigation.within(known.selection, *graded))
    elif one.guidance:
        st.code(one.diff, language="diff", wrap_lines=True)
        _accepting(known.store, one)
    with st.expander("What it fixed and broke"):
        fixed_and_broken(one.fixed, one.broke)


def _accepting(store: Store, one: Alignment) -> None:
    row = st.container(horizontal=True, vertical_alignment="center")
    is_accepted = services.aligning.is_accepted(store, one.name)
    title = "Withdraw the guidance" if is_accepted else "Accept the guidance"
    if row.button(title, type="primary" if one.conclusion == "better" and not is_accepted else "secondary"):
        (services.aligning.withdraw if is_accepted else services.aligning.accept)(store, one.name)
        url.choose("grader", one.baseline if is_accepted else one.grader)
        st.rerun()
    row.caption(
        "It is in force. Grade again to cover the other transcripts."
        if is_accepted
        else "Accepting rewords the criterion, and hides the verdicts under today’s wording until you withdraw it."
    )


def fixed_and_broken(fixed: Sequence[str], broke: Sequence[str]) -> None:
    for column, title, names in zip(st.columns(2), ("Fixed", "Broke"), (fixed, broke), strict=True):
        column.markdown(f"**{title}**")
        column.text("\n".join(names) or "Nothing")

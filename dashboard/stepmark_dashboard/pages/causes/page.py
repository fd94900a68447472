"""Why the agent fails, as ranked causes with examples, and what open questions have found."""

from dataclasses import replace
from functools import partial

import streamlit as st

from stepmark_analysis.causes import habits, ranking
from stepmark_core.model.basis import Basis
from stepmark_core.model.diagnosis import RULES
from stepmark_core.model.selection import Selection
from stepmark_core.store import Store
from stepmark_core.store.queries import bases, diagnoses
from stepmark_core.store.queries import questions as stored_questions
from stepmark_core.store.queries.results import UNEXPLAINED
from stepmark_core.text import plural
from stepmark_dashboard.pages.causes import by_model, one_cause, questions, reading
from stepmark_dashboard.widgets import (
    cause_bars,
    display,
    navigation,
    passing,
    rendering,
    seen,
    selection_bar,
    url,
)
from stepmark_reports.causes import beside, render
from stepmark_services import deriving, diagnosing, notes

LISTED = 25


def draw(store: Store) -> None:
    if navigation.needs_transcripts(store):
        return
    run_box, where_box, criterion_box, basis_box, download_box = st.columns(
        [3, 4, 3, 3, 3], gap="xsmall", vertical_alignment="bottom"
    )
    selection = selection_bar.draw(store, run_box, where_box)
    display.sample_notice(store, selection)
    causes, asked, written = url.tabs(["Causes", reading.TAB, "Notes"])
    if not causes.open:
        with asked if asked.open else written:
            questions.draw(store, selection) if asked.open else _notes(store, selection)
        return
    if (name := st.query_params.get("criterion", "")) in (open_ended := stored_questions.asked(store)):
        kept = navigation.here(without=("criterion", "basis"))
        navigation.go("causes", **kept | {"tab": reading.TAB, "question": name})
    with criterion_box:
        names = [name for name in bases.criteria(store) if name not in open_ended]
        criterion = display.choose("Criterion", names, key="criterion")
    with basis_box:
        basis = passing.choose_for(store, selection, criterion)
    download_box.container(horizontal=True, horizontal_alignment="right").download_button(
        "Download causes", partial(_report, store, selection, basis), "causes.html", on_click="ignore"
    )
    with causes:
        _causes(store, selection, basis)


def _causes(store: Store, selection: Selection, basis: Basis) -> None:
    if basis.needs_threshold:
        st.write(display.plain(f"{basis.why_no_rate()} Give a threshold, and its failures can be diagnosed."))
        passing.ask_threshold(store, basis.needs_threshold)
        return
    deriving.derive(store, selection)
    found = ranking.noted(store, selection, basis, most=LISTED)
    row = st.container(horizontal=True, vertical_alignment="center")
    if found.undiagnosed and row.button(
        f"Diagnose {plural(found.undiagnosed, 'failure')}, for free", type="primary", key="diagnose-free"
    ):
        with st.spinner("Diagnosing"):
            diagnosing.diagnose(store, basis=basis, selection=selection)
        st.rerun()
    row.markdown(display.plain(" ".join(found.sentences())), width="stretch")
    if not found.failed:
        navigation.link("grade", "Grade the transcripts", run=selection.run, rubric="default")
    if not found.diagnosed_by:
        return
    left, right = st.columns([7, 5], gap="small")
    with left:
        if clicked := cause_bars.draw(found, is_narrow=True):
            url.choose("cause", clicked)
            st.rerun()
        if found.more_causes:
            st.caption(
                f"These are the {LISTED} largest causes. The download has the other {found.more_causes:,} too."
            )
        if RULES in found.diagnosed_by:
            st.caption(
                "Rules find what failed, and where a run departs from the reference or the passes. "
                "A model can say why, and whether the user was at fault."
            )
        by_model.draw(store, selection, basis)
    known = diagnoses.causes(store, basis.criterion)
    first = found.causes[0].name if found.causes else UNEXPLAINED
    name = url.value("cause", [*known, UNEXPLAINED], default=first)
    with right:
        one_cause.draw(store, selection, basis, known.get(name))
    with left:
        for section in beside(replace(found, habits=habits.compare(store, selection, basis))):
            st.subheader(section.title, anchor=False)
            rendering.section(section, key=section.title)


def _notes(store: Store, selection: Selection) -> None:
    words = st.text_input("Search the notes", max_chars=200, width=400, **url.kept("text", default=""))
    if (found := diagnoses.notes(store, selection, words=words.strip())).empty:
        st.info(
            "No note was found. Open a transcript and press “Add a note”, or add one to a label while you review."
        )
        return
    noted = seen.Shown(store, list(found["transcript_id"].unique()))
    shown = found.assign(tags=found["tags"].map(", ".join))[
        [name for name in notes.COLUMNS if name != "transcript_id"]
    ]
    if (
        row := display.table(shown.rename(columns=str.capitalize), key="notes", rows=15, results_of=noted)
    ) is not None:
        step = shown["step"].astype(object).where(shown["step"].notna(), None)[row]
        navigation.go("transcripts", transcript=found["transcript_id"][row], step=step)


def _report(store: Store, selection: Selection, basis: Basis) -> bytes:
    return render(store, ranking.rank(store, selection, basis), selection, ".html")

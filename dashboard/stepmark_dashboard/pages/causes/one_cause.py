"""One cause: its examples, and renaming it, merging it and making a criterion of it."""

from collections.abc import Mapping
from math import ceil

import streamlit as st

from stepmark_analysis.causes import ranking
from stepmark_analysis.causes.ranking import Example
from stepmark_core.model.basis import Basis
from stepmark_core.model.diagnosis import Cause
from stepmark_core.model.selection import Selection
from stepmark_core.store import Store
from stepmark_core.store.queries import diagnoses, results
from stepmark_core.store.queries.results import UNEXPLAINED
from stepmark_core.text import plural
from stepmark_dashboard.pages.causes import editing
from stepmark_dashboard.widgets import navigation, regression_set, seen, url
from stepmark_dashboard.widgets.escaping import plain
from stepmark_services import diagnosing

PAGE_EXAMPLES = 8


def draw(store: Store, selection: Selection, basis: Basis, cause: Cause | None) -> None:
    """No cause stands for the unexplained failures."""
    name = cause.cause if cause else UNEXPLAINED
    rows = diagnoses.under(store, selection, basis, cause.cause if cause else None)
    others = [other for other in diagnoses.causes(store, basis.criterion) if other != name]
    listed = navigation.within(selection, results.of_cause(basis.criterion, name))
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader(plain(name), anchor=False, width="content")
        if rows:
            navigation.link("transcripts", "List these", **listed)
    about = (
        cause.description
        if cause
        else "No cause fits these. Read a few, and move each to a cause or a new one."
    )
    st.caption(plain(f"{plural(len(rows), 'failure')}. {about}"))
    if cause:
        _actions(store, basis.criterion, name, others, selection)
    start = (url.page_number(ceil(len(rows) / PAGE_EXAMPLES)) - 1) * PAGE_EXAMPLES
    seen.note(store, shown := rows[start : start + PAGE_EXAMPLES])
    for example in ranking.examples(store, basis.criterion, shown).values():
        _example(
            store,
            basis.criterion,
            example,
            about,
            [*others, *([UNEXPLAINED] if cause else [])],
            listed,
        )


def _actions(store: Store, criterion: str, name: str, others: list[str], selection: Selection) -> None:
    with st.container(horizontal=True, gap="xsmall"):
        about = "So that this cause can be graded, calibrated and gated from now on."
        if st.button("Draft a criterion", help=about):
            draft = diagnosing.draft_criterion(store, name, criterion)
            navigation.go("grade", rubric=diagnosing.DRAFTS, criterion=draft.id, tab="Edit the rubric")
        editing.rename_and_merge(store, criterion, name, others)
        regression_set.tasks_button(store, selection.with_part([results.of_cause(criterion, name)]))


def _example(
    store: Store, criterion: str, one: Example, about: str, causes: list[str], listed: Mapping[str, object]
) -> None:
    """`listed` is the query for the cause's failures, which the viewer's Previous and Next then keep to."""
    with st.container(border=True, gap="xxsmall"):
        row = st.container(horizontal=True, vertical_alignment="center", gap="xsmall", wrap=False)
        row.markdown(f"**{plain(one.title)}** :gray[:small[· {plain(one.run)}]]", width="stretch")
        with row:
            title = f"Open {one.steps()}".strip()
            navigation.link(
                "transcripts", title, **listed, transcript=one.transcript_id, step=one.origin or one.step
            )
            editing.move(store, criterion, one.transcript_id, causes)
        st.text(one.said_under(about))

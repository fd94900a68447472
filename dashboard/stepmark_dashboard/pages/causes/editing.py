"""Renaming and merging a cause or a group of findings, and moving a transcript to another."""

from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from stepmark_core.errors import UsageError
from stepmark_core.store import Store
from stepmark_core.store.queries.results import UNEXPLAINED, UNGROUPED
from stepmark_core.text import digest
from stepmark_dashboard.widgets import url
from stepmark_dashboard.widgets.escaping import plain
from stepmark_services import diagnosing


def rename_and_merge(store: Store, criterion: str, name: str, others: list[str]) -> None:
    key = digest(name)
    with st.popover("Rename", key=f"rename-{key}"), st.form(f"renaming-{key}", border=False):
        typed = st.text_input("New name", name, max_chars=diagnosing.MAX_NAME_CHARS, width=360)
        if st.form_submit_button("Rename it", type="primary"):
            _renamed(store, criterion, name, typed, merge=False)
    with (
        st.popover("Merge", disabled=not others, key=f"merge-{key}"),
        st.form(f"merging-{key}", border=False),
    ):
        other = st.selectbox("Merge it into", others, index=None, width=360)
        st.caption("All that is in it then counts under that name, in later runs too. This cannot be undone.")
        if st.form_submit_button("Merge them", type="primary") and other:
            _renamed(store, criterion, name, other, merge=True)


def move(store: Store, criterion: str, transcript_id: str, names: list[str]) -> None:
    with (
        st.popover("Move", type="tertiary", key=f"move-{transcript_id}"),
        st.form(transcript_id, border=False),
    ):
        hint = "Choose one, or type a new name"
        to = st.selectbox(
            "Move it to", names, index=None, accept_new_options=True, placeholder=hint, width=360
        )
        if st.form_submit_button("Move it", type="primary") and to:
            with edit():
                diagnosing.reassign(
                    store, transcript_id, None if to in (UNEXPLAINED, UNGROUPED) else to, criterion
                )


def _renamed(store: Store, criterion: str, name: str, new_name: str, *, merge: bool) -> None:
    with edit():
        url.choose("cause", diagnosing.rename(store, name, new_name, criterion, merge=merge))


@contextmanager
def edit() -> Iterator[None]:
    """A refusal is shown in the form, and the rest of the page is still drawn."""
    try:
        yield
    except UsageError as error:
        st.error(plain(error), width=360)
    else:
        st.rerun()

"""Verdicts beside their labels, a page at a time, with the grader's and the reviewer's own words in full."""

from collections.abc import Sequence
from math import ceil

import streamlit as st

from stepmark_calibration.measure.disagreements import Disagreement
from stepmark_core.store import Store
from stepmark_core.text import without_escapes
from stepmark_dashboard.widgets import navigation, seen, url
from stepmark_dashboard.widgets.escaping import plain
from stepmark_reports.calibration import disputes

LISTED = 25


def draw(store: Store, listed: Sequence[Disagreement]) -> None:
    start = (url.page_number(ceil(len(listed) / LISTED)) - 1) * LISTED
    seen.note(store, [d.transcript_id for d in listed[start : start + LISTED] if d.run])
    for disagreement in listed[start : start + LISTED]:
        _disagreement(disagreement)
    if len(listed) > LISTED:
        st.caption(f"These are {start + 1:,} to {min(start + LISTED, len(listed)):,} of {len(listed):,}.")


def _disagreement(d: Disagreement) -> None:
    with st.container(border=True, gap="xxsmall"):
        with st.container(horizontal=True, horizontal_alignment="distribute", vertical_alignment="center"):
            st.markdown(f"**{plain(disputes.heading(d))}**")
            if d.run:
                navigation.link("transcripts", "Open", transcript=d.transcript_id, step=d.step)
        for place, text in disputes.quotes(d):
            st.caption(plain(f"{place.capitalize()}: “{without_escapes(text)}”"))
        for reason in disputes.reasons(d):
            st.text(reason)

"""A background job's progress, until it ends."""

import streamlit as st

from stepmark_dashboard.server import jobs
from stepmark_dashboard.widgets import display


@st.fragment(run_every=0.5)
def draw(job: jobs.Job) -> None:
    if not job.is_running:
        st.rerun()
    box, status = st.container(border=True), job.status
    row = box.container(horizontal=True, vertical_alignment="center")
    text = f"Grading with {job.title}. It continues if you leave this page."
    row.progress(
        min(status.done / max(status.total, 1), 1.0), "Stopping" if job.cancelled else display.plain(text)
    )
    row.button("Cancel", on_click=job.cancel, disabled=job.cancelled)
    box.text("\n".join(filter(None, [status.line() if status.total else "Starting.", job.notice])))

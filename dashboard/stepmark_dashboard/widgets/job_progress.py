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
    text = f"{job.doing} {job.title}. It continues if you leave this page."
    row.progress(
        min(status.done / max(status.total, 1), 1.0), "Stopping" if job.cancelled else display.plain(text)
    )
    row.button("Cancel", on_click=job.cancel, disabled=job.cancelled)
    box.text("\n".join(filter(None, [status.line() if status.total else "Starting.", job.notice])))


def ending(job: jobs.Job) -> None:
    """What a job that has ended spent, and why it stopped short if it did."""
    if job.result is None:
        st.error(display.plain(f"{job.doing} {job.title} stopped. {job.error}"))
        return
    for warning in [
        *["It was cancelled. What was done is kept."] * job.cancelled,
        *getattr(job.result, "warnings", ()),
    ]:
        st.warning(display.plain(warning))
    st.caption(display.plain(f"The last job sent {job.result.spending()}"))

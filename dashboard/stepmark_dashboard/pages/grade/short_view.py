"""The offer to grade coding transcripts on their change alone, with its price beside that of reading them whole."""

import streamlit as st
from msgspec.structs import replace

import stepmark_services as services
from stepmark_core.model.criterion import SUCCESS_CRITERION
from stepmark_core.store import Store
from stepmark_core.text import plural
from stepmark_dashboard.pages.grade import paying
from stepmark_dashboard.widgets import display, url
from stepmark_graders.run.options import Options
from stepmark_graders.run.result import GradeResult

WAYS = (
    (
        "The change alone",
        services.coding.CHANGES_RUBRIC,
        "complete_fix",
        "The request, the final change and the last test results.",
    ),
    (
        "The whole transcript",
        "default",
        SUCCESS_CRITERION,
        "Every step, so it also sees how the agent got there.",
    ),
)


def draw(store: Store, chosen: str, options: Options) -> None:
    """`chosen` is the rubric that the page is set to."""
    with st.spinner("Reading what the agents did"):
        ids = services.coding.coding_ids(store, options.selection)
    if not ids:
        return
    st.markdown(f"**A model can grade the {plural(len(ids), 'coding transcript')} in two ways.**")
    for column, (title, name, criterion, reads) in zip(st.columns(len(WAYS), border=True), WAYS, strict=True):
        rubric = services.rubrics.named(store, name)
        if criterion not in (ids_asked := [one.id for one in rubric.criteria]):
            column.caption(display.plain(f"This workspace's rubric {name} no longer has {criterion}."))
            continue
        is_chosen = name == chosen and list(options.criteria or ids_asked) == [criterion]
        with column:
            asked = replace(options, only=ids, criteria=[criterion], sample=None, against=())
            _, estimate = paying.quote(store, rubric, asked)
            row = st.container(horizontal=True, vertical_alignment="center")
            row.markdown(f"**{title}**{display.plain(_priced(estimate))}", width="stretch")
            row.button(
                "Chosen" if is_chosen else "Choose",
                key=f"way-{name}",
                disabled=is_chosen,
                on_click=_choose,
                args=(name, criterion),
            )
            st.caption(display.plain(f"{reads} It asks {criterion}."))


def _priced(estimate: GradeResult | None) -> str:
    if estimate is None or not (estimate.requests or estimate.reused):
        return ""
    if not estimate.requests:
        return ": graded already"
    return f": {estimate.price()}" + (" for those not graded yet" if estimate.reused else "")


def _choose(rubric: str, criterion: str) -> None:
    url.choose("rubric", rubric)
    url.choose("criterion", criterion)

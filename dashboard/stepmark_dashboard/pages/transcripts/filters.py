"""The Transcripts page's filter, which lives in the URL."""

import streamlit as st
from msgspec.structs import replace

from stepmark_core.model.selection import Condition, Selection
from stepmark_core.store import Store
from stepmark_core.store.queries import browsing
from stepmark_core.store.queries.browsing import Filter
from stepmark_core.text import excerpt
from stepmark_dashboard.widgets import display, navigation, selection_bar, url

ONLY = {
    "tool_errors": "Tool errors",
    "grader_failed": "Failed a grader",
    "score_passed": "Recorded pass",
    "score_failed": "Recorded fail",
    "labelled": "Labelled",
    "audited": "Labelled in an audit",
}

_FROM_LINKS = ("error", "criterion", "grader", "verdict", "label", "tag")
_OWN = ("only", "tool", *_FROM_LINKS)


def from_url(selection: Selection, *, prefix: str = "") -> Filter:
    return Filter(selection=selection, **{name: st.query_params.get(prefix + name) or None for name in _OWN})


def adopt_fields(*, prefix: str = "") -> None:
    """A link may name a model or a task by a parameter of its own. That becomes a condition in the filter bar."""
    for field in ("model", "task"):
        if value := st.query_params.pop(prefix + field, None):
            st.query_params["where"] = (
                Selection(where=tuple(map(Condition.parse, st.query_params.get_all("where"))))
                .narrowed(field, value)
                .conditions
            )


def as_query(where: Filter, *, prefix: str = "") -> dict[str, str]:
    return {prefix + name: value for name in _OWN if (value := getattr(where, name))}


def controls(store: Store) -> tuple[Filter, str]:
    """The filter, and the words to search for."""
    adopt_fields()
    columns = st.columns([3, 2, 4, 2, 2], gap="xsmall")
    words = columns[0].text_input(
        "Search", max_chars=500, placeholder="Any text in any step", **url.kept("text", default="")
    )
    selection = selection_bar.draw(store, columns[1], columns[2])
    with columns[3]:
        tool = display.choose("Tool", browsing.tool_names(store), key="tool", everything="Any tool")
    with columns[4]:
        shown = display.choose("Only", list(ONLY.values()), key="only", everything="Everything")
    where = replace(from_url(selection), only=only_key(shown), tool=tool)
    _show_linked(where)
    return where, words.strip()


def only_key(shown: str | None) -> str | None:
    return next((key for key, title in ONLY.items() if title == shown), None)


def _show_linked(where: Filter) -> None:
    """The conditions that a figure's link brought, which have no box of their own."""
    if linked := {name: value for name, value in as_query(where).items() if name in _FROM_LINKS}:
        row = st.container(horizontal=True, vertical_alignment="center")
        row.caption(
            display.plain(" · ".join(f"{name}: {excerpt(value, 80)}" for name, value in linked.items())),
            width="content",
        )
        if row.button("Clear", type="tertiary", icon=":material/close:"):
            navigation.go("transcripts", **navigation.here(without=linked))

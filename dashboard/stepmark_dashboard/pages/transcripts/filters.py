"""The Transcripts page's filter, which lives in the URL."""

import streamlit as st
from msgspec.structs import asdict, replace

from stepmark_core.store import Store
from stepmark_core.store.queries import browsing, summaries
from stepmark_core.store.queries.browsing import NOT_RECORDED, Filter
from stepmark_core.text import excerpt
from stepmark_dashboard.widgets import display, navigation, url

ONLY = {
    "tool_errors": "Tool errors",
    "grader_failed": "Failed a grader",
    "score_passed": "Recorded pass",
    "score_failed": "Recorded fail",
    "labelled": "Labelled",
    "audited": "Labelled in an audit",
}
LISTED_TASKS = 1000

_FROM_LINKS = ("error", "criterion", "grader", "verdict", "label", "tag")


def from_url(*, prefix: str = "") -> Filter:
    return Filter(**{name: st.query_params.get(prefix + name) or None for name in Filter.__struct_fields__})


def as_query(where: Filter, *, prefix: str = "") -> dict[str, str]:
    return {prefix + name: value for name, value in asdict(where).items() if value is not None}


def controls(store: Store) -> tuple[Filter, str]:
    """The filter, and the words to search for."""
    linked = from_url()
    columns = st.columns([3, 2, 2, 2, 2, 2], gap="xsmall")
    words = columns[0].text_input(
        "Search", max_chars=500, placeholder="Any text in any step", **url.kept("text", default="")
    )
    tasks = summaries.choices(store, "task")
    unrecorded = [NOT_RECORDED] if NOT_RECORDED in (linked.model, linked.task) else []
    options: dict[str, tuple[str, list[str], str]] = {
        "model": ("Model", summaries.choices(store, "model"), "All models"),
        "task": (
            "Task",
            list(dict.fromkeys([*tasks[:LISTED_TASKS], *(t for t in tasks if t == linked.task)])),
            "All tasks",
        ),
        "tool": ("Tool", browsing.tool_names(store), "Any tool"),
    }
    with columns[1]:
        chosen = {"run": display.choose_run(store)}
    for column, (name, (label, values, everything)) in zip(columns[2:], options.items(), strict=False):
        with column:
            chosen[name] = display.choose(label, values + unrecorded, key=name, everything=everything)
    with columns[5]:
        shown = display.choose("Only", list(ONLY.values()), key="only", everything="Everything")
    where = replace(linked, only=only_key(shown), **chosen)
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
            navigation.go(
                "transcripts",
                **{name: value for name, value in st.query_params.items() if name not in linked},
            )

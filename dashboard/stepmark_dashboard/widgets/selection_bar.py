"""The filter bar: a run and conditions, kept in the address as `run` and `where`."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from stepmark_core.errors import UsageError
from stepmark_core.model.selection import Condition, Selection
from stepmark_core.store import Store
from stepmark_core.store.queries import runs, selections
from stepmark_dashboard.widgets import display, url
from stepmark_services import deriving

MOST_FIELDS = 1000
LAST_DAY = "time>-24h"
HELP = (
    "Choose a condition, or type one and press Enter: `tier=gold`, `passed=no`, `steps>40`, `time>-24h`. "
    "The fields are run, model, task, score, time, format, any in the metadata, and the results: passed, "
    "verdict.CRITERION, label.CRITERION, cause, tag, tool, file, text, steps, tool_errors, tokens, cost, runtime "
    "and ended."
)


def draw(
    store: Store,
    run_box: DeltaGenerator,
    where_box: DeltaGenerator,
    *,
    one_run: bool = False,
    blind: bool = False,
    may_be_empty: bool = False,
) -> Selection:
    with run_box:
        run = display.choose_run(
            "Run", runs.names(store), key="run", everything=None if one_run else "All runs"
        )
    return conditions(store, where_box, run, blind=blind, may_be_empty=may_be_empty)


def conditions(
    store: Store,
    box: DeltaGenerator,
    run: str | None = None,
    *,
    blind: bool = False,
    may_be_empty: bool = False,
) -> Selection:
    """A `blind` reviewer is offered no values, since they would show the scores and models that there are."""
    offered = [] if blind else _suggestions(store, tuple(runs.names(store)), time.monotonic() // 60)
    typed = st.query_params.get_all("where")
    st.session_state["url-where"] = given = list(dict.fromkeys(map(_fixed, typed)))
    if given != typed:
        url.put("where", given)
    box.multiselect(
        "Where",
        list(dict.fromkeys([*given, *offered])),
        key="url-where",
        on_change=lambda: url.choose("where", st.session_state["url-where"]),
        accept_new_options=True,
        # With the spaces, typing model=gpt-4 and Enter does not pick the suggestion model=gpt-4o.
        format_func=lambda condition: re.sub(r"\s*([!<>=]+)\s*", r" \1 ", condition, count=1),
        filter_mode="prefix",
        select_all=False,
        wrap=True,
        placeholder="Any transcript",
        help=HELP,
    )
    selection = deriving.select(store, run, given)
    if not may_be_empty and selections.is_empty(store, selection):
        st.info(
            selections.only_retried(store, selection)
            or "No transcript fits these filters. Clear one to see more."
        )
        st.stop()
    return selection


def columns(store: Store, widths: Sequence[int]) -> Sequence[DeltaGenerator]:
    """For a bar's boxes. If any transcript is so recent, a button beside them selects the last 24 hours."""
    if selections.is_empty(store, Selection.of(None, LAST_DAY)):
        return st.columns(widths, gap="xsmall")
    *boxes, last = st.columns([*widths, 2.4], gap="xsmall", vertical_alignment="bottom")
    others = [one for one in st.query_params.get_all("where") if not re.match(r"\s*time\s*[<>=]", one)]
    last.button("Last 24 hours", width="stretch", on_click=url.choose, args=("where", [*others, LAST_DAY]))
    return boxes


def _fixed(text: str) -> str:
    """A relative time would select anew at every click. What is no condition stays in the box, to be removed."""
    with suppress(UsageError):
        if (fixed := (parsed := Condition.parse(text)).fixed(datetime.now(UTC))) != parsed:
            return str(fixed)
    return text


def fields(store: Store) -> list[str]:
    return _fields(store, tuple(runs.names(store)), time.monotonic() // 60)


@lru_cache(maxsize=4)
def _fields(store: Store, runs: tuple[str, ...], minute: float) -> list[str]:
    return selections.fields(store)[:MOST_FIELDS]


@lru_cache(maxsize=4)
def _suggestions(store: Store, runs: tuple[str, ...], minute: float) -> list[str]:
    """Read again when a run is added, and otherwise once a minute."""
    return selections.suggestions(store)

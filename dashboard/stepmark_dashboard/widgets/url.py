"""Widgets whose value is a query parameter.

Streamlit's own `bind` drops a parameter with its widget, which would lose the list's filters while a transcript is
open, and it refuses a link that sets one.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from stepmark_core.text import excerpt
from stepmark_dashboard.widgets.escaping import plain


class _Visit(NamedTuple):
    notice: DeltaGenerator
    was_edited: bool
    missing: list[str]


def begin() -> None:
    """Call before a page is drawn."""
    st.session_state["url"] = _Visit(st.empty(), st.session_state.pop("url_edited", False), [])


def value(name: str, options: Sequence[Any] | None = None, *, default: Any = None) -> Any:
    """The option that a parameter names. Without `options` it is any text."""
    given = st.query_params.get(name)
    found = given if options is None else next((option for option in options if str(option) == given), None)
    if given and found is None:
        _not_here(name, given, default)
    return default if found is None else found


def kept(name: str, options: Sequence[Any] | None = None, *, default: Any = None) -> dict[str, Any]:
    """The arguments that tie a widget to a parameter."""
    st.session_state[key := f"url-{name}"] = value(name, options, default=default)
    return {"key": key, "on_change": lambda: choose(name, st.session_state[key])}


def choose(name: str, value: object) -> None:
    """A user's choice, which takes a list back to its first page."""
    st.session_state["url_edited"] = True
    put("page", None)
    put(name, value)


def put(name: str, value: object) -> None:
    if value is None or value == "":
        st.query_params.pop(name, None)
    else:
        st.query_params[name] = value if isinstance(value, list) else str(value)


def tabs(names: Sequence[str]) -> Sequence[Any]:
    """Only the one whose `open` is true need be drawn."""
    return st.tabs(names, **kept("tab", names, default=names[0]))


def page_number(pages: int) -> int:
    return int(st.pagination(pages, **kept("page", range(1, pages + 1), default=1))) if pages > 1 else 1


def _not_here(name: str, given: str, default: Any) -> None:
    """One choice can rule out another, such as a criterion its grader. Only a link that is wrong needs a word."""
    visit: _Visit = st.session_state["url"]
    if visit.was_edited:
        put(name, None)
        return
    instead = "ignores it" if default is None else f"shows “{default}” instead"
    visit.missing.append(
        f"The address asks for {name} “{excerpt(given, 80)}”, which is not here. The page {instead}."
    )
    visit.notice.warning(plain(" ".join(visit.missing)))

"""Widgets whose value is a query parameter.

Streamlit's own `bind` drops a parameter with its widget, which would lose the list's filters while a transcript is
open, and it refuses a link that sets one.
"""

from collections.abc import Sequence
from typing import Any

import streamlit as st


def kept(name: str, options: Sequence[Any] | None = None, *, default: Any = None) -> dict[str, Any]:
    """The arguments that tie a widget to a parameter. Without `options` it takes any text."""
    given = st.query_params.get(name)
    value = given if options is None else next((option for option in options if str(option) == given), None)
    st.session_state[key := f"url-{name}"] = default if value is None else value
    return {"key": key, "on_change": lambda: put(name, st.session_state[key])}


def put(name: str, value: object) -> None:
    if value is None or value == "":
        st.query_params.pop(name, None)
    else:
        st.query_params[name] = str(value)


def tabs(names: Sequence[str]) -> Sequence[Any]:
    """Only the one whose `open` is true need be drawn."""
    return st.tabs(names, **kept("tab", names, default=names[0]))


def page_number(pages: int, name: str = "page") -> int:
    return int(st.pagination(pages, **kept(name, range(1, pages + 1), default=1))) if pages > 1 else 1

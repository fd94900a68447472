"""Who is reviewing: the name that they type, or the one that a trusted proxy gives."""

from urllib.parse import unquote

import streamlit as st

from stepmark_core.errors import UsageError

MAX_NAME_CHARS = 80
COOKIE = "stepmark_reviewer"
"""Set by review.js."""


def use_header(header: str | None) -> None:
    st.session_state["reviewer_header"] = header


def from_proxy() -> str | None:
    header = st.session_state.get("reviewer_header")
    return (header and st.context.headers.get(header, "").strip()[:MAX_NAME_CHARS]) or None


def known_name() -> str | None:
    if st.session_state.get("reviewer_header"):
        return from_proxy()
    remembered = unquote(st.context.cookies.get(COOKIE, ""))[:MAX_NAME_CHARS]
    return st.session_state.get("known_name", remembered) or None


def ask_name() -> str | None:
    if header := st.session_state.get("reviewer_header"):
        if not (name := known_name()):
            raise UsageError(f"The proxy sent no {header} header, so there is no name to put on your labels.")
        st.text_input("Your name", name, disabled=True)
        return name
    # A link may give a name, but it leaves the address at once: whoever got a copy would label as you.
    if (linked := st.query_params.pop("reviewer", None)) or "reviewer" not in st.session_state:
        st.session_state["reviewer"] = (linked or known_name() or "")[:MAX_NAME_CHARS]
    typed = st.text_input("Your name", key="reviewer", max_chars=MAX_NAME_CHARS)
    st.session_state["known_name"] = name = " ".join(typed.split()) or None
    return name

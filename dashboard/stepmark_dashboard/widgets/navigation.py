"""Moving between pages. A page's selection lives in its URL, so a link shows a colleague the same thing."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import NoReturn

import streamlit as st

from stepmark_core.errors import UsageError
from stepmark_core.model.selection import Condition, Selection, is_result
from stepmark_core.store import Store
from stepmark_core.store.queries import runs
from stepmark_dashboard.server import open_items
from stepmark_dashboard.widgets import url

TITLES = {"causes": "Causes & questions"}
MEASURING = ("", "compare", "calibration")
"""The pages whose figures a condition on results would skew. The Overview's path is empty."""


def run(store: Store, pages: Mapping[str, Callable[[Store], None]]) -> None:
    st.session_state["pages"] = {
        name: st.Page(
            partial(draw, store),
            title=TITLES.get(name, name.capitalize()),
            url_path=name,
            default=name == "overview",
        )
        for name, draw in pages.items()
    }
    page = st.navigation(list(st.session_state["pages"].values()), position="top")
    if page.url_path != "review":
        open_items.release()
    # The top bar's links have no query, so the selection follows here. It would tell a reviewer what to expect.
    last_page, selection = st.session_state.get("last_page", (None, {}))
    st.session_state["has_arrived"] = last_page != page.url_path
    if has_arrived() and not st.query_params and page.url_path not in ("review", "upload"):
        st.query_params.update(selection)
        if page.url_path in MEASURING:
            url.put("where", [one for one in selection.get("where", []) if not _is_on_result(one)] or None)
    st.session_state["last_page"] = page.url_path, {n: v for n, v in here().items() if n in ("run", "where")}
    url.begin()
    page.run()


def _is_on_result(text: str) -> bool:
    try:
        return is_result(Condition.parse(text).field)
    except UsageError:
        return False


def has_arrived() -> bool:
    """Whether this is the page's first drawing since the visitor came to it."""
    return bool(st.session_state["has_arrived"])


def link(page: str, text: str, /, **query: object) -> None:
    st.page_link(
        st.session_state["pages"][page],
        label=text,
        icon=":material/arrow_forward:",
        query_params=_query(query),
    )


def heading_link(page: str, text: str, query: Mapping[str, object], *, help: str | None) -> None:
    arrow = ":material/chevron_right:"
    target = st.session_state["pages"][page]
    st.page_link(target, label=text, help=help, icon=arrow, icon_position="right", query_params=_query(query))


def go(page: str, /, **query: object) -> NoReturn:
    st.switch_page(st.session_state["pages"][page], query_params=_query(query))


def within(selection: Selection, *conditions: Condition) -> dict[str, object]:
    """The query for the part of a selection that fits these conditions too."""
    return {"run": selection.run, "where": selection.with_part(conditions).conditions}


def here(*, without: Collection[str] = ()) -> dict[str, object]:
    """This page's query, to pass on in a link."""
    return {name: st.query_params.get_all(name) for name in st.query_params if name not in without}


def needs_transcripts(store: Store) -> bool:
    """On an empty workspace, say what to do next."""
    if runs.names(store):
        return False
    st.header("No transcripts yet", anchor=False)
    st.write("Upload the files that your agent or harness wrote. Their format is recognised for you.")
    link("upload", "Upload transcripts")
    link("upload", "Or send live traces", tab="Live traces")
    st.caption("Or, in a terminal: `stepmark ingest PATH`. To look around first: `stepmark demo`.")
    return True


def _query(query: Mapping[str, object]) -> dict[str, str | list[str]]:
    """The filter bar's conditions go along with every link."""
    given = {"where": st.query_params.get_all("where"), **query}
    return {
        name: value if isinstance(value, list) else str(value)
        for name, value in given.items()
        if value is not None
    }

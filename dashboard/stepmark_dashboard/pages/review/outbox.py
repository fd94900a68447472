"""The server's half of outbox.js. It runs before every page, so an answer is saved wherever its reviewer has gone."""

from typing import Any

import msgspec
import streamlit as st
from msgspec.structs import replace

from stepmark_core.errors import StepmarkError
from stepmark_core.store import Store
from stepmark_core.text import digest
from stepmark_dashboard.widgets import display, frontend, identity
from stepmark_services.review_events import Event, save_events

KEY = "hidden-outbox"


def receive(store: Store) -> None:
    sent = _sent()
    if (
        sent.get("scope") == scope(store)
        and (report := {"client": sent["client"], "n": sent["n"]}) != saved()
    ):
        try:
            problems = _save(store, sent["events"])
            st.session_state["outbox_saved"] = report
        except StepmarkError as error:
            problems = [f"Your answers are kept in this browser until they can be saved. {error}"]
        for problem in dict.fromkeys(problems):
            st.toast(display.plain(problem), duration="long")
    data = {"scope": scope(store), "saved": saved()}
    result = frontend.component("outbox", styled=False)(key=KEY, data=data, on_sent_change=lambda: None)
    # A new session, as after a restart, can read what the tab sent only once the component has been drawn.
    if result.sent and not sent:
        st.rerun()


def scope(store: Store) -> str:
    """Whose answers this visit takes: the workspace's, and behind a proxy only those of the name that it gives."""
    return digest(str(store.path), identity.from_proxy())


def saved() -> dict[str, Any] | None:
    """The last of the browser's reports whose events are all in the workspace."""
    return st.session_state.get("outbox_saved")


def screen(key: str) -> dict[str, Any] | None:
    """What the browser last said that it shows of a review."""
    shown = _sent().get("screen")
    return shown if shown and shown["key"] == key else None


def _sent() -> dict[str, Any]:
    return st.session_state.get(KEY, {}).get("sent") or {}


def _save(store: Store, sent: list[Any]) -> list[str]:
    events, problems = [], []
    for one in sent:
        try:
            event = msgspec.convert(one, Event, str_keys=True)
        except msgspec.ValidationError as error:
            problems.append(f"An answer that this browser kept cannot be read, and was not saved: {error}")
            continue
        reviewer = identity.from_proxy() or event.sitting.reviewer
        events.append(replace(event, sitting=replace(event.sitting, reviewer=reviewer)))
    return problems + (save_events(store, events) if events else [])

"""Which items each reviewer has open, so that people who share a queue do not label the same one."""

import threading
import time
from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct
from streamlit import runtime
from streamlit.runtime.scriptrunner import get_script_run_ctx

IDLE_SECONDS = 20 * 60

lock = threading.RLock()
"""Held from reading the claims to making one's own."""


class _Claim(Struct, frozen=True):
    reviewer: str
    jobs: frozenset[str]
    items: Sequence[str]
    at: float


_by_session: dict[str, _Claim] = {}


def of_others(reviewer: str, jobs: frozenset[str]) -> dict[str, set[str]]:
    """Who else has each item open for any of these jobs.

    A claim ends when its tab closes, leaves the page, or is idle for twenty minutes.
    """
    with lock:
        for session, claim in list(_by_session.items()):
            if time.monotonic() - claim.at > IDLE_SECONDS or not runtime.get_instance().is_active_session(
                session
            ):
                del _by_session[session]
        holders = defaultdict(set)
        for claim in _by_session.values():
            if claim.reviewer != reviewer.lower() and claim.jobs & jobs:
                for item in claim.items:
                    holders[item].add(claim.reviewer)
        return holders


def claim(reviewer: str, jobs: frozenset[str], items: Sequence[str]) -> None:
    with lock:
        _by_session[_session()] = _Claim(reviewer.lower(), jobs, items, time.monotonic())


def release() -> None:
    with lock:
        _by_session.pop(_session(), None)


def _session() -> str:
    context = get_script_run_ctx()
    return context.session_id if context else ""

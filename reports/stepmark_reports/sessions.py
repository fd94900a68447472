"""The first page for coding sessions that have no score: where the money and time went, and what to read."""

from stepmark_core.figure_tables import MISSING, Table
from stepmark_core.model.selection import Selection
from stepmark_core.store import Store
from stepmark_core.store.queries import sessions, summaries
from stepmark_core.store.queries.sessions import Session
from stepmark_core.text import dollars, duration, excerpt, percent, plural
from stepmark_reports.page import Page, Section

READ, SPENT, WASTED = "Sessions most worth reading", "Where the money and time went", "What got in the way"
SESSIONS_SHOWN = 8

_FRICTIONS = {
    "interruption": ("interruption", "The reply that the user stopped"),
    "declined_call": ("declined call", "The reply that asked for it"),
    "rewind": ("rewind", "The steps that were thrown away"),
    "rejected_turn": ("rejected turn", "The reply that the harness refused as malformed"),
    "failed_edit": ("failed edit", "The reply that tried it"),
    "read_again": ("repeated read", "The reply that read the same text again"),
    "oversized_result": ("oversized result", "Carrying it in every later prompt"),
    "lost_cache": ("lost cache", "Paying afresh for a prompt that was cached"),
    "compaction": ("compaction", "The summary, and the reply after it"),
}
_SPENT_ON = {
    "read": "Reading files",
    "search": "Searching",
    "edit": "Editing",
    "run": "Running programs",
    "test": "Running tests",
    "git": "Git",
    "install": "Installing",
    "network": "The network",
    "other": "Other calls",
    "reply": "Replies with no call",
    "rest": "Sessions that cannot be split",
    "model": "Waiting for the model",
}


def layout(store: Store, selection: Selection) -> tuple[Page, list[Session]]:
    """With the sessions that the rows of its first table stand for."""
    totals, wasted = summaries.totals(store, selection), sessions.wasted(store, selection)
    ranked = sessions.worth_reading(store, selection, limit=SESSIONS_SHOWN)
    answer = (
        f"These {plural(totals.transcripts, 'session')} have no score."
        if totals.transcripts > 1
        else "This session has no score."
    )
    if not wasted:
        answer += " No interruption, failed edit or repeated read is recorded."
    elif (top := wasted[0]).cost_usd:
        answer += (
            f" The costliest thing that got in the way was {plural(top.times, _FRICTIONS[top.kind][0])}, "
            f"at about {dollars(top.cost_usd)} of {_usd(totals.cost_usd)}."
        )
    reading = [
        [
            excerpt(one.opening or one.transcript_id, 70),
            _counted(one),
            _usd(one.wasted_usd),
            _usd(one.cost_usd),
        ]
        for one in ranked
    ]
    waste = [
        [name.capitalize(), meaning, f"{one.times:,}", f"{one.sessions:,}", _usd(one.cost_usd)]
        for one in wasted
        for name, meaning in [_FRICTIONS[one.kind]]
    ]
    estimate = "Costs are estimated from each reply’s tokens. One reply may count under several."
    sections = [
        Section(
            READ,
            [],
            Table(["Request", "What got in the way", "Cost of that", "Session’s cost"], reading, words=2),
        ),
        Section(SPENT, [], _spent(sessions.spent(store, selection), totals.cost_usd)),
        Section(
            WASTED,
            [estimate] if waste else [],
            Table(["What", "Its cost is that of", "Times", "Sessions", "Cost"], waste, words=2),
        ),
    ]
    return Page(title="Your sessions", answer=answer, details=[], sections=sections), ranked


def _spent(rows: list[sessions.Spent], whole_usd: float | None) -> Table:
    if (rest := (whole_usd or 0) - sum(one.cost_usd or 0 for one in rows)) >= 0.005:
        rows = [*rows, sessions.Spent("rest", rest, None)]
    usd, seconds = (sum(getattr(one, name) or 0 for one in rows) for name in ("cost_usd", "seconds"))
    return Table(
        ["On", "Cost", "Time"],
        [
            [
                _SPENT_ON[one.kind],
                f"{dollars(one.cost_usd)} ({percent(one.cost_usd / usd)})" if one.cost_usd else MISSING,
                f"{duration(one.seconds)} ({percent(one.seconds / seconds)})" if one.seconds else MISSING,
            ]
            for one in rows
        ],
    )


def _counted(session: Session) -> str:
    return ", ".join(plural(times, _FRICTIONS[kind][0]) for kind, times in session.counts.items())


def _usd(cost: float | None) -> str:
    return MISSING if cost is None else dollars(cost)

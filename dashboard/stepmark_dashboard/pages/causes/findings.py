"""A question's findings, each with its quotes, a link to its step, and the buttons that mark it."""

from collections.abc import Mapping
from math import ceil

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from stepmark_analysis import answers
from stepmark_analysis.answers import Answers
from stepmark_core.model.criterion import Criterion
from stepmark_core.model.finding import Finding
from stepmark_core.model.label import Label
from stepmark_core.model.selection import Condition, Selection
from stepmark_core.store import Store
from stepmark_core.store.queries import diagnoses, labels, questions, results
from stepmark_core.store.queries.results import UNGROUPED
from stepmark_core.text import excerpt, plural
from stepmark_dashboard.pages.causes import editing
from stepmark_dashboard.widgets import navigation, regression_set, seen, url
from stepmark_dashboard.widgets.escaping import plain
from stepmark_reports import answers as words
from stepmark_services import asking, notes

PAGE = 8
ARRIVING_SHOWN = 20
BADGES = {"fail": ":green-badge[Right]", "pass": ":red-badge[Rejected]"}


@st.fragment(run_every=1)
def as_they_arrive(store: Store, question: Criterion, grader: str, selection: Selection) -> None:
    found = questions.findings(store, question, grader, selection)
    st.markdown(f"**{plural(len(found), 'finding')} so far**")
    for one in _shown(store, found[: -ARRIVING_SHOWN - 1 : -1]):
        _card(one, navigation.within(_found(question, grader, selection)))


def draw(store: Store, question: Criterion, a: Answers, selection: Selection, reviewer: str | None) -> None:
    known = diagnoses.causes(store, question.id)
    name = url.value("cause", [*known, UNGROUPED])
    found = questions.findings(store, question, a.grader, selection)
    found = [one for one in found if name in (None, one.group or UNGROUPED)]
    these = _found(question, a.grader, selection).with_part(
        [results.of_cause(question.id, name)] if name else []
    )
    listed = navigation.within(these)
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.subheader(plain(name or plural(len(found), "finding")), anchor=False, width="stretch")
        if name in known:
            editing.rename_and_merge(store, question.id, name, [one for one in known if one != name])
        regression_set.tasks_button(store, these)
        navigation.link("transcripts", "List these", **listed)
    if name in known:
        st.caption(plain(f"{plural(len(found), 'finding')}. {known[name].description}"))
    reviewed = asking.reviewed(given := labels.current(store, criterion=question.id))
    own = {
        one.item.transcript_id: one
        for one in given
        if one.reviewer.lower() == (reviewer or "").lower() and one.kind == "human" and one.verdict
    }
    cards = st.container()
    start = (url.page_number(ceil(len(found) / PAGE)) - 1) * PAGE
    for one in _shown(store, found[start : start + PAGE]):
        with cards:
            card, buttons = _card(one, listed, group=None if name else one.group)
        with buttons:
            editing.move(
                store,
                question.id,
                one.transcript_id,
                [n for n in (*known, UNGROUPED) if n != (one.group or UNGROUPED)],
            )
        if one.transcript_id in reviewed:
            buttons.caption("Labelled in a review", width="content")
        else:
            _marks(store, question, one, reviewer, own.get(one.transcript_id), card, buttons)
        if one.reason and (one.transcript_id in reviewed or one.transcript_id not in own):
            card.caption(plain(f"The reviewer’s reason: {one.reason}"))


def _shown(store: Store, found: list[Finding]) -> list[Finding]:
    seen.note(store, [one.transcript_id for one in found])
    return answers.masked(store, found)


def _found(question: Criterion, grader: str | None, selection: Selection) -> Selection:
    return selection.with_part([Condition(f"verdict.{question.id}", "=", f"found by {grader}")])


def _card(
    one: Finding, listed: Mapping[str, object], *, group: str | None = None
) -> tuple[DeltaGenerator, DeltaGenerator]:
    """The card, and its row of buttons."""
    card = st.container(border=True, gap="xxsmall", key=f"finding-{one.transcript_id}")
    card.markdown(f"**{plain(one.sentence)}** {BADGES.get(one.label or '', '')}")
    for quote in one.quotes:
        doubt = "" if quote.found else ":orange-badge[Not in that step] "
        card.caption(f"{doubt}“{plain(excerpt(quote.text, words.QUOTE_CHARS))}”")
    row = card.container(horizontal=True, vertical_alignment="center", gap="xsmall")
    with row:
        title = f"Open {words.place(one)}".strip()
        navigation.link(
            "transcripts", title, **listed, transcript=one.transcript_id, step=one.step, agent=one.agent
        )
    row.caption(plain(" · ".join(filter(None, [one.run, group]))), width="stretch")
    return card, row


def _marks(
    store: Store,
    question: Criterion,
    one: Finding,
    reviewer: str | None,
    own: Label | None,
    card: DeltaGenerator,
    row: DeltaGenerator,
) -> None:
    """Pressing the chosen button again takes the mark back."""
    id_, chosen = one.transcript_id, own and own.verdict == "fail"

    def mark(right: bool | None, reason: str = "") -> None:
        asking.mark(store, question.id, id_, right=right, reviewer=reviewer or "", reason=reason)

    for title, right in (("Right", True), ("Not this", False)):
        if row.button(title, key=f"{title}-{id_}", type="primary" if chosen is right else "secondary"):
            if reviewer:
                mark(None if chosen is right else right)
                st.rerun()
            card.warning(
                "Nothing was saved. Type your name in “Your name” first, since it goes on your labels."
            )
    if own:
        key = f"why-{question.id}-{id_}-{own.verdict}-{own.reviewer}"
        card.text_input(
            "Why?",
            own.note or "",
            key=key,
            max_chars=notes.MAX_NOTE_CHARS,
            placeholder="Why? Optional. Enter saves it.",
            label_visibility="collapsed",
            on_change=lambda: mark(bool(chosen), st.session_state[key]),
        )

"""Rewording a question, and trying the new words on the findings that were marked."""

import streamlit as st
from msgspec.structs import replace

from stepmark_core.errors import UsageError
from stepmark_core.model.account import Account
from stepmark_core.model.criterion import FOUND, Criterion, Rubric
from stepmark_core.model.finding import SAMPLE, Marked
from stepmark_core.store import Store
from stepmark_core.store.queries import questions
from stepmark_dashboard.pages.causes import reading
from stepmark_dashboard.pages.grade import paying
from stepmark_dashboard.server import jobs
from stepmark_dashboard.widgets import seen, url
from stepmark_dashboard.widgets.escaping import plain
from stepmark_graders.run.options import Options
from stepmark_reports import answers as words
from stepmark_services import asking


def draw(store: Store, question: Criterion, options: Options, *, is_busy: bool) -> None:
    """The draft is in the address, and nothing is saved until it is used."""
    with st.container(border=True, key="rewording"):
        try:
            _draw(store, question, options, is_busy=is_busy)
        except UsageError as error:
            st.error(plain(error))
        st.button("Keep the old wording", type="tertiary", on_click=url.choose, args=("reword", None))


def _draw(store: Store, question: Criterion, options: Options, *, is_busy: bool) -> None:
    def work(store: Store, rubric: Rubric, options: Options) -> Account:
        return asking.try_wording(store, rubric.criteria[0], options)

    marks, obstacle = len(questions.marked(store, question, None)), reading.obstacle(store, question, options)
    title = "Go on"
    if marks and not obstacle:
        unread, dry = (
            reading.rubric_of(replace(question, question=f"{question.question} …")),
            replace(options, dry_run=True),
        )
        estimate = paying.kept(store, (unread, marks), options, lambda: work(store, unread, dry))
        title = plain(f"Try it on the {marks:,} marked, for {estimate.price()}")
    with st.form("reword", border=False):
        typed = st.text_area(
            "New wording",
            st.query_params["reword"],
            key=f"wording-{question.id}",
            max_chars=asking.MAX_QUESTION_CHARS,
            height=68,
        )
        is_sent = st.form_submit_button(title, disabled=is_busy or bool(obstacle))
    if obstacle:
        paying.explain(obstacle)
        return
    draft = asking.question_for(store, typed, name=question.id, reasoning=question.reasoning)
    if is_sent and draft != question:
        url.put("reword", draft.question)
        if marks:
            jobs.start(store, reading.rubric_of(draft), options, work, doing=reading.DOING)
        st.rerun()
    if not marks:
        st.caption("Mark some findings “Right” or “Not this” first, and a new wording is tried on those.")
    if draft == question or is_busy:
        return
    if marks:
        _changes(store, asking.changes(store, question, draft, options.graders[0]))
    reading.button(store, "Use this wording, and read a sample", draft, options, sample=SAMPLE, primary=True)


def _changes(store: Store, changes: list[tuple[Marked, Marked]]) -> None:
    seen.note(store, [after.transcript_id for _, after in changes])
    st.markdown(f"**{plain(words.agreement(changes))}**")
    for before, after in sorted(changes, key=lambda pair: pair[1].verdict == pair[1].label):
        said = f"Was {words.said_by(before)}, is now {words.said_by(after)}"
        said = said if before.verdict != after.verdict else f"Still {words.said_by(after)}"
        sentence = (after if after.verdict == "fail" else before).sentence or ""
        badge = f":{'green' if after.verdict == after.label else 'red'}-badge[{said}]"
        st.markdown(
            f"{badge} {plain(sentence)} :small[Marked as {FOUND[after.label]}. {plain(after.reason or '')}]"
        )

"""The check of a grader: label its audit blind, and then read what that shows and what to do next."""

from collections.abc import Callable

import streamlit as st

from stepmark_core.errors import StepmarkError
from stepmark_core.model.label import Audit
from stepmark_core.store import Store
from stepmark_core.store.queries.selections import select
from stepmark_core.text import plural
from stepmark_dashboard.widgets import check_grader, display, identity, navigation, seen, url
from stepmark_dashboard.widgets.escaping import plain
from stepmark_reports.calibration import check as words
from stepmark_reports.calibration import presentation as show
from stepmark_services.checking import Check

Labelling = Callable[[Check, Audit, str], None]
"""Draws the labelling screen for a check's audit, under a reviewer's name."""


def draw(store: Store, label: Labelling) -> None:
    query = st.query_params
    selection = select(store, query.get("run"), query.get_all("where"))
    check = Check(store, query.get("criterion", ""), query["check"], selection)
    view = url.value("view", ("labels", "result"), default="labels" if check.is_under_way else "result")
    row = st.container(horizontal=True, vertical_alignment="bottom", key="check-controls")
    row.markdown(f"**Checking {plain(check.grader)}** on {plain(check.criterion)}", width="stretch")
    if check.audit and (view == "labels" or not check.can_stop):
        with row.container(width=200):
            name = identity.ask_name()
        if check.can_stop:
            title = "Stop and see the result" if check.is_under_way else "See the result"
            row.button(title, on_click=url.choose, args=("view", "result"))
        if name:
            label(check, check.audit, name)
        else:
            st.info("Type your name and press Enter to start. It goes on your labels.")
        return
    with row:
        if check.result.is_question:
            navigation.link("causes", "Back to the findings", **_about(check) | navigation.within(selection))
        else:
            navigation.link("review", "Leave the check", criterion=check.criterion, run=selection.run)
    display.sample_notice(store, selection)
    _result(check)


def _result(check: Check) -> None:
    result, step = check.result, check.next_step()
    if result.n:
        if check.is_partial and check.unlabelled:
            st.info(words.PARTIAL)
        else:
            display.trust_alert(result, plain(words.answer(result)))
        # Two looks at the figures would tell the verdict on what was labelled between them.
        seen.note(check.store, check.labelled)
        display.cards(words.cards(result))
        st.markdown("\n\n".join(map(plain, words.paragraphs(result))))
        if caveats := show.caveats(result):
            st.caption(plain(" ".join(caveats)))
    with st.container(border=True):
        st.subheader("Next step" if result.n else "Can this grader be trusted?", anchor=False)
        if critic := check.critic:
            st.markdown(plain(words.gain(critic, critic.name, check.grader, critic.to)))
        if check.is_under_way:
            st.markdown("Finish labelling the sample. What is shown rests on the labels so far.")
            st.button("Go on labelling", type="primary", on_click=url.choose, args=("view", None))
            return
        st.markdown(plain(words.advice(step, result, check.next_round)))
        row = st.container(horizontal=True, vertical_alignment="center")
    with row:
        _act(check, step)
        if step != "label" and check.unlabelled:
            _label_button(check, primary=False)
        if step == "label" and result.against == "score" and check.can_train():
            _train_button(check, "Train a critic on the scores", primary=False)
        if check.audit:
            st.button("Change my last answer", type="tertiary", on_click=url.choose, args=("view", "labels"))
        if result.n:
            navigation.link("calibration", "All the figures", **_about(check))


def _act(check: Check, step: str) -> None:
    if step == "label":
        _label_button(check, primary=True)
    elif step == "train":
        _train_button(check, "Train a critic", primary=True)
    elif step == "switch" and check.critic:
        if st.button("Check the critic", type="primary"):
            check_grader.go(check.selection, check.criterion, check.critic.name)
    elif step == "reword":
        if st.button("Read the disagreements", type="primary"):
            navigation.go("calibration", **_about(check))
    elif step == "grade":
        if st.button("Grade more transcripts", type="primary"):
            navigation.go("grade")
    elif st.button("See the Overview", type="primary"):
        navigation.go("overview", **_about(check))


def _train_button(check: Check, title: str, *, primary: bool) -> None:
    if st.button(title, type="primary" if primary else "secondary", help=words.CRITIC):
        try:
            with st.spinner("Training"):
                check.train()
        except StepmarkError as error:
            st.warning(plain(error))
        else:
            st.rerun()


def _label_button(check: Check, *, primary: bool) -> None:
    is_first = check.result.against == "score" or not check.result.n
    title = (
        f"Label {plural(check.next_round, 'transcript')}" if is_first else f"Label {check.next_round} more"
    )
    if st.button(title, type="primary" if primary else "secondary"):
        check.wording()
        check.draw()
        url.choose("view", None)
        st.rerun()


def _about(check: Check) -> dict[str, object]:
    return {"run": check.selection.run, "criterion": check.criterion, "grader": check.grader}

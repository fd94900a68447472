"""One transcript of the list, in the viewer."""

import pyarrow as pa
import streamlit as st

from stepmark_calibration.review import queues
from stepmark_core.model.failing_tests import failing_tests
from stepmark_core.model.selection import Selection
from stepmark_core.model.transcript import Transcript
from stepmark_core.store import Store
from stepmark_core.store.queries import (
    browsing,
    diagnoses,
    feedback,
    labels,
    places,
    received,
    results,
    transcripts,
    verdicts,
)
from stepmark_core.store.queries.places import Place
from stepmark_core.text import excerpt, plural
from stepmark_dashboard.pages.transcripts import filters, following, search, sorting
from stepmark_dashboard.widgets import display, navigation, viewer
from stepmark_services import deriving

STYLE = """<style>
.st-key-viewer-header { min-height: 66px; }
.st-key-viewer-header > :nth-child(2) { flex: 1 1 16rem; }
.st-key-viewer-feedback p { max-height: 5rem; overflow-y: auto; }
body:has(.st-key-viewer-feedback p) { --above: 12.2rem; }
</style>"""
_OWN = ("transcript", "show", *Place.__struct_fields__)


def draw(store: Store, transcript_id: str) -> None:
    st.html(STYLE)
    header = st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="viewer-header")
    if header.button("All transcripts", icon=":material/arrow_back:"):
        navigation.go("transcripts", **navigation.here(without=_OWN))
    following.while_running(store, transcript_id)
    transcript, query = transcripts.get(store, transcript_id), st.query_params
    selection, words = filters.apart_from_words(
        deriving.select(store, query.get("run") or None, query.get_all("where"))
    )
    header.markdown(_title(store, transcript), width="stretch")
    with header:
        _offer_to_reopen(store, transcript_id)
        _neighbours(_listed(store, selection, words), transcript_id)
    _feedback(store, transcript_id)
    wanted = _linked_place() or places.matching_calls(store, transcript_id, selection)
    wanted = wanted or _failing_steps(store, transcript_id, selection)
    wanted = wanted or _diagnosed_steps(store, transcript_id, selection)
    viewer.show(store, transcript, wanted=wanted, passage=words)


def marked_score(score: float, passed: bool | None) -> str:
    return f"{score:g}" if passed is None else f"{'✓' if passed else '✕'} {score:g}"


def _title(store: Store, transcript: Transcript) -> str:
    totals = browsing.totals_of(store, transcript.transcript_id) or {}
    cost, below = totals.get("cost_usd", transcript.cost_usd), totals.get("subagents")
    failing = sum(one.count for one in failing_tests(transcript.verifier_output or "")[0])
    facts = [
        transcript.run,
        transcript.model,
        transcript.trial is not None and f"trial {transcript.trial}",
        transcript.score is not None
        and f"recorded score {marked_score(transcript.score, transcript.passed)}",
        failing and f"{plural(failing, 'test')} failed",
        transcript.ended and f"ended: {transcript.ended}",
        cost is not None and display.money(cost) + (f" with {plural(below, 'sub-agent')}" if below else ""),
    ]
    name = f"Task {transcript.task}" if transcript.task else transcript.source_id or transcript.transcript_id
    title = display.plain(excerpt(name, 60))
    badge = " :blue-badge[Still running]" if transcript.transcript_id in received.running(store) else ""
    return f"**{title}**{badge} · " + " · ".join(display.plain(excerpt(fact, 50)) for fact in facts if fact)


def _feedback(store: Store, transcript_id: str) -> None:
    """The box is there even when empty, so that a rating which arrives does not reset the viewer below it."""
    box, said = st.container(key="viewer-feedback"), []
    for one in feedback.of_transcript(store, transcript_id):
        comment = f" “{display.plain(one.comment)}”" if one.comment else ""
        said.append(f"**{display.plain(one.name)}**: {display.plain(one.value)}{comment}")
    if said:
        box.markdown(f":violet-badge[End user] {' · '.join(said)}")


def _offer_to_reopen(store: Store, transcript_id: str) -> None:
    own = labels.current(store, transcript_id=transcript_id)
    if settled := [one for one in own if one.kind == "adjudicated" and one.verdict and not one.item.other_id]:
        asked = {"criterion": settled[-1].criterion, "transcript": transcript_id, "where": None}
        navigation.link("review", "Reopen adjudication", queue=queues.SETTLED, **asked)


def _listed(store: Store, selection: Selection, words: str) -> pa.ChunkedArray:
    """The list that the address describes, in its order."""
    if words:
        return pa.chunked_array([search.found(store, selection, words)], pa.string())
    return browsing.listed_ids(store, selection, sort=sorting.from_url())


def _neighbours(ids: pa.ChunkedArray, transcript_id: str) -> None:
    if (at := ids.index(transcript_id).as_py()) < 0:
        return
    st.caption(f"{at + 1:,} of {len(ids):,}", width="content")
    for title, icon, to in (("Previous", "chevron_left", at - 1), ("Next", "chevron_right", at + 1)):
        if st.button(title, icon=f":material/{icon}:", disabled=not 0 <= to < len(ids)):
            navigation.go("transcripts", **navigation.here(without=_OWN), transcript=ids[to].as_py())


def _linked_place() -> list[Place]:
    step, call = (st.query_params.get(name, "")[:9] for name in ("step", "call"))
    agent = st.query_params.get("agent") or None
    return [Place(int(step), int(call) if call.isdecimal() else None, agent)] if step.isdecimal() else []


def _failing_steps(store: Store, transcript_id: str, selection: Selection) -> list[Place]:
    """In a list of a criterion's failures, the steps that its grader failed or quoted."""
    asked = [
        (one.field.removeprefix("verdict."), *results.answer_of(one))
        for one in selection.on_results
        if one.field.startswith("verdict.") and one.operator == "="
    ]
    return [
        place
        for one in (verdicts.about(store, transcript_id) if asked else ())
        if any(
            one.verdict == answer == "fail"
            and criterion in (results.ANY_CRITERION, one.criterion)
            and grader in ("", one.grader)
            for criterion, answer, grader in asked
        )
        for place in (
            [Place(one.step)] if one.step else [Place(q.step, agent=q.agent) for q in one.scored().quotes]
        )
    ]


def _diagnosed_steps(store: Store, transcript_id: str, selection: Selection) -> list[Place]:
    """In a list of a cause's failures, the step that decided this one."""
    names = {
        one.value.lower()
        for one in selection.on_results
        if one.field.partition(".")[0] == "cause" and one.operator == "="
    }
    found = diagnoses.of_transcript(store, transcript_id).values() if names else ()
    return [
        Place(step)
        for one in found
        if (step := one.origin or one.step) and (one.cause or results.UNEXPLAINED).lower() in names
    ]

"""Choosing what to label, and then labelling it blind, by keyboard."""

from collections.abc import Callable
from functools import partial
from urllib.parse import parse_qs, unquote, urlencode

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

import stepmark_services as services
from stepmark_calibration.review import queues
from stepmark_calibration.review.review_queue import Queue
from stepmark_core.errors import UsageError
from stepmark_core.model.criterion import Criterion
from stepmark_core.model.label import Audit
from stepmark_core.model.selection import Selection
from stepmark_core.store import Store
from stepmark_core.store.queries import reviewing, verdict_counts
from stepmark_core.text import digest, plural
from stepmark_dashboard.pages.review import check, labelling, outbox
from stepmark_dashboard.widgets import display, identity, navigation, selection_bar
from stepmark_services import blindness
from stepmark_services.audits import draw_audit
from stepmark_services.checking import Check
from stepmark_services.reviewing import Review

AUDIT_SIZE = 30
OVERLAPS = {"None": 0.0, "20% twice": 0.2, "50% twice": 0.5, "All twice": 1.0, "Everyone labels all": None}
QUEUE_HELP = (
    "An audit is a random sample, whose labels correct the pass rates. The rest pick likely mistakes."
)
LAST_QUEUE = "stepmark_queue"
"""The cookie, and the session's key, that hold the workspace and the query of the last review."""
STYLE = """<style>
.st-key-review-controls > * { flex: 1 1 7rem; min-width: 0; }
.st-key-review-controls > :nth-child(4) { flex-grow: 3; flex-basis: 8rem; }
.st-key-review-controls > :nth-child(n + 5) { flex: 0 1 auto; }
</style>"""


def draw(store: Store) -> None:
    if navigation.needs_transcripts(store):
        return
    _resume(store)
    if "check" in st.query_params:
        check.draw(store, _label_check)
        return
    st.html(STYLE)
    row = st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall", key="review-controls")
    name_box, rubric_box, criterion_box, queue_box = (row.container() for _ in range(4))
    with name_box:
        name = identity.ask_name()
    criteria = _criteria(store, rubric_box, criterion_box)
    are_pairs = queues.are_pairs(criteria)
    narrowed = blindness.unnamed(
        are_pairs or bool(st.query_params.get("run")), st.query_params.get_all("where")
    )
    narrowing = row.popover(narrowed.capitalize(), icon=":material/filter_list:", key="narrowing")
    fields = narrowing.container(width=320)
    selection = selection_bar.draw(store, fields, fields, one_run=are_pairs, blind=True)
    if st.query_params.get("queue") == queues.RANDOM:
        st.query_params.update(_draw(store, AUDIT_SIZE, selection))
    with row.popover("Audit", key="auditing", on_change="rerun"):
        _new_audit(store, selection)
        overlap = display.choose(
            "Overlap between reviewers",
            list(OVERLAPS),
            key="overlap",
            default="20% twice",
            help="How much of the queue a second person also labels, which measures reviewers' own agreement.",
        )
    fills = queues.offered(store, selection, criteria, st.query_params.get("transcript"))
    with queue_box:
        if are_pairs:
            chosen = display.choose("Against", list(fills), key="against")
        else:
            titles = {name: name for name in fills} | blindness.audit_titles(store)
            chosen = display.choose(
                "Queue", list(fills), key="queue", format_func=titles.get, help=QUEUE_HELP
            )
    _remember(store)
    if said := st.session_state.pop("audit_said", None):
        st.toast(display.plain(said), duration="long")
    if not name:
        st.info(
            "Give your name to start. You will see each transcript without its score, verdicts or other "
            "labels, and answer with one key."
        )
        return
    _label(store, name, criteria, selection, OVERLAPS[overlap], chosen, fills[chosen])


def _label_check(of: Check, audit: Audit, name: str) -> None:
    """Nothing is labelled twice, so that a second person halves the hour."""
    _label(
        of.store,
        name,
        [of.wording()],
        of.selection,
        0.0,
        f"{audit.audit_id} {audit.size}",
        partial(of.queue, audit),
    )


def _label(
    store: Store,
    name: str,
    criteria: list[Criterion],
    selection: Selection,
    overlap: float | None,
    title: str,
    fill: Callable[[], Queue],
) -> None:
    key = "review-" + digest(name.lower(), criteria, title, selection, overlap)
    # A queue is fixed when it is opened, so that answering does not reorder it.
    if st.session_state.get("queue_key") != key or key not in st.session_state:
        st.session_state.update(queue_key=key, queue_items=fill())
    if not (queue := st.session_state["queue_items"]).asks:
        st.info("Nothing is in this queue. Choose another, or clear a filter.")
        return
    gives_away = blindness.gives_away(queue, selection)
    review = Review(store, reviewing.spelling(store, name), criteria, queue, overlap, gives_away)
    labelling.draw(review, key, {identity.COOKIE: name, LAST_QUEUE: _remember(store)})


def _remember(store: Store) -> str:
    st.session_state[LAST_QUEUE] = last = f"{outbox.scope(store)}?{urlencode(navigation.here(), doseq=True)}"
    return last


def _resume(store: Store) -> None:
    """The top bar's link has no query, and leads back to the queue that the reviewer left.

    A first visit asks only the criterion that has been graded, if there is just one.
    """
    if navigation.has_arrived() and not st.query_params:
        last = st.session_state.get(LAST_QUEUE) or unquote(st.context.cookies.get(LAST_QUEUE, ""))
        scope, _, query = last.partition("?")
        if scope == outbox.scope(store):
            st.query_params.update(parse_qs(query))
        elif len(judged := _judged_by_models(store)) == 1:
            st.query_params["criterion"] = judged[0]


def _judged_by_models(store: Store) -> list[str]:
    """Labels on any other criterion would have no verdict to be compared with, or only a code check's."""
    graded = (row for row in verdict_counts.gradings(store) if not row.grader.startswith("check/"))
    return [name for name in {row.criterion for row in graded} if services.rubrics.holding(store, [name])]


def _criteria(store: Store, rubric_box: DeltaGenerator, criterion_box: DeltaGenerator) -> list[Criterion]:
    names, wanted = services.rubrics.names(store), st.query_params.get("criterion")
    holder = services.rubrics.holding(store, [wanted]) if wanted else None
    # Code answers its checks itself, so a person starts on a rubric with a question for them.
    for_people = (
        name
        for name in names
        if any(not c.check and c.level != "pair" for c in services.rubrics.named(store, name).criteria)
    )
    with rubric_box:
        default = holder.name if holder else next(for_people, None)
        name = display.choose("Rubric", names, key="rubric", default=default)
    criteria = services.rubrics.offer(store, name).criteria
    with criterion_box:
        only = display.choose(
            "Criterion", [c.id for c in criteria], key="criterion", everything="All criteria"
        )
    return [criterion for criterion in criteria if only in (None, criterion.id)]


def _new_audit(store: Store, selection: Selection) -> None:
    def submit() -> None:
        try:
            st.query_params.update(_draw(store, st.session_state["audit_size"], selection))
        except UsageError as error:
            st.session_state["audit_said"] = str(error)
        st.session_state["auditing"] = False

    with st.form("audit", border=False):
        label = f"Transcripts to draw from {blindness.unnamed(bool(selection.run), selection.conditions)}"
        st.number_input(label, min_value=1, value=AUDIT_SIZE, key="audit_size")
        st.caption("Only labels on a random sample correct a pass rate. Drawing more extends the audit.")
        st.form_submit_button("Draw audit", type="primary", on_click=submit)


def _draw(store: Store, size: int, selection: Selection) -> dict[str, str | list[str]]:
    """Draw an audit, and return the query that opens it. The page then says what was drawn."""
    audit = draw_audit(store, size, selection)
    said = f"Your queue is now an audit of {audit.size:,} of {plural(len(audit.population), 'transcript')}"
    kept = " An audit never shrinks." if audit.size > size else ""
    st.session_state.update(audit_said=f"{said}, drawn at random.{kept}", queue_key=None)
    return {"queue": queues.name_of(audit), "where": list(audit.conditions)}

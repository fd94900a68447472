"""Choosing what to label, and then labelling it blind, by keyboard."""

from collections.abc import Callable, Sequence
from functools import partial

import streamlit as st
from msgspec.structs import replace
from streamlit.delta_generator import DeltaGenerator

import stepmark_services as services
from stepmark_calibration.review import mistake_queues, review_queue
from stepmark_calibration.review.review_queue import Queue
from stepmark_core.model.criterion import Criterion
from stepmark_core.model.label import Audit
from stepmark_core.model.selection import Selection
from stepmark_core.store import Store
from stepmark_core.store.queries import browsing, labels, runs, transcripts
from stepmark_core.text import digest
from stepmark_dashboard.pages.review import labelling
from stepmark_dashboard.pages.transcripts import filters
from stepmark_dashboard.widgets import display, identity, navigation, selection_bar
from stepmark_services.audits import draw_audit
from stepmark_services.reviewing import Review

CONFLICTS = "Reviewers in conflict"
EVERYTHING = "All transcripts"
AUDIT_SIZE = 30
FILTERED = "Current filter"
OVERLAPS = {"None": 0.0, "20% twice": 0.2, "50% twice": 0.5, "All twice": 1.0, "Everyone labels all": None}

Choice = tuple[str, Callable[[], Queue]]
"""A queue's name, and how to fill it."""


def draw(store: Store) -> None:
    if navigation.needs_transcripts(store):
        return
    filters.adopt_fields(prefix="filter_")
    *columns, where_box, queue_box, audit_box = st.columns(
        [3, 3, 4, 3, 4, 5, 3], vertical_alignment="bottom", gap="xsmall"
    )
    with columns[0]:
        reviewer = identity.ask_name()
    criteria = _criteria(store, columns[1], columns[2])
    are_pairs = all(criterion.level == "pair" for criterion in criteria)
    selection = selection_bar.draw(store, columns[3], where_box, one_run=are_pairs, blind=True)
    with audit_box, st.popover("Audit", width="stretch"):
        _new_audit(store, selection)
        overlap = display.choose(
            "Overlap between reviewers",
            list(OVERLAPS),
            key="overlap",
            default="20% twice",
            help="How much of the queue a second person also labels, which measures reviewers' own agreement.",
        )
    with queue_box:
        name, make = (_pairs if are_pairs else _queue)(store, selection, criteria)
    if not reviewer:
        st.info(
            "Give your name to start. You will see each transcript without its score, verdicts or other "
            "labels, and answer with one key."
        )
        return
    key = "review-" + digest(reviewer, criteria, selection, name, overlap)
    # A queue is fixed when it is opened, so that answering does not reorder it.
    if st.session_state.get("queue_key") != key or key not in st.session_state:
        st.session_state.update(
            queue_key=key, queue_items=replace(make(), shows_results=selection.shows_results)
        )
    if not (queue := st.session_state["queue_items"]).asks:
        st.info("Nothing is in this queue. Choose another, or clear a filter.")
        return
    labelling.draw(Review(store, reviewer, criteria, queue, OVERLAPS[overlap]), key)


def _criteria(store: Store, *columns: DeltaGenerator) -> list[Criterion]:
    wanted = st.query_params.get("criterion")
    holder = services.rubrics.holding(store, [wanted]) if wanted else None
    with columns[0]:
        name = display.choose(
            "Rubric", services.rubrics.names(store), key="rubric", default=holder and holder.name
        )
    criteria = services.rubrics.offer(store, name).criteria
    with columns[1]:
        only = display.choose(
            "Criterion", [c.id for c in criteria], key="criterion", everything="All criteria"
        )
    return [criterion for criterion in criteria if only in (None, criterion.id)]


def _queue(store: Store, selection: Selection, criteria: Sequence[Criterion]) -> Choice:
    def listed(
        picked: str, ids: Callable[[], Sequence[str]], audit_id: str | None = None
    ) -> Callable[[], Queue]:
        return lambda: review_queue.of_transcripts(store, picked, ids(), criteria, audit_id)

    def sample_of(audit_id: str) -> list[str]:
        present = set(transcripts.ids(store, selection))
        return [
            id_ for a in labels.audits(store) if a.audit_id == audit_id for id_ in a.sample if id_ in present
        ]

    picked, where = "filter" if selection.where else "list", filters.from_url(selection, prefix="filter_")
    makers = {EVERYTHING: listed(picked, partial(transcripts.ids, store, selection))}
    if filters.as_query(where) or st.query_params.get("queue") == FILTERED:
        makers[FILTERED] = listed("filter", partial(browsing.ids, store, where))
    if found := st.session_state.get("found"):
        makers["Search results"] = listed("filter", lambda: found)
    # Labelling only a slice of an audit would bias the pass rate that it corrects.
    for audit in labels.audit_progress(store):
        if set(audit.conditions) == set(selection.conditions):
            makers[_describe(audit)] = listed("audit", partial(sample_of, audit.audit_id), audit.audit_id)
    for name, title in mistake_queues.QUEUES.items():
        makers[title] = listed(
            name, partial(mistake_queues.transcript_ids, store, name, [c.id for c in criteria], selection)
        )
    makers[CONFLICTS] = partial(review_queue.of_conflicts, store, criteria, selection)
    help = "An audit is a random sample, whose labels correct the pass rates. The rest pick likely mistakes."
    chosen = display.choose("Queue", list(makers), key="queue", help=help)
    return digest(chosen, where), makers[chosen]


def _pairs(store: Store, selection: Selection, criteria: Sequence[Criterion]) -> Choice:
    against = display.choose(
        "Against", [*(name for name in runs.names(store) if name != selection.run), CONFLICTS], key="against"
    )
    if against == CONFLICTS:
        return against, partial(review_queue.of_conflicts, store, criteria, replace(selection, run=None))
    return against, partial(review_queue.of_pairs, store, selection, against, criteria)


def _new_audit(store: Store, selection: Selection) -> None:
    with st.form("audit", border=False):
        size = st.number_input(
            f"Transcripts to draw from {display.plain(selection)}", min_value=1, value=AUDIT_SIZE
        )
        st.caption("Only labels on a random sample correct a pass rate. Drawing more extends the audit.")
        if st.form_submit_button("Draw audit", type="primary"):
            audit = draw_audit(store, size, selection)
            st.query_params.update(queue=_describe(audit), where=list(audit.conditions))
            st.session_state.pop("queue_key", None)


def open_audit(store: Store, selection: Selection, rubric: str) -> None:
    audit = draw_audit(store, AUDIT_SIZE, selection)
    navigation.go("review", rubric=rubric, queue=_describe(audit), where=list(audit.conditions))


def _describe(audit: Audit | labels.AuditProgress) -> str:
    """The name is in reviewers' addresses, so it leaves out the size, which a colleague can change."""
    if audit.seed is None:
        return f"Imported audit ({audit.audit_id[-6:]})"
    return f"Audit of {Selection.of(audit.run, audit.conditions)} ({audit.audit_id[-6:]})"

"""The server's half of the labelling component. No score, verdict or other label goes out before it is asked for."""

import time
from collections.abc import Mapping
from itertools import islice
from typing import Any

import msgspec
import streamlit as st

from stepmark_core.errors import UsageError
from stepmark_core.model.criterion import Criterion
from stepmark_core.store.queries import diagnoses, reviewing, transcripts
from stepmark_dashboard.pages.review import outbox
from stepmark_dashboard.server import open_items
from stepmark_dashboard.widgets import frontend, viewer
from stepmark_dashboard.widgets.viewer import Json
from stepmark_services.review_events import Sitting
from stepmark_services.reviewing import Review

AHEAD = 24
AHEAD_STEPS = 600
"""How much the browser is sent ahead, so that no speed of typing waits for the server."""
CLAIMED = 2
OFFERED_TAGS = 200
UNDOABLE = 60
"""How many answers the browser can undo before it must hear from the server again."""


def draw(review: Review, key: str, cookies: Mapping[str, str]) -> None:
    state: Json = st.session_state.setdefault(f"{key}-state", {"saved": None, "held": [], "sizes": {}})
    screen = outbox.screen(key) or {"next": None, "have": [], "put_off": [], "revealing": False}
    # What is on the screen stays first, whatever other reviewers have done since.
    if state["saved"] != outbox.saved():
        kept = (item for item in state["held"] if item not in screen["put_off"])
        state.update(saved=outbox.saved(), held=list(filter(None, [screen["next"], *kept])))
    # An adjudicator and a labeller do different jobs, so neither holds an item from the other.
    jobs = frozenset(f"{review.kind} {criterion.id}" for criterion in review.criteria)
    with open_items.lock:
        progress = review.progress(open_items.of_others(review.reviewer, jobs))
        put_off = [item for item in screen["put_off"] if item in review.queue.asks]
        pending = list(islice(progress.pending(state["held"], put_off), AHEAD))
        state["held"] = [item for item, _ in pending[:CLAIMED]]
        open_items.claim(review.reviewer, jobs, state["held"])
    if pending and review.gives_away:
        review.open(pending[0][0])
    last = progress.last_finished() if screen["revealing"] else None
    given = progress.given[-UNDOABLE:]
    noted = [*(item for item, _ in pending), *(row.item for row in given)]
    data = {
        "key": key,
        "scope": outbox.scope(review.store),
        "saved": outbox.saved(),
        "sitting": msgspec.to_builtins(Sitting.of(review), str_keys=True),
        "cookies": dict(cookies),
        "done": progress.done(),
        "total": len(review.queue.asks),
        "adjudicating": review.queue.adjudicating,
        "criteria": [_question(criterion) for criterion in review.criteria],
        "items": _items(review, pending, set(screen["have"]), state["sizes"]),
        "given": msgspec.to_builtins(given),
        "notes": msgspec.to_builtins(reviewing.notes(review.store, review.reviewer, review.kind, noted)),
        "tags": list(diagnoses.tags(review.store)["tag"][:OFFERED_TAGS]),
        "revealed": _revealed(review, last) if last and review.reveal(last) else None,
        # Last, so that an answer given on this screen is dated after all that the screen revealed.
        "now": time.time(),
    }
    result = frontend.component("review")(key=key, data=data, on_prompt_change=lambda: None)
    if result.prompt is not None and data["revealed"]:
        viewer.show_prompt(review.store, int(result.prompt))


def _items(
    review: Review, pending: list[tuple[str, list[Criterion]]], have: set[str], sizes: dict[str, int]
) -> list[Json]:
    """A transcript that the browser says it has is not sent again."""
    ids = [id_ for item, _ in pending if item not in sizes for id_ in item.split()]
    outlines = transcripts.outlines(review.store, ids) if ids else {}
    items: list[Json] = []
    for item, criteria in pending:
        if item not in sizes:
            sizes[item] = sum(outlines[id_].agent_steps for id_ in item.split() if id_ in outlines)
        if (
            not items
            or sum(sizes[one["key"]] for one in items) + sizes[item] <= AHEAD_STEPS
            or len(items) < CLAIMED
        ):
            items.append({"key": item, "criteria": [criterion.id for criterion in criteria]})
        else:
            break
    missing = [one for one in items if one["key"] not in have]
    loaded = transcripts.load(review.store, [id_ for one in missing for id_ in one["key"].split()])
    documents = viewer.documents(review.store, loaded)
    for one in missing:
        if not all(id_ in documents for id_ in one["key"].split()):
            raise UsageError("A transcript in this queue has been deleted. Reload the page to go on.")
        one["docs"] = [documents[id_] for id_ in review.shown(one["key"])]
        if review.queue.adjudicating:
            one["labels"] = viewer.labels_of(review.store, review.shown(one["key"]))
            one["recorded"] = [viewer.recorded(t) for t in loaded if t.transcript_id == one["key"]]
    return items


def _revealed(review: Review, item: str) -> Json:
    shown = review.shown(item)
    loaded = transcripts.load(review.store, shown)
    return {
        "key": item,
        "recorded": [viewer.recorded(transcript) for transcript in loaded[:1]],
        "docs": list(viewer.documents(review.store, loaded).values()),
        "scores": [transcript.score for transcript in loaded],
        "verdicts": viewer.verdicts_of(review.store, shown),
        "labels": viewer.labels_of(review.store, shown),
    }


def _question(criterion: Criterion) -> dict[str, Any]:
    meanings = {str(point): anchor for point, anchor in sorted(criterion.scale.items())}
    good, bad = ("Better", "Worse") if criterion.level == "pair" else ("pass", "fail")
    meanings |= {good: criterion.passes, bad: criterion.fails, "unknown": "Not enough evidence."}
    if criterion.ask:
        meanings |= {"fail": "This run shows what the question looks for.", "pass": "It does not."}
    return {
        "id": criterion.id,
        "level": criterion.level,
        "is_question": criterion.ask,
        "question": criterion.question,
        "meanings": [(name, text) for name, text in meanings.items() if text],
        "answers": criterion.answers,
    }

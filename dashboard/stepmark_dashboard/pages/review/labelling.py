"""The server's half of the labelling component. No score, verdict or other label goes out before it is asked for."""

from itertools import islice
from typing import Any

import msgspec
import streamlit as st

from stepmark_core.errors import UsageError
from stepmark_core.model.criterion import Criterion
from stepmark_core.store.queries import transcripts
from stepmark_dashboard.server import open_items
from stepmark_dashboard.widgets import viewer
from stepmark_dashboard.widgets.viewer import Json
from stepmark_services.reviewing import Answer, Review

AHEAD = 24
AHEAD_STEPS = 600
"""How much the browser is sent ahead, so that no speed of typing waits for the server."""
CLAIMED = 2


def draw(review: Review, key: str) -> None:
    outbox: Json = st.session_state.get(key, {}).get("outbox") or {"events": [], "have": []}
    state: Json = st.session_state.setdefault(f"{key}-state", {"saved": {}, "held": [], "sizes": {}})
    wanted = frozenset(criterion.id for criterion in review.criteria)
    with open_items.lock:
        _apply(review, outbox, state)
        progress = review.progress(open_items.of_others(review.reviewer, wanted))
        pending = list(islice(progress.pending(state["held"]), AHEAD))
        state["held"] = [item for item, _ in pending[:CLAIMED]]
        open_items.claim(review.reviewer, wanted, state["held"])
    data = {
        "reviewer": review.reviewer,
        "saved": dict(state["saved"]),
        "problem": state.get("problem"),
        "done": progress.done(),
        "total": len(review.queue.asks),
        "adjudicating": review.queue.adjudicating,
        "criteria": [_question(criterion) for criterion in review.criteria],
        "items": _items(review, pending, set(outbox["have"]), state["sizes"]),
        "last": progress.last_finished(),
        "revealed": _revealed(review, state["revealed"]) if state.get("revealed") else None,
    }
    result = viewer.component("review")(
        key=key, data=data, on_outbox_change=lambda: None, on_prompt_change=lambda: None
    )
    if result.prompt is not None and data["revealed"]:
        viewer.show_prompt(review.store, int(result.prompt))


def _apply(review: Review, outbox: Json, state: Json) -> None:
    """Apply the browser's events that are new. A rerun can start before the last has stopped, and repeat them."""
    for event in outbox["events"]:
        if event["n"] <= state["saved"].get(outbox["client"], 0):
            continue
        state["problem"], undone = None, None
        try:
            match event["type"]:
                case "answer":
                    review.answer(msgspec.convert(event, Answer))
                case "defer":
                    review.defer(event["item"])
                    state["held"] = [item for item in state["held"] if item != event["item"]]
                case "undo":
                    undone, state["revealed"] = review.undo(), None
                case "reveal":
                    item = review.progress().last_finished()
                    state["revealed"] = item if item and review.reveal(item) else None
                case "hide":
                    state["revealed"] = None
        except UsageError as error:
            state["problem"] = str(error)
        # What is on the screen stays first, whatever other reviewers have done since.
        state["held"] = list(dict.fromkeys(filter(None, [undone, event.get("next"), *state["held"]])))
        state["saved"][outbox["client"]] = event["n"]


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
    return items


def _revealed(review: Review, item: str) -> Json:
    shown = review.shown(item)
    loaded = transcripts.load(review.store, shown)
    return {
        "key": item,
        "reviewer": review.reviewer,
        "docs": list(viewer.documents(review.store, loaded).values()),
        "scores": [transcript.score for transcript in loaded],
        "verdicts": viewer.verdicts_of(review.store, shown),
        "labels": viewer.labels_of(review.store, shown),
    }


def _question(criterion: Criterion) -> dict[str, Any]:
    meanings = {str(point): anchor for point, anchor in criterion.scale.items()}
    meanings |= {"pass": criterion.passes, "fail": criterion.fails, "unknown": "Not enough evidence."}
    standard = {"Better": criterion.passes, "Worse": criterion.fails} if criterion.level == "pair" else {}
    return {
        "id": criterion.id,
        "level": criterion.level,
        "question": criterion.question,
        "standard": [f"{name}: {text}" for name, text in standard.items() if text],
        "answers": [(answer, meanings.get(answer, "")) for answer in criterion.answers],
    }

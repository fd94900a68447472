"""The transcript viewer: one component for the whole transcript, since a widget per step takes seconds."""

import base64
from collections.abc import Sequence
from typing import Any

import streamlit as st
from msgspec import to_builtins
from msgspec.structs import asdict

from stepmark_core.model.failing_tests import failing_tests
from stepmark_core.model.transcript import Step, Transcript
from stepmark_core.model.verdict import MIRRORED
from stepmark_core.store import Store
from stepmark_core.store.queries import labels, questions, transcripts, verdicts
from stepmark_core.store.queries.places import Place
from stepmark_core.text import dumps, loads
from stepmark_dashboard.widgets import explanations, frontend, identity, seen, viewer_work
from stepmark_services import coding, notes

SHOWN_CHARS = 200_000
"""The most of any one text that is sent to the browser. The cut is announced."""

Json = dict[str, Any]

_LABEL = ("criterion", "reviewer", "kind", "note", "tags", "implied", "blind")


def document(store: Store, transcript: Transcript) -> Json:
    return documents(store, [transcript], side_calls=True)[transcript.transcript_id]


def documents(store: Store, roots: Sequence[Transcript], *, side_calls: bool = False) -> dict[str, Json]:
    """What each agent saw and did. It holds no name, score, verdict or label, so a blind reviewer may have it.

    That is not so with the `side_calls`, since one may be a judge's.
    """
    below = transcripts.subagents(store, [root.transcript_id for root in roots])
    return {
        root.transcript_id: _document(store, root)
        | {
            "subagents": [
                _document(store, one) | {"source_id": one.source_id, "is_side_call": one.is_side_call()}
                for one in below[root.transcript_id]
                if side_calls or not one.is_side_call()
            ]
        }
        for root in roots
    }


def judgements(store: Store, transcript: Transcript) -> Json:
    """All that says how a transcript did. Whoever is sent it is no longer blind."""
    ids = [transcript.transcript_id]
    seen.note(store, ids)
    return {
        "verdicts": verdicts_of(store, ids),
        "labels": labels_of(store, ids),
        "recorded": recorded(transcript),
    }


def recorded(transcript: Transcript) -> Json:
    """What the source holds beside the steps."""
    has_more_scores = any(score != transcript.score for score in transcript.scores.values())
    failing, verifier = failing_tests(transcript.verifier_output or "")
    return {
        "failing": {"score": transcript.score, "passed": transcript.passed, "lists": [*map(asdict, failing)]}
        if failing
        else None,
        "reference": transcript.reference and _cut(transcript.reference),
        "verifier": _cut(verifier),
        "metadata": _cut(dumps(transcript.metadata)) if transcript.metadata else None,
        "scores": _cut(dumps(transcript.scores)) if has_more_scores else None,
    }


def verdicts_of(store: Store, shown: Sequence[str]) -> list[Json]:
    """The verdicts on one transcript, or on a pair. For a pair, `a` is the first that is shown."""
    asked = questions.asked(store)
    return [
        asdict(one)
        | {"verdict": _as_shown(one.verdict or None, shown), "details": loads(one.details)}
        | {"swapped": _as_shown(one.shown_order, shown) == "ba", "quotes": to_builtins(one.scored().quotes)}
        | {"is_question": one.criterion in asked}
        | {"has_prompt": one.prompt_id is not None, "reply": one.unscored and _cut(one.reply or "")}
        for one in verdicts.about(store, min(shown), max(shown) if len(shown) > 1 else None)
    ]


def labels_of(store: Store, shown: Sequence[str]) -> list[Json]:
    first, other = (*sorted(shown), None)[:2]
    asked = questions.asked(store)
    return [
        {name: getattr(label, name) for name in _LABEL}
        | {"step": label.item.step, "verdict": _as_shown(label.verdict, shown)}
        | {"swapped": _as_shown(label.shown_order, shown) == "ba", "is_question": label.criterion in asked}
        for label in labels.current(store, transcript_id=first)
        if not label.deferred and label.item.other_id == other
    ]


def show(store: Store, transcript: Transcript, *, wanted: Sequence[Place], passage: str) -> None:
    """It opens at the earliest of the `wanted` places, and there or else anywhere at a hit of the passage."""
    data = {
        "doc": document(store, transcript),
        "wanted": [asdict(place) for place in wanted],
        "passage": passage,
        **judgements(store, transcript),
        **explanations.of(store, transcript),
    }
    result = frontend.component("viewer")(
        key="viewer",
        data=data,
        on_prompt_change=lambda: None,
        on_note_change=lambda: None,
        on_removed_change=lambda: None,
    )
    if result.prompt is not None:
        show_prompt(store, int(result.prompt))
    elif result.note is not None:
        explanations.ask_for_note(store, transcript, result.note["step"])
    elif result.removed is not None:
        notes.remove(store, int(result.removed), reviewer=identity.known_name() or "")
        st.rerun()


@st.dialog("What the grader saw", width="large")
def show_prompt(store: Store, seq: int) -> None:
    st.code("\n".join(verdicts.prompt(store, seq)), language=None, wrap_lines=True)


def _as_shown(verdict: str | None, shown: Sequence[str]) -> str | None:
    return verdict if list(shown) == sorted(shown) else MIRRORED.get(verdict or "", verdict)


def _document(store: Store, transcript: Transcript) -> Json:
    shown = {
        "id": transcript.transcript_id,
        "task": transcript.task,
        "content_lost": transcript.content_lost,
        "steps": [
            _step(step, omits_results=transcript.omits_results() or transcript.content_lost)
            for step in transcript.steps
        ],
        "images": {
            image.image_id: f"data:{image.media_type};base64,{base64.b64encode(image.data).decode()}"
            for image in transcript.images
        },
    }
    viewer_work.add_to(shown, coding.work_of(store, transcript))
    return shown


def _step(step: Step, *, omits_results: bool) -> Json:
    return {
        "n": step.number,
        "role": step.role,
        "kind": step.kind,
        "inherited": step.inherited,
        "speaker": step.speaker,
        "text": _cut(step.text),
        "reasoning": _cut(step.reasoning),
        "raw": [_cut(block) for block in step.raw],
        "position": step.position,
        "at": step.at and step.at.isoformat(),
        "input_tokens": step.usage.input_tokens,
        "output_tokens": step.usage.output_tokens,
        "calls": [
            {
                "tool": call.tool,
                "id": call.call_id,
                "arguments": _cut(call.arguments),
                "result": call.result and _cut(call.result.text),
                "omitted": omits_results,
                "error": call.result and call.result.error,
                "excuse": call.result and call.result.excuse,
                "subagent": call.subagent,
            }
            for call in step.calls
        ],
    }


def _cut(text: str) -> str:
    if len(text) <= SHOWN_CHARS:
        return text
    half = SHOWN_CHARS // 2
    notice = f"[{len(text) - SHOWN_CHARS:,} characters are not shown. `stepmark sql` has them all.]"
    return f"{text[:half]}\n\n{notice}\n\n{text[-half:]}"

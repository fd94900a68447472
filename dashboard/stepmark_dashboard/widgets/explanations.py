"""What the viewer shows of why a transcript failed: its diagnosis, the expected calls, and reviewers' notes."""

from typing import Any

import msgspec
import streamlit as st

from stepmark_analysis.causes.ranking import BLAMED
from stepmark_core.errors import UsageError
from stepmark_core.model.criterion import SUCCESS_CRITERION
from stepmark_core.model.expected_calls import calls_made, expected_calls, mismatches
from stepmark_core.model.transcript import Transcript
from stepmark_core.store import Store
from stepmark_core.store.queries import diagnoses, questions
from stepmark_core.store.queries.results import UNEXPLAINED
from stepmark_core.text import dumps
from stepmark_dashboard.widgets import identity
from stepmark_dashboard.widgets.escaping import plain
from stepmark_services import notes


def of(store: Store, transcript: Transcript) -> dict[str, Any]:
    return {
        "diagnoses": [
            {
                "criterion": None if criterion == SUCCESS_CRITERION else criterion,
                "cause": found.cause or UNEXPLAINED,
                "step": found.step,
                "origin": found.origin,
                "note": found.note,
                "blame": found.blame and BLAMED[found.blame],
                "by": found.diagnosed_by,
                "quotes": msgspec.to_builtins(found.quotes),
            }
            for criterion, found in diagnoses.of_transcript(store, transcript.transcript_id).items()
            if criterion not in questions.asked(store)
        ],
        "expected": _expected(store, transcript),
        "notes": [
            msgspec.to_builtins(note)
            | {"own": note.reviewer.lower() == (identity.known_name() or "").lower()}
            for note in diagnoses.notes_on(store, transcript.transcript_id)
        ],
    }


@st.dialog("Add a note")
def ask_for_note(store: Store, transcript: Transcript, step: int | None) -> None:
    name, steps = identity.ask_name(), [None, *range(1, len(transcript.steps) + 1)]
    with st.form("note", border=False):
        about = st.selectbox(
            "About",
            steps,
            index=steps.index(step) if step in steps else 0,
            format_func=lambda number: f"Step {number}" if number else "The whole transcript",
        )
        text = st.text_area("Note", max_chars=notes.MAX_NOTE_CHARS)
        known = list(diagnoses.tags(store)["tag"])
        tags = st.multiselect("Tags", known, accept_new_options=True, placeholder="Choose or type a tag")
        if st.form_submit_button("Save the note", type="primary"):
            try:
                notes.add(store, transcript.transcript_id, text, reviewer=name or "", step=about, tags=tags)
            except UsageError as error:
                st.error(plain(str(error)))
            else:
                st.rerun()


def _expected(store: Store, transcript: Transcript) -> list[dict[str, Any]]:
    """Runs look things up as they like, so an unexpected call is listed only for a tool that a cause names."""
    if (wanted := expected_calls(transcript.reference)) is None:
        return []
    differences, named = mismatches(wanted, calls_made(transcript)), diagnoses.tools_of_causes(store)
    rows = [
        {
            "kind": one.kind,
            "tool": one.tool,
            "step": one.step,
            "argument": one.argument,
            "sides": one.sides(),
        }
        for one in sorted(differences, key=lambda one: one.tool not in named)
        if one.expected or one.tool in named
    ]
    met = (call for call in wanted if not any(one.expected is call for one in differences))
    return rows + [{"kind": "made", "tool": call.tool, "sides": [dumps(call.arguments)]} for call in met]

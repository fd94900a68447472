"""One transcript of the list, in the viewer."""

import streamlit as st

from stepmark_core.store import Store
from stepmark_core.store.queries import transcripts
from stepmark_core.text import excerpt
from stepmark_dashboard.widgets import display, navigation, viewer


def draw(store: Store, transcript_id: str) -> None:
    header = st.container(horizontal=True, vertical_alignment="center", height=66, border=False)
    if header.button("All transcripts", icon=":material/arrow_back:"):
        navigation.go("transcripts", **navigation.here(without=("transcript", "step")))
    transcript = transcripts.get(store, transcript_id)
    facts = [
        transcript.run,
        transcript.model,
        transcript.trial is not None and f"trial {transcript.trial}",
        transcript.score is not None and f"recorded score {score_text(transcript.score)}",
        transcript.ended and f"ended: {transcript.ended}",
        transcript.cost_usd is not None and display.money(transcript.cost_usd),
    ]
    name = f"Task {transcript.task}" if transcript.task else transcript.source_id or transcript_id
    title = display.plain(excerpt(name, 60))
    header.markdown(
        f"**{title}** · " + " · ".join(display.plain(excerpt(fact, 50)) for fact in facts if fact)
    )
    step = st.query_params.get("step", "")
    viewer.show(
        store,
        transcript,
        step=int(step[:9]) if step.isdecimal() else None,
        passage=st.query_params.get("text"),
    )


def score_text(score: float) -> str:
    return "✓ 1" if score == 1 else f"✕ {score:g}"

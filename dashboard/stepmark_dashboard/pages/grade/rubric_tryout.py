"""Trying a wording on the dev labels before it is saved."""

import pandas as pd
import streamlit as st
from msgspec.structs import replace

import stepmark_services as services
from stepmark_calibration.measure.draft_wording import dev_transcripts, draft_agreement
from stepmark_core.model.criterion import Rubric
from stepmark_core.model.selection import EVERYTHING
from stepmark_core.store import Store
from stepmark_core.text import plural
from stepmark_dashboard.server import jobs
from stepmark_dashboard.widgets import display, navigation, seen
from stepmark_graders.run.options import Options


def draw(store: Store, rubric: Rubric, options: Options) -> None:
    criteria = [criterion for criterion in rubric.criteria if criterion.level != "pair"]
    if not (dev := dev_transcripts(store, criteria)):
        st.caption("To try a wording, first label some transcripts on these criteria.")
        navigation.link("review", "Review transcripts", rubric=rubric.name)
        return
    rubric, options = (
        replace(rubric, criteria=tuple(criteria)),
        replace(options, selection=EVERYTHING, against=(), only=dev, adopt=False),
    )
    if obstacle := services.grading.obstacle(store, rubric, options):
        st.warning(display.plain(obstacle))
        return
    estimate = services.grading.estimate(store, rubric, options)
    if st.button(f"Try on {plural(len(dev), 'dev transcript')}"):
        jobs.start(store, rubric, options)
        st.rerun()
    cost = f"{plural(estimate.requests, 'request')}, about {display.money(estimate.cost_usd)}"
    st.caption(
        display.plain(
            f"{cost}. The other half of the labelled tasks is held back, to judge the wording that you save."
        )
    )
    drafts = [
        draft_agreement(store, c, f"check/{c.check}" if c.check else options.graders[0]) for c in criteria
    ]
    for one in drafts:
        if one.agreement:
            before = f" The saved wording has {one.before.percent()}." if one.before else ""
            st.markdown(
                display.plain(
                    f"{one.criterion} agrees with {one.agreement.percent()} of {one.agreement.n:,} dev labels.{before}"
                )
            )
    missed = pd.concat(
        [one.disagreements.assign(criterion=one.criterion) for one in drafts], ignore_index=True
    )
    if len(missed):
        seen.note(store, list(missed["transcript_id"]))
        shown = missed[["criterion", "name", "label", "verdict", "explanation"]].rename(
            columns=str.capitalize
        )
        if (row := display.table(shown, key="dev-disagreements", rows=5)) is not None:
            navigation.go("transcripts", transcript=missed["transcript_id"][row])

"""How end users rated the transcripts."""

import streamlit as st

from stepmark_core.model.selection import FEEDBACK, Selection
from stepmark_core.store import Store, remembered
from stepmark_core.store.queries import feedback, splits, summaries
from stepmark_core.text import percent, plural
from stepmark_dashboard.widgets import charts, navigation

MOST_NAMES = 4


def fields(store: Store) -> list[str]:
    return [FEEDBACK + name for name in feedback.names(store)]


def draw(store: Store, selection: Selection) -> None:
    if not (rated := feedback.rated(store, selection)):
        return
    st.subheader(
        "End users' feedback" + charts.some_of(len(rated), "name", "the first", MOST_NAMES), anchor=False
    )
    columns = st.columns(2, gap="medium")
    for place, name in enumerate([*rated][:MOST_NAMES]):
        with columns[place % 2]:
            _chart(store, selection, name)
    st.caption(
        "People choose when to rate, so these shares are no pass rate. A conversation that was rated at several "
        "turns is under each of its ratings."
    )


@remembered
def _counts(store: Store, selection: Selection, name: str) -> tuple[splits.Split, dict[str, int], int, int]:
    """Each value's transcripts, those that are rated, and all. One answer, so that none lags behind the others."""
    split = splits.by_field(store, FEEDBACK + name, selection)
    counts, rated = splits.sizes(store, split, selection), feedback.rated(store, selection).get(name, 0)
    return split, counts, rated, summaries.totals(store, selection).transcripts


def _chart(store: Store, selection: Selection, name: str) -> None:
    split, counts, rated, transcripts = _counts(store, selection, name)
    commonest = sorted(counts, key=lambda part: -counts[part])[: charts.MOST_GROUPS]
    shown = [part for part in counts if part in commonest]
    clicked = charts.bars(
        shown,
        {"Transcripts": [counts[part] for part in shown]},
        key=f"feedback-{name}",
        title=f"{name}: {rated:,} of {plural(transcripts, 'transcript')} rated"
        + charts.some_of(len(counts), "value", "the commonest"),
        notes=[f"{counts[part]:,} ({percent(counts[part] / rated)})" for part in shown],
    )
    if clicked:
        navigation.go("transcripts", **navigation.within(selection, *split.conditions(shown[clicked[0]])))

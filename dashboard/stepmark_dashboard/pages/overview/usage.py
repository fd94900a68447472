"""What the agent used: the totals, and charts of its tool errors and its tokens."""

import pandas as pd
import streamlit as st
from msgspec.structs import asdict, replace

from stepmark_core.model.selection import Condition, Selection
from stepmark_core.store import Store
from stepmark_core.store.queries import summaries
from stepmark_core.store.queries.summaries import Totals
from stepmark_core.text import percent, plural
from stepmark_dashboard.pages.overview import breakdowns, groups
from stepmark_dashboard.widgets import charts, display, navigation

MOST_BARS = 6


def figures(totals: Totals, selection: Selection) -> None:
    """What the files do not record is left out, and what only some record says so."""
    marked, inferred = totals.tool_errors_marked, totals.tool_errors_inferred
    errors = f"{marked:,} marked by the source, {inferred:,} inferred."
    if totals.tool_errors_excused:
        errors += (
            f" Another {totals.tool_errors_excused:,} are excused and not counted: calls that the user declined, "
            "calls that were cancelled, and searches with no match."
        )
    every = [
        ("Transcripts", totals.transcripts, display.count, None),
        ("Tool calls", totals.tool_calls or None, display.count, None),
        ("Tool errors", marked + inferred if totals.tool_calls else None, display.count, errors),
        (
            "Rejected turns",
            totals.rejected_turns or None,
            display.count,
            "Replies that the harness refused as malformed.",
        ),
        ("Tokens in", totals.input_tokens, display.count, "Every prompt token, cached or not."),
        ("Tokens out", totals.output_tokens, display.count, None),
        ("Cost", totals.cost_usd, display.money, None),
        (
            "Median runtime",
            totals.median_runtime_seconds,
            display.duration,
            "Without the waits for the user.",
        ),
    ]
    known = [(label, show(value), help) for label, value, show, help in every if value is not None]
    partial = groups.partly_recorded(asdict(totals))
    for column, (label, text, help) in zip(st.columns(max(len(known), len(every) - 1)), known, strict=False):
        with column.container(gap=None):
            display.metric(label, display.plain(text), help=help, behind=groups.behind(selection, label))
            if label in partial:
                st.caption(f"From {partial[label]:,} of {plural(totals.transcripts, 'transcript')}")


def draw_charts(store: Store, selection: Selection, tools: pd.DataFrame) -> None:
    """A chart that would be empty is a sentence, and leaves its room to the other."""
    worst = breakdowns.worst(tools)
    spread, totals = summaries.with_totals(store, summaries.token_spread, selection)
    left, right = (
        st.columns(2, gap="medium") if bool(len(worst)) == bool(spread) else (st.container(), st.container())
    )
    with left:
        if len(worst):
            _tool_errors(worst, selection)
        elif tools["error_rate"].notna().any():
            st.markdown("**Tool errors.** No call is known to have failed.")
        else:
            st.markdown(f"**Tool errors.** The files record no tool {'results' if len(tools) else 'calls'}.")
    with right:
        if not spread:
            st.markdown("**Token use.** No transcript records its tokens, in and out.")
        elif len(runs := summaries.grouped(store, "run", selection).dropna(subset="input_tokens")) > 1:
            _tokens_by_run(runs, selection)
        else:
            _token_spread(spread, selection, totals.transcripts)


def _tool_errors(worst: pd.DataFrame, selection: Selection) -> None:
    title = "Tool errors, and what became of them" + charts.some_of(len(worst), "tool", "worst", MOST_BARS)
    worst = worst.head(MOST_BARS)
    series = {name: list(worst[fate]) for fate, name in breakdowns.FATES.items()}
    notes = [
        f"{errors:,} of {plural(calls, 'call')}, {percent(errors / calls)}"
        for errors, calls in zip(worst["errors"], worst["tool_calls"], strict=True)
    ]
    if bar := charts.bars(list(worst["tool"]), series, key="fates", title=title, notes=notes):
        breakdowns.open_list(selection, f"tool.{list(breakdowns.FATES)[bar[1]]}", worst["tool"].iloc[bar[0]])


def _tokens_by_run(runs: pd.DataFrame, selection: Selection) -> None:
    title = "Token use: the mean for a transcript" + charts.some_of(len(runs), "run", "latest", MOST_BARS)
    runs = runs.tail(MOST_BARS)
    series = {
        name: list((runs[column] / (runs["transcripts"] - runs[f"{column}_unknown"])).fillna(0))
        for name, column in (("In", "input_tokens"), ("Out", "output_tokens"))
    }
    notes = [
        display.count(used + made) + (f", from {whole - unknown:,} of {whole:,}" if unknown else "")
        for used, made, whole, unknown in zip(
            *series.values(), runs["transcripts"], runs["input_tokens_unknown"], strict=True
        )
    ]
    if bar := charts.bars(list(runs["part"]), series, key="tokens", title=title, notes=notes):
        part = replace(selection, run=runs["part"].iloc[bar[0]])
        navigation.go("transcripts", **groups.behind(part, ("Tokens in", "Tokens out")[bar[1]]))


def _token_spread(spread: dict[tuple[int, int], int], selection: Selection, transcripts: int) -> None:
    title, counts = "Token use: transcripts by their tokens, in and out", list(spread.values())
    if sum(counts) < transcripts:
        title += f" (the {sum(counts):,} of {transcripts:,} that record them)"
    names = [f"{display.count(low)} to {display.count(high)}" for low, high in spread]
    notes = [f"{count:,}" for count in counts]
    if bar := charts.bars(names, {"Transcripts": counts}, key="tokens", title=title, notes=notes):
        low, high = list(spread)[bar[0]]
        between = Condition("tokens", ">=", str(low)), Condition("tokens", "<", str(high))
        navigation.go("transcripts", **navigation.within(selection, *between), sort="Most tokens")

"""Two runs on the tasks that both hold, and any one task as two transcripts side by side."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from stepmark_analysis import comparison_tables as tables
from stepmark_analysis.run_comparison import Comparison, bases, first_difference
from stepmark_core.figure_tables import MISSING
from stepmark_core.model.selection import Selection
from stepmark_core.stats.intervals import Figure
from stepmark_core.store import Store
from stepmark_core.store.queries import paired_runs, runs, transcripts
from stepmark_core.store.queries.paired_runs import Attempt, Basis
from stepmark_core.store.queries.selections import select
from stepmark_core.text import digest, excerpt, plural, told_apart
from stepmark_dashboard.widgets import display, frontend, navigation, selection_bar, url, viewer
from stepmark_services.change_reports import comparison
from stepmark_services.comparing import compare

COMPACT: dict[str, Any] = {"label_visibility": "collapsed", "width": 170}
CHANGES = {-1: "✕ broke", 0: "same", 1: "✓ fixed"}
ONLY = ("Broke", "Fixed")


def draw(store: Store) -> None:
    if navigation.needs_transcripts(store):
        return
    names = runs.names(store)
    if len(names) < 2:
        st.header("Comparing takes two runs", anchor=False)
        st.write("Add another agent's attempts at the same tasks, under another run name.")
        navigation.link("upload", "Upload transcripts")
        st.caption("Or have two agents try one task in your repository: `stepmark race --help`.")
        return
    if task := st.query_params.get("task"):
        _task(store, names, task)
    else:
        _runs(store, names)


def _choices(
    store: Store, names: list[str], places: Sequence[DeltaGenerator], **look: Any
) -> tuple[str, str, Basis]:
    earlier, latest = paired_runs.latest_pair(store) or names[-2:]
    with places[0]:
        a = display.choose_run("Run A", names, key="a", default=earlier, **look)
    with places[1]:
        rival = latest if a == earlier else paired_runs.rivals(store, a)[0]
        b = display.choose_run("Run B", [name for name in names if name != a], key="b", default=rival, **look)
    known = {str(basis): basis for basis in bases(store, a, b)}
    with places[2]:
        return a, b, known[display.choose("Passes by", list(known), key="by", **look)]


def _runs(store: Store, names: list[str]) -> None:
    *boxes, where_box = st.columns([2, 2, 3, 3])
    a, b, basis = _choices(store, names, boxes)
    selection = selection_bar.conditions(store, where_box)
    display.sample_notice(store, Selection.of(None, {"run": [a, b]}))
    c, shared = compare(store, a, b, basis, selection)
    said, buttons = st.columns([3, 1], vertical_alignment="center")
    said.markdown(f"**{display.plain(c.finding)}**")
    if not c.tasks:
        return
    with buttons.container(horizontal=True, horizontal_alignment="right", vertical_alignment="center"):
        display.send_buttons(partial(comparison.render, store, c, selection), name="comparison")
    _cards(c)
    if notes := tables.notes(c):
        st.caption(display.plain(" ".join(notes)))
    left, right = st.columns([9, 11])
    with left:
        if c.slices:
            _slices(c, selection)
        st.subheader("Tasks", anchor=False)
        if (task := _tasks(shared)) is not None:
            # The runs go in the address too, since the latest two will be others next week.
            st.query_params.update(a=a, b=b, task=task)
            st.rerun()
    with right:
        st.container(horizontal=True).subheader("What changed", anchor=False)
        _causes(c)
        display.figures_table(tables.measures(c), key="measures")
        if (trials := tables.trials(c)).rows:
            display.figures_table(trials, key="trials")
            st.caption("pass@k: at least one of k trials of a task passes. pass^k: all of them do.")
    _pairs(c)


def _cards(c: Comparison) -> None:
    columns = st.columns(4 + bool(c.corrected_difference), border=True)
    names = told_apart([c.a.run, c.b.run], 24)
    for column, letter, side, name in zip(columns, "AB", (c.a, c.b), names, strict=False):
        with column:
            title = f"{letter} passed · {display.plain(name)}"
            display.figure_card(title, side.pass_rate, absent="No passes or fails to count.")
    d = c.difference
    _difference_card(columns[2], "B less A", d, "paired on", "task")
    if c.corrected_difference:
        _difference_card(columns[3], "B less A, corrected", c.corrected_difference, "by", "audit label")
    card = columns[-1].container(gap=None)
    card.metric("Tasks", f"{len(c.fixed):,} fixed, {len(c.broke):,} broke" if d else MISSING)
    card.caption("B passes a fixed task more often than A, and a broken one less often.")


def _difference_card(column: DeltaGenerator, title: str, d: Figure | None, by: str, noun: str) -> None:
    card = column.container(gap=None)
    card.metric(title, f"{d.value * 100:+z.0f} points" if d else MISSING)
    card.caption(
        f"{d.low * 100:+z.0f} to {d.high * 100:+z.0f} · {by} {plural(d.n, noun)}"
        if d
        else "Needs passes in both runs."
    )


def _slices(c: Comparison, selection: Selection) -> None:
    row = st.container(horizontal=True, vertical_alignment="center")
    row.subheader("Slices that moved", anchor=False, width="stretch")
    is_all = row.toggle(f"Show all {len(c.slices):,}", key="all-slices")
    shown = [one for one in c.slices if one.notable or is_all]
    # A table keeps its clicked cell for as long as its key, and would narrow the page again.
    key = f"slices-{digest(c.conditions, is_all)}"
    at = display.figures_table(tables.slices(shown), key=key, rows=6) if shown else None
    if at is not None and (narrower := shown[at].within(selection)) != selection:
        url.choose("where", narrower.conditions)
        st.rerun()
    more = "Among so many, some intervals leave out 0 by chance." if is_all else "Click one to see it alone."
    said = f"{tables.slices_note(c)} {more if shown else ''}"
    st.caption(display.plain(said), help=display.plain(tables.fields_left_out(c)) or None)


def _causes(c: Comparison) -> None:
    table = tables.causes(c.causes)
    # One long name would push the figures out of sight.
    narrow: dict[str, Any] = {table.columns[0]: st.column_config.TextColumn(width=240)}
    if c.causes and (at := display.figures_table(table, key="causes", **narrow)) is not None:
        cause = next(one for one in c.causes if one.name == table.rows[at][0])
        navigation.go("causes", run=c.b.run if cause.count_b else c.a.run, cause=cause.name)
    if c.difference:
        st.caption(display.plain(tables.causes_note(c)))


def _tasks(shared: pd.DataFrame) -> str | None:
    """Returns the task that was clicked."""
    sign = (shared["change"] > 0).astype(int) - (shared["change"] < 0)
    body, footer = st.container(), st.container(horizontal=True, vertical_alignment="center")
    only = footer.segmented_control("Show", ONLY, label_visibility="collapsed", **url.kept("only", ONLY))
    if only:
        sign = sign[sign == (1 if only == "Fixed" else -1)]
    footer.caption(f"{plural(len(sign), 'task')}. Click one to see it side by side.")
    with footer:
        display.download(lambda: shared.loc[sign.index], key="tasks")
    order = sign.map({-1: 0, 1: 1, 0: 2}).sort_values(kind="stable").index
    rows = shared.loc[order]

    def passed(side: str) -> list[str | None]:
        counts = zip(rows[f"passes_{side}"], rows[f"scored_{side}"], strict=True)
        return [f"{passes:.0f} of {scored:.0f}" if scored else None for passes, scored in counts]

    frame = pd.DataFrame(
        {
            "Task": rows["task"],
            "Change": sign[rows.index].map(CHANGES).where(rows["change"].notna()),
            "A passed": passed("a"),
            "B passed": passed("b"),
        }
    )
    with body:
        row = display.table(frame, key="tasks", rows=9, csv=False, right=["A passed", "B passed"])
    return None if row is None else str(rows["task"].iloc[row])


def _pairs(c: Comparison) -> None:
    st.subheader("Pairs", anchor=False)
    if (judged := tables.pairs(c)).rows:
        display.figures_table(judged, key="pairs")
        st.caption(
            "A grader's win counts only if it holds in both orders. "
            "Position bias is the share of pairs in which the same position won both times."
        )
    else:
        st.caption(
            "No pair of these runs' attempts has been judged. "
            "`stepmark grade --rubric pairwise --run A --against B` asks a grader, in both orders."
        )
    navigation.link("review", "Label pairs blind", rubric="pairwise", run=c.a.run, against=c.b.run)
    for number, wins in enumerate(c.pairs):
        if len(wins.runs) > 2:
            st.markdown(f"**Win matrix** · {display.plain(wins.criterion)} · {display.plain(wins.judge)}")
            display.figures_table(tables.matrix(wins), key=f"win-matrix-{number}")


def _task(store: Store, names: list[str], task: str) -> None:
    header = st.container(horizontal=True, vertical_alignment="center", height=66, border=False)
    header.button("All tasks", icon=":material/arrow_back:", on_click=_close_task)
    header.markdown(f"**{display.plain(excerpt(task, 40))}**", width="stretch")
    a, b, basis = _choices(store, names, [header] * 3, **COMPACT)
    attempts = paired_runs.attempts(
        store, a, b, task, basis, select(store, None, st.query_params.get_all("where"))
    )
    sides = [[row for row in attempts if row.run == run] for run in (a, b)]
    if not all(sides):
        st.info("These runs do not both hold this task.")
        return
    # Where one run has fewer trials, its last stands against the other's extra ones.
    pairs = [[side[min(at, len(side) - 1)] for side in sides] for at in range(max(map(len, sides)))]
    passes = [(one.passed, other.passed) for one, other in pairs]
    changes = [0 if one is None or other is None else other - one for one, other in passes]
    # Open at an attempt that shows why the task was fixed or broke.
    place = changes.index(max(changes) if sum(changes) > 0 else min(changes))
    if len(pairs) > 1:
        with header:
            options = [f"Attempt {number}" for number in range(1, len(pairs) + 1)]
            chosen = display.choose("Attempt", options, key="attempt", default=options[place], **COMPACT)
        place = options.index(chosen)
    _side_by_side(store, pairs[place])


def _close_task() -> None:
    url.put("task", None)
    url.put("attempt", None)


def _side_by_side(store: Store, rows: list[Attempt]) -> None:
    ids = [row.transcript_id for row in rows]
    both = transcripts.load(store, ids)
    differing = first_difference(*both)
    sides = [
        {
            "title": f"{letter} · {row.run}",
            "facts": _facts(row),
            "passed": row.passed,
            "differs_at": differing and differing[place],
            "doc": viewer.document(store, transcript),
            **viewer.judgements(store, transcript),
        }
        for place, (letter, row, transcript) in enumerate(zip("AB", rows, both, strict=True))
    ]
    frontend.component("compare")(key="sides", data={"sides": sides, "differ": differing is not None})


def _facts(row: Attempt) -> str:
    facts = [
        row.model,
        row.trial is not None and f"trial {row.trial}",
        row.tool_errors and plural(row.tool_errors, "tool error"),
        row.cost_usd is not None and display.money(row.cost_usd),
        row.runtime_seconds is not None and display.duration(row.runtime_seconds),
        row.ended,
    ]
    return " · ".join(excerpt(fact, 40) for fact in facts if fact)

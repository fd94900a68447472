"""Two runs on the tasks that both hold, and any one task as two transcripts side by side."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from stepmark_analysis.run_comparison import Comparison, both, compare, first_difference
from stepmark_core.model.basis import Basis
from stepmark_core.model.selection import EVERYTHING, Selection
from stepmark_core.store import Store
from stepmark_core.store.queries import bases, paired_runs, questions, runs, transcripts
from stepmark_core.store.queries.paired_runs import Attempt
from stepmark_core.store.queries.selections import select
from stepmark_core.text import digest, excerpt, plural, score_text
from stepmark_dashboard.widgets import (
    ask_box,
    display,
    frontend,
    navigation,
    passing,
    rendering,
    seen,
    selection_bar,
    url,
    viewer,
)
from stepmark_reports import answers, comparison
from stepmark_reports import comparison_tables as tables
from stepmark_reports.page import Page, Section

COMPACT: dict[str, Any] = {"label_visibility": "collapsed", "width": 150}


def draw(store: Store) -> None:
    if navigation.needs_transcripts(store):
        return
    # Retried trials all broke off, so the page compares them only if the address names their run.
    offered = {*runs.names(store, EVERYTHING), st.query_params.get("a"), st.query_params.get("b")}
    names = [name for name in runs.names(store) if name in offered]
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
    store: Store, names: list[str], selection: Selection, places: Sequence[DeltaGenerator], **look: Any
) -> tuple[str, str, Basis]:
    earlier, latest = paired_runs.latest_pair(store) or names[-2:]
    with places[0]:
        a = display.choose_run("Run A", names, key="a", default=earlier, **look)
    with places[1]:
        rival = latest if a == earlier else next(filter(names.__contains__, paired_runs.rivals(store, a)))
        b = display.choose_run("Run B", [name for name in names if name != a], key="b", default=rival, **look)
    with places[2]:
        criterion = display.choose("Criterion", bases.criteria(store), key="criterion", **look)
    with places[3]:
        return a, b, passing.choose_for(store, both(store, a, b, selection), criterion, **look)


def _runs(store: Store, names: list[str]) -> None:
    *boxes, where_box = st.columns([2, 2, 2, 3, 3], gap="xsmall")
    selection = selection_bar.conditions(store, where_box)
    a, b, basis = _choices(store, names, selection, boxes)
    display.sample_notice(store, Selection.of(None, {"run": [a, b]}))
    c, shared = compare(store, a, b, basis, selection)
    said, buttons = st.columns([3, 1], vertical_alignment="center")
    more = " ".join(c.rerun.sentences()) if c.rerun and c.leading else ""
    said.markdown(f"**{display.plain(c.finding.removesuffix(more).strip())}** {display.plain(more)}".strip())
    if not c.tasks:
        return
    with buttons.container(horizontal=True, horizontal_alignment="right", vertical_alignment="center"):
        display.send_buttons(partial(comparison.render, store, c, selection), name="comparison")
    laid_out = comparison.layout(c)
    if laid_out.headlines:
        rendering.headlines(laid_out.headlines)
    if notes := tables.notes(c):
        st.caption(display.plain(" ".join(notes)))
    if basis.needs_threshold:
        passing.ask_threshold(store, basis.needs_threshold)
    left, right = st.columns([9, 11])
    with left:
        if c.slices:
            _slices(c, selection)
        st.subheader("Tasks", anchor=False)
        if (task := _tasks(store, c, selection, shared)) is not None:
            # The runs go in the address too, since the latest two will be others next week.
            st.query_params.update(a=a, b=b, task=task)
            st.rerun()
    with right:
        if laid_out.headlines:
            st.container(horizontal=True).subheader("What changed", anchor=False)
        for section in laid_out.titled(comparison.CAUSES):
            _causes(c, section)
        for section in laid_out.titled(comparison.MEASURES):
            rendering.section(section, key="measures")
        for section in laid_out.titled(comparison.TRIALS):
            rendering.section(section, key="trials")
    tracked = answers.tracked_in_two(store, a, b, selection)
    ask_box.tracked(questions.tracked(store), tracked, both(store, a, b, selection))
    _pairs(c, laid_out)


def _slices(c: Comparison, selection: Selection) -> None:
    row = st.container(horizontal=True, vertical_alignment="center")
    row.subheader("Slices that moved", anchor=False, width="stretch")
    is_all = row.toggle(f"Show all {len(c.slices):,}", key="all-slices")
    shown = [one for one in c.slices if one.notable or is_all]
    # A table keeps its clicked cell for as long as its key, and would narrow the page again.
    key = f"slices-{digest(c.conditions, is_all)}"
    at = display.figures_table(tables.slices(c, shown), key=key, rows=6) if shown else None
    if at is not None and (narrower := shown[at].within(selection)) != selection:
        url.choose("where", narrower.conditions)
        st.rerun()
    more = "Among so many, some intervals leave out 0 by chance." if is_all else "Click one to see it alone."
    said = f"{tables.slices_note(c)} {more if shown else ''}"
    st.caption(display.plain(said), help=display.plain(tables.fields_left_out(c)) or None)


def _causes(c: Comparison, section: Section) -> None:
    # One long name would push the figures out of sight.
    if (at := rendering.section(section, key="causes", first_width=240)) is not None and section.table:
        cause = next(one for one in c.causes if one.name == section.table.rows[at][0])
        navigation.go(
            "causes",
            run=c.b.run if cause.count_b else c.a.run,
            criterion=c.passes_by.criterion,
            cause=cause.name,
        )


def _tasks(store: Store, c: Comparison, selection: Selection, shared: pd.DataFrame) -> str | None:
    """Returns the task that was clicked."""
    sign = (shared["change"] > 0).astype(int) - (shared["change"] < 0)
    body, footer = st.container(), st.container(horizontal=True, vertical_alignment="center")
    better, worse = tables.task_changes(c)
    only = footer.segmented_control(
        "Show", (worse, better), label_visibility="collapsed", **url.kept("only", (worse, better))
    )
    if only:
        sign = sign[sign == (1 if only == better else -1)]
    footer.caption(f"{plural(len(sign), 'task')}. Click one to see it side by side.")
    with footer:
        display.download(lambda: shared.loc[sign.index], key="tasks")
    order = sign.map({-1: 0, 1: 1, 0: 2}).sort_values(kind="stable").index
    rows = shared.loc[order]

    def passed(side: str) -> list[str | None]:
        counts = zip(rows[f"passes_{side}"], rows[f"scored_{side}"], strict=True)
        if c.passes_by.needs_threshold:
            return [score_text(total / scored) if scored else None for total, scored in counts]
        return [f"{passes:.0f} of {scored:.0f}" if scored else None for passes, scored in counts]

    changes = {-1: f"✕ {worse.lower()}", 0: "same", 1: f"✓ {better.lower()}"}
    results = {f"{side.upper()} {tables.verb(c)}": passed(side) for side in "ab"}
    frame = pd.DataFrame(
        {
            "Task": rows["task"],
            "Change": sign[rows.index].map(changes).where(rows["change"].notna()),
            **results,
        }
    )
    shown = seen.Shown(
        store, paired_runs.given_away(store, c.a.run, c.b.run, c.passes_by, selection, list(rows["task"]))
    )
    with body:
        row = display.table(frame, key="tasks", rows=9, csv=False, results_of=shown, right=[*results])
    return None if row is None else str(rows["task"].iloc[row])


def _pairs(c: Comparison, laid_out: Page) -> None:
    st.subheader(comparison.PAIRS, anchor=False)
    if judged := laid_out.titled(comparison.PAIRS):
        rendering.section(judged[0], key="pairs")
    else:
        st.caption(
            "No pair of these runs' attempts has been judged. "
            "To ask a grader, run this in a terminal: `stepmark grade --rubric pairwise --run A --against B`."
        )
    navigation.link("review", "Label pairs blind", rubric="pairwise", run=c.a.run, against=c.b.run)
    for number, section in enumerate(laid_out.titled(comparison.MATRIX)):
        st.markdown(f"**{section.title}**")
        rendering.section(section, key=f"win-matrix-{number}")


def _task(store: Store, names: list[str], task: str) -> None:
    header = st.container(horizontal=True, vertical_alignment="center", height=66, border=False)
    header.button("All tasks", icon=":material/arrow_back:", on_click=_close_task)
    header.markdown(f"**{display.plain(excerpt(task, 40))}**", width="stretch")
    selection = select(store, None, st.query_params.get_all("where"))
    a, b, basis = _choices(store, names, selection, [header] * 4, **COMPACT)
    attempts = paired_runs.attempts(store, a, b, task, basis, selection)
    sides = [[row for row in attempts if row.run == run] for run in (a, b)]
    if not all(sides):
        st.info("These runs do not both hold this task.")
        return
    # Where one run has fewer trials, its last stands against the other's extra ones.
    pairs = [[side[min(at, len(side) - 1)] for side in sides] for at in range(max(map(len, sides)))]
    passes = [(one.result(basis), other.result(basis)) for one, other in pairs]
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
    loaded = transcripts.load(store, ids)
    differing = first_difference(*loaded)
    sides = [
        {
            "title": f"{letter} · {row.run}",
            "facts": _facts(row),
            "passed": row.passed,
            "differs_at": differing and differing[place],
            "doc": viewer.document(store, transcript),
            **viewer.judgements(store, transcript),
        }
        for place, (letter, row, transcript) in enumerate(zip("AB", rows, loaded, strict=True))
    ]
    frontend.component("compare")(key="sides", data={"sides": sides, "differ": differing is not None})


def _facts(row: Attempt) -> str:
    facts = [
        row.model,
        row.score not in (None, 0, 1) and f"score {row.score:g}",
        row.trial is not None and f"trial {row.trial}",
        row.tool_errors and plural(row.tool_errors, "tool error"),
        row.cost_usd is not None and display.money(row.cost_usd),
        row.runtime_seconds is not None and display.duration(row.runtime_seconds),
        row.ended,
    ]
    return " · ".join(excerpt(fact, 40) for fact in facts if fact)

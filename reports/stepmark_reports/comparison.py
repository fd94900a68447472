"""The page that says whether a change helped."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from stepmark_analysis.differences import Difference, points
from stepmark_analysis.findings import second_look, slices_moved
from stepmark_analysis.run_comparison import Comparison
from stepmark_core.figure_tables import MISSING
from stepmark_core.model.selection import Selection
from stepmark_core.stats.paired import direction
from stepmark_core.store import Store
from stepmark_core.text import percent, plural, score_text, told_apart
from stepmark_reports import comparison_tables as tables
from stepmark_reports import examples, page
from stepmark_reports.page import Bars, Example, Headline, Page, Section

CAUSES, TRIALS, MEASURES = "Causes of failure", "Several trials", "Cost, tokens and tool errors"
PAIRS, MATRIX = "Pairs", "Win matrix"
SLICES_CHARTED = 4
SLICES_SHOWN = 12
TASKS_NAMED = 20
NEARLY_ALL = 0.9
"""If a smaller share of a run's tasks is counted, what is left out stands beside the answer."""


def render(store: Store, c: Comparison, selection: Selection, suffix: str) -> bytes:
    """The layout, with what only the workspace knows: examples, and how far the grader can be trusted."""
    trust = [f"No grader decided these results. They are by {c.passes_by}."]
    if c.difference and c.passes_by.grader:
        trust = page.trust(store, c.passes_by.criterion, c.passes_by.grader, selection)
    content = layout(c, examples.broken(store, c, selection), trust if c.difference else [])
    synthetic = page.synthetic(store, Selection.of(None, {"run": [c.a.run, c.b.run]}))
    return page.render(replace(content, caveats=synthetic + content.caveats), suffix)


def layout(c: Comparison, broken: Sequence[Example] = (), trust: Sequence[str] = ()) -> Page:
    caveats = [f"Only transcripts where {', '.join(c.conditions)} count here."] if c.conditions else []
    caveats += c.basis_notes
    caveats += [c.grader_note] if c.grader_note and not c.corrected_difference else []
    is_remnant = any(side.unscored > (1 - NEARLY_ALL) * side.transcripts for side in (c.a, c.b))
    if c.difference and (
        is_remnant or c.counted_tasks < NEARLY_ALL * max(c.a.scored_tasks, c.b.scored_tasks)
    ):
        caveats.append(tables.left_out(c))
    way = direction(c.difference)
    is_mixed = any(one.notable and one.difference.value * way < 0 for one in c.slices)
    is_mixed |= c.corrected_difference is not None and direction(c.corrected_difference) != way
    is_mixed |= bool(c.rerun and c.rerun.controls and c.rerun.controls.fell)
    results = (
        f"{letter}: {side.run} {tables.result(side, c.passes_by)}, by {c.passes_by}"
        if c.difference
        else f"{letter}: {side.run}"
        for letter, side in (("A", c.a), ("B", c.b))
    )
    return Page(
        title="Did the change help?",
        about=f"{c.b.run} (B) against {c.a.run} (A), on the {plural(c.tasks, 'task')} that both hold, "
        f"by {c.passes_by}.",
        answer=_answer(c),
        way=0 if is_mixed else way,
        caveats=caveats,
        details=[note for note in tables.notes(c) if note not in caveats],
        opening=[c.finding, *results, *tables.notes(c)],
        headlines=[*_headlines(c)],
        runs=[c.a.run, c.b.run],
        bars_title="Mean score"
        if c.passes_by.needs_threshold
        else "Not found"
        if c.passes_by.is_question
        else "Pass rate",
        bars=_bars(c),
        sections=[*_sections(c, broken), Section(page.TRUST, [*trust])] if c.tasks else [],
    )


def slices_section(c: Comparison, lead: str = "") -> Section:
    moved = [one for one in c.slices if one.notable]
    cut = f"These are the worst {SLICES_SHOWN}." if len(moved) > SLICES_SHOWN else ""
    text = [lead, tables.slices_note(c), cut, tables.fields_left_out(c)]
    return Section("Slices that moved", text, tables.slices(c, moved[:SLICES_SHOWN]))


def broken_section(c: Comparison, broken: Sequence[Example]) -> Section:
    said = [
        f"From {c.a.run} to {c.b.run}, {plural(len(c.broke), 'task')} got worse and {len(c.fixed):,} got better. "
        "A change in a single task may be chance."
    ]
    for title, tasks in zip(tables.task_changes(c), (c.fixed, c.broke), strict=True):
        if tasks:
            more = f", and {len(tasks) - TASKS_NAMED:,} more" if len(tasks) > TASKS_NAMED else ""
            said.append(f"{title} ({len(tasks):,}): {', '.join(tasks[:TASKS_NAMED])}{more}.")
    return Section("What broke", said, examples=[*broken])


def _answer(c: Comparison) -> str:
    if not (found := c.leading):
        return c.finding
    ways = ("is not detectably better or worse than", "does better than", "does worse than")
    overall, (before, after) = f"{ways[direction(found.figure)]} {c.a.run}", _texts(found)
    if found.in_scores:
        overall += f": its mean score is {after}, against {before}."
    else:
        overall += ", once the grader’s mistakes are allowed for" if c.basis == "corrected" else ""
        about = "about " if found.basis.is_estimate else ""
        overall += f": it {found.basis.passes} {about}{after} of the time, against {before}."
    overall += f" {second_look(c.beside)}" if c.beside else ""
    overall = " ".join([overall, *(c.rerun.sentences() if c.rerun else ())])
    moved = slices_moved(c.slices)
    return f"{c.b.run} does {moved}. Overall, it {overall}" if moved else f"{c.b.run} {overall}"


def _texts(found: Difference) -> tuple[str, str]:
    text = score_text if found.in_scores else percent
    return text(found.a.value), text(found.b.value)


def _headlines(c: Comparison) -> Iterator[Headline]:
    if c.rerun and c.rerun.needs_baseline:
        return
    for letter, side, name in zip("AB", (c.a, c.b), told_apart([c.a.run, c.b.run], 24), strict=True):
        title = f"{letter} {tables.verb(c)} · {name}"
        if not (figure := side.pass_rate or side.mean_score):
            yield Headline(title, MISSING, ["No results to count."])
            continue
        value, low, high = figure.percents() if side.pass_rate else figure.scores()
        notes = [f"{low} to {high} · n\u00a0=\u00a0{figure.n:,}"]
        notes += [f"{side.unscored:,} with no result"] if side.unscored else []
        notes += [f"Mean score {side.mean_score.score()}"] if side.pass_rate and side.mean_score else []
        yield Headline(title, value, notes)
    yield _difference("B less A", c.leading)
    if beside := c.beside:
        by = {"corrected": "corrected", "score": "by score", "labels": "by labels", "grader": "by the grader"}
        yield _difference(f"B less A, {'mean score' if beside.in_scores else by[beside.basis.kind]}", beside)
    better, worse = map(str.lower, tables.task_changes(c))
    meaning = "B passes a fixed task more often than A, and a broken one less often."
    yield Headline(
        "Tasks",
        f"{len(c.fixed):,} {better}, {len(c.broke):,} {worse}" if c.leading else MISSING,
        [meaning] if better == "fixed" else [],
    )


def _difference(title: str, found: Difference | None) -> Headline:
    if found is None:
        return Headline(title, MISSING, ["Needs results in both runs."])
    d = found.figure
    value, low, high = (
        d.scores("+") if found.in_scores else (f"{end * 100:+z.0f}" for end in (d.value, d.low, d.high))
    )
    evidence = f"{'' if found.basis.is_estimate else 'paired '}{found.evidence()}"
    return Headline(title, value if found.in_scores else f"{value} points", [f"{low} to {high} · {evidence}"])


def _bars(c: Comparison) -> list[Bars]:
    if not (found := c.leading):
        return []
    every, values = f"All {plural(c.counted_tasks, 'task')}", (found.a.value, found.b.value)
    if found.in_scores:
        low, high = min(0, found.a.low, found.b.low), max(0, found.a.high, found.b.high)
        a, b = ((value - low) / (high - low or 1) for value in values)
        return [Bars(every, (a, b), _texts(found), found.figure.score("+"))]
    moved, half = [one for one in c.slices if one.notable], SLICES_CHARTED // 2
    rows = [(every, *values, found.figure)]
    if (beside := c.beside) and not beside.in_scores:
        rows.append((f"By {beside.basis}", beside.a.value, beside.b.value, beside.figure))
    rows += [
        (f"{one.title()} ({one.tasks:,})", one.a, one.b, one.difference)
        for one in moved[:half] + moved[half:][-half:]
    ]
    return [Bars(title, (a, b), (percent(a), percent(b)), points(change)) for title, a, b, change in rows]


def _sections(c: Comparison, broken: Sequence[Example]) -> Iterator[Section]:
    if c.difference:
        if tables.slices_note(c):
            yield slices_section(c)
        yield Section(CAUSES, [tables.causes_note(c)], tables.causes(c.causes))
        yield broken_section(c, broken)
    if (trials := tables.trials(c)).rows:
        yield Section(
            TRIALS, ["pass@k: at least one of k trials of a task passes. pass^k: all of them do."], trials
        )
    yield Section(MEASURES, [], tables.measures(c))
    if (judged := tables.pairs(c)).rows:
        meaning = (
            "A grader's win counts only if it holds in both orders. "
            "Position bias is the share of pairs in which the same position won both times."
        )
        yield Section(PAIRS, [meaning], judged)
    for wins in c.pairs:
        if len(wins.runs) > 2:
            yield Section(MATRIX, [f"{wins.criterion}, by {wins.judge}."], tables.matrix(wins))

"""The page that says whether a change helped."""

from stepmark_analysis import comparison_tables as tables
from stepmark_analysis.findings import points, slices_moved
from stepmark_analysis.run_comparison import Comparison
from stepmark_core.model.selection import Selection
from stepmark_core.stats.paired import direction
from stepmark_core.store import Store
from stepmark_core.text import percent, plural
from stepmark_services.change_reports import examples, page
from stepmark_services.change_reports.page import Bars, Page, Section

SLICES_CHARTED = 4
SLICES_SHOWN = 12
NEARLY_ALL = 0.9
"""If a smaller share of a run's tasks is counted, what is left out stands beside the answer."""


def render(store: Store, c: Comparison, selection: Selection, suffix: str) -> bytes:
    caveats = page.synthetic(store, Selection.of(None, {"run": [c.a.run, c.b.run]}))
    caveats += [f"Only transcripts where {', '.join(c.conditions)} count here."] * bool(c.conditions)
    caveats += [c.grader_note] if c.grader_note and not c.corrected_difference else []
    if c.difference and c.difference.n < NEARLY_ALL * max(c.a.scored_tasks, c.b.scored_tasks):
        caveats.append(tables.left_out(c))
    way = direction(c.corrected_difference or c.difference)
    is_mixed = any(one.notable and one.difference.value * way < 0 for one in c.slices)
    content = Page(
        title="Did the change help?",
        about=f"{c.b.run} (B) against {c.a.run} (A), on the {plural(c.tasks, 'task')} that both hold, by {c.basis}.",
        answer=_answer(c),
        way=0 if is_mixed else way,
        caveats=caveats,
        details=[note for note in tables.notes(c) if note not in caveats],
        runs=[c.a.run, c.b.run],
        bars=_bars(c),
        sections=_sections(store, c, selection) if c.difference else [],
    )
    return page.render(content, suffix)


def slices_section(c: Comparison, lead: str = "") -> Section:
    moved = [one for one in c.slices if one.notable]
    cut = f"These are the worst {SLICES_SHOWN}." * (len(moved) > SLICES_SHOWN)
    text = [lead, tables.slices_note(c), cut, tables.fields_left_out(c)]
    return Section("Slices that moved", text, tables.slices(moved[:SLICES_SHOWN]))


def broken_section(store: Store, c: Comparison, selection: Selection) -> Section:
    counts = (
        f"From {c.a.run} to {c.b.run}, {plural(len(c.broke), 'task')} got worse and {len(c.fixed):,} got better. "
        "A change in a single task may be chance."
    )
    return Section("What broke", [counts], examples=examples.broken(store, c, selection))


def _answer(c: Comparison) -> str:
    if not (c.difference and c.a.pass_rate and c.b.pass_rate):
        return c.finding
    ways = ("is not detectably better or worse than", "does better than", "does worse than")
    rates = f"{percent(c.b.pass_rate.value)} of the time, against {percent(c.a.pass_rate.value)}"
    if c.corrected_difference and c.corrected_rates:
        before, after = map(percent, c.corrected_rates)
        overall = (
            f"{ways[direction(c.corrected_difference)]} {c.a.run}, once the grader’s mistakes are allowed for: "
            f"it passes about {after} of the time, against {before}."
        )
    else:
        overall = f"{ways[direction(c.difference)]} {c.a.run}: it passes {rates}."
    moved = slices_moved(c.slices)
    return f"{c.b.run} does {moved}. Overall, it {overall}" if moved else f"{c.b.run} {overall}"


def _bars(c: Comparison) -> list[Bars]:
    if not (c.difference and c.a.pass_rate and c.b.pass_rate):
        return []
    moved, half = [one for one in c.slices if one.notable], SLICES_CHARTED // 2
    every, rates = f"All {plural(c.difference.n, 'task')}", (c.a.pass_rate.value, c.b.pass_rate.value)
    overall = [(every, *rates, points(c.difference))]
    if c.corrected_difference and c.corrected_rates:
        overall = [
            (f"{every}, corrected", *c.corrected_rates, points(c.corrected_difference)),
            ("By the grader alone", *rates, points(c.difference)),
        ]
    rows = [
        *overall,
        *(
            (f"{one.title()} ({one.tasks:,})", one.a, one.b, points(one.difference))
            for one in moved[:half] + moved[half:][-half:]
        ),
    ]
    return [Bars(title, (a, b), (percent(a), percent(b)), change) for title, a, b, change in rows]


def _sections(store: Store, c: Comparison, selection: Selection) -> list[Section]:
    trust = ["No grader decided these passes. They are the scores that the transcripts’ files record."]
    if c.basis.criterion and c.basis.grader:
        trust = page.trust(store, c.basis.criterion, c.basis.grader, selection)
    return [
        slices_section(c),
        Section("Causes of failure", [tables.causes_note(c)], tables.causes(c.causes)),
        broken_section(store, c, selection),
        Section("Cost, tokens and tool errors", [], tables.measures(c)),
        Section(page.TRUST, trust),
    ]

"""What a question found, in words."""

from collections.abc import Sequence
from math import isclose

from msgspec.structs import replace

from stepmark_analysis.answers import Answers, Group, Part, Tally, tally
from stepmark_analysis.run_comparison import compare
from stepmark_core import figure_tables
from stepmark_core.figure_tables import Table
from stepmark_core.model.basis import Basis
from stepmark_core.model.criterion import FOUND
from stepmark_core.model.finding import Finding, Marked
from stepmark_core.model.selection import Selection
from stepmark_core.stats.intervals import Figure
from stepmark_core.store import Store
from stepmark_core.store.queries import questions
from stepmark_core.store.queries.results import UNGROUPED
from stepmark_core.text import excerpt, percent, plural
from stepmark_reports import page
from stepmark_reports.page import Example, Page, Section

QUOTE_CHARS = 240


def answer(a: Tally) -> str:
    if not a.read:
        return "Nothing has been read yet."
    whole = plural(a.transcripts, "transcript")
    read = f"{a.read:,} read, out of {whole}" if a.read < a.transcripts else whole
    is_plain = a.drawn == a.read and not a.unknown and not _is_weighed(a)
    return f"Found in {a.found:,} of {read}" + (f": {a.rate.percent()}." if a.rate and is_plain else ".")


def _is_weighed(a: Tally) -> bool:
    """For a rate that is from all that were read."""
    return a.rate is not None and not isclose(a.rate.value, a.found / a.rate.n)


def about_rate(a: Tally) -> list[str]:
    """What the rate is drawn from, where that is not simply all that was read."""
    said = []
    if a.read and not a.drawn:
        said.append("There is no rate, because those are no random sample of these transcripts.")
    elif a.rate and a.drawn < a.read:
        said.append(f"The rate is {a.rate.percent()}, from the {a.drawn:,} of them that are a random sample.")
    elif a.rate and _is_weighed(a):
        said.append(f"The rate is {a.rate.percent()}, allowing for a monitor's uneven sample.")
    elif a.rate and a.unknown:
        said.append(f"The rate is {a.rate.percent()}.")
    if a.unknown:
        said.append(f"The grader could not tell in {a.unknown:,}, which no rate counts.")
    if a.unscored:
        said.append(f"{plural(a.unscored, 'request')} got no usable reply. Asking again tries once more.")
    return said


def trust(a: Answers) -> list[str]:
    said = []
    if a.corrected_rate:
        labels = plural(a.corrected_rate.n, "label")
        said.append(f"Corrected by {labels} on a random sample, the rate is {a.corrected_rate.percent()}.")
    elif a.rate:
        said.append(f"This is what {a.grader} says. No random sample of labels has confirmed it.")
    if a.right or a.rejected:
        said.append(
            f"Of its findings, {a.right:,} are labelled right, and {a.rejected:,} rejected but still counted."
        )
    return said


def by_outcome(a: Answers) -> list[str]:
    def share(part: Part, what: str) -> str:
        return f"{part.found:,} of {part.answered:,} that {what}, {part.rate.percent() if part.rate else ''}"

    if not (a.among_failures and a.among_passes and 0 < a.found < a.read):
        return []
    return [
        f"By {a.passes_by}, it is in {share(a.among_failures, 'failed')}, and in {share(a.among_passes, 'passed')}."
    ]


def title(group: Group) -> str:
    return f"{group.name} (new)" if group.is_new else group.name


def groups_table(a: Answers) -> Table:
    counts = [*((title(one), one.count) for one in a.groups), *[(UNGROUPED, a.ungrouped)] * bool(a.ungrouped)]
    return Table(
        ["Group", "Findings", "Share"], [[name, f"{n:,}", percent(n / a.found)] for name, n in counts]
    )


def place(found: Finding) -> str:
    if found.step is None:
        return ""
    return f"step {found.step} of a sub-agent" if found.agent else f"step {found.step}"


def example(found: Finding) -> Example:
    quoted = "".join(
        f"“{excerpt(one.text, QUOTE_CHARS)}” " for one in [q for q in found.quotes if q.found][:1]
    )
    where = ", ".join(filter(None, [f"Transcript {found.transcript_id}", place(found)]))
    return Example(found.sentence, f"{quoted or 'No quote checks out. '}{where}.")


def said_by(one: Marked) -> str:
    return FOUND.get(one.verdict or "", one.verdict or "not read")


def agreement(changes: Sequence[tuple[Marked, Marked]]) -> str:
    before, after = (sum(one.verdict == one.label for one in side) for side in zip(*changes, strict=True))
    marks = plural(len(changes), "mark")
    return f"The new wording agrees with {after:,} of {marks}, where the old one agreed with {before:,}."


def layout(a: Answers, *, examples: int, lone: Sequence[Finding] = ()) -> Page:
    """`examples` is how many each group shows. The `lone` findings are shown as those of no group."""
    shown = [(title(one), one.description, one.examples[:examples]) for one in a.groups]
    sections = [
        Section(name, [f"{name}. {about}"], examples=list(map(example, found)))
        for name, about, found in [*shown, (UNGROUPED, "", lone)]
        if found
    ]
    return Page(
        title=a.question,
        answer=answer(a),
        details=[*about_rate(a), *by_outcome(a), *trust(a), *a.caveats],
        sections=[Section("Groups", [], groups_table(a) if a.groups else None), *sections],
    )


def render(a: Answers, suffix: str) -> bytes:
    content = layout(a, examples=3, lone=a.ungrouped_examples)
    return page.render(replace(content, about=f"Read by {a.grader}."), suffix)


def tracked(store: Store, selection: Selection) -> Table:
    """A row for each tracked question."""
    rows = [
        [
            a.question,
            f"{a.found:,} of {a.read:,}",
            figure_tables.percent(a.rate),
            figure_tables.percent(a.corrected_rate),
        ]
        for a in _tracked(store, selection)
    ]
    width = 3 + any(row[-1] != figure_tables.MISSING for row in rows)
    return Table(
        ["Question", "Found, of those read", "Rate", "Corrected"][:width], [row[:width] for row in rows]
    )


def tracked_in_two(store: Store, a: str, b: str, selection: Selection) -> Table:
    """The same for two runs. The change is on the tasks that were read in both."""
    rows = []
    for before, after in zip(*(_tracked(store, replace(selection, run=run)) for run in (a, b)), strict=True):
        change = None
        if before.drawn and after.drawn:
            basis = Basis("grader", before.criterion, before.grader, is_question=True)
            change = compare(store, a, b, basis, selection)[0].difference
        rates = (
            one.rate.percent() if one.rate else "no random sample" if one.read else "not read"
            for one in (before, after)
        )
        rows.append([before.question, *rates, _change(change)])
    return Table(["Question", "Found in A", "Found in B", "Change, in points"], rows)


def _change(passes: Figure | None) -> str:
    """From the change in how often it is not found."""
    if passes is None:
        return figure_tables.MISSING
    value, low, high = (f"{round(-100 * end):+d}" for end in (passes.value, passes.high, passes.low))
    return f"{value} ({low} to {high}), on {plural(passes.n, 'task')}"


def _tracked(store: Store, selection: Selection) -> list[Tally]:
    asked = questions.asked(store)
    return [
        tally(store, asked[name], questions.reader(store, name), selection)
        for name in questions.tracked(store)
    ]

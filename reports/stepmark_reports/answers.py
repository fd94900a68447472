"""What a question found, in words."""

from collections.abc import Sequence

from msgspec.structs import replace

from stepmark_analysis.answers import Answers, Group, Part, Tally
from stepmark_core.figure_tables import Table
from stepmark_core.model.criterion import FOUND
from stepmark_core.model.finding import Finding, Marked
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
    is_plain = a.drawn == a.read and not a.unknown
    return f"Found in {a.found:,} of {read}" + (f": {a.rate.percent()}." if a.rate and is_plain else ".")


def about_rate(a: Tally) -> list[str]:
    """What the rate is drawn from, where that is not simply all that was read."""
    said = []
    if a.read and not a.drawn:
        said.append("There is no rate, because those are no random sample of these transcripts.")
    elif a.rate and a.drawn < a.read:
        said.append(f"The rate is {a.rate.percent()}, from the {a.drawn:,} of them that are a random sample.")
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

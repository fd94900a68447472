"""The page that says why the agent fails."""

from msgspec.structs import replace

from stepmark_analysis.causes import ranking
from stepmark_analysis.causes.ranking import Causes, RankedCause
from stepmark_core.model.selection import Selection
from stepmark_core.store import Store
from stepmark_reports import page
from stepmark_reports.page import Example, Page, Section

BRIEF_CAUSES = 15


def render(store: Store, found: Causes, selection: Selection, suffix: str) -> bytes:
    content = _layout(found, len(found.causes), list(map(_section, found.causes)))
    about = f"The failures of {selection}."
    return page.render(replace(content, about=about, caveats=page.synthetic(store, selection)), suffix)


def brief(found: Causes, *, examples: int) -> Page:
    """The largest causes, and an example of the first few."""
    more = len(found.causes) - BRIEF_CAUSES
    sections = [Section("", [f"--json and --out have the {more:,} smaller causes too."])] if more > 0 else []
    for cause in found.causes[:examples]:
        one = cause.examples[0]
        heading = f"{cause.name}. For example: {_named(one)}"
        sections.append(Section(cause.title(), [], examples=[Example(heading, one.note)]))
    return _layout(found, BRIEF_CAUSES, sections)


def beside(found: Causes) -> list[Section]:
    """What is known of coding runs with no model: what failed, and the habits that go with failing."""
    sections = [Section("What failed", [], table)] if (table := found.kinds_table()) else []
    if habits := found.habits:
        sections.append(Section("Habits", [habits.sentence()], habits.table() if habits.found else None))
    return sections


def _layout(found: Causes, most: int, sections: list[Section]) -> Page:
    whole, said = found.table(), found.sentences()
    shares = [*(one.share for one in found.causes[:most]), found.unexplained_share]
    table = replace(whole, rows=[*whole.rows[:-1][:most], whole.rows[-1]], bars=shares)
    return Page(
        title="Why the agent fails",
        answer=said[0],
        details=said[1:],
        sections=[Section("Causes", [], table), *beside(found), *sections] if found.failed else [],
    )


def _section(cause: RankedCause) -> Section:
    examples = [Example(f"{_named(one)}.", one.said_under(cause.description)) for one in cause.examples]
    return Section(cause.title(), [cause.description], examples=examples)


def _named(one: ranking.Example) -> str:
    return f"{one.title} ({', '.join(filter(None, [f'{one.name} in {one.run}', one.steps()]))})"

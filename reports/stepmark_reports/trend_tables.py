"""A trend as words, a table and lines, for the dashboard, the terminal and the report alike."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from stepmark_analysis.differences import points
from stepmark_analysis.findings import slices_moved
from stepmark_analysis.trends import Movement, Point, Trend
from stepmark_core.figure_tables import MISSING, Table
from stepmark_core.remedies import diagnose_first
from stepmark_core.stats.intervals import Figure
from stepmark_core.stats.paired import direction
from stepmark_core.text import dollars, percent, plural, score_text
from stepmark_reports import comparison_tables

PASS_RATE, NOT_FOUND, MEAN_SCORE, GAP = "Pass rate", "Not found", "Mean score", "Grader gap"
CHANGES_NAMED = 5

Unit = Literal["share", "points", "count", "usd", "score"]


class Line(Struct, frozen=True):
    name: str
    figures: list[Figure | None]
    stretches: list[list[int]]
    """The points that are joined. A line stops where it has no figure, and a grader's where the grading changed."""


class Lines(Struct, frozen=True):
    title: str
    unit: Unit
    labels: list[str]
    places: list[int]
    """Where each point lies along the axis. Days with no transcript leave a space."""
    lines: list[Line]
    changes: dict[int, str]

    def number(self, value: float) -> str:
        return {
            "share": percent,
            "points": lambda share: f"{share * 100:+z.0f}",
            "count": lambda count: (
                f"{count:,.0f}" if count >= 100 or count % 1 == 0 else f"{count:.{1 if count >= 10 else 2}f}"
            ),
            "usd": dollars,
            "score": score_text,
        }[self.unit](value)

    def text(self, figure: Figure | None) -> str:
        if figure is None:
            return MISSING
        if self.unit in ("share", "points"):
            return figure.percent() if self.unit == "share" else points(figure)
        spread = (
            f" ({self.number(figure.low)} to {self.number(figure.high)})" if figure.low < figure.high else ""
        )
        return self.number(figure.value) + spread


def basis(t: Trend) -> str:
    """A grader's is the latest one, since nothing is compared across a change."""
    latest = next((point.grader for point in reversed(t.points) if point.grader), None)
    return str(replace(t.basis, grader=latest) if t.basis.kind == "grader" else t.basis)


def lead(t: Trend) -> str:
    """The name of the chart that the answer is about."""
    return MEAN_SCORE if t.basis.needs_threshold else _rate_chart(t)


def _rate_chart(t: Trend) -> str:
    return NOT_FOUND if t.basis.is_question else PASS_RATE


def answer(t: Trend) -> str:
    """With no interval in it."""
    rated = [point for point in t.points if point.pass_rate or point.mean_score]
    noun = MEAN_SCORE.lower() if t.basis.needs_threshold else t.basis.rate_name
    if not rated or not (last := rated[-1].pass_rate or rated[-1].mean_score):
        why = (
            "no random sample has been read for" if t.basis.is_question else "nothing has passed or failed by"
        )
        return f"There is no {t.basis.rate_name} yet: {why} {basis(t)}."
    if t.overall is None:
        why = (
            "The grading changed there, so it has nothing earlier"
            if rated[1:]
            else "There is nothing earlier"
        )
        when = _when(t, [t.points.index(rated[-1])])
        return f"The {noun} is {_value(t, last.value)} {when}, by {basis(t)}. {why} to be compared with."
    broke = t.basis.kind == "grader" and any(point.change for point in t.points)
    verb = ("shows no detectable change", "has risen", "has fallen")[direction(t.overall.difference)]
    said = f"{'Since the grading last changed, the' if broke else 'The'} {noun} {verb}: {_from_to(t, t.overall)}."
    if middle := t.between:
        went = "rose" if middle.difference.value > 0 else "fell"
        said += (
            f" In between it {went} to {_value(t, middle.after)}, {_when(t, middle.late)}{_counting(middle)}."
        )
    if t.latest and direction(t.latest.difference) not in (0, direction(t.overall.difference)):
        said += (
            f" At the end it {'rose' if t.latest.difference.value > 0 else 'fell'}: {_from_to(t, t.latest)}."
        )
    if t.ends and (moved := slices_moved(t.ends.slices)):
        said += f" Against {t.ends.a.run}, {t.ends.b.run} does {moved}."
    return said


def warnings(t: Trend) -> list[str]:
    """Whether the grader's passes are pulling away from the scores or the labels."""
    widened = {
        noun: f"Its lead over {noun} went from {gap.before * 100:+z.0f} points {_when(t, gap.early)}, "
        f"to {gap.after * 100:+z.0f} {_when(t, gap.late)}{_counting(gap)}."
        for gap, noun in ((t.gap_to_scores, "the recorded scores"), (t.gap_to_labels, "the labels"))
        # A harsh grader that only catches up with the reference is not being fooled.
        if gap and gap.difference.low > max(-gap.before, 0)
    }
    if not widened:
        return []
    sign = "That is a sign of an agent that has learnt to please its grader."
    return [" ".join(["The grader passes more and more attempts that failed.", *widened.values(), sign])]


def notes(t: Trend) -> list[str]:
    said = []
    if t.overall:
        size = t.overall.difference.score("+") if t.basis.needs_threshold else points(t.overall.difference)
        said.append(f"The change is {size}, by {basis(t)}.")
    missing, transcripts = (
        sum(getattr(one, name) for one in t.points) for name in ("no_result", "transcripts")
    )
    if 0 < missing < transcripts:
        said.append(f"Left out, with no result: {missing:,} of {plural(transcripts, 'transcript')}.")
    changes = [f"At {point.label}, {point.change}." for point in t.points if point.change]
    if changes:
        earlier = len(changes) - CHANGES_NAMED
        said += changes[-CHANGES_NAMED:]
        if earlier > 0:
            said.append(f"Earlier changes: {earlier:,}.")
        said.append("The grader’s line breaks at a change, and nothing is compared across one.")
    return said + t.notes


def charts(t: Trend) -> dict[str, Lines]:
    """Those that have something to show, by a short name."""
    changes = {at: point.change for at, point in enumerate(t.points) if point.change}
    by_grader = t.basis.kind == "grader"
    days = [point.start.toordinal() for point in t.points if point.start]
    places = (
        list(range(len(t.points)))
        if t.by == "run"
        else [(d - days[0]) // (7 if t.by == "week" else 1) for d in days]
    )

    def line(name: str, figure: Callable[[Point], Figure | None], *, graded: bool = False) -> Line:
        figures, stretches = list(map(figure, t.points)), list[list[int]]()
        for at in (at for at, one in enumerate(figures) if one):
            if not at or not figures[at - 1] or (graded and at in changes):
                stretches.append([])
            stretches[-1].append(at)
        return Line(name, figures, stretches)

    def cause(name: str) -> Line:
        return line(name, lambda point: point.causes.get(name), graded=by_grader)

    def each_grader(title: str, figure: Callable[[Point], Figure | None]) -> list[Line]:
        def own(name: str) -> Line:
            return line(
                title.format(name), lambda point: figure(point) if point.grader == name else None, graded=True
            )

        return list(map(own, dict.fromkeys(point.grader for point in reversed(t.points) if point.grader)))

    graders = each_grader("Grader {}", lambda point: point.grader_pass_rate)
    recorded = (
        [] if t.basis.needs_threshold else [line("Recorded score", lambda point: point.recorded_pass_rate)]
    )
    rates = [*graders, *recorded] if by_grader else [*recorded, *graders]
    if t.basis.kind in ("labels", "corrected"):
        name = f"Grader {t.basis.grader}, corrected" if t.basis.grader else "Labels"
        rates.insert(0, line(name, lambda point: point.pass_rate))
    gaps = [
        *each_grader("{} less recorded scores", lambda point: point.gap_to_scores),
        *each_grader("{} less labels", lambda point: point.gap_to_labels),
    ]
    followed = list(map(cause, dict.fromkeys(name for point in t.points for name in point.causes)))
    tokens = [line("In", lambda point: point.input_tokens), line("Out", lambda point: point.output_tokens)]
    every: dict[str, tuple[str, Unit, list[Line], bool]] = {
        _rate_chart(t): (_rate_chart(t), "share", rates, bool(graders)),
        MEAN_SCORE: ("Mean score", "score", [line("Recorded score", lambda point: point.mean_score)], False),
        "Causes": (
            f"Share of attempts {'in each group' if t.basis.is_question else 'that failed by each cause'}",
            "share",
            followed,
            by_grader,
        ),
        "Tool errors": (
            "Tool errors per transcript",
            "count",
            [line("Errors", lambda p: p.tool_errors)],
            False,
        ),
        "Tokens": ("Tokens per transcript", "count", tokens, False),
        "Cost": ("Cost per transcript", "usd", [line("Cost", lambda point: point.cost_usd)], False),
        GAP: (f"The grader’s {t.basis.rate_name} less the reference’s, in points", "points", gaps, True),
    }
    labels = [point.label for point in t.points]
    return {
        name: Lines(title, unit, labels, places, shown, changes if is_graded else {})
        for name, (title, unit, lines, is_graded) in ({lead(t): every[lead(t)]} | every).items()
        if (shown := [one for one in lines if one.stretches])
    }


def table(t: Trend) -> Table:
    """Amounts are given without their intervals, which the charts and the JSON have."""
    found = charts(t)
    columns = {"Transcripts": [f"{point.transcripts:,}" for point in t.points]}
    if any(point.no_result for point in t.points):
        columns["No result"] = [f"{point.no_result:,}" for point in t.points]
    for name, chart in found.items():
        for line in chart.lines if name != "Causes" else ():
            title = {
                _rate_chart(t): line.name,
                GAP: line.name,
                "Tokens": f"Tokens {line.name.lower()}",
            }
            columns[title.get(name, name)] = [
                chart.text(one)
                if name in (_rate_chart(t), MEAN_SCORE, GAP) or not one
                else chart.number(one.value)
                for one in line.figures
            ]
    labels = [f"{point.label} *" if point.change else point.label for point in t.points]
    return Table([t.by.capitalize(), *columns], list(map(list, zip(labels, *columns.values(), strict=True))))


def causes(t: Trend) -> Table:
    return comparison_tables.causes(t.causes, ("Early", "Late"))


def causes_note(t: Trend) -> str:
    if t.causes:
        return (
            f"{comparison_tables.CAUSE_SHARES} Early is the first third of the "
            f"{t.by}s that can be compared, and late is the last third."
        )
    has_failures = any(point.pass_rate and point.pass_rate.value < 1 for point in t.points)
    is_diagnosed = any(point.causes for point in t.points)
    if has_failures and not is_diagnosed:
        return f"No failure is diagnosed. {diagnose_first()} to find their causes."
    return ""


def _value(t: Trend, value: float) -> str:
    return score_text(value) if t.basis.needs_threshold else percent(value)


def _when(t: Trend, positions: list[int]) -> str:
    article = "the " if t.by == "week" else ""
    first, last = (article + t.points[at].label for at in (positions[0], positions[-1]))
    start = f"{'on' if t.by == 'day' else 'in'} {first}"
    return f"{start} through {last}" if len(positions) > 1 else start


def _from_to(t: Trend, moved: Movement) -> str:
    before, after = _when(t, moved.early), _when(t, moved.late)
    return f"{_value(t, moved.before)} {before}, and {_value(t, moved.after)} {after}{_counting(moved)}"


def _counting(moved: Movement) -> str:
    """Why its figures are not those of the chart, if they are not."""
    tasks = f"the {plural(moved.tasks, 'task')} in common" if moved.is_paired else "tasks"
    return "" if moved.is_plain else f", averaged over {tasks}"

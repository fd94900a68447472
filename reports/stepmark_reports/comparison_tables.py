"""A comparison of two runs as words and tables, for the dashboard and the terminal alike."""

from collections.abc import Sequence

from stepmark_analysis.cause_changes import CauseChange
from stepmark_analysis.differences import points
from stepmark_analysis.findings import could_have_shown, labels_could_have_shown
from stepmark_analysis.pair_wins import Wins
from stepmark_analysis.run_comparison import Comparison, Side
from stepmark_analysis.slice_fields import FEWEST_TASKS
from stepmark_analysis.slices import Slice
from stepmark_core.figure_tables import MISSING, Table, percent
from stepmark_core.model.basis import Basis
from stepmark_core.stats.intervals import Figure
from stepmark_core.text import percent as share
from stepmark_core.text import plural

CAUSE_SHARES = "A cause’s figure is the share of all attempts that failed by it, and then their count."
FIELDS_NAMED = 6
CAUSES_SHOWN = 8
SHOWN_K = (1, 2, 3, 4, 5, 8, 10, 20, 50, 100)

_MEASURES = {
    "tool_calls": ("Tool calls", ",.1f"),
    "tool_errors_marked": ("Tool errors, marked", ",.2f"),
    "tool_errors_inferred": ("Tool errors, inferred", ",.2f"),
    "input_tokens": ("Input tokens", ",.0f"),
    "output_tokens": ("Output tokens", ",.0f"),
    "cost_usd": ("Cost, USD", ",.4f"),
    "runtime_seconds": ("Runtime, seconds", ",.1f"),
}


def notes(c: Comparison) -> list[str]:
    """What must be read with the finding."""
    shown = could_have_shown(c.sensitivity, c.counted_tasks)
    estimate = c.difference if c.passes_by.is_estimate else c.corrected_difference
    said = (*c.basis_notes, c.grader_note, shown, labels_could_have_shown(estimate), left_out(c))
    return [note for note in said if note]


def result(side: Side, basis: Basis) -> str:
    """As in "passes 70% (60% to 79%), with a mean score of 0.8 (0.7 to 0.9)"."""
    mean = side.mean_score and f"a mean score of {side.mean_score.score()}"
    if side.pass_rate:
        return f"{basis.passes} {side.pass_rate.percent()}" + (f", with {mean}" if mean else "")
    return f"has {mean}" if mean else ""


def verb(c: Comparison) -> str:
    return "scored" if c.passes_by.needs_threshold else "not found" if c.passes_by.is_question else "passed"


def task_changes(c: Comparison) -> tuple[str, str]:
    """What `fixed` and `broke` are called."""
    return ("Rose", "Fell") if verb(c) != "passed" or c.rerun else ("Fixed", "Broke")


def slices(c: Comparison, shown: Sequence[Slice]) -> Table:
    rows = [
        [one.title(), f"{one.tasks:,}", share(one.a), share(one.b), points(one.difference)] for one in shown
    ]
    return Table(["Slice", "Tasks", f"A {verb(c)}", f"B {verb(c)}", "B less A"], rows)


def slices_note(c: Comparison) -> str:
    if c.passes_by.needs_threshold:
        return ""
    if not c.slices:
        return "No field of these transcripts splits their tasks into slices."
    fields = list(dict.fromkeys(sorted(one.field for one in c.slices)))
    named = ", ".join(fields) if len(fields) <= FIELDS_NAMED else plural(len(fields), "field")
    moved, looked = sum(one.notable for one in c.slices), f"{plural(len(c.slices), 'slice')} (by {named})"
    if not moved:
        return (
            f"Of {looked}, none moved detectably unlike the other tasks. A slice needs {FEWEST_TASKS} tasks."
        )
    return f"Of {looked}, {moved:,} moved unlike the other tasks, by more than chance explains. The worst is first."


def fields_left_out(c: Comparison) -> str:
    named = [f"{field} ({why})" for field, why in list(c.fields_left_out.items())[:FIELDS_NAMED]]
    more = [f"and {rest:,} more"] if (rest := len(c.fields_left_out) - len(named)) else []
    return f"Not looked through: {', '.join(named + more)}." if named else ""


def causes(changes: Sequence[CauseChange], sides: tuple[str, str] = ("A", "B")) -> Table:
    """Where there are too many, those that changed most."""
    kept = sorted(changes, key=lambda one: (not one.notable, -abs(one.difference.value)))[:CAUSES_SHOWN]
    rows = [
        [
            one.name,
            _grew(one),
            f"{share(one.a)} ({one.count_a:,})",
            f"{share(one.b)} ({one.count_b:,})",
            points(one.difference),
        ]
        for one in changes
        if one in kept
    ]
    return Table(["Cause of failure", "Change", *sides, "Difference"], rows, words=2)


def _grew(cause: CauseChange) -> str:
    if abs(cause.difference.value) < 1e-9:
        return "same"
    went = "grew" if cause.difference.value > 0 else "shrank"
    return went if cause.notable else f"{went}, perhaps by chance"


def causes_note(c: Comparison) -> str:
    if not c.causes:
        return c.causes_note or "No attempt at a shared task is known to have failed."
    count = len(c.causes)
    some = f" These are the {CAUSES_SHOWN} of {count:,} that changed most." if count > CAUSES_SHOWN else ""
    return f"{CAUSE_SHARES}{some} {c.causes_note}".strip()


def left_out(c: Comparison) -> str:
    lacking = {"scored": "score", "passed": "pass or fail"}.get(verb(c), "answer")
    parts = [
        f"{plural(count, noun)} {why}"
        for name, side in (("A", c.a), ("B", c.b))
        for count, noun, why in (
            (side.other_tasks, "task", f"that only {name} has"),
            (side.unscored, "transcript", f"of {name} with no {lacking}"),
        )
        if count
    ]
    what = "mean scores" if c.passes_by.needs_threshold else f"{c.passes_by.rate_name}s"
    return f"Left out of the {what}: {'; '.join(parts)}." if parts else ""


def measures(c: Comparison) -> Table:
    rows = []
    for name, (title, form) in _MEASURES.items():
        measure = c.measures[name]
        means = [MISSING if mean is None else format(mean, form) for mean in (measure.a, measure.b)]
        if measure.a is not None or measure.b is not None:
            rows.append([title, *means, _signed(measure.difference, form)])
    return Table(["Mean per transcript", "A", "B", "B less A"], rows)


def trials(c: Comparison) -> Table:
    columns = (c.a.pass_at_k, c.b.pass_at_k, c.a.pass_hat_k, c.b.pass_hat_k)
    rows = [
        [str(k), *(f"{rates[k]:.3f}" if k in rates else MISSING for rates in columns)]
        for k in SHOWN_K
        if any(k in rates for rates in columns)
    ]
    return Table(["k", "pass@k, A", "pass@k, B", "pass^k, A", "pass^k, B"], rows)


def pairs(c: Comparison) -> Table:
    rows = [
        [
            *(wins.criterion, wins.judge),
            *(f"{n:,}" for n in (met.losses, met.wins, met.ties, met.inconsistent, met.undecided)),
            *map(percent, (met.win_rate, wins.position_bias, wins.first_shown_win_rate)),
        ]
        for wins in c.pairs
        if (met := wins.record(c.b.run, c.a.run))
    ]
    counts = ["A wins", "B wins", "Ties", "Orders differ", "Undecided"]
    return Table(
        ["Criterion", "Judge", *counts, "B's share of wins", "Position bias", "First shown wins"], rows, 2
    )


def matrix(wins: Wins) -> Table:
    """Each row's wins and losses against each column. Runs are numbered, since a name may repeat a heading."""
    names = [f"{number}. {run}" for number, run in enumerate(wins.runs, 1)]

    def cell(run: str, other: str) -> str:
        if (met := wins.record(run, other)) is None:
            return MISSING
        return f"{met.wins:,}–{met.losses:,}" + (f", {met.win_rate.percent()}" if met.win_rate else "")

    rows = [
        [name, *(cell(run, other) for other in wins.runs)] for name, run in zip(names, wins.runs, strict=True)
    ]
    return Table(["Wins–losses against", *names], rows)


def _signed(figure: Figure | None, form: str) -> str:
    if figure is None:
        return MISSING
    return f"{figure.value:+z{form}} ({figure.low:+z{form}} to {figure.high:+z{form}})"

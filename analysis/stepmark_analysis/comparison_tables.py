"""A comparison of two runs as words and tables, for the dashboard and the terminal alike."""

from stepmark_analysis.pair_wins import Wins
from stepmark_analysis.run_comparison import Comparison
from stepmark_core.figure_tables import MISSING, Table, percent
from stepmark_core.stats.intervals import Figure
from stepmark_core.text import plural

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


def left_out(c: Comparison) -> str:
    parts = [
        f"{plural(count, noun)} {why}"
        for name, side in (("A", c.a), ("B", c.b))
        for count, noun, why in (
            (side.other_tasks, "task", f"that only {name} has"),
            (side.unscored, "transcript", f"of {name} with no pass or fail"),
        )
        if count
    ]
    return f"Left out of the pass rates: {'; '.join(parts)}." if parts else ""


def measures(c: Comparison) -> Table:
    rows = []
    for name, (title, form) in _MEASURES.items():
        measure = c.measures[name]
        means = [MISSING if mean is None else format(mean, form) for mean in (measure.a, measure.b)]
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

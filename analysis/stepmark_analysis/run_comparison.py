"""Two runs on the tasks that both hold. Every difference is B's less A's, and is paired by task."""

from itertools import zip_longest
from math import sqrt

import numpy as np
import pandas as pd
from msgspec import Struct
from scipy.special import stdtrit

from stepmark_analysis.pair_wins import Wins, wins
from stepmark_core.errors import UsageError
from stepmark_core.model.criterion import SUCCESS_CRITERION
from stepmark_core.model.selection import Selection
from stepmark_core.model.transcript import Transcript
from stepmark_core.stats.intervals import Figure, Floats, Z, clustered_rate
from stepmark_core.stats.pass_at_k import pass_at_k, pass_hat_k
from stepmark_core.store import Store
from stepmark_core.store.queries import paired_runs
from stepmark_core.store.queries.paired_runs import Basis
from stepmark_core.store.queries.selections import select
from stepmark_core.text import parsed, plural


class Side(Struct, frozen=True, kw_only=True):
    run: str
    transcripts: int
    unscored: int
    """Of those, how many neither passed nor failed."""
    other_tasks: int
    """Tasks that the other run lacks, and that are left out."""
    pass_rate: Figure | None
    """Each task counts once, however many trials it has."""
    pass_at_k: dict[int, float]
    pass_hat_k: dict[int, float]


class Measure(Struct, frozen=True, kw_only=True):
    """The mean for a transcript, over the tasks where both runs recorded it; if there are none, over its own."""

    a: float | None
    b: float | None
    difference: Figure | None


class Comparison(Struct, frozen=True, kw_only=True):
    a: Side
    b: Side
    conditions: list[str]
    basis: Basis
    tasks: int
    difference: Figure | None
    """In pass rate. Its n counts the tasks that are scored in both runs."""
    finding: str
    fixed: list[str]
    """The tasks that B passes more often than A."""
    broke: list[str]
    measures: dict[str, Measure]
    pairs: list[Wins]


def bases(store: Store, a: str, b: str) -> list[Basis]:
    """What both runs have passes by. Those that measure task success come first."""
    graded = paired_runs.gradings(store, a, b)
    graded.sort(key=lambda basis: basis.criterion != SUCCESS_CRITERION)
    # Passing some other criterion is not success, so it is never the default.
    if paired_runs.have_scores(store, a, b) or not graded or graded[0].criterion != SUCCESS_CRITERION:
        return [Basis(), *graded]
    return graded


def compare(
    store: Store,
    a: str,
    b: str,
    selection: Selection,
    *,
    criterion: str | None = None,
    grader: str | None = None,
) -> Comparison:
    for run in (a, b):
        select(store, run)
    if a == b:
        raise UsageError(f"Both runs are {a!r}. Name two different ones.")
    known = bases(store, a, b)
    fitting = [one for one in known if criterion in (None, one.criterion) and grader in (None, one.grader)]
    if not fitting:
        raise UsageError(
            "No such independent grader and criterion has passes or fails in both runs. "
            f"They can be compared by: {'; '.join(map(str, known))}."
        )
    return compare_tasks(store, a, b, fitting[0], selection)[0]


def compare_tasks(
    store: Store, a: str, b: str, basis: Basis, selection: Selection
) -> tuple[Comparison, pd.DataFrame]:
    """The comparison, and the shared tasks behind it, each with its `change` in pass rate."""
    every = paired_runs.tasks(store, a, b, basis, selection)
    shared = every[(every["trials_a"] > 0) & (every["trials_b"] > 0)]
    before, after = (shared[f"passes_{side}"] / shared[f"scored_{side}"] for side in "ab")
    shared = shared.assign(change=after - before)
    scored = shared["change"].notna()
    difference = rate_difference(shared["change"][scored].to_numpy())

    narrowed = (
        f"Only transcripts where {', '.join(selection.conditions)} count here. " if selection.where else ""
    )

    def side_of(run: str, side: str) -> Side:
        counts = shared.loc[scored, [f"passes_{side}", f"scored_{side}"]].to_numpy(dtype=int)
        trials = [(passes, n) for passes, n in counts.tolist()]
        return Side(
            run=run,
            transcripts=int(shared[f"trials_{side}"].sum()),
            unscored=int((shared[f"trials_{side}"] - shared[f"scored_{side}"]).sum()),
            other_tasks=int((every[f"trials_{side}"] > 0).sum()) - len(shared),
            pass_rate=_pass_rate(counts[:, 0], counts[:, 1]),
            pass_at_k=pass_at_k(trials),
            pass_hat_k=pass_hat_k(trials),
        )

    return Comparison(
        a=side_of(a, "a"),
        b=side_of(b, "b"),
        conditions=selection.conditions,
        basis=basis,
        tasks=len(shared),
        difference=difference,
        finding=narrowed + _finding(a, b, len(shared), difference, basis),
        fixed=shared["task"][shared["change"] > 0].tolist(),
        broke=shared["task"][shared["change"] < 0].tolist(),
        measures={name: _measure(shared[f"{name}_a"], shared[f"{name}_b"]) for name in paired_runs.MEASURES},
        pairs=wins(store, a, b, selection),
    ), shared


def rate_difference(changes: Floats) -> Figure | None:
    """The mean of the tasks' changes in pass rate.

    One imagined fix and one imagined break (Bonett and Price's interval for paired proportions) keep a few tasks
    that all agree from getting an interval of no width.
    """
    if not (n := len(changes)):
        return None
    value, centre = float(changes.mean()), float(changes.sum()) / (n + 2)
    variance = (float((changes**2).sum()) + 2) / (n + 2) - centre**2
    half = Z * sqrt(variance / (n + 2))
    return Figure(value, max(centre - half, -1.0), min(centre + half, 1.0), n)


def first_difference(a: Transcript, b: Transcript) -> tuple[int | None, int | None] | None:
    """The step of each that holds the first tool call that differs, or the first reply if no call does.

    One that has run out of actions by then has None.
    """
    for actions in (_calls, _replies):
        for one, other in zip_longest(actions(a), actions(b), fillvalue=(None, None)):
            if one[1] != other[1]:
                return one[0], other[0]
    return None


def _calls(transcript: Transcript) -> list[tuple[int, object]]:
    return [(step.number, (call.tool, parsed(call.arguments))) for step, call in transcript.calls()]


def _replies(transcript: Transcript) -> list[tuple[int, object]]:
    return [(step.number, step.text.split()) for step in transcript.agent_steps() if step.text]


def _pass_rate(passes: np.ndarray, trials: np.ndarray) -> Figure | None:
    if not len(trials):
        return None
    # Scaled to the fewest trials of any task, so that each weighs the same and none claims more than it has.
    fewest = trials.min()
    figure = clustered_rate(np.column_stack([passes / trials * fewest, np.full(len(trials), fewest)]))
    return figure and Figure(figure.value, figure.low, figure.high, int(trials.sum()))


def _measure(a: "pd.Series[float]", b: "pd.Series[float]") -> Measure:
    changes = (b - a).dropna()
    mean_a, mean_b = (float((side[changes.index] if len(changes) else side).mean()) for side in (a, b))
    difference = None
    if (n := len(changes)) > 1:
        mean, half = float(changes.mean()), float(stdtrit(n - 1, 0.975) * changes.std()) / sqrt(n)
        difference = Figure(mean, mean - half, mean + half, n)
    return Measure(
        a=None if pd.isna(mean_a) else mean_a, b=None if pd.isna(mean_b) else mean_b, difference=difference
    )


def points(figure: Figure) -> str:
    digits = 0 if figure.high - figure.low >= 0.1 else 1
    value, low, high = (f"{share * 100:+z.{digits}f}" for share in (figure.value, figure.low, figure.high))
    return f"{value} points ({low} to {high})"


def _finding(a: str, b: str, tasks: int, difference: Figure | None, basis: Basis) -> str:
    if not tasks:
        return (
            "These runs have no task in common. Attempts are matched by task, or else by their source's id."
        )
    if difference is None:
        return (
            f"No task has a pass or a fail in both runs by {basis}. Grade them, and compare by a criterion."
        )
    figures = f"{points(difference)} on {plural(difference.n, 'task')}"
    if difference.low <= 0 <= difference.high:
        return f"No detectable difference between {a} and {b}: {figures}."
    return f"{b} passes {'more' if difference.value > 0 else 'less'} often than {a}: {figures}."

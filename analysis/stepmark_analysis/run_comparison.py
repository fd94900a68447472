"""Two runs on the tasks that both hold. Every difference is B's less A's, and is paired by task."""

import re
from itertools import zip_longest
from math import sqrt

import numpy as np
import pandas as pd
from msgspec import Struct
from scipy.special import stdtrit

from stepmark_analysis.cause_changes import CauseChange, cause_changes
from stepmark_analysis.findings import finding
from stepmark_analysis.pair_wins import Wins, wins
from stepmark_analysis.slices import Slice, find_slices
from stepmark_core.errors import UsageError
from stepmark_core.model.criterion import SUCCESS_CRITERION
from stepmark_core.model.selection import Selection
from stepmark_core.model.transcript import Transcript
from stepmark_core.stats.intervals import Figure, clustered_rate
from stepmark_core.stats.paired import Sensitivity, direction, rate_difference, sensitivity
from stepmark_core.stats.pass_at_k import pass_at_k, pass_hat_k
from stepmark_core.store import Store, remembered
from stepmark_core.store.queries import paired_runs
from stepmark_core.store.queries.paired_runs import Basis
from stepmark_core.store.queries.selections import select
from stepmark_core.text import parsed

_THINKING = re.compile(r"(.*(__|[.:/]))?(sequential[_-]?)?think(ing)?([_-]?tool)?", re.IGNORECASE)


class Side(Struct, frozen=True, kw_only=True):
    run: str
    transcripts: int
    unscored: int
    """Of those, how many neither passed nor failed."""
    other_tasks: int
    """Tasks that the other run lacks, and that are left out."""
    scored_tasks: int
    """All its tasks that have a pass or a fail, shared or not."""
    pass_rate: Figure | None
    """Each task counts once, however many trials it has."""
    pass_at_k: dict[int, float]
    pass_hat_k: dict[int, float]


class Measure(Struct, frozen=True, kw_only=True):
    """The mean for a transcript, over the tasks where both runs recorded it; if there are none, over its own."""

    a: float | None
    b: float | None
    difference: Figure | None


class Correction(Struct, frozen=True):
    """What audit labels say of a grader's difference."""

    difference: Figure | None = None
    rates: tuple[float, float] | None = None
    note: str = ""


class Comparison(Struct, frozen=True, kw_only=True):
    a: Side
    b: Side
    conditions: list[str]
    basis: Basis
    tasks: int
    difference: Figure | None
    """In pass rate. Its n counts the tasks that are scored in both runs."""
    corrected_difference: Figure | None
    """The same, corrected for the grader's mistakes. Its n counts the audit labels."""
    corrected_rates: tuple[float, float] | None
    grader_note: str
    """Whether labels have checked the grader. Empty when passes are by recorded score."""
    sensitivity: Sensitivity | None
    """Given only when no difference is detectable."""
    finding: str
    slices: list[Slice]
    """All that were looked at: the notable ones first, and the worst first among each."""
    fields_left_out: dict[str, str]
    """The fields that were not looked through, each with the reason."""
    causes: list[CauseChange]
    causes_note: str
    """Why there are no causes, or what they leave out."""
    fixed: list[str]
    """The tasks that B passes more often than A."""
    broke: list[str]
    measures: dict[str, Measure]
    pairs: list[Wins]


@remembered
def bases(store: Store, a: str, b: str) -> list[Basis]:
    """What both runs have passes by. Those that measure task success come first."""
    graded = paired_runs.gradings(store, a, b)
    graded.sort(key=lambda basis: basis.criterion != SUCCESS_CRITERION)
    # Passing some other criterion is not success, so it is never the default.
    if paired_runs.have_scores(store, a, b) or not graded or graded[0].criterion != SUCCESS_CRITERION:
        return [Basis(), *graded]
    return graded


def basis_of(store: Store, a: str, b: str, *, criterion: str | None, grader: str | None) -> Basis:
    """What to compare two runs by, or an error that says why they cannot be."""
    for run in (a, b):
        select(store, run)
    if a == b:
        raise UsageError(f"Both runs are {a!r}. Name two different ones.")
    known = bases(store, a, b)
    fitting = [one for one in known if one.fits(criterion, grader)]
    if not fitting:
        raise UsageError(
            "No such independent grader and criterion has passes or fails in both runs. "
            f"They can be compared by: {'; '.join(map(str, known))}."
        )
    return fitting[0]


def compare_tasks(
    store: Store, a: str, b: str, basis: Basis, selection: Selection, correction: Correction
) -> tuple[Comparison, pd.DataFrame]:
    """The comparison, and the shared tasks behind it, each with its `change` in pass rate."""
    attempts = paired_runs.every_attempt(store, a, b, basis, selection)
    every = _by_task(attempts)
    shared = every[(every["trials_a"] > 0) & (every["trials_b"] > 0)]
    before, after = (shared[f"passes_{side}"] / shared[f"scored_{side}"] for side in "ab")
    shared = shared.assign(change=after - before)
    scored = shared["change"].notna()
    changes = shared["change"][scored].to_numpy()
    difference = rate_difference(changes)
    counted = attempts[attempts["passed"].notna() & attempts["place"].isin(shared.index[scored])]
    slices, fields_left_out = find_slices(counted)
    causes, causes_note = cause_changes(counted)

    def side_of(run: str, side: str) -> Side:
        counts = shared.loc[scored, [f"passes_{side}", f"scored_{side}"]].to_numpy(dtype=int)
        trials = [(passes, n) for passes, n in counts.tolist()]
        return Side(
            run=run,
            transcripts=int(shared[f"trials_{side}"].sum()),
            unscored=int((shared[f"trials_{side}"] - shared[f"scored_{side}"]).sum()),
            other_tasks=int((every[f"trials_{side}"] > 0).sum()) - len(shared),
            scored_tasks=int((every[f"scored_{side}"] > 0).sum()),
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
        corrected_difference=correction.difference,
        corrected_rates=correction.rates,
        grader_note=correction.note,
        sensitivity=sensitivity(changes) if difference and not direction(difference) else None,
        finding=finding(a, b, len(shared), difference, basis, selection, slices, correction.difference),
        slices=slices,
        fields_left_out=fields_left_out,
        causes=causes,
        causes_note=causes_note,
        fixed=shared["task"][shared["change"] > 0].tolist(),
        broke=shared["task"][shared["change"] < 0].tolist(),
        measures={name: _measure(shared[f"{name}_a"], shared[f"{name}_b"]) for name in paired_runs.MEASURES},
        pairs=wins(store, a, b, selection),
    ), shared


def _by_task(attempts: pd.DataFrame) -> pd.DataFrame:
    """A row for each `task` of either run, with `_a` and `_b` columns of its trials, scored, passes and MEASURES."""
    tasks = attempts.drop_duplicates("place").set_index("place")[["task"]]
    for side, own in (("a", attempts[~attempts["is_b"]]), ("b", attempts[attempts["is_b"]])):
        groups = own.groupby("place")
        counts = groups["passed"].agg(trials="size", scored="count", passes="sum")
        means = groups[list(paired_runs.MEASURES)].mean()
        tasks = tasks.join(counts.reindex(tasks.index, fill_value=0).join(means).add_suffix(f"_{side}"))
    return tasks


def first_difference(a: Transcript, b: Transcript) -> tuple[int | None, int | None] | None:
    """The step of each that holds the first tool call that differs, or the first reply if no call does.

    One that has run out of actions by then has None. A call that only holds a thought is no action.
    """
    for actions in (_calls, _replies):
        for one, other in zip_longest(actions(a), actions(b), fillvalue=(None, None)):
            if one[1] != other[1]:
                return one[0], other[0]
    return None


def _calls(transcript: Transcript) -> list[tuple[int, object]]:
    return [
        (step.number, (call.tool, parsed(call.arguments)))
        for step, call in transcript.calls()
        if not _THINKING.fullmatch(call.tool)
    ]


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

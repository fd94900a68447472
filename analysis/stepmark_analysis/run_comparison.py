"""Two runs on the tasks that both hold. Every difference is B's less A's, and is paired by task."""

import re
from itertools import zip_longest
from math import sqrt

import numpy as np
import pandas as pd
from msgspec import Struct
from msgspec.structs import replace
from scipy.special import stdtrit

from stepmark_analysis import differences, findings, rates, reruns
from stepmark_analysis.cause_changes import CauseChange, cause_changes
from stepmark_analysis.differences import Difference
from stepmark_analysis.pair_wins import Wins, wins
from stepmark_analysis.reruns import Rerun
from stepmark_analysis.slices import Slice, find_slices
from stepmark_analysis.trend_graders import Judge, what_changed
from stepmark_core.errors import UsageError
from stepmark_core.model.basis import Basis, Kind
from stepmark_core.model.selection import Condition, Selection
from stepmark_core.model.transcript import Transcript
from stepmark_core.stats.intervals import Figure
from stepmark_core.stats.paired import Sensitivity, direction, sensitivity
from stepmark_core.stats.pass_at_k import pass_at_k, pass_hat_k
from stepmark_core.store import Store, remembered
from stepmark_core.store.queries import bases, paired_runs, received, summaries
from stepmark_core.store.queries.selections import select
from stepmark_core.text import parsed

_THINKING = re.compile(r"(.*(__|[.:/]))?(sequential[_-]?)?think(ing)?([_-]?tool)?", re.IGNORECASE)


class Side(Struct, frozen=True, kw_only=True):
    run: str
    transcripts: int
    unscored: int
    """Of those, how many have no result."""
    other_tasks: int
    """Tasks that the other run lacks, and that are left out."""
    scored_tasks: int
    """All its tasks that have a result, shared or not."""
    pass_rate: Figure | None
    """Each task counts once, however many trials it has."""
    mean_score: Figure | None
    """Given where the scores decide, and say more than a pass or a fail does."""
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
    basis: Kind
    passes_by: Basis
    tasks: int
    counted_tasks: int
    """Those that have a result in both runs."""
    difference: Figure | None
    """In the pass rate or, where there is none, in the mean score."""
    score_difference: Figure | None
    corrected_difference: Figure | None
    leading: Difference | None
    """`difference` in full."""
    beside: Difference | None
    """An estimate has the plain count beside it, a grader its correction, and partial scores their mean."""
    basis_notes: list[str]
    grader_note: str
    """Whether labels have checked the grader. Empty when no grader decides."""
    sensitivity: Sensitivity | None
    """Given only when no difference is detectable."""
    finding: str
    rerun: Rerun | None
    """Set if one run holds only tasks that were chosen for failing in the other."""
    slices: list[Slice]
    """All that were looked at: the notable ones first, and the worst first among each."""
    fields_left_out: dict[str, str]
    """The fields that were not looked through, each with the reason."""
    causes: list[CauseChange]
    causes_note: str
    """Why there are no causes, or what they leave out."""
    fixed: list[str]
    """The tasks that B passes more often than A or, with no pass rate, scores higher on."""
    broke: list[str]
    measures: dict[str, Measure]
    pairs: list[Wins]


def both(store: Store, a: str, b: str, selection: Selection) -> Selection:
    """The part of a selection that lies in two runs, or an error that says why they cannot be compared."""
    selection.refuse_results("a comparison")
    for run in (a, b):
        select(store, run)
    if a == b:
        raise UsageError(f"Both runs are {a!r}. Name two different ones.")
    others = (one for one in selection.where if (one.field, one.operator) != ("run", "="))
    return Selection(where=(*others, *(Condition("run", "=", run) for run in (a, b))))


@remembered
def compare(
    store: Store, a: str, b: str, basis: Basis, selection: Selection, *, as_is: bool = False
) -> tuple[Comparison, pd.DataFrame]:
    """The comparison, and the shared tasks behind it, each with its `change`.

    With `as_is`, every attempt counts even if the tasks seem to have been chosen for failing.
    """
    selection, pair = replace(selection, run=None), both(store, a, b, selection)
    attempts = paired_runs.every_attempt(store, a, b, basis, selection)
    every = _by_task(attempts, result := "score" if basis.needs_threshold else "passed")
    shared = every[(every["trials_a"] > 0) & (every["trials_b"] > 0)]
    shared = shared.assign(change=_changes(shared))
    rerun, attempts = (None, attempts) if as_is else reruns.examine(store, a, b, basis, selection, attempts)
    fair = _by_task(attempts, result).loc[shared.index] if rerun else shared
    fair = fair[(fair["trials_a"] > 0) & (fair["trials_b"] > 0)]
    changes = _changes(fair).dropna()
    leading = differences.leading(attempts, basis)
    has_mean = basis.kind == "score" and (basis.needs_threshold or attempts["is_partial"].any())
    mean = differences.of_scores(attempts, basis) if has_mean else None
    beside = None if basis.needs_threshold else mean
    if other := _other_basis(store, pair, basis):
        others = paired_runs.every_attempt(store, a, b, other, selection)
        beside = differences.leading(others[others["transcript_id"].isin(attempts["transcript_id"])], other)
    corrected = next((one for one in (leading, beside) if one and one.basis.kind == "corrected"), None)
    is_counted = attempts["passed"].notna() & attempts["place"].isin(changes.index)
    counted = attempts[is_counted & (not basis.needs_threshold)]
    slices, fields_left_out = find_slices(counted)
    causes, causes_note = cause_changes(counted)
    # pass@k, and the size of change that could have shown, take every attempt of a run to count the same.
    is_uneven = (counted.groupby("is_b")[["weight", "task_weight"]].nunique() > 1).to_numpy().any()
    is_plain = not (basis.needs_threshold or basis.is_estimate or is_uneven)
    is_flat = is_plain and leading and not direction(leading.figure)

    def side_of(run: str, side: str) -> Side:
        counts = fair.loc[changes.index, [f"passes_{side}", f"scored_{side}"]].to_numpy(dtype=int).tolist()
        trials = [(passes, n) for passes, n in counts] if is_plain else []
        results = f"trials_{side}" if basis.is_estimate else f"scored_{side}"
        return Side(
            run=run,
            transcripts=int(shared[f"trials_{side}"].sum()),
            unscored=int((shared[f"trials_{side}"] - shared[results]).sum()),
            other_tasks=int((every[f"trials_{side}"] > 0).sum()) - len(shared),
            scored_tasks=int((every[results] > 0).sum()),
            pass_rate=getattr(leading, side) if leading and not leading.in_scores else None,
            mean_score=getattr(mean, side) if mean else None,
            pass_at_k=pass_at_k(trials),
            pass_hat_k=pass_hat_k(trials),
        )

    aside = bases.set_aside(store, pair, basis) if basis.kind == "grader" or not leading else []
    if leading:
        said = [findings.finding(a, b, selection, leading, beside, slices)]
    else:
        said = (
            selection.caveats()
            if rerun and rerun.needs_baseline
            else [findings.why_none(len(shared), basis, aside)]
        )
    return Comparison(
        a=side_of(a, "a"),
        b=side_of(b, "b"),
        conditions=selection.conditions,
        basis=basis.kind,
        passes_by=basis,
        tasks=len(shared),
        counted_tasks=len(fair if basis.is_estimate else changes),
        difference=leading.figure if leading else None,
        score_difference=mean.figure if mean else None,
        corrected_difference=corrected.figure if corrected else None,
        leading=leading,
        beside=beside,
        basis_notes=[
            *basis.caveats(),
            *_thresholds(store, pair, basis),
            *([rates.WEIGHED] if counted["weight"].nunique() > 1 else []),
            *(aside if leading else ()),
            *received.lost_content(store, pair),
            *(rerun.way_out() if rerun else ()),
        ],
        grader_note=_grader_note(store, a, b, basis, corrected),
        sensitivity=sensitivity(np.asarray(changes)) if is_flat else None,
        finding=" ".join([*said, *(rerun.sentences() if rerun else ())]),
        rerun=rerun,
        slices=slices,
        fields_left_out=fields_left_out,
        causes=causes,
        causes_note="Slices and causes need a threshold." if basis.needs_threshold else causes_note,
        fixed=shared["task"][shared["change"] > 0].tolist(),
        broke=shared["task"][shared["change"] < 0].tolist(),
        measures={name: _measure(fair[f"{name}_a"], fair[f"{name}_b"]) for name in paired_runs.MEASURES},
        pairs=wins(store, a, b, selection),
    ), shared


def _other_basis(store: Store, pair: Selection, basis: Basis) -> Basis | None:
    """For an estimate, the best plain count, which shows smaller changes. For a grader, its correction."""
    if not (basis.is_estimate or basis.grader):
        return None
    for other in bases.offered(store, pair, basis.criterion):
        if basis.is_estimate:
            if not (other.is_estimate or other.is_biased) and (
                not basis.grader or other.grader in (None, basis.grader)
            ):
                return other
        elif (other.kind, other.grader) == ("corrected", basis.grader):
            return other
    return None


def _thresholds(store: Store, pair: Selection, basis: Basis) -> list[str]:
    marks = summaries.pass_marks(store, pair) if basis == Basis() else {}
    if not any(mark is not None for mark in marks.values()):
        return []
    said = {run: "full marks" if mark is None else f"{mark:g} or more" for run, mark in marks.items()}
    if len({*said.values()}) == 1:
        return [f"A pass is a score of {min(said.values())}."]
    return [
        f"The runs have different thresholds: {', and '.join(f'{at} in {run}' for run, at in said.items())}."
    ]


def _grader_note(store: Store, a: str, b: str, basis: Basis, corrected: Difference | None) -> str:
    if not basis.grader:
        return ""
    judges = (Judge(basis.grader, None, paired_runs.grader_models(store, run, basis)) for run in (a, b))
    said = [f"Between the runs, {changed}."] if (changed := what_changed(*judges)) else []
    if corrected is None:
        said.append(
            "The grader is unchecked on these runs, so its mistakes may make or hide a difference. "
            f"To correct for them, label a random sample of each run on {basis.criterion}."
        )
    else:
        by = "by a label where there is one, and otherwise by" if basis.kind == "corrected" else "by"
        said.append(
            "The corrected difference allows for the grader’s mistakes in each run, as audit labels show them. "
            f"Slices, causes and tasks are {by} its verdicts as they are."
        )
        said += corrected.basis.caveats() if corrected.basis != basis else []
    return " ".join(said)


def _by_task(attempts: pd.DataFrame, result: str) -> pd.DataFrame:
    """A row for each `task` of either run, with `_a` and `_b` columns of its trials, scored, passes and MEASURES.

    `passes` adds up the `result`.
    """
    tasks = attempts.drop_duplicates("place").set_index("place")[["task"]]
    for side, own in (("a", attempts[~attempts["is_b"]]), ("b", attempts[attempts["is_b"]])):
        groups = own.groupby("place")
        counts = groups[result].agg(trials="size", scored="count", passes="sum")
        means = groups[list(paired_runs.MEASURES)].mean()
        tasks = tasks.join(counts.reindex(tasks.index, fill_value=0).join(means).add_suffix(f"_{side}"))
    return tasks


def _changes(tasks: pd.DataFrame) -> "pd.Series[float]":
    before, after = (tasks[f"passes_{side}"] / tasks[f"scored_{side}"] for side in "ab")
    return (after - before).round(9)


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

"""A run of just the tasks that an earlier run failed.

Such tasks do better the next time by luck alone. So the attempts that chose them are left out of a comparison.
"""

from math import hypot

import numpy as np
import pandas as pd
from msgspec import Struct
from msgspec.structs import replace

from stepmark_analysis import chosen_tasks
from stepmark_analysis.differences import points
from stepmark_analysis.paired_attempts import PairedAttempts
from stepmark_core.model.basis import Basis
from stepmark_core.model.regression_set import RegressionSet
from stepmark_core.model.selection import Condition, Selection
from stepmark_core.remedies import diagnose_first, remedy
from stepmark_core.stats.intervals import Figure, clustered_rate
from stepmark_core.stats.paired import direction, rate_difference
from stepmark_core.store import Store
from stepmark_core.store.queries import bases, faults, paired_runs, regression_sets
from stepmark_core.store.queries.faults import Fault
from stepmark_core.text import percent, plural, some_named

MOST_OF_A_SET = 0.8
"""A run is of an exported set if it has this share of the chosen tasks, and none from outside the set."""


class Tally(Struct, frozen=True):
    """How often something happened in the rerun, on one part of its tasks."""

    count: int
    attempts: int
    unknown: int
    """Further attempts, of which it is not known."""
    difference: Figure | None
    """The rerun's share less the baseline's, where the baseline has attempts that played no part in the choice."""

    def __str__(self) -> str:
        return f"{self.count:,} of {plural(self.attempts, 'attempt')}"


class Controls(Struct, frozen=True):
    passes: Tally
    failed: list[str]
    least: float | None
    """With no fair baseline: the least that an unchanged agent would be expected to pass."""
    fell: bool

    def text(self, run: str) -> str:
        said = f"On the controls, {run} passes {self.passes}"
        if not self.failed:
            return f"{said}."
        if self.passes.difference:
            said += f", a change of {points(self.passes.difference)}"
        elif self.least is not None:
            said += f", where an unchanged agent should pass {percent(self.least)} or more"
        verdict = "Something else broke" if self.fell else "That may be chance"
        return f"{said}. {verdict}. It failed {plural(len(self.failed), 'task')}: {some_named(self.failed)}."


class Rerun(Struct, frozen=True, kw_only=True):
    baseline: str
    run: str
    exported_tasks: int
    """0 if the set was not exported, and the choice was told from the results."""
    tasks: int
    """The chosen ones, without the controls."""
    missing: int
    """The tasks of an exported set that have no result in the rerun."""
    left_out: int
    """The baseline's attempts that played a part in the choice."""
    needs_baseline: bool
    """It has no others, so nothing can be compared until it is run again."""
    passes: Tally
    fault: Fault | None
    recurred: Tally | None
    controls: Controls | None

    def sentences(self) -> list[str]:
        return [*self._choice(), *self._fault(), *([self.controls.text(self.run)] if self.controls else ())]

    def way_out(self) -> list[str]:
        how = remedy(command="select them with --where, or add --as-is", page="select them under “Where”")
        return [] if self.exported_tasks else [f"If the tasks were not chosen by their results, {how}."]

    def _choice(self) -> list[str]:
        chosen = f"{plural(self.tasks, 'task')} that {'were' if self.exported_tasks else 'seem'} chosen for failing"
        if self.needs_baseline:
            passes = f", and passes {self.passes} at them" if self.passes.attempts else ""
            return [
                f"{self.run} ran {chosen} in {self.baseline}{passes}.",
                "Some would pass a second time by luck alone, so this is no evidence of a change.",
                f"Rerun the baseline, unchanged, on the same tasks, and compare that run with {self.run}.",
            ]
        if self.left_out:
            return [
                f"{self.run} ran {chosen} in {self.baseline}, so this leaves out the "
                f"{plural(self.left_out, 'attempt')} there that played a part in the choice."
            ]
        found = self.passes.difference
        return [f"On the {chosen}, {self.run}’s pass rate changed by {points(found)}."] if found else []

    def _fault(self) -> list[str]:
        if not (self.fault and (found := self.recurred)):
            return []
        if found.unknown > found.attempts / 10:
            how = f"{diagnose_first()} as for the baseline" if self.fault.cause else "Grade them"
            if self.fault.cause and self.fault.criterion != Basis().criterion:
                how = f"Grade them on {self.fault.criterion} and group the fails, as for the baseline"
            return [f"{self.fault} has not been looked for in {plural(found.unknown, 'attempt')}. {how}."]
        seen = f"is in {found} at the chosen tasks"
        seen += f", and {found.unknown:,} more are unknown" if found.unknown else ""
        if found.difference is None:
            return [f"{self.fault} {seen}."]
        fewer = "shrank" if found.count or found.unknown else "went away"
        went = ("did not detectably change", "grew", fewer)[direction(found.difference)]
        return [f"{self.fault} {went}: it {seen}, a change of {points(found.difference)}."]


def examine(
    store: Store, a: str, b: str, basis: Basis, selection: Selection, attempts: pd.DataFrame
) -> tuple[Rerun | None, pd.DataFrame]:
    """Whether either run is a rerun of the other's failures, and those of the `attempts` that may be compared."""
    # Naming the chosen tasks must not hide the others, which show that they were chosen.
    wide = replace(selection, where=tuple(one for one in selection.where if one.field != "task"))
    every = attempts if wide == selection else paired_runs.every_attempt(store, a, b, basis, wide)
    every = every.assign(loss=chosen_tasks.losses(every, basis))
    for baseline, run, rows in ((a, b, every), (b, a, every.assign(is_b=~every["is_b"]))):
        is_part = not rows["place"].isin(rows["place"][rows["is_b"]]).all()
        choice = chosen_tasks.infer(rows) if is_part else None
        if exported := _exported(store, baseline, run):
            used, fault = {*exported.used}, faults.named_by(store, map(Condition.parse, exported.conditions))
            # A set of every task chose none, so a run of it is an ordinary one, even if it lacks a few.
            is_all = rows["task"].isin([*exported.chosen, *exported.controls]).all()
            if exported.run == baseline and is_all and not choice:
                break
        elif choice and (baseline == a or regression_sets.came_before(store, b, a)):
            used = {*rows["transcript_id"][choice.used.index[choice.used]]}
            fault = Fault(basis.criterion, choice.cause) if choice.cause else None
        else:
            continue
        pair = wide.with_part(Condition("run", "=", one) for one in (a, b))
        rows = rows.assign(
            is_used=rows["transcript_id"].isin(used) & ~rows["is_b"],
            is_shown=rows["transcript_id"].isin(attempts["transcript_id"]),
            has=rows["transcript_id"].map(_occurrences(store, pair, basis, fault)) if fault else np.nan,
        )
        fair = attempts[~attempts["transcript_id"].isin(rows["transcript_id"][rows["is_used"]])]
        return _rerun(rows, baseline, run, exported, fault), fair
    return None, attempts


def _exported(store: Store, baseline: str, run: str) -> RegressionSet | None:
    """The set that `run` ran. If the baseline was itself run again, the set is from a third run."""
    sets = [one for one in regression_sets.recorded(store) if one.run != run]
    tasks = regression_sets.tasks_of(store, run) if sets else set()
    for one in sorted(sets, key=lambda one: one.run != baseline):
        whole = {*one.chosen, *one.controls}
        is_of_it = tasks <= whole and len(tasks & {*one.chosen}) >= MOST_OF_A_SET * len(one.chosen)
        if is_of_it and (
            one.run == baseline
            or regression_sets.tasks_of(store, baseline) == tasks < regression_sets.tasks_of(store, one.run)
        ):
            return one
    return None


def _occurrences(store: Store, pair: Selection, basis: Basis, fault: Fault) -> "pd.Series[float]":
    if fault.criterion != basis.criterion:
        basis = next(iter(bases.offered(store, pair, fault.criterion)), Basis("grader", fault.criterion))
    return faults.occurrences(store, pair, basis, fault.cause).set_index("transcript_id")["has"]


def _rerun(
    rows: pd.DataFrame, baseline: str, run: str, exported: RegressionSet | None, fault: Fault | None
) -> Rerun:
    shown = rows[rows["is_shown"]]
    both = {*shown["place"][shown["is_b"]]} & {*shown["place"][~shown["is_b"]]}
    shared = shown[shown["place"].isin(both)]
    fair = shared[~shared["is_used"]]
    is_control = fair["task"].isin(exported.controls if exported else ())
    chosen, controls = fair[~is_control], fair[is_control]
    answered = {*rows["task"][rows["is_b"] & rows["loss"].notna()]}
    wanted = {*exported.chosen, *exported.controls} & {*shown["task"]} if exported else set()
    return Rerun(
        baseline=baseline,
        run=run,
        exported_tasks=len(wanted),
        tasks=chosen["place"].nunique(),
        missing=len(wanted - answered),
        left_out=int(shared["is_used"].sum()),
        needs_baseline=bool(shared["is_used"].any() and fair["loss"][~fair["is_b"]].isna().all()),
        passes=_tally(chosen, "passed"),
        fault=fault,
        recurred=_tally(chosen, "has") if fault else None,
        controls=_controls(controls, rows[~rows["is_b"]]),
    )


def _tally(rows: pd.DataFrame, column: str) -> Tally:
    own, known = rows[column][rows["is_b"]], rows[rows[column].notna()]
    changes = PairedAttempts(known).changes(known[column].to_numpy(dtype=float))
    return Tally(int(own.sum()), int(own.count()), int(own.isna().sum()), rate_difference(changes))


def _controls(rows: pd.DataFrame, baseline: pd.DataFrame) -> Controls | None:
    passes, own = _tally(rows, "passed"), rows[rows["is_b"]]
    if not (now := clustered_rate(_counts(own))):
        return None
    failed = own["task"][own["passed"] == 0].unique().tolist()
    if passes.difference or not (least := _least(baseline)):
        return Controls(passes, failed, None, direction(passes.difference) < 0)
    fell = least.value - now.value > hypot(least.value - least.low, now.high - now.value)
    return Controls(passes, failed, least.value, fell)


def _least(baseline: pd.DataFrame) -> Figure | None:
    """How often a task that passed once passes again. With single trials, it is at least the whole pass rate."""
    counts = _counts(baseline)
    passes, trials = counts[counts[:, 1] > 1].T
    if 2 * len(trials) <= len(counts):
        return clustered_rate(counts)
    return clustered_rate(np.column_stack([passes * (passes - 1) / (trials - 1), passes])[passes > 0])


def _counts(rows: pd.DataFrame) -> np.ndarray:
    known = rows[rows["passed"].notna()]
    return known.groupby("place")["passed"].agg(["sum", "count"]).to_numpy(dtype=float)

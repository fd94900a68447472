"""Coding agents' habits that are commoner among failures than passes, by more than chance explains."""

import numpy as np
import pandas as pd
from msgspec import Struct
from scipy.special import gammaln, ndtr

from stepmark_core.figure_tables import Table, percent
from stepmark_core.model.basis import Basis
from stepmark_core.model.selection import Selection
from stepmark_core.stats.intervals import Figure, proportion
from stepmark_core.stats.paired import holm
from stepmark_core.store import Store, remembered
from stepmark_core.store.queries import actions
from stepmark_core.text import plural

CHANCE = 0.05
NAMES = {
    "new_files": "Leaves new files",
    "several_files": "Changes more than one source file",
    "edits_tests": "Edits an existing test",
    "no_change": "Changes no file",
    "never_tests": "Never runs tests",
    "last_test_failed": "Its last run of tests fails",
    "failed_edit": "Has an edit fail",
    "rejected_turn": "Has a turn rejected as malformed",
}


class Habit(Struct, frozen=True):
    name: str
    failures: Figure | None
    passes: Figure | None
    """The share of each that has the habit."""


class Habits(Struct, frozen=True):
    failed: int
    passed: int
    """The coding transcripts that were compared."""
    checked: list[str]
    found: list[Habit]
    """The widest gap comes first."""

    def sentence(self) -> str:
        if not self.passed:
            return "None of these coding transcripts passed, so the failures’ habits cannot be compared with anything."
        failed = plural(self.failed, "coding transcript")
        among = f"among the {failed} that failed than among the {self.passed:,} that passed"
        if not self.found:
            return (
                f"No pattern found: none of {len(self.checked)} habits is commoner {among}, "
                "by more than chance explains."
            )
        return (
            f"{len(self.found)} of {len(self.checked)} habits {'is' if len(self.found) == 1 else 'are'} commoner "
            f"{among}, by more than chance explains. A habit is a lead, not a cause: it may come with harder tasks."
        )

    def table(self) -> Table:
        rows = [[one.name, percent(one.failures), percent(one.passes)] for one in self.found]
        return Table(["Habit", "In failures", "In passes"], rows)


@remembered
def compare(store: Store, selection: Selection, basis: Basis) -> Habits | None:
    """None if no coding transcript failed. It reads the tables that the action pass fills."""
    rows = actions.habits(store, selection, basis)
    failed, passed = rows[rows["failed"]], rows[~rows["failed"]]
    if failed.empty:
        return None
    beyond = holm([_chance(rows, habit) for habit in NAMES], CHANCE)
    kept = [habit for habit, is_beyond in zip(NAMES, beyond, strict=True) if is_beyond]
    found = [
        Habit(NAMES[habit], *(proportion(side[habit], side["cluster"]) for side in (failed, passed)))
        for habit in sorted(kept, key=lambda habit: passed[habit].mean() - failed[habit].mean())
    ]
    return Habits(len(failed), len(passed), list(NAMES.values()), found)


def _chance(rows: pd.DataFrame, habit: str) -> float:
    """The larger of two one-sided p-values. Fisher's is right for few transcripts.

    The other compares within each run, so a weak agent's quirk is no lead, and takes a task's trials as one.
    """
    both = rows[["failed", habit]].astype(float)
    unusual = both - both.groupby(rows["run"]).transform("mean")
    by_task = unusual.prod(axis=1).groupby(rows["cluster"]).sum()
    if not (spread := np.sqrt((by_task**2).sum())):
        return 1.0
    total, failures, having = len(rows), int(rows["failed"].sum()), int(rows[habit].sum())
    counts = np.arange((rows["failed"] & rows[habit]).sum(), min(failures, having) + 1)
    ways = _log_ways(failures, counts) + _log_ways(total - failures, having - counts)
    return float(max(np.exp(ways - _log_ways(total, having)).sum(), ndtr(-by_task.sum() / spread)))


def _log_ways(size: int, chosen: np.ndarray | int) -> np.ndarray:
    return np.asarray(gammaln(size + 1) - gammaln(chosen + 1) - gammaln(size - chosen + 1))

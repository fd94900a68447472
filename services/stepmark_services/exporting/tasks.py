"""A regression set: the tasks of some failures, to run again, and as many that passed."""

from collections import defaultdict
from typing import Literal

import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from stepmark_core.errors import UsageError
from stepmark_core.model.basis import Basis
from stepmark_core.model.criterion import SUCCESS_CRITERION
from stepmark_core.model.regression_set import RegressionSet
from stepmark_core.model.selection import Condition, Selection, shuffled
from stepmark_core.store import Store
from stepmark_core.store.queries import bases, faults, regression_sets
from stepmark_core.store.queries.regression_sets import Candidate
from stepmark_core.store.tables.regression_sets import save_sets
from stepmark_core.text import plural

SCHEMA = pa.schema(
    (name, pa.string()) for name in ("task", "role", "request", "reference", "run", "transcript_id")
)


class Task(Struct, frozen=True):
    task: str
    role: Literal["chosen", "control"]
    request: str | None
    """The user's first message."""
    reference: str | None
    run: str
    transcript_id: str
    """The attempt that it was picked for."""


class Tasks(Struct, frozen=True):
    tasks: list[Task]
    sets: list[RegressionSet]
    warnings: list[str]

    def ids(self) -> str:
        """One a line, as harnesses' filters take them."""
        if broken := next((one.task for one in self.tasks if one.task.splitlines() != [one.task]), None):
            raise UsageError(f"The task {broken[:60]!r} does not fit on a line. Export the tasks as JSONL.")
        return "".join(f"{one.task}\n" for one in self.tasks)

    def summary(self) -> str:
        controls = sum(one.role == "control" for one in self.tasks)
        return f"{plural(len(self.tasks) - controls, 'chosen task')} and {plural(controls, 'control')}"


def choose(store: Store, selection: Selection) -> Tasks:
    """The tasks at which any attempt is selected. The same selection always gets the same controls."""
    if not (runs := regression_sets.runs_of(store, selection)):
        raise UsageError(f"No transcript is in {selection}, so there is no task to run again.")
    on_results = [one for one in selection.where if one.field == "score" or one in selection.on_results]
    pool = replace(selection, where=tuple(one for one in selection.where if one not in on_results))
    pool = pool.with_part(Condition("run", "=", run) for run in runs)
    attempts: dict[str, list[Candidate]] = defaultdict(list)
    for one in regression_sets.candidates(store, pool, selection, _basis(store, pool, on_results)):
        attempts[one.task].append(one)
    # A task is chosen at its first attempt that fits, so its later ones are still a fair sample of it.
    chosen = {
        task: own[: [one.fits for one in own].index(True) + 1]
        for task, own in attempts.items()
        if any(one.fits for one in own)
    }
    passes = {task: [one for one in own if one.failed is False] for task, own in attempts.items()}
    passing = shuffled((task for task in attempts if task not in chosen and passes[task]), 0)
    steadiest = {*sorted(passing, key=lambda task: -len(passes[task]) / len(attempts[task]))[: len(chosen)]}
    controls = {task: own for task, own in attempts.items() if task in steadiest}
    examples = [*(own[-1] for own in chosen.values()), *(passes[task][0] for task in controls)]
    asked = regression_sets.requests(store, [one.transcript_id for one in examples])
    used = [one for own in (chosen | controls).values() for one in own]
    return Tasks(
        [
            Task(one.task, "chosen" if one.fits else "control", *asked[id_], one.run, id_)
            for one in examples
            for id_ in [one.transcript_id]
        ],
        [
            RegressionSet(
                run=run,
                conditions=list(map(str, on_results)),
                chosen=[*chosen],
                controls=[*controls],
                used=[one.transcript_id for one in used],
            )
            for run in runs
            if on_results
        ],
        _warnings(len(chosen), len(controls), by_results=bool(on_results)),
    )


def remember(store: Store, found: Tasks) -> None:
    """Once the tasks have been handed over, so that `compare` knows how they were chosen."""
    save_sets(store, found.sets)


def _basis(store: Store, pool: Selection, conditions: list[Condition]) -> Basis:
    """Task success or, where nothing speaks for that, the criterion that the tasks failed."""
    fault = faults.named_by(store, conditions)
    criteria = (SUCCESS_CRITERION, *([fault.criterion] if fault else ()))
    return next((one for criterion in criteria for one in bases.offered(store, pool, criterion)), Basis())


def _warnings(chosen: int, controls: int, *, by_results: bool) -> list[str]:
    if not by_results:
        return [
            "No condition is on results, such as passed=no, so these are all the tasks, with no controls."
        ]
    few = f"There are fewer controls than chosen tasks, since {controls:,} of the other tasks passed."
    return [few] if controls < chosen else []

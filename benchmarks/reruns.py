"""How often `compare` finds an improvement in a rerun of failures, in seeded simulations on a real workspace.

python -m benchmarks.reruns
"""

import tempfile
import warnings
from pathlib import Path

import numpy as np

from stepmark import Workspace

TASKS = 60


def _with_controls(failed):
    """By hand: half of the failing tasks, and as many that passed."""
    chosen = np.flatnonzero(failed.any(axis=1))[::2]
    return [*chosen, *np.flatnonzero(~failed.any(axis=1))[: len(chosen)]]


WAYS = {
    # The tasks to run again, given which of the baseline's trials failed. None leaves it to `export tasks`.
    "export tasks": None,
    "any trial failed": lambda failed: np.flatnonzero(failed.any(axis=1)),
    "the first trial failed": lambda failed: np.flatnonzero(failed[:, 0]),
    "every trial failed": lambda failed: np.flatnonzero(failed.all(axis=1)),
    "eight of the failures": lambda failed: np.flatnonzero(failed.any(axis=1))[:8],
    "some failures and some passes": _with_controls,
    "a third of the tasks, at random": lambda failed: np.arange(0, TASKS, 3),
}


def _records(run, tasks, failed):
    return [
        {
            "run": run,
            "task": task,
            "trial": trial,
            "score": int(not one),
            "metadata": {"lane": int(task.rpartition("-")[2]) % 2},
            "messages": [{"role": "user", "content": f"{run} {task} {trial}"}],
        }
        for task, own in zip(tasks, failed, strict=True)
        for trial, one in enumerate(own)
    ]


def comparisons(workspace, way, trials, *, rounds, fixed=0.0):
    """Each round's comparison, and the same as it is. The change takes away the share `fixed` of the failures."""
    random = np.random.default_rng([list(WAYS).index(way), trials])
    # A flaky agent: each task has its own chance of failing, around 30%.
    chances = random.beta(1.5, 3.5, (rounds, TASKS, 1))
    failed = random.random((rounds, TASKS, trials)) < chances
    again = random.random((rounds, TASKS, 1)) < chances * (1 - fixed)
    names = np.array([[f"{n}-{task}" for task in range(TASKS)] for n in range(rounds)])
    workspace.ingest([one for n in range(rounds) for one in _records(f"a{n}", names[n].tolist(), failed[n])])
    reruns = []
    for n in range(rounds):
        if pick := WAYS[way]:
            tasks = list(pick(failed[n]))
        else:
            listed = workspace.path.with_name("tasks.txt")
            workspace.export("tasks", listed, run=f"a{n}", where=["passed=no", "lane=0"])
            tasks = [int(task.rpartition("-")[2]) for task in listed.read_text().split()]
        reruns += _records(f"b{n}", names[n][tasks].tolist(), again[n][tasks])
    workspace.ingest(reruns)
    for run in dict.fromkeys(one["run"] for one in reruns):
        yield [workspace.compare(f"a{run[1:]}", run, as_is=as_is) for as_is in (False, True)]


def claims_a_gain(c):
    return bool(c.difference and c.difference.low > 0)


def main(rounds=200):
    warnings.simplefilter("ignore")
    print("tasks chosen by | trials | fixed | claims a gain | as it is | asks for a baseline")
    cases = [(way, trials, 0.0) for way in WAYS for trials in (1, 4)]
    cases = [one for one in cases if one[1] > 1 or not one[0].startswith(("the first", "every"))]
    for way, trials, fixed in [*cases, ("export tasks", 4, 0.9), ("any trial failed", 4, 0.9)]:
        with tempfile.TemporaryDirectory() as folder, Workspace(Path(folder, "w.duckdb")) as workspace:
            found = [
                (claims_a_gain(c), claims_a_gain(plain), bool(c.rerun and c.rerun.needs_baseline))
                for c, plain in comparisons(workspace, way, trials, rounds=rounds, fixed=fixed)
            ]
        print(
            way,
            trials,
            f"{fixed:.0%}",
            *(f"{one:.1%}" for one in np.mean(found, axis=0)),
            sep=" | ",
            flush=True,
        )


if __name__ == "__main__":
    main()

"""How often an unchanged, flaky agent is said to improve on a rerun of its failures, in seeded simulations.

python -m benchmarks.reruns
"""

import numpy as np
import pandas as pd

from stepmark_analysis.chosen_tasks import infer
from stepmark_analysis.paired_attempts import PairedAttempts
from stepmark_core.stats.paired import direction, rate_difference

TASKS = 60


def _with_passes(failed):
    chosen = np.flatnonzero(failed.any(axis=1))[::2]
    return [*chosen, *np.flatnonzero(~failed.any(axis=1))[: len(chosen)]]


WAYS = {
    # The tasks to run again, given which of the baseline's trials failed.
    "Any trial failed": lambda failed: np.flatnonzero(failed.any(axis=1)),
    "The first trial failed": lambda failed: np.flatnonzero(failed[:, 0]),
    "Most trials failed": lambda failed: np.flatnonzero(failed.mean(axis=1) > 0.5),
    "Eight of the failures": lambda failed: np.flatnonzero(failed.any(axis=1))[:8],
    "Half of the failures, and as many passes": _with_passes,
    "A third, at random": lambda failed: np.arange(0, TASKS, 3),
}
CASES = (
    *(("Any trial failed", trials, 0.0) for trials in (1, 4)),
    *((way, 4, 0.0) for way in ("The first trial failed", "Most trials failed")),
    *((way, 1, 0.0) for way in [*WAYS][3:]),
    ("Any trial failed", 4, 0.8),
)


def world(random, trials, *, fixed=0.0):
    """Which of the baseline's trials fail, and which tasks would in a rerun after a share of the failures is `fixed`.

    Each task has its own chance of failing, around 30%.
    """
    chances = random.beta(1.5, 3.5, (TASKS, 1))
    return random.random((TASKS, trials)) < chances, random.random((TASKS, 1)) < chances * (1 - fixed)


def claims(way, trials, fixed, *, rounds):
    """For each round: whether a rise is claimed, whether it is with `--as-is`, and whether a baseline is asked for."""
    random = np.random.default_rng([list(WAYS).index(way), trials])
    for _ in range(rounds):
        failed, again = world(random, trials, fixed=fixed)
        tasks = np.array(WAYS[way](failed), dtype=int)
        attempts = pd.DataFrame(
            {
                "place": [*np.repeat(np.arange(TASKS), trials), *tasks],
                "is_b": np.repeat([False, True], [failed.size, len(tasks)]),
                "loss": np.append(failed, again[tasks]).astype(float),
                "cause": None,
                "serial": np.arange(failed.size + len(tasks)),
            }
        )
        fair = attempts.drop(choice.used.index[choice.used]) if (choice := infer(attempts)) else attempts
        found, plain = (
            rate_difference(PairedAttempts(rows).changes(1 - rows["loss"].to_numpy()))
            for rows in (fair, attempts)
        )
        yield direction(found) > 0, direction(plain) > 0, found is None


def main():
    print("| tasks chosen | trials | fixed | a rise is claimed | with `--as-is` | a baseline is asked for |")
    for way, trials, fixed in CASES:
        shares = np.mean(list(claims(way, trials, fixed, rounds=1000)), axis=0)
        print(
            f"| {way} | {trials} | {fixed:.0%} | {' | '.join(f'{one:.1%}' for one in shares)} |", flush=True
        )


if __name__ == "__main__":
    main()

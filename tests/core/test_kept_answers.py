"""What is kept equals what is worked out afresh, after any mix of writes, deletions and kills."""

import os
import random
import subprocess
import sys
import time

import pytest
from pandas.testing import assert_frame_equal

from builders import ROOT
from judged import store_of
from random_writes import write
from stepmark_analysis import rates
from stepmark_analysis.causes import ranking
from stepmark_core.model.selection import EVERYTHING
from stepmark_core.store.engine import remembering
from stepmark_core.store.queries import bases, runs, summaries, verdict_counts

STANDING = """
SELECT v.seq FROM verdicts v LEFT JOIN current_criteria c USING (criterion)
WHERE NOT v.stale AND (v.criterion_version IS NULL OR v.criterion_version = c.criterion_version)
QUALIFY row_number() OVER (
    PARTITION BY v.transcript_id, v.step, v.other_id, v.criterion, v.grader, v.shown_order, v.repeat
    ORDER BY v.verdict IS NOT NULL DESC, v.seq DESC
) = 1 ORDER BY 1
"""


def figures(store):
    offered = [
        one for criterion in ("task_success", "ok") for one in bases.offered(store, EVERYTHING, criterion)
    ]
    return (
        runs.names(store),
        summaries.totals(store),
        [(rates.rate(store, EVERYTHING, one), ranking.rank(store, EVERYTHING, one)) for one in offered[:2]],
    )


def check(workspace):
    kept, fresh = store_of(workspace), store_of(workspace)
    kept.remembers = True
    assert fresh.column("SELECT seq FROM current_verdicts ORDER BY 1") == fresh.column(STANDING)
    with remembering.lagging(kept) as since:
        assert since or figures(kept) == figures(fresh)
    assert figures(kept) == figures(fresh)
    sides = (verdict_counts.totals(one, ["ok"], "x", EVERYTHING).set_index("side") for one in (kept, fresh))
    assert_frame_equal(*sides, check_like=True)
    for frame in (summaries.failures, summaries.tools):
        assert_frame_equal(frame(kept, EVERYTHING), frame(fresh, EVERYTHING))


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "2"))))
def test_after_any_writes_here_and_in_a_process_that_is_killed(workspace, seed, monkeypatch):
    """A page may lag behind a trace, but only if it says so."""
    monkeypatch.setattr(remembering, "LAGS_FROM", 0)
    rng = random.Random(seed)
    for turn in range(3):
        for _ in range(12):
            write(workspace, rng)
            check(workspace)
        paths = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
        other = subprocess.Popen(
            [sys.executable, "-m", "random_writes", str(seed * 10 + turn)], stdout=subprocess.PIPE, env=paths
        )
        with other:
            for _ in range(rng.randrange(1, 8)):
                assert other.stdout.readline()
            time.sleep(rng.random() / 10)
            other.kill()
        check(workspace)

"""Which run's attempts were preferred, and how far a grader was swayed by the order that it saw them in."""

import pandas as pd
from msgspec import Struct
from msgspec.structs import replace

from stepmark_core.model.label import JUDGES
from stepmark_core.model.selection import Selection
from stepmark_core.model.verdict import MIRRORED
from stepmark_core.stats.intervals import Figure, rate
from stepmark_core.store import Store
from stepmark_core.store.queries import paired_runs


class Record(Struct, frozen=True, kw_only=True):
    """One run's pairs against one other run."""

    run: str
    other: str
    wins: int
    losses: int
    ties: int
    inconsistent: int
    """The two orders got different answers."""
    undecided: int
    """An order was unknown, unscored or not asked."""
    win_rate: Figure | None
    """Wins, as a share of wins and losses."""


class Wins(Struct, frozen=True, kw_only=True):
    criterion: str
    judge: str
    """A grader, `reviewers` or `model-labelled`."""
    runs: list[str]
    records: list[Record]
    """Each meeting is here twice, once from each side."""
    position_bias: Figure | None
    """Of the pairs answered in both orders, those in which the same position won both times."""
    first_shown_win_rate: Figure | None

    def record(self, run: str, other: str) -> Record | None:
        return next((one for one in self.records if (one.run, one.other) == (run, other)), None)


def wins(store: Store, a: str, b: str, selection: Selection) -> list[Wins]:
    """For each criterion and judge: these two runs, and every run that it set against either."""
    if not paired_runs.has_pairs(store):
        return []
    found = []
    judged = paired_runs.judged_pairs(store, selection).groupby(["is_label", "criterion", "judge"])
    for (is_label, criterion, judge), pairs in judged:
        met = pairs[pairs["run_a"].isin([a, b]) | pairs["run_b"].isin([a, b])]
        if met.empty:
            continue
        runs = list(dict.fromkeys([a, b, *sorted({*met["run_a"].unique(), *met["run_b"].unique()})]))
        among = pairs[pairs["run_a"].isin(runs) & pairs["run_b"].isin(runs)]
        found.append(
            Wins(
                criterion=str(criterion),
                judge=JUDGES[str(judge)] if is_label else str(judge),
                runs=runs,
                records=_records(among),
                position_bias=rate(among["by_position"], among["both_orders"], among["cluster"]),
                first_shown_win_rate=rate(among["first_picks"], among["picks"], among["cluster"]),
            )
        )
    return found


def _records(pairs: pd.DataFrame) -> list[Record]:
    mirrored = pairs.assign(
        run_a=pairs["run_b"], run_b=pairs["run_a"], result=pairs["result"].replace(MIRRORED)
    )
    both = pd.concat([pairs, mirrored])
    records = []
    for (run, other), own in both[both["run_a"] < both["run_b"]].groupby(["run_a", "run_b"]):
        counts = own.groupby("result")["n"].sum().to_dict()
        won, lost = (own["n"] * (own["result"] == side) for side in "ab")
        share = rate(won, won + lost, own["cluster"])
        record = Record(
            run=str(run),
            other=str(other),
            wins=counts.get("a", 0),
            losses=counts.get("b", 0),
            ties=counts.get("tie", 0),
            inconsistent=counts.get("inconsistent", 0),
            undecided=counts.get("undecided", 0),
            win_rate=share,
        )
        rest = share and share.opposite()
        records += [
            record,
            replace(record, run=other, other=run, wins=record.losses, losses=record.wins, win_rate=rest),
        ]
    return records

"""How an agent's results moved from run to run, or from day to day.

The first third of the points is set against the last. Only the tasks that both hold count, if those are 80% of one
third's. A single run is split by day or, past six weeks, by week. A grader's gap is warned of when the last third's
is detectably above both 0 and the first third's. Labels from mistake-finding queues enter no gap.
"""

from collections.abc import Mapping, Sequence
from datetime import date
from itertools import pairwise
from math import hypot
from typing import Literal

import numpy as np
import pandas as pd
from msgspec import Struct
from msgspec.structs import replace

from stepmark_analysis import rates, trend_graders
from stepmark_analysis.cause_changes import LEVEL, MOST_UNDIAGNOSED, CauseChange, failure_causes
from stepmark_analysis.chosen_tasks import reruns_among
from stepmark_analysis.run_comparison import Comparison, compare
from stepmark_core.errors import UsageError
from stepmark_core.model.basis import Basis, Kind
from stepmark_core.model.bins import period_of
from stepmark_core.model.criterion import SUCCESS_CRITERION
from stepmark_core.model.selection import Selection
from stepmark_core.remedies import diagnose_first
from stepmark_core.stats.corrected_difference import corrected_difference
from stepmark_core.stats.intervals import Figure, Floats
from stepmark_core.stats.paired import holm
from stepmark_core.stats.series import Codes, Series, Shift
from stepmark_core.store import Store, remembered
from stepmark_core.store.queries import runs, timeline
from stepmark_core.text import plural, some_named

By = Literal["run", "day", "week"]
AMOUNTS = ("tool_errors", "input_tokens", "output_tokens", "cost_usd")
CAUSES_TESTED, CAUSES_FOLLOWED = 30, 6
MOST_DAYS = 42


class Point(Struct, frozen=True, kw_only=True):
    run: str | None
    """None for a day or a week of several runs."""
    label: str
    start: date | None
    transcripts: int
    basis: Kind
    pass_rate: Figure | None
    """On that basis, which is the same at every point."""
    no_result: int
    mean_score: Figure | None
    """Given where the scores decide, and say more than a pass or a fail does."""
    recorded_pass_rate: Figure | None
    grader_pass_rate: Figure | None
    grader: str | None
    criterion_version: str | None
    change: str | None
    """How the grading differs from the point before. The grader's figures cannot be compared across it."""
    gap_to_scores: Figure | None
    """The grader's pass rate less the recorded one, on the transcripts that have both."""
    gap_to_labels: Figure | None
    causes: dict[str, Figure]
    """The share of all attempts that failed by each cause that is followed: those that moved, then the commonest."""
    tool_errors: Figure | None
    """This and the next three are means for a transcript."""
    input_tokens: Figure | None
    output_tokens: Figure | None
    cost_usd: Figure | None


class Movement(Struct, frozen=True):
    """A figure at some points beside the same at some later ones. Points are named by their position."""

    early: list[int]
    late: list[int]
    before: float
    after: float
    difference: Figure
    tasks: int
    is_paired: bool
    """Whether it counts only the tasks that both hold."""
    is_plain: bool
    """Whether its figures are also those of all the transcripts at its points."""

    @classmethod
    def of(cls, early: list[int], late: list[int], shift: Shift) -> "Movement":
        figure = shift.change.figure()
        return cls(early, late, shift.before, shift.after, figure, figure.n, shift.is_paired, shift.is_plain)


class Trend(Struct, frozen=True, kw_only=True):
    by: By
    basis: Basis
    points: list[Point]
    is_related: bool
    """Whether its points follow one thing: days or weeks do, and so do runs that mostly repeat each other's tasks."""
    overall: Movement | None
    """The leading figure's first third beside its last, since the line last broke. So too for the gaps."""
    latest: Movement | None
    """Its last point beside the one before."""
    between: Movement | None
    """Its first third beside a point in the middle that lies detectably outside both thirds, if one does."""
    gap_to_scores: Movement | None
    gap_to_labels: Movement | None
    causes: list[CauseChange]
    notes: list[str]
    ends: Comparison | None = None
    """The first run beside the last, which shows the slices that moved. `with_ends` fills it in."""


@remembered
def trend(
    store: Store,
    selection: Selection,
    basis: Basis,
    *,
    by: By | None,
    grader: str | None,
    labels: Mapping[str, float],
) -> Trend:
    """`labels` holds 1 or 0 by transcript id. Without a `grader`, each point has the one that graded it."""
    rows, verdicts = (
        timeline.attempts(store, selection, basis),
        timeline.verdicts(store, selection, basis.criterion, grader),
    )
    names = runs.names(store, selection)
    by = by or _fitting(rows)
    rows, notes = _timed(rows, by)
    if by == "run" and (chosen := reruns_among(rows, basis)):
        rows = rows[~rows["place"].isin(chosen)].reset_index(drop=True)
        left_out = some_named([names[place - 1] for place in chosen])
        notes.append(f"Left out, since the tasks seem chosen for failing in another run: {left_out}.")
    points, heads = _points(rows, by, names)
    series = Series(points, pd.factorize(rows["cluster"])[0], len(heads))
    sampled = series.weighted(rows["weight"].to_numpy())
    leading = sampled if basis.kind == "grader" else series
    graded, judges = trend_graders.choose(verdicts, rows["key"], points, basis.grader)
    changes = {
        at: said
        for (_, old), (at, new) in pairwise(judges.items())
        if (said := trend_graders.what_changed(old, new))
    }
    scored = (
        rows["scored_pass"].to_numpy() if basis.criterion == SUCCESS_CRITERION else np.full(len(rows), np.nan)
    )
    labelled = pd.Series(
        [*labels.values()], np.array(timeline.keys(store, [*labels]), dtype=np.uint64), dtype=float
    )
    gaps = {
        "gap_to_scores": graded - scored,
        "gap_to_labels": graded - labelled.reindex(rows["key"]).to_numpy(dtype=float),
    }
    last_break = max(changes, default=0)
    passed, since = (graded, last_break) if basis.kind == "grader" else (rows["passed"].to_numpy(), 0)
    passed = passed + np.nan if basis.needs_threshold else passed
    causes, undiagnosed = _causes(rows, passed, series)
    has_mean = basis.kind == "score" and (basis.needs_threshold or rows["is_partial"].any())
    figures = {
        "pass_rate": _estimates(rows, series) if basis.is_estimate else leading.rates(passed),
        "mean_score": series.means(rows["score"].to_numpy()) if has_mean else [None] * len(heads),
        "recorded_pass_rate": series.rates(scored),
        "grader_pass_rate": sampled.rates(graded),
        **{name: series.differences(values) for name, values in gaps.items()},
        **{name: series.means(rows[name].to_numpy()) for name in AMOUNTS},
    }
    line = _Line(
        leading, rows, basis, passed, figures["mean_score" if basis.needs_threshold else "pass_rate"]
    )
    moved = _cause_changes(leading, causes, since)
    followed = [*dict.fromkeys([*(one.name for one in moved if one.notable), *causes])][:CAUSES_FOLLOWED]
    shares = {name: leading.rates(causes[name]) for name in followed}
    overall, stretch = line.movement(since), _having(series, line.values, since)
    if overall and not overall.is_paired:
        notes.append(
            "The tasks are not the same throughout, so a change may come from them and not from the agent."
        )
    if undiagnosed:
        notes.append(
            f"Causes are left out for {plural(undiagnosed, by)} whose failures are not diagnosed, or not in the way "
            f"that most are. {diagnose_first()}."
        )
    missing = np.bincount(points, np.isnan(line.values), len(heads))
    return Trend(
        by=by,
        basis=basis,
        points=[
            Point(
                run=run,
                label=label,
                start=start,
                transcripts=transcripts,
                basis=basis.kind,
                no_result=int(missing[at]),
                grader=judges[at].grader if at in judges else None,
                criterion_version=judges[at].version if at in judges else None,
                change=changes.get(at),
                causes={name: share for name, own in shares.items() if (share := own[at])},
                **{name: own[at] for name, own in figures.items()},
            )
            for at, (run, label, start, transcripts) in enumerate(heads)
        ],
        is_related=by != "run" or series.share_repeated() >= 0.5,
        overall=overall,
        latest=line.movement(stretch[-2]) if len(stretch) > 2 else None,
        between=line.between(overall) if overall else None,
        gap_to_scores=_movement(series, gaps["gap_to_scores"], last_break),
        gap_to_labels=_movement(series, gaps["gap_to_labels"], last_break),
        causes=moved,
        notes=notes,
    )


class _Line:
    """The figure that a trend leads with: a counted pass rate, an estimated one, or the mean score."""

    def __init__(
        self,
        series: Series,
        rows: pd.DataFrame,
        basis: Basis,
        passed: Floats,
        figures: Sequence[Figure | None],
    ) -> None:
        self._series, self._rows, self._basis, self._figures = series, rows, basis, figures
        self.values = rows["score"].to_numpy() if basis.needs_threshold else passed
        """NaN for each attempt that it does not speak for."""
        if basis.is_estimate:
            self.values = np.array([one.value if one else np.nan for one in figures], dtype=float)[
                series.points
            ]

    def movement(self, since: int) -> Movement | None:
        if not (ends := _ends(self._series, self.values, since)) or not (shift := self._shift(*ends)):
            return None
        return self._estimated(*ends, shift) if self._basis.is_estimate else Movement.of(*ends, shift)

    def between(self, ends: Movement) -> Movement | None:
        """The lowest or else the highest point in the middle. Each is the pick of many, which its test allows for."""
        middle = {at: one for at in range(ends.early[-1] + 1, ends.late[0]) if (one := self._figures[at])}
        if not middle or self._basis.is_estimate:
            return None
        for way, at in (
            (-1, min(middle, key=lambda at: middle[at].high)),
            (1, max(middle, key=lambda at: middle[at].low)),
        ):
            shifts = [
                shift
                for end in (ends.early, ends.late)
                if (shift := self._shift(end, [at]))
                and shift.change.value * way > 0
                and shift.change.p_value() * len(middle) <= LEVEL
            ]
            if len(shifts) == 2:
                return Movement.of(ends.early, [at], shifts[0])
        return None

    def _shift(self, early: list[int], late: list[int]) -> Shift | None:
        return self._series.shift(self.values, early, late, are_scores=bool(self._basis.needs_threshold))

    def _estimated(self, early: list[int], late: list[int], shift: Shift) -> Movement | None:
        """Each end is corrected by its own labels."""
        ends = [self._rows[np.isin(self._series.points, end)] for end in (early, late)]
        if shift.is_paired and (found := corrected_difference(*map(rates.sample, ends))):
            return Movement(
                early, late, *found.rates, found.difference, shift.change.tasks, True, shift.is_plain
            )
        a, b = map(rates.estimate, ends)
        if not (a and b):
            return None
        value = b.value - a.value
        below, above = hypot(b.value - b.low, a.high - a.value), hypot(b.high - b.value, a.value - a.low)
        difference = Figure(value, value - below, value + above, a.n + b.n)
        return Movement(early, late, a.value, b.value, difference, shift.change.tasks, False, True)


def _estimates(rows: pd.DataFrame, series: Series) -> list[Figure | None]:
    return [
        rates.estimate(own) for _, own in rows[["cluster", "side", "stratum", "label"]].groupby(series.points)
    ]


@remembered
def with_ends(store: Store, t: Trend, selection: Selection) -> Trend:
    """Compare the ends of the line since it last broke, if they are runs that can be paired."""
    if t.by != "run" or t.overall is None:
        return t
    first, last = t.points[t.overall.early[0]], t.points[t.overall.late[-1]]
    basis = replace(t.basis, grader=last.grader) if t.basis.kind == "grader" else t.basis
    c = compare(store, first.label, last.label, basis, selection)[0]
    return replace(t, ends=c) if c.difference else t


def _fitting(rows: pd.DataFrame) -> By:
    if rows["place"].nunique() != 1 or rows["day"].nunique() < 2:
        return "run"
    return "day" if (rows["day"].max() - rows["day"].min()).days < MOST_DAYS else "week"


def _timed(rows: pd.DataFrame, by: By) -> tuple[pd.DataFrame, list[str]]:
    """The rows that can be put in order, and what to say of those that record no time."""
    timed = rows[rows["day"].notna()]
    if by == "run":
        every, some = rows["place"].nunique(), timed["place"].nunique()
        if some == every or every == 1:
            return rows, []
        if not some:
            return rows, ["The runs record no times, so they are in order of name."]
        return rows, [f"No time is recorded for {plural(every - some, 'run')}, put last in order of name."]
    if timed.empty and not rows.empty:
        raise UsageError(
            f"These transcripts record no times, so they cannot be split by {by}. Split them by run."
        )
    untimed = len(rows) - len(timed)
    return timed, [f"Left out: {plural(untimed, 'transcript')} with no recorded time."] if untimed else []


def _points(
    rows: pd.DataFrame, by: By, names: list[str]
) -> tuple[Codes, list[tuple[str | None, str, date | None, int]]]:
    """Each row's point, and each point's run, label, first day and transcripts."""
    days = rows["day"] - pd.to_timedelta(rows["day"].dt.day_of_week, "D") if by == "week" else rows["day"]
    points = pd.factorize(rows["place"] if by == "run" else days, sort=True)[0]
    groups = rows.assign(day=days).groupby(points)
    heads = []
    for first, last, day, size in zip(
        groups["place"].min(), groups["place"].max(), groups["day"].min(), groups.size(), strict=True
    ):
        label = names[first - 1] if by == "run" else period_of(day.date(), by).label
        heads.append(
            (names[first - 1] if first == last else None, label, None if pd.isna(day) else day.date(), size)
        )
    return points, heads


def _causes(rows: pd.DataFrame, passed: Floats, series: Series) -> tuple[dict[str, Floats], int]:
    """Whether each attempt failed by each of the commonest causes, and how many points have too few diagnoses."""
    causes = failure_causes(rows[passed == 0])
    if causes.isna().all():
        return {}, 0
    missing = causes.isna().groupby(series.points[passed == 0]).mean()
    lacking = missing.index[missing > MOST_UNDIAGNOSED]
    known = np.where(np.isnan(passed) | np.isin(series.points, lacking), np.nan, 1.0)
    codes, names = pd.factorize(causes.reindex(rows.index), sort=True)
    commonest = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[:CAUSES_TESTED]
    return {str(names[code]): known * (codes == code) for code in commonest}, len(lacking)


def _cause_changes(series: Series, causes: dict[str, Floats], since: int) -> list[CauseChange]:
    if not causes or not (ends := _ends(series, next(iter(causes.values())), since)):
        return []
    found = {name: moved for name, hits in causes.items() if (moved := series.shift(hits, *ends))}
    notable = holm([one.change.p_value() for one in found.values()], LEVEL)
    early, late = (np.isin(series.points, end) for end in ends)
    changes = [
        CauseChange(
            name=name,
            count_a=int(np.nansum(causes[name][early & one.counted[series.tasks]])),
            count_b=int(np.nansum(causes[name][late & one.counted[series.tasks]])),
            a=one.before,
            b=one.after,
            difference=one.change.figure(),
            notable=is_notable,
        )
        for (name, one), is_notable in zip(found.items(), notable, strict=True)
    ]
    return sorted(changes, key=lambda one: -one.difference.value)


def _having(series: Series, values: Floats, since: int = 0) -> list[int]:
    return [
        at for at in np.flatnonzero(np.bincount(series.points[~np.isnan(values)])).tolist() if at >= since
    ]


def _ends(series: Series, values: Floats, since: int) -> tuple[list[int], list[int]] | None:
    having = _having(series, values, since)
    third = max(len(having) // 3, 1)
    return (having[:third], having[-third:]) if len(having) > 1 else None


def _movement(series: Series, values: Floats, since: int) -> Movement | None:
    if not (ends := _ends(series, values, since)) or not (moved := series.shift(values, *ends)):
        return None
    return Movement.of(*ends, moved)

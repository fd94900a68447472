"""A gate's checks against a baseline run, which join the thresholds that need no baseline."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from stepmark_analysis.findings import could_have_shown, points
from stepmark_analysis.run_comparison import Comparison, bases
from stepmark_calibration.reporting import gate as thresholds
from stepmark_calibration.reporting.gate import GateCheck, GateResult, Limits, require_share
from stepmark_core.errors import UsageError
from stepmark_core.masking import mask_secrets
from stepmark_core.model.selection import Selection
from stepmark_core.stats.intervals import Figure
from stepmark_core.store import Store
from stepmark_core.store.queries.selections import select
from stepmark_core.text import percent, plural
from stepmark_services.comparing import compare

MAX_MISSING = 0.05


class Baseline(Struct, frozen=True):
    run: str | None = None
    max_drop: float | None = None
    max_missing: float | None = None


def gate(
    store: Store,
    limits: Limits,
    baseline: Baseline,
    selection: Selection,
    *,
    criteria: Sequence[str],
    grader: str | None,
) -> GateResult:
    checks = list(_against(store, baseline, selection, criteria, grader, cautious=limits.cautious))
    return thresholds.gate(store, limits, selection, criteria=criteria, grader=grader, others=checks)


def _against(
    store: Store,
    baseline: Baseline,
    selection: Selection,
    criteria: Sequence[str],
    grader: str | None,
    *,
    cautious: bool,
) -> Iterator[GateCheck]:
    if baseline == Baseline():
        return
    if baseline.run is None:
        raise UsageError("--max-drop and --max-missing need a run to compare with. Name it with --baseline.")
    if selection.run is None or selection.run == baseline.run:
        raise UsageError(f"Name the run to hold against {baseline.run!r} with --run. It must be another run.")
    require_share("max_drop", baseline.max_drop)
    require_share("max_missing", baseline.max_missing)
    select(store, baseline.run)
    known, subject = bases(store, baseline.run, selection.run), f"{selection} against {baseline.run}"
    for criterion in [*criteria] if criteria else (None,):
        fitting = (one for one in known if one.fits(criterion, grader))
        if (basis := next(fitting, None)) is None:
            detail = f"It cannot be measured. The runs can be compared only by: {'; '.join(map(str, known))}."
            yield GateCheck(subject, "regression", False, detail)
            continue
        found = compare(store, baseline.run, selection.run, basis, replace(selection, run=None))[0]
        yield from _checks(f"{subject}, by {basis}", found, baseline, cautious=cautious)


def _checks(subject: str, c: Comparison, baseline: Baseline, *, cautious: bool) -> Iterator[GateCheck]:
    if c.difference is None:
        yield GateCheck(subject, "regression", False, f"It cannot be measured. {c.finding}")
        return
    floor = -(baseline.max_drop or 0.0)

    def held(name: str, figure: Figure, noun: str, more: str = "", *, cautious: bool = False) -> GateCheck:
        rule = f"the {'lower' if cautious else 'upper'} end must be at least {floor * 100:zg}"
        detail = f"{points(figure)} on {plural(figure.n, noun)}; {rule}. {more}".strip()
        return GateCheck(subject, name, (figure.low if cautious else figure.high) >= floor, detail, figure)

    unchecked = "" if c.corrected_difference else c.grader_note
    notes = " ".join(filter(None, [could_have_shown(c.sensitivity, c.difference.n), unchecked]))
    yield held("regression", c.difference, "task", notes, cautious=cautious)
    if c.corrected_difference:
        yield held("corrected regression", c.corrected_difference, "audit label", cautious=cautious)
    fallen = [one for one in c.slices if one.notable and one.difference.value < 0]
    for one in fallen:
        rates = f"It went from {percent(one.a)} to {percent(one.b)}."
        where = mask_secrets(", ".join(one.conditions) or one.title())
        yield held(f"regression where {where}", one.difference, "task", rates)
    if not fallen:
        detail = f"No slice fell detectably more than the rest, of {len(c.slices):,} looked at."
        yield GateCheck(subject, "regression in a slice", True, detail)
    # A run that crashed on its hardest tasks would otherwise look no worse.
    missing = c.a.scored_tasks - c.difference.n
    share, limit = (
        missing / c.a.scored_tasks,
        MAX_MISSING if baseline.max_missing is None else baseline.max_missing,
    )
    detail = (
        f"{share:.1%} ({missing:,} of {c.a.scored_tasks:,}) of the baseline’s tasks have no pass or fail here; "
        f"at most {limit:.1%} is allowed."
    )
    yield GateCheck(subject, "missing tasks", share <= limit, detail)

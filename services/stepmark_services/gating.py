"""A gate's checks of how often the agent passed, alone and against a baseline. They join those of its graders."""

from collections.abc import Iterator, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from stepmark_analysis import rates
from stepmark_analysis.differences import Difference, points
from stepmark_analysis.findings import could_have_shown
from stepmark_analysis.run_comparison import Comparison, both, compare
from stepmark_calibration import gate as thresholds
from stepmark_calibration.gate import (
    MAX_UNKNOWN,
    PASS_RATE,
    GateCheck,
    GateResult,
    Limits,
    require_share,
)
from stepmark_core.errors import UsageError
from stepmark_core.masking import mask_secrets
from stepmark_core.model.basis import Basis
from stepmark_core.model.criterion import SUCCESS_CRITERION
from stepmark_core.model.selection import Selection
from stepmark_core.remedies import diagnose_first
from stepmark_core.stats.intervals import Figure, proportion
from stepmark_core.stats.paired import direction
from stepmark_core.store import Store
from stepmark_core.store.queries import bases, faults, questions, summaries, verdict_counts
from stepmark_core.store.queries.faults import Fault
from stepmark_core.text import percent, plural, score_text

NO_SAMPLE = "What was read is no random sample."
MAX_MISSING = 0.05
MAX_MISSING_IN_BASELINE = 0.5
"""The baseline's crashes are not the new run's fault, so they fail the gate only when they leave a remnant."""


class Asked(Struct, frozen=True, kw_only=True):
    """What a gate is asked, beside its `Limits`."""

    basis: str | None = None
    criteria: Sequence[str] = ()
    grader: str | None = None
    baseline: str | None = None
    max_drop: float | None = None
    max_missing: float | None = None
    max_fail_rate: float | None = None
    causes: Sequence[str] = ()
    as_is: bool = False

    @property
    def missing(self) -> float:
        return MAX_MISSING if self.max_missing is None else self.max_missing


def gate(store: Store, limits: Limits, asked: Asked, selection: Selection) -> GateResult:
    _require_sense(limits, asked, selection)
    checks, used = list[GateCheck](), list[Basis]()
    for criterion in [*asked.criteria] if asked.criteria else (None,):
        if asked.baseline is not None:
            pair = both(store, asked.baseline, str(selection.run), selection)
            if basis := _chosen(store, pair, asked, criterion):
                used.append(basis)
            checks += _against(store, asked, selection, basis, limits.cautious)
        if (least := limits.min_pass_rate) is not None:
            for basis in _own_bases(store, selection, asked, criterion):
                used.append(basis)
                checks += _at_least(store, selection, basis, PASS_RATE, least, limits, asked)
        if (most := asked.max_fail_rate) is not None:
            for fault in _faults(store, asked, criterion):
                if basis := _chosen(store, selection, asked, criterion or _unless_success(fault.criterion)):
                    used.append(basis)
                checks += _at_most(store, selection, basis, fault, most, limits, asked)
    # Naming task success asks for a judgement of it, so the score does not excuse a grading that never ran.
    decided = {
        one.criterion
        for one in used
        if one.kind in ("labels", "corrected")
        or (one.kind == "score" and not (asked.criteria or bases.reworded(store, selection, one.criterion)))
    }
    if limits.min_recorded_rate is not None:
        used.append(basis := bases.recorded(store, selection))
        checks += _at_least(
            store, selection, basis, "recorded pass rate", limits.min_recorded_rate, limits, asked
        )
    criteria, grader = asked.criteria, asked.grader
    if asked.basis not in (None, "grader"):
        limits = replace(limits, min_pass_rate=None)
        criteria, grader = (criteria, grader) if limits.concern_graders() else ((), None)
    result = thresholds.gate(
        store,
        limits,
        selection,
        criteria=criteria,
        grader=grader,
        others=checks,
        decided=decided,
        sampled=partial(_sampled, store, selection),
    )
    if used:
        return replace(result, basis=used[0].kind)
    if limits.min_corrected_rate is not None:
        return replace(result, basis="corrected")
    return result if limits.min_pass_rate is None else replace(result, basis="grader")


def _sampled(store: Store, selection: Selection, criterion: str, grader: str) -> Figure | str | None:
    """A grader's rate, where the plain share of its verdicts would mislead."""
    basis = Basis("grader", criterion, grader, is_question=criterion in questions.asked(store))
    found = rates.rate(store, selection, basis)
    return (found.pass_rate or NO_SAMPLE) if basis.is_question or found.is_weighed else None


def _require_sense(limits: Limits, asked: Asked, selection: Selection) -> None:
    selection.refuse_results("a gate")
    require_share("max_drop", asked.max_drop)
    require_share("max_missing", asked.max_missing)
    require_share("max_fail_rate", asked.max_fail_rate)
    bases.require_kind(asked.basis)
    if asked.causes and asked.max_fail_rate is None:
        raise UsageError("--cause needs a limit. Give one with --max-fail-rate.")
    if asked.baseline is not None:
        if selection.run in (None, asked.baseline):
            raise UsageError(
                f"Name the run to hold against {asked.baseline!r} with --run. It must be another run."
            )
        return
    if asked.max_drop is not None:
        raise UsageError("--max-drop needs a run to compare with. Name it with --baseline.")
    if limits.min_pass_rate is not None or asked.max_fail_rate is not None:
        return
    if asked.max_missing is not None and limits.min_recorded_rate is None:
        raise UsageError("--max-missing goes with --baseline, --min-pass-rate or --min-recorded-rate.")
    own = {"score": limits.min_recorded_rate, "corrected": limits.min_corrected_rate}
    if asked.basis and own.get(asked.basis) is None:
        raise UsageError("--basis says what passes for --min-pass-rate and --baseline. Give one of those.")


def _chosen(store: Store, selection: Selection, asked: Asked, criterion: str | None) -> Basis | None:
    """A grading that never ran is a failed check, and not wrong usage."""
    try:
        return bases.choose(store, selection, asked.basis, criterion=criterion, grader=asked.grader)
    except UsageError:
        if asked.basis not in (None, "grader"):
            raise
        return None


def _own_bases(store: Store, selection: Selection, asked: Asked, criterion: str | None) -> Iterator[Basis]:
    """The bases of a least pass rate, beside each grader's own rate, which is checked with its other thresholds."""
    if (basis := _chosen(store, selection, asked, criterion)) is None:
        return
    # A few labels may all pass by luck, so drawing an audit must not weaken the gate.
    plain = bases.plain(store, selection, basis) if basis.is_estimate and not asked.basis else None
    levels = {one.criterion: one.level for one in verdict_counts.gradings(store) if not one.self_review}
    for one in filter(None, (basis, plain)):
        has_rate = rates.rate(store, selection, one).pass_rate is not None
        if one.kind == "grader":
            is_wanted = has_rate and (levels.get(one.criterion) == "step" or asked.max_missing is not None)
        else:
            lacks_threshold = one is basis and bool(one.needs_threshold) and one.criterion not in levels
            is_wanted = has_rate or lacks_threshold or asked.basis is not None
        if is_wanted:
            yield one


def _at_least(
    store: Store, selection: Selection, basis: Basis, name: str, limit: float, limits: Limits, asked: Asked
) -> Iterator[GateCheck]:
    found, subject = (
        rates.rate(store, selection, basis),
        f"{selection}, by {basis}" if name == PASS_RATE else str(selection),
    )
    absent = "" if basis.needs_threshold else "No attempt has a result."
    check = thresholds.check(subject, name, found.pass_rate or absent, "min", limit, limits.cautious)
    yield replace(check, detail=" ".join([check.detail.strip(), *basis.caveats()]))
    if found.pass_rate and found.no_result:
        yield _missing(
            subject, "no result", found.no_result, found.attempts, "attempts have no result", asked.missing
        )
    yield from _unread(subject, basis, asked)


def _faults(store: Store, asked: Asked, criterion: str | None) -> Iterator[Fault]:
    if not asked.causes:
        yield Fault(criterion or SUCCESS_CRITERION)
    for name in asked.causes:
        if (fault := faults.of_cause(store, name, criterion)) is None:
            of = f" of {criterion}" if criterion else ""
            raise UsageError(f"There is no cause{of} named {name!r}. `stepmark diagnose` lists them.")
        yield fault


def _unless_success(criterion: str) -> str | None:
    """Naming task success would put the recorded score last."""
    return None if criterion == SUCCESS_CRITERION else criterion


def _at_most(
    store: Store,
    selection: Selection,
    basis: Basis | None,
    fault: Fault,
    limit: float,
    limits: Limits,
    asked: Asked,
) -> Iterator[GateCheck]:
    """A failure that is not diagnosed may have the cause, and so counts as having it."""
    name = f"rate of {mask_secrets(str(fault))}" if fault.cause else "fail rate"
    if basis is None:
        yield thresholds.check(str(selection), name, "It has no verdicts.", "max", limit, limits.cautious)
        return
    subject, found, said = f"{selection}, by {basis}", rates.rate(store, selection, basis), basis.caveats()
    attempts, figure = found.attempts, found.pass_rate
    if fault.cause:
        rows = faults.occurrences(store, selection, basis, fault.cause).dropna(subset="failed")
        figure, no_result = (
            proportion(rows["has"].fillna(1), rows["cluster"], rows["weight"]),
            attempts - len(rows),
        )
        if unknown := int(rows["has"].isna().sum()):
            said.append(f"It counts {plural(unknown, 'failure')} that may have it. {diagnose_first()}.")
    else:
        figure = figure and figure.opposite()
        no_result = found.no_result
    check = thresholds.check(
        subject, name, figure or "No attempt has a result.", "max", limit, limits.cautious
    )
    yield replace(check, detail=" ".join([check.detail, *said]))
    # A named criterion's grader is held to its own limits on unscored and unknown items.
    is_held = basis.kind == "grader" and asked.criteria and not asked.basis and asked.max_missing is None
    if figure and no_result and not is_held:
        yield _missing(subject, "no result", no_result, attempts, "attempts have no result", asked.missing)
    yield from _unread(subject, basis, asked)


def _unread(subject: str, basis: Basis, asked: Asked) -> Iterator[GateCheck]:
    if basis.unknown:
        words, limit = "audited attempts got no pass or fail", max(asked.missing, MAX_UNKNOWN)
        yield _missing(subject, "no result", basis.unknown, basis.audited, words, limit)


def _against(
    store: Store, asked: Asked, selection: Selection, basis: Basis | None, cautious: bool
) -> Iterator[GateCheck]:
    subject = f"{selection} against {asked.baseline}"
    if basis is None:
        yield GateCheck(
            subject, "regression", False, "It cannot be measured. That criterion and grader have no verdicts."
        )
        return
    c = compare(store, str(asked.baseline), str(selection.run), basis, selection, as_is=asked.as_is)[0]
    if c.leading is None:
        yield GateCheck(
            f"{subject}, by {basis}",
            "regression",
            False,
            " ".join(
                ["It cannot be measured.", mask_secrets(c.finding), *(c.rerun.way_out() if c.rerun else ())]
            ),
        )
        return
    yield from _regressions(subject, c, c.leading, asked, cautious)
    yield from _unread(f"{subject}, by {basis}", basis, asked)
    if c.leading.in_scores:
        yield from _hidden_failures(store, f"{subject}, by {basis}", c, selection)
    if (beside := c.beside) is None:
        return
    if basis.is_estimate and not asked.basis:
        # A few labels show only a large fall, so drawing an audit must not weaken the gate.
        plain = compare(store, c.a.run, c.b.run, beside.basis, selection, as_is=asked.as_is)[0]
        yield from _regressions(subject, plain, beside, asked, cautious)
    elif beside.basis.kind == "corrected":
        yield _held(f"{subject}, by {basis}", "corrected regression", beside, asked, cautious)
    elif beside.in_scores and direction(c.difference) <= 0 and _go_by_full_marks(store, c, selection):
        yield _held(f"{subject}, by {basis}", "regression in mean score", beside, asked, cautious=False)


def _hidden_failures(store: Store, subject: str, c: Comparison, selection: Selection) -> Iterator[GateCheck]:
    """A harness may fail an attempt that scores well, and then the mean alone must not pass the gate."""
    before, now = (summaries.failed_by_harness(store, replace(selection, run=one.run)) for one in (c.a, c.b))
    if now[0] / now[1] > before[0] / before[1]:
        failed = "The harness failed {:,} of {:,} attempts, and {:,} of the baseline’s {:,}.".format(
            *now, *before
        )
        yield GateCheck(subject, "regression", False, f"It cannot be measured without a threshold. {failed}")


def _go_by_full_marks(store: Store, c: Comparison, selection: Selection) -> bool:
    """Then nobody has said that partial scores do not matter."""
    marks = summaries.pass_marks(store, both(store, c.a.run, c.b.run, selection))
    return marks == {c.a.run: None, c.b.run: None}


def _regressions(
    subject: str, c: Comparison, found: Difference, asked: Asked, cautious: bool
) -> Iterator[GateCheck]:
    subject, unchecked = f"{subject}, by {found.basis}", "" if c.corrected_difference else c.grader_note
    notes = [could_have_shown(c.sensitivity, c.counted_tasks), *c.basis_notes, unchecked]
    check = _held(
        subject, "regression in mean score" if found.in_scores else "regression", found, asked, cautious
    )
    yield replace(check, detail=" ".join(filter(None, [check.detail, *notes])))
    if found.basis.is_estimate and c.beside and not asked.basis:
        return
    fallen = [one for one in c.slices if one.notable and one.difference.value < 0]
    for one in fallen:
        passed, rule = _allows(one.difference, _floor(asked), f"{_floor(asked) * 100:zg}", cautious=False)
        detail = f"{points(one.difference)} on {plural(one.difference.n, 'task')}; {rule}."
        went = f"It went from {percent(one.a)} to {percent(one.b)}."
        where = mask_secrets(", ".join(one.conditions) or one.title())
        yield GateCheck(subject, f"regression where {where}", passed, f"{detail} {went}", one.difference)
    if not (fallen or found.in_scores):
        detail = f"No slice fell detectably more than the rest, of {len(c.slices):,} looked at."
        yield GateCheck(subject, "regression in a slice", True, detail)
    # A run that crashed on its hardest tasks would otherwise look no worse.
    lost, wanted, whose = c.a.scored_tasks - c.counted_tasks, c.a.scored_tasks, "baseline’s"
    if (rerun := c.rerun) and rerun.exported_tasks and rerun.run == c.b.run:
        lost, wanted, whose = rerun.missing, rerun.exported_tasks, "exported"
        if controls := rerun.controls:
            yield GateCheck(subject, "regression in the controls", not controls.fell, controls.text(c.b.run))
    yield _missing(
        subject, "missing tasks", lost, wanted, f"of the {whose} tasks have no result here", asked.missing
    )
    for side, limit in ((c.b, asked.missing), (c.a, max(asked.missing, MAX_MISSING_IN_BASELINE))):
        words = f"of {side.run}’s attempts have no result"
        check = _missing(subject, "no result", side.unscored, side.transcripts, words, limit)
        if side.unscored and (side is c.b or not check.passed):
            yield check


def _floor(asked: Asked) -> float:
    return -(asked.max_drop or 0.0)


def _held(subject: str, name: str, found: Difference, asked: Asked, cautious: bool) -> GateCheck:
    """`max_drop` is a share: of all attempts for a rate, and of the baseline's mean for scores."""
    floor = _floor(asked) * (abs(found.a.value) if found.in_scores else 1)
    shown = score_text(floor) if found.in_scores else f"{floor * 100:zg}"
    passed, rule = _allows(found.figure, floor, shown, cautious=cautious)
    return GateCheck(subject, name, passed, f"{found.size()}; {rule}.", found.figure)


def _allows(figure: Figure, floor: float, shown: str, *, cautious: bool) -> tuple[bool, str]:
    end, value = ("lower", figure.low) if cautious else ("upper", figure.high)
    return value >= floor, f"the {end} end must be at least {shown}"


def _missing(subject: str, name: str, count: int, total: int, words: str, limit: float) -> GateCheck:
    detail = f"{count / total:.1%} ({count:,} of {total:,}) {words}; at most {limit:.1%} is allowed."
    return GateCheck(subject, name, count / total <= limit, detail)

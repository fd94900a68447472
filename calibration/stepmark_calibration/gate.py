"""Thresholds for a CI job. What cannot be measured fails, and self-review never counts."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Literal

import pandas as pd
from msgspec import Struct
from msgspec.structs import asdict, replace

from stepmark_calibration.labels.reference import LabelledItems
from stepmark_calibration.measure import pass_rates
from stepmark_calibration.measure.agreement import PASS_FAIL
from stepmark_calibration.measure.calibration import classes_of, without_rates
from stepmark_core.errors import UsageError
from stepmark_core.figure_tables import Table
from stepmark_core.masking import mask_secrets
from stepmark_core.model.basis import Kind
from stepmark_core.model.criterion import SUCCESS_CRITERION
from stepmark_core.model.selection import Selection
from stepmark_core.stats.intervals import Figure, clustered_rate
from stepmark_core.store import Store
from stepmark_core.store.queries import bases, questions, summaries, transcripts, verdict_counts
from stepmark_core.store.queries.verdict_counts import Failure, Grading

FAILURES_SHOWN = 20
MAX_UNSCORED = 0.05
MAX_UNKNOWN = 0.25
PASS_RATE, CORRECTED_RATE, KAPPA, CAUGHT = "pass rate", "corrected pass rate", "kappa", "failures caught"

Sampled = Callable[[str, str], Figure | str | None]
"""From a criterion and a grader to the rate that stands in for its raw one, or to why there is none."""


class Limits(Struct, frozen=True, kw_only=True):
    min_pass_rate: float | None = None
    min_corrected_rate: float | None = None
    min_recorded_rate: float | None = None
    max_tool_error_rate: float | None = None
    min_accuracy: float | None = None
    min_kappa: float | None = None
    min_failures_caught: float | None = None
    trusted: bool = False
    max_unscored: float | None = None
    """Items that were never graded count as unscored."""
    max_unknown: float | None = None
    cautious: bool = False
    """Judge rates on the worse end of their intervals, as agreement always is."""

    def concern_graders(self) -> bool:
        """Whether anything is asked beyond what the transcripts alone can show."""
        return replace(self, min_recorded_rate=None, max_tool_error_rate=None, cautious=False) != Limits()


class GateCheck(Struct, frozen=True):
    subject: str
    name: str
    passed: bool
    detail: str
    figure: Figure | None = None


class GateResult(Struct, frozen=True):
    passed: bool
    checks: list[GateCheck]
    failures: list[Failure]
    """Some of the graders' fails, those with a fix first."""
    failed_verdicts: int
    basis: Kind | None = None
    """What the pass rate was judged by. None if no pass rate was."""

    def table(self) -> Table:
        rows = [["pass" if c.passed else "FAIL", c.subject, c.name, c.detail] for c in self.checks]
        return Table(["Result", "Subject", "Check", "Detail"], rows, words=4)


def gate(
    store: Store,
    limits: Limits,
    selection: Selection,
    *,
    criteria: Sequence[str] = (),
    grader: str | None = None,
    others: Sequence[GateCheck] = (),
    decided: Collection[str] = (),
    sampled: Sampled,
) -> GateResult:
    """Rates are those of the selection. Agreement is measured on every run, since a new run has no labels yet.

    `others` are checks that were made elsewhere. They give the `decided` criteria a pass rate with no grader.
    """
    for name, limit in asdict(limits).items():
        require_share(name, limit)
    checks = [*others, *_transcript_checks(store, limits, selection)]
    if checks and not (criteria or grader or limits.concern_graders()):
        return GateResult(all(one.passed for one in checks), checks, [], 0)
    # A finding need not be a fault, and a question is seldom put to every transcript.
    unasked = questions.asked(store).keys() - set(criteria)
    gradings = [row for row in verdict_counts.gradings(store) if row.criterion not in unasked]
    failures: list[Failure] = []
    needs_graders = grader or replace(limits, min_pass_rate=None).concern_graders()
    failed, graded = 0, set(() if needs_graders else decided)
    for row in gradings:
        criterion = row.criterion
        if row.self_review or grader not in (None, row.grader) or (criteria and criterion not in criteria):
            continue
        known = LabelledItems(store, criterion, selection)
        if (counts := pass_rates.tally(known, row.grader)).empty:
            continue
        graded.add(criterion)
        classes = classes_of(known, [one for one in gradings if one.criterion == criterion])
        checks += _rate_checks(known, row, counts, limits, classes, sampled)
        checks += _agreement_checks(
            LabelledItems(store, criterion, replace(selection, run=None)), row, limits, classes
        )
        failed += int(counts["n"][counts["side"] == 0].sum())
        failures += verdict_counts.failures(store, criterion, row.grader, selection, limit=FAILURES_SHOWN)
    nothing = f"Nothing is graded by {grader or 'an independent grader'}. Self-review never counts."
    checks += [
        GateCheck(name, "graded", False, bases.reworded(store, selection, name) or nothing)
        for name in criteria
        if name not in graded
    ]
    if graded:
        checks += _unapplied(limits, checks)
    elif not criteria:
        why = bases.reworded(store, selection, SUCCESS_CRITERION) or nothing
        checks.append(GateCheck("any criterion", "graded", False, why))
    return GateResult(all(one.passed for one in checks), checks, _masked(store, failures), failed)


def require_share(name: str, limit: float | None) -> None:
    if limit is not None and not 0 <= limit <= 1:
        raise UsageError(f"--{name.replace('_', '-')} is {limit:g}. Give a share from 0 to 1, such as 0.9.")


def _transcript_checks(store: Store, limits: Limits, selection: Selection) -> Iterator[GateCheck]:
    subject = str(selection)
    if limits.max_tool_error_rate is not None:
        figure = (
            clustered_rate(summaries.tool_errors(store, selection))
            or "There are no tool calls, or their results are not recorded."
        )
        yield check(subject, "tool error rate", figure, "max", limits.max_tool_error_rate, limits.cautious)


def _rate_checks(
    known: LabelledItems,
    grading: Grading,
    counts: pd.DataFrame,
    limits: Limits,
    classes: list[str],
    sampled: Sampled,
) -> Iterator[GateCheck]:
    subject = subject_of(grading.criterion, grading.grader)
    graded, unknown, unscored = pass_rates.verdict_totals(counts)
    total = max(graded, summaries.gradable(known.store, known.selection, grading.level))
    never = total - graded
    for name, count, given, default, more in (
        ("unscored", unscored + never, limits.max_unscored, MAX_UNSCORED, f", {never:,} never graded"),
        ("unknown", unknown, limits.max_unknown, MAX_UNKNOWN, ""),
    ):
        limit = default if given is None else given
        detail = f"{count / total:.1%} ({count:,} of {total:,}{more}); at most {limit:.1%} is allowed."
        yield GateCheck(subject, name, count / total <= limit, detail)
    if classes == PASS_FAIL and limits.min_pass_rate is not None:
        fair = sampled(grading.criterion, grading.grader) if grading.level == "outcome" else None
        figure = fair or pass_rates.raw_rate(counts) or "The grader answered nothing."
        made = check(subject, PASS_RATE, figure, "min", limits.min_pass_rate, limits.cautious)
        yield replace(made, detail=f"{made.detail} It counts steps.") if grading.level == "step" else made
    if classes == PASS_FAIL and limits.min_corrected_rate is not None:
        estimate = pass_rates.corrected(counts, steps=grading.level == "step")
        figure = estimate if isinstance(estimate, str) else estimate.rate
        made = check(subject, CORRECTED_RATE, figure, "min", limits.min_corrected_rate, limits.cautious)
        yield _credited(made, int((known.reference["kind"] == "model-labelled").sum()))


def _agreement_checks(
    known: LabelledItems, grading: Grading, limits: Limits, classes: list[str]
) -> Iterator[GateCheck]:
    wanted = [("accuracy", "accuracy", limits.min_accuracy), (KAPPA, "kappa", limits.min_kappa)]
    if classes == PASS_FAIL:
        wanted.append((CAUGHT, "fail_recall", limits.min_failures_caught))
    if not limits.trusted and all(limit is None for _, _, limit in wanted):
        return
    subject, result = subject_of(grading.criterion, grading.grader), without_rates(known, grading, classes)
    for name, field, limit in wanted:
        if limit is not None:
            figures = [getattr(measured, field) for measured in result.bounds()]
            figure = min(figures, key=lambda one: one.low) if all(figures) else result.trust.sentence
            yield _credited(check(subject, name, figure, "min", limit, True), result.model_labelled)
    if limits.trusted:
        detail = f"{result.trust.sentence} {result.trust.next_step}"
        yield GateCheck(subject, "trusted", result.trust.status == "trusted", detail)


def _unapplied(limits: Limits, checks: Sequence[GateCheck]) -> list[GateCheck]:
    """A limit that no criterion could be held to must not pass in silence."""
    asked = {
        PASS_RATE: limits.min_pass_rate,
        CORRECTED_RATE: limits.min_corrected_rate,
        CAUGHT: limits.min_failures_caught,
    }
    return [
        GateCheck("any criterion", name, False, "No chosen criterion is answered with pass or fail.")
        for name, limit in asked.items()
        if limit is not None and all(one.name != name for one in checks)
    ]


def check(
    subject: str, name: str, figure: Figure | str, bound: Literal["min", "max"], limit: float, cautious: bool
) -> GateCheck:
    if isinstance(figure, str):
        return GateCheck(subject, name, False, f"It cannot be measured. {figure}")
    form = "{:.3f}" if name == KAPPA else "{:.1%}"
    value, low, high, wanted = map(form.format, (figure.value, figure.low, figure.high, limit))
    if bound == "min":
        passed = (figure.low if cautious else figure.value) >= limit
        rule = f"{'the lower end' if cautious else 'it'} must be at least {wanted}"
    else:
        passed = (figure.high if cautious else figure.value) <= limit
        rule = f"{'the upper end' if cautious else 'it'} must be at most {wanted}"
    return GateCheck(subject, name, passed, f"{value} ({low} to {high}, n = {figure.n:,}); {rule}.", figure)


def _credited(made: GateCheck, model_labelled: int) -> GateCheck:
    credit = f" Of the labels, {model_labelled:,} are model-labelled." if model_labelled else ""
    return replace(made, detail=made.detail + credit)


def subject_of(criterion: str, grader: str) -> str:
    return f"{criterion} by {grader}"


def _masked(store: Store, failures: Sequence[Failure]) -> list[Failure]:
    """They end up in a CI system's logs, and a grader may have repeated a secret without its name."""
    secrets = transcripts.secrets(store, (one.transcript_id for one in failures))
    return [
        replace(
            one,
            explanation=mask_secrets(one.explanation, known),
            fix=one.fix and mask_secrets(one.fix, known),
        )
        for one in failures
        for known in [secrets[one.transcript_id]]
    ]

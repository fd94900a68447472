"""One grader against reviewers' labels on one criterion."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, get_args

import pandas as pd
from msgspec.structs import asdict

from stepmark_calibration.labels.reference import (
    Against,
    LabelledItems,
    answered,
    in_dev,
    references,
)
from stepmark_calibration.labels.transcript_names import unattached_warning
from stepmark_calibration.measure import agreement, pass_rates, trust
from stepmark_calibration.measure.agreement import PASS_FAIL, WINNERS, Agreement
from stepmark_calibration.measure.confidence import reliability
from stepmark_calibration.measure.disagreements import beside_labels, mistaken
from stepmark_calibration.measure.grader_differences import version_change
from stepmark_calibration.measure.result import Calibration, Calibrations
from stepmark_core.errors import UsageError
from stepmark_core.model.criterion import MAX_SCALE_POINTS
from stepmark_core.model.selection import EVERYTHING, Selection
from stepmark_core.stats.intervals import clustered_rate
from stepmark_core.store import Store, remembered
from stepmark_core.store.queries import labels, summaries, verdict_counts
from stepmark_core.store.queries.verdict_counts import Grading
from stepmark_core.text import plural


@remembered
def calibrate(
    store: Store,
    selection: Selection = EVERYTHING,
    *,
    criterion: str | None = None,
    grader: str | None = None,
    precision: float | None = None,
    against: Against | None = None,
) -> Calibrations:
    """A criterion that cannot be measured is left out with a warning, unless it is the one asked for."""
    selection.refuse_results("a calibration")
    if precision is not None and not 0 < precision < 1:
        raise UsageError("The precision is a share between 0 and 1: 0.05 asks for ±5 points.")
    if against not in (None, *get_args(Against)):
        raise UsageError(f"A grader cannot be calibrated against {against!r}. Choose labels or score.")
    gradings = verdict_counts.gradings(store, criterion=criterion)
    if criterion is not None and not gradings and criterion not in labels.labelled_criteria(store):
        raise UsageError(
            f"Nothing is graded or labelled on {criterion!r}. Leave it out to see every criterion."
        )
    if grader is not None and grader not in (names := sorted({row.grader for row in gradings})):
        raise UsageError(
            f"There are no verdicts by {grader!r}. The graders are: {', '.join(names) or 'none'}."
        )
    results, warnings = [], []
    by_criterion = {name: list(rows) for name, rows in groupby(gradings, lambda row: row.criterion)}
    for known in references(store, list(by_criterion), selection, against):
        own = by_criterion[known.criterion]
        try:
            classes = classes_of(known, own)
        except UsageError as error:
            if criterion is not None:
                raise
            warnings.append(f"Left out: {error}")
            continue
        results += [
            pass_rates.with_rates(without_rates(known, row, classes, precision), known)
            for row in own
            if grader in (None, row.grader)
        ]
    warnings += filter(None, [unattached_warning(store)])
    return Calibrations(
        [one for one in results if one.graded], warnings, summaries.sample_runs(store, selection)
    )


def can_be_scored(gradings: Sequence[Grading]) -> bool:
    return all(row.level == "outcome" and {*row.answers} <= {*PASS_FAIL} for row in gradings)


def classes_of(known: LabelledItems, gradings: Sequence[Grading]) -> list[str]:
    """The answers that a criterion takes, in order."""
    if known.against == "score" and not can_be_scored(gradings):
        raise UsageError(
            f"{known.criterion} does not pass or fail whole transcripts, as a recorded score does."
        )
    if any(row.level == "pair" for row in gradings):
        return WINNERS
    seen = {answer for row in gradings for answer in row.answers} | set(known.reference["label"])
    seen |= set(known.wording.answers if known.wording else ()) - {"unknown"}
    if seen <= set(PASS_FAIL):
        return PASS_FAIL
    if seen & {*PASS_FAIL, *WINNERS}:
        raise UsageError(
            f"{known.criterion} holds answers of different kinds: {', '.join(sorted(seen))}. "
            "Give each kind its own criterion id."
        )
    points = {float(answer) for answer in seen}
    # A point that nobody chose still keeps its neighbours apart.
    if all(point.is_integer() for point in points) and max(points) - min(points) < MAX_SCALE_POINTS:
        return [str(point) for point in range(int(min(points)), int(max(points)) + 1)]
    return sorted(seen, key=float)


def without_rates(
    known: LabelledItems, grading: Grading, classes: list[str], precision: float | None = None
) -> Calibration:
    """All but the pass rates, which take a pass over every verdict after each label."""
    grader, targets = grading.grader, known.targets
    is_scored = known.against == "score"
    compared = known.compared(grader)
    counts = known.together.counts(verdict_counts.totals, grader)[known.criterion]
    measured = agreement.measure(compared, classes)
    items = (
        compared[compared["verdict"].notna()] if classes == WINNERS else answered(compared)
    ).drop_duplicates("item")
    untargeted = (
        agreement.measure(compared[~compared["targeted"]], classes) if items["targeted"].any() else None
    )
    graded, unknown, unscored = pass_rates.verdict_totals(counts)
    held_back = _held_back(known, compared, classes)
    if grading.self_review:
        verdict = trust.baseline()
    elif held_back and not held_back.n:
        verdict = trust.tuning_half_only()
    else:
        why_none = _why_none(known, compared, graded=graded, unknown=unknown, unscored=unscored)
        basis = (" on the held-back labels" if held_back else "") + _basis(items)
        verdict = trust.judge(held_back or untargeted or measured, targets, basis=basis, why_none=why_none)
        if (
            verdict.status == "trusted"
            and (untargeted or measured).n != items["audited"].sum()
            and trust.judge(measured, targets, basis="", why_none="").status != "trusted"
        ):
            verdict = trust.leftovers()
        # It may answer only the easy items, and agreement on those says nothing of the rest.
        decided = (graded - unknown - unscored) / max(graded, 1)
        if verdict.status == "trusted" and decided < targets.decided:
            verdict = trust.undecided(decided, targets)
        if is_scored:
            verdict = trust.by_scores(verdict)
    unanswered = compared[~compared["item"].isin(items["item"])].drop_duplicates("item")
    waiting = known.labels[known.labels["audited"] & ~known.labels["item"].isin(known.reference["item"])]
    unsettled = waiting["item"][~waiting["deferred"]].nunique()
    version = known.wording.version if known.wording else None
    repeats = grading.repeats > 1
    return Calibration(
        **asdict(measured),
        **{
            name: getattr(grading, name)
            for name in ("criterion", "grader", "level", "modes", "models", "self_review")
        },
        **_particulars(known, grading, classes),
        precision=precision or targets.precision,
        against=known.against,
        is_question=(is_question := bool(known.wording and known.wording.ask)),
        graded=graded,
        unknown=unknown,
        unscored=unscored,
        ungraded=int(counts["n"].sum()) - graded,
        trust=trust.of_question(verdict) if is_question else verdict,
        targets=targets,
        cost_usd=float(counts["cost_usd"].sum()) if counts["cost_usd"].notna().any() else None,
        model_labelled=int((items["kind"] == "model-labelled").sum()),
        blind=int(items["blind"].sum()),
        audited=int(items["audited"].sum()),
        targeted=int(items["targeted"].sum()),
        weighted=int((items["weight"] != 1).sum()),
        older_wording=int((items["criterion_version"].dropna() != version).sum()) if version else 0,
        untargeted=untargeted,
        unanswered=len(unanswered),
        unanswered_fails=int((unanswered["label"] == "fail").sum()),
        conflicts=known.labels["item"][known.labels["disputed"]].nunique(),
        audit_deferred=waiting["item"].nunique() - unsettled,
        audit_unsettled=unsettled,
        reviewer_alpha=agreement.among_reviewers(known.labels, classes),
        self_agreement=(
            clustered_rate(verdict_counts.repeats(known.store, known.criterion, grader, known.selection))
            if repeats
            else None
        ),
        # Cascades and queues take their threshold from labels alone.
        reliability=None
        if is_scored
        else reliability(compared, targets.accept_agreement, self_review=grading.self_review),
        version_change=version_change(known, grader),
        disagreements=beside_labels(mistaken(compared)),
        held_back=held_back,
    )


def _particulars(known: LabelledItems, grading: Grading, classes: list[str]) -> dict[str, Any]:
    """The figures that only some levels and kinds of answer have."""
    if classes == WINNERS:
        orders = verdict_counts.orders(known.store, known.criterion, grading.grader, known.selection)
        return {
            "order_agreement": clustered_rate(orders[["same", "both"]]),
            "first_shown_win_rate": clustered_rate(orders[["first", "wins"]]),
        }
    if classes == PASS_FAIL and grading.level == "step":
        own = known.verdicts[(known.verdicts["grader"] == grading.grader) & known.verdicts["current"]]
        return {"first_bad_step": agreement.first_bad_step(known.reference, own)}
    return {}


def _held_back(known: LabelledItems, compared: pd.DataFrame, classes: list[str]) -> Agreement | None:
    """A tuned wording is never judged on the labels that it was tuned on."""
    is_tuned = known.wording is not None and known.saved_versions[known.wording.version]
    if not is_tuned or compared["made_elsewhere"].all():
        return None
    return agreement.measure(compared[~in_dev(compared) & ~compared["targeted"]], classes)


def _basis(items: pd.DataFrame) -> str:
    if (items["kind"] == "score").any():
        return " (against recorded scores)"
    by_model = items["kind"][~items["targeted"]] == "model-labelled"
    if not by_model.any():
        return ""
    return f" ({'' if by_model.all() else 'partly '}model-labelled)"


def _why_none(
    known: LabelledItems, compared: pd.DataFrame, *, graded: int, unknown: int, unscored: int
) -> str:
    if unknown + unscored == graded:
        return f"the grader answered nothing, with {unknown:,} unknown and {unscored:,} unscored"
    if known.against == "score":
        return "no transcript has both a verdict and a recorded pass or fail"
    if not answered(compared).empty:
        return "every label came from a queue that picks likely mistakes, so the sample is biased"
    if not compared.empty:
        return f"the verdict is unknown or unscored on every labelled item ({compared['item'].nunique():,})"
    if not known.reference.empty:
        return f"this grader has no verdict on the {plural(len(known.reference), 'labelled item')}"
    if not known.labels.empty:
        return "every label is unknown, deferred or tied between reviewers"
    return "no item has a label yet"

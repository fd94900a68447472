"""The one sentence on top: trusted, not trusted, or too few labels to say."""

import math
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from stepmark_calibration.measure.agreement import PASS_FAIL, WINNERS, Agreement
from stepmark_core.model.criterion import Targets
from stepmark_core.stats.intervals import Figure, wilson
from stepmark_core.text import percent, plural

Status = Literal["trusted", "not_trusted", "too_few_labels", "baseline"]

FEWEST_TASKS = 10
FEWEST_TO_REJECT = 5
"""Wilson's upper end is too low on fewer items: one missed failure would condemn a grader."""
MOST_LABELS_SUGGESTED = 2000
TITLES: dict[Status, str] = {
    "trusted": "Trusted",
    "not_trusted": "Not trusted",
    "too_few_labels": "Too few labels to say",
    "baseline": "Baseline only",
}
_DOES = {
    "fail_recall": "catches {} of failures",
    "pass_recall": "keeps {} of passes",
    "accuracy": "agrees on {} of pairs",
    "kappa": "has a kappa of {}",
}
_UNMEASURED = {
    "fail_recall": "no label is a fail",
    "pass_recall": "no label is a pass",
    "kappa": "only one answer was ever given",
}


class Trust(Struct, frozen=True):
    status: Status
    sentence: str
    next_step: str
    noisy: bool = False
    """Whether so many of its fail verdicts are false alarms that they cannot be relied on."""


def judge(measured: Agreement, targets: Targets, *, basis: str, why_none: str) -> Trust:
    """Trusted when every lower end meets its target, and not trusted when an upper end misses one.

    `basis` ends the sentence when the labels are not people's, and `why_none` says why there may be none.
    """
    if not measured.n:
        return _trust("too_few_labels", why_none, "Label a random sample (an audit), or import labels.")
    noisy = measured.false_alarms is not None and measured.false_alarms.low > targets.false_alarms
    names = judged_on(measured.classes)
    figures: dict[str, Figure] = {name: figure for name in names if (figure := getattr(measured, name))}
    goals = {name: getattr(targets, name) for name in names}

    def conclude(status: Status, reason: str, advice: str) -> Trust:
        return _trust(status, reason + basis, advice, noisy)

    for name, figure in figures.items():
        if figure.high < goals[name] and figure.n >= FEWEST_TO_REJECT and measured.tasks > 1:
            reason = f"it {_does(name, figure.value)}, and the target is {_number(name, goals[name])}"
            advice = "Read the disagreements, then sharpen the criterion or try a stronger grader."
            if measured.classes == PASS_FAIL:
                advice = "Read the dev half’s disagreements, or improve the grader from the labels."
            return conclude("not_trusted", reason, advice)
    if missing := [name for name in names if name not in figures]:
        advice = "Label more audit items, until the labels include every kind of answer."
        return conclude("too_few_labels", _UNMEASURED[missing[0]], advice)
    if open_ := {name: figure for name, figure in figures.items() if figure.low < goals[name]}:
        name = min(open_, key=lambda name: open_[name].low - goals[name])
        # A lower end that misses its target must not be rounded up to it.
        low = _number(name, min(open_[name].low, max(goals[name] - 0.01, 0)))
        reason = f"it {_does(name, open_[name].value)} so far, but that could be as low as {low}"
        more = [_more_labels(measured.n, figure, goals[name]) for name, figure in open_.items()]
        if any(figure.value < goals[name] for name, figure in open_.items()):
            advice = "Read the disagreements before you label more."
        elif name == "kappa":
            advice = "Label more audit items."
        elif all(more):
            advice = (
                f"If agreement holds, about {max(filter(None, more)):,} more audit labels would settle it."
            )
        else:
            advice = f"It would take over {MOST_LABELS_SUGGESTED:,} more audit labels to settle it."
        return conclude("too_few_labels", reason, f"The target is {_number(name, goals[name])}. {advice}")
    if measured.tasks < FEWEST_TASKS:
        reason = f"the labels come from only {plural(measured.tasks, 'task')}"
        return conclude("too_few_labels", reason, f"Label transcripts of {FEWEST_TASKS} tasks or more.")
    reason = "it " + " and ".join(_does(name, figure.value) for name, figure in figures.items())
    return conclude("trusted", reason, "Audit it again when the agent, the tasks or the wording change.")


def undecided(share: float, targets: Targets) -> Trust:
    reason = f"it decided only {percent(share)} of its items, and the target is {percent(targets.decided)}"
    return _trust(
        "not_trusted", reason, "Read its unknown and unscored verdicts, to see what evidence it lacked."
    )


def by_scores(judged: Trust) -> Trust:
    """No label adds to a comparison with recorded scores, so the advice is another."""
    if judged.status == "not_trusted":
        return replace(judged, next_step="It may be the scores that are wrong. Label a sample to find out.")
    if judged.status != "too_few_labels":
        return judged
    sentence = judged.sentence.replace("labels", "scores").replace("no label", "no score")
    return replace(
        judged, sentence=sentence, next_step="Grade more transcripts that have a score, or label some."
    )


def of_question(judged: Trust) -> Trust:
    sentence = judged.sentence.replace("of failures", "of findings").replace("of passes", "of the rest clear")
    return replace(
        judged, sentence=sentence.replace("is a fail", "finds it").replace("is a pass", "says “not found”")
    )


def leftovers() -> Trust:
    reason = "it meets its targets only if the labels from mistake-finding queues are left out"
    return _trust("too_few_labels", reason, "Label a random sample (an audit) to get a fair measure.")


def tuning_half_only() -> Trust:
    reason = "this wording was tuned on the dev half of the labels, and the figures rest on that half alone"
    return _trust("too_few_labels", reason, "Grade the held-back half with it, or label more tasks.")


def baseline() -> Trust:
    reason = "self-review is not independent, so no headline figure, corrected rate or gate uses it"
    return _trust("baseline", reason, "Compare it with an independent grader on the same items.")


def judged_on(classes: list[str]) -> list[str]:
    if classes == PASS_FAIL:
        return ["fail_recall", "pass_recall"]
    return ["accuracy"] if classes == WINNERS else ["kappa"]


def _trust(status: Status, reason: str, advice: str, noisy: bool = False) -> Trust:
    return Trust(status, f"{TITLES[status]}: {reason}.", advice, noisy)


def _number(name: str, value: float) -> str:
    return f"{value:z.2f}" if name == "kappa" else percent(value)


def _does(name: str, value: float) -> str:
    return _DOES[name].format(_number(name, value))


def _more_labels(labels: int, figure: Figure, target: float) -> int | None:
    """How many more would lift the lower end to the target, at the present rate and mix of classes."""
    if figure.value <= target:
        return None
    # The interval's lower end implies an effective n, which allows for trials of one task.
    effective = next(
        (n for n in range(figure.n, 0, -1) if wilson(figure.value, n)[0] <= figure.low + 1e-9), 1
    )
    for more in range(5, MOST_LABELS_SUGGESTED, 5):
        if wilson(figure.value, math.floor(effective * (1 + more / labels)))[0] >= target:
            return more
    return None

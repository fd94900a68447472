"""What the check of a grader found, in words that need no manual."""

from stepmark_calibration.measure.proof import Proof
from stepmark_calibration.measure.result import Calibration
from stepmark_calibration.measure.trust import TITLES
from stepmark_core.text import percent, plural
from stepmark_reports.calibration import presentation
from stepmark_reports.calibration.presentation import REFERENCES, Card

PARTIAL = (
    "Can it be trusted? Not settled yet: the labels so far are not a random sample of all these transcripts."
)
CRITIC = (
    "A critic is a small model that learns where this grader goes wrong, and corrects it. Training is free."
)

_SHOWN = ("corrected_pass_rate", "grader_pass_rate", "fail_recall", "pass_recall")
_ANSWERS = {"trusted": "Yes", "not_trusted": "No", "too_few_labels": "Not settled yet", "baseline": "No"}


def answer(c: Calibration) -> str:
    return f"Can it be trusted? {_ANSWERS[c.trust.status]}{c.trust.sentence.removeprefix(TITLES[c.trust.status])}"


def cards(c: Calibration) -> list[Card]:
    every = {card.name: card for card in presentation.agreement_cards(c) + presentation.rate_cards(c)}
    return [every[name] for name in _SHOWN if name in every and (every[name].figure or name in _SHOWN[2:])]


def paragraphs(c: Calibration) -> list[str]:
    said = [
        f"To be trusted, a grader must catch {percent(c.targets.fail_recall)} of failures and keep "
        f"{percent(c.targets.pass_recall)} of passes, even at the low end of each range."
    ]
    if c.against == "score":
        said.append(
            f"Nobody has labelled these transcripts, so this compares the grader with {plural(c.n, 'recorded score')}, "
            f"of which {percent(sum(c.confusion[0]) / c.n)} pass. Scores may not measure all that the criterion asks."
        )
    elif c.is_question and (rate := c.corrected_pass_rate):
        said.append(f"By {plural(rate.n, 'label')}, it is truly found in {rate.opposite().percent()}.")
    elif (rate := c.corrected_pass_rate) and (raw := c.grader_pass_rate):
        said.append(
            f"By {plural(rate.n, 'label')}, the true pass rate is about {percent(rate.value)}. "
            f"The grader alone says {percent(raw.value)}. {presentation.precision_sentence(c)}"
        )
    elif c.why_uncorrected:
        said.append(f"There is no corrected pass rate. {c.why_uncorrected}")
    return said


def advice(step: str, c: Calibration, labels: int) -> str:
    """Why this is the next step. `labels` is the size of the next round."""
    if step == "label" and (c.against == "score" or not c.n):
        rate = "rate" if c.is_question else "pass rate"
        doubt = (
            "Where they differ, it may be the scores that are wrong. Your own labels settle it. "
            if c.n
            else ""
        )
        return (
            f"{doubt}Label {plural(labels, 'transcript')}, drawn at random. "
            "You answer one question about each, with one key, and you will not see what the grader said. "
            f"You then learn {f'the true {rate}, and ' if c.level == 'outcome' else ''}whether the grader can be "
            "trusted. You can stop after ten, and a colleague can share the work."
        )
    reference = REFERENCES[c.against]
    return {
        "use": "Use this grader. Check it again when the agent, the tasks or the criterion’s wording change.",
        "label": "Label more, to narrow the ranges.",
        "grade": "Every graded transcript has been compared, and they are too few to settle it. Grade more.",
        "train": f"Train a critic: a small model that learns from the {reference} where this grader goes wrong, and "
        "corrects it. It is free, takes seconds, and leaves the grader’s own verdicts as they are.",
        "switch": f"Use the critic in this grader’s place. The same {reference} show whether it can be trusted.",
        "reword": f"Read where the grader and the {reference} disagree. Then reword the criterion on the Grade page, "
        "or grade with a stronger model.",
    }[step]


def gain(proof: Proof, name: str, baseline: str, against: str) -> str:
    """What a critic changed, measured on tasks that it did not learn from."""
    before, after = proof.before, proof.after
    if not (proof.gain and before and after and before.accuracy and after.accuracy):
        return f"There are too few {REFERENCES[against]} of both kinds to say whether {name} helps."
    said = (
        f"On tasks that it did not learn from, {name} agrees with the {REFERENCES[against]} "
        f"{percent(after.accuracy.value)} of the time, against {percent(before.accuracy.value)} for {baseline}."
    )
    if before.fail_recall and after.fail_recall:
        now, then = percent(after.fail_recall.value), percent(before.fail_recall.value)
        said += f" It catches {now} of failures, against {then}."
    ending = {"better": "That is a real gain, and not chance.", "worse": "It is worse, so do not use it."}
    return f"{said} {ending.get(proof.conclusion or '', 'That is no clear gain: the difference could be chance.')}"

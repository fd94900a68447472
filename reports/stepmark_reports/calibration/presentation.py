"""Figures as words and tables. The dashboard, the terminal and every report format show these same ones."""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from stepmark_calibration.measure import trust
from stepmark_calibration.measure.agreement import PASS_FAIL, WINNERS, Agreement
from stepmark_calibration.measure.confidence import Reliability
from stepmark_calibration.measure.draft_wording import DraftAgreement
from stepmark_calibration.measure.grader_differences import SideBySide
from stepmark_calibration.measure.result import Calibration, RunFigures
from stepmark_core import text
from stepmark_core.figure_tables import MISSING, Table, decimal, percent
from stepmark_core.model.basis import as_question
from stepmark_core.model.criterion import FOUND, SUCCESS_CRITERION
from stepmark_core.stats.intervals import Figure
from stepmark_core.text import plural

HELD_BACK = "Held back, so do not read these if you will reword the criterion"
REFERENCES = {"labels": "labels", "score": "recorded scores"}
_OF_FINDINGS = {
    "corrected_pass_rate": (
        "Found, corrected",
        "How often reviewers would find it, estimated from n audit labels.",
    ),
    "grader_pass_rate": ("Found by the grader", "Of those that it read and could tell."),
    "fail_recall": ("Cases caught", "Where the labels find it, how often the grader does too."),
    "pass_recall": (
        "Others left alone",
        "Where the labels do not find it, how often the grader does not either.",
    ),
    "false_alarms": (
        "False alarms",
        "Of the grader’s findings that are labelled, the share that the labels do not find.",
    ),
}
_MODES = {
    "sweep": "Some steps were graded several to a request (a sweep), so the grader saw the steps after them.",
    "recorded": "Some verdicts are recorded answers that ship with the samples.",
}


class Card(Struct, frozen=True):
    name: str
    """The field of `Calibration` that it shows."""
    title: str
    figure: Figure | None
    meaning: str
    absent: str
    decimal: bool = False
    target: float | None = None

    def text(self) -> str:
        if self.figure is None:
            return self.absent
        return self.figure.decimal() if self.decimal else self.figure.percent()

    def target_text(self) -> str:
        if self.target is None:
            return ""
        return f"{self.target:.2f}" if self.decimal else f"{self.target:.0%}"


def agreement_cards(c: Calibration) -> list[Card]:
    judged = {name: getattr(c.targets, name) for name in trust.judged_on(c.classes) if not c.self_review}

    def card(name: str, title: str, meaning: str, absent: str = "Nothing to compare yet.") -> Card:
        return Card(
            name,
            title,
            getattr(c, name),
            meaning,
            absent,
            name in ("kappa", "reviewer_alpha"),
            judged.get(name),
        )

    kappa = "Agreement beyond chance: 0 is no better than chance, and 1 is perfect."
    cards = [
        card("accuracy", "Accuracy", f"How often the grader and the {REFERENCES[c.against]} agree."),
        card("kappa", "Kappa", kappa, "Needs two kinds of answer."),
    ]
    if c.classes == PASS_FAIL:
        share = f"Of the items that the {REFERENCES[c.against]} {{0}}, the share that the grader also {{0}}ed.".format
        alarms = (
            f"Of the compared items that the grader failed, the share that the {REFERENCES[c.against]} pass."
        )
        cards += [
            card("fail_recall", "Failures caught", share("fail"), "No label is a fail."),
            card("pass_recall", "Passes kept", share("pass"), "No label is a pass."),
            card("false_alarms", "False alarms", alarms, "The grader failed no labelled item."),
        ]
    if c.classes == WINNERS:
        same = "How often the grader gives the same answer when the two attempts swap places."
        first = "How often the winner is the attempt shown first. 50% means no position bias."
        cards += [
            card("order_agreement", "Order agreement", same, "Needs both orders."),
            card("first_shown_win_rate", "First shown wins", first, "The grader named no winner."),
        ]
    if c.classes == PASS_FAIL and c.level == "step":
        meaning = "How often the first step that the grader fails is the first step labelled bad."
        cards.append(card("first_bad_step", "First bad step", meaning, "No bad step is marked."))
    if c.against == "labels":
        meaning = "How well people agree with each other (Krippendorff’s alpha). Expect no more of a grader."
        cards.append(card("reviewer_alpha", "Among people", meaning, "Needs two people on the same items."))
    if c.self_agreement:
        cards.append(card("self_agreement", "With itself", "How often a repeat gave the same answer."))
    return _worded(c, cards)


def _worded(c: Calibration, cards: list[Card]) -> list[Card]:
    """A question's rates are of what was found."""

    def of_findings(card: Card) -> Card:
        title, meaning = _OF_FINDINGS.get(card.name, (card.title, card.meaning))
        figure = card.figure.opposite() if card.figure and card.name.endswith("pass_rate") else card.figure
        return replace(card, title=title, meaning=meaning, figure=figure)

    return list(map(of_findings, cards)) if c.is_question else cards


def rate_cards(c: Calibration) -> list[Card]:
    if c.classes != PASS_FAIL:
        return []
    raw = "The share of items that the grader passed, leaving out unknown and unscored ones."
    corrected = "The pass rate that reviewers would give, estimated from n audit labels."
    cards = [
        Card("grader_pass_rate", "Raw pass rate", c.grader_pass_rate, raw, "The grader answered nothing."),
        Card(
            "corrected_pass_rate",
            "Corrected pass rate",
            c.corrected_pass_rate,
            corrected,
            c.why_uncorrected or "",
        ),
    ]
    return _worded(c, cards)


def precision_sentence(c: Calibration) -> str | None:
    if c.corrected_pass_rate is None:
        return None
    margin = f"±{c.precision * 100:g} points"

    def percents(rate: Figure) -> list[str]:
        return (rate.opposite() if c.is_question else rate).percents()

    said = "For tasks like these, it lies between {1} and {2}.".format(*percents(c.corrected_pass_rate))
    if these := c.corrected_pass_rate_of_these:
        value, low, high = percents(these)
        within = f"lies between {low} and {high}" if these.low < these.high else f"is exactly {value}"
        said = f"For just these transcripts, the corrected rate {within}. {said}"
    if more := c.labels_needed:
        return f"{said} About {plural(more, 'more audit label')} would narrow both to {margin}."
    if more == 0:
        return f"{said} Both are within {margin}."
    if more := c.labels_needed_for_these:
        said += f" About {plural(more, 'more audit label')} would narrow the range for these transcripts to {margin}."
    return f"{said} Only grading more tasks would narrow the range for tasks like them to {margin}."


def counts_sentence(c: Calibration) -> str:
    counts = f"{plural(c.graded, 'verdict')}: {c.unknown:,} unknown and {c.unscored:,} unscored."
    if c.unknown or c.unscored:
        counts += f" The grader decided {text.percent(1 - (c.unknown + c.unscored) / c.graded)} of its items."
    if not c.n:
        return counts
    if c.against == "score":
        return f"{counts} {plural(c.n, 'transcript')} compared with the recorded score."
    return (
        f"{counts} {plural(c.n, 'item')} compared with a label: "
        f"{c.audited:,} from an audit, {c.blind:,} known to be blind."
    )


def caveats(c: Calibration) -> list[str]:
    """What a reader must know before leaning on the figures."""
    notes, fair, known = [], c.untargeted or c, "scored" if c.against == "score" else "labelled"
    if c.is_question:
        notes.append(as_question(c.criterion))
    if c.trust.noisy:
        which = "held-back" if c.held_back else known
        notes.append(
            f"Do not rely on this grader’s fail verdicts: {percent(c.judged().false_alarms)} of the {which} ones "
            f"are false alarms, which means that the {REFERENCES[c.against].removesuffix('s')} is a pass."
        )
    if c.held_back and c.held_back.n not in (0, c.n):
        notes.append(
            "The figures include the dev half of the labels, on which this wording was tuned, so they may flatter it. "
            f"The conclusion rests on the held-back half, where accuracy is {_with_n(c.held_back.accuracy)}."
        )
    if c.model_labelled:
        notes.append(
            f"Model-labelled: a model, not a person, wrote {c.model_labelled:,} of {plural(c.n, 'label')}."
        )
    if c.weighted:
        notes.append(
            "Some transcripts were likelier than others to be drawn, such as those with a grader’s rarer verdict. "
            "To allow for that, each label is weighted by its chance of being drawn. Counts are not weighted."
        )
    if c.targeted:
        without = f" Without them, accuracy is {_with_n(fair.accuracy)}." if fair.accuracy else ""
        notes.append(
            f"The agreement figures include {plural(c.targeted, 'label')} from queues that pick likely mistakes, "
            f"so they are biased. The conclusion, the threshold and the pass rates leave those labels out.{without}"
        )
    if c.n and c.unanswered:
        fails = f", {c.unanswered_fails:,} of them {known} fail" if c.classes == PASS_FAIL else ""
        notes.append(
            f"The figures leave out {plural(c.unanswered, f'{known} item')} that the grader did not answer{fails}."
        )
    if c.ungraded:
        notes.append(
            f"{plural(c.ungraded, 'transcript')} of these runs went ungraded. The raw pass rate and the agreement "
            "leave them out, and the corrected pass rate includes them."
        )
    if c.older_wording:
        notes.append(f"The figures include {plural(c.older_wording, 'label')} made before a rewording.")
    if c.conflicts:
        notes.append(
            f"Reviewers differ on {plural(c.conflicts, 'item')}. A tied item is left out until it is adjudicated."
        )
    if c.audit_deferred or c.audit_unsettled:
        notes.append(
            f"Some audit items have no usable label: {c.audit_deferred:,} deferred, {c.audit_unsettled:,} unknown "
            "or tied. The corrected rate assumes that they are like the rest of the audit."
        )
    return notes + [_MODES[mode] for mode in c.modes if mode in _MODES]


def synthetic_sentence(runs: Sequence[str]) -> str:
    return f"Synthetic sample data ({', '.join(runs)}): scripted agents, so the figures say nothing of any real model."


def conclusion(calibrations: Sequence[Calibration]) -> list[str]:
    independent = [c for c in calibrations if not c.self_review]
    if not independent:
        return [
            "No independent grader has graded these transcripts. Grade them first: the rubric checks is free."
        ]
    unlabelled = sum(not c.n for c in independent)
    if not (independent := [c for c in independent if c.n]):
        return ["No verdict has a label to compare it with yet. Draw an audit, and label it."]
    counts = {status: sum(c.trust.status == status for c in independent) for status in trust.TITLES}
    sentences = [
        f"Each grader is judged once for each criterion: {counts['trusted']} trusted, "
        f"{counts['not_trusted']} not trusted, {counts['too_few_labels']} with too few labels to say."
    ]
    if len(independent) == 1:
        sentences = [f"{c.criterion}, graded by {c.grader}. {c.trust.sentence}" for c in independent]
    if noisy := [f"{c.criterion} by {c.grader}" for c in independent if c.trust.noisy]:
        sentences.append(
            f"These raise too many false alarms to rely on their fail verdicts: {'; '.join(noisy)}."
        )
    if unlabelled:
        sentences.append(f"{unlabelled:,} more cannot be judged until there are labels to compare with.")
    if by_model := sum(c.model_labelled for c in independent):
        some = "All" if by_model == sum(c.n for c in independent) else "Some"
        sentences.append(f"{some} of the labels are model-labelled: a model wrote them, not a person.")
    return sentences


def by_importance(c: Calibration) -> tuple[object, ...]:
    """Task success comes first, then the graders that are not trusted, and last those with no labels."""
    return not c.n, c.self_review, c.criterion != SUCCESS_CRITERION, c.trust.status != "not_trusted", -c.n


def unlabelled_table(calibrations: Sequence[Calibration]) -> Table:
    rows = [
        [c.criterion, c.grader, c.trust.sentence, f"{c.graded:,}", percent(c.grader_pass_rate)]
        for c in calibrations
    ]
    return Table(["Criterion", "Grader", "Why", "Verdicts", "Raw pass rate"], rows, words=3)


def label_word(c: Calibration) -> str:
    if c.against == "score":
        return "Recorded score"
    return "Model-labelled" if c.n and c.model_labelled == c.n else "Label"


def summary_table(calibrations: Sequence[Calibration]) -> Table:
    """The figures that each conclusion rests on, which may be those of only some of the labels."""
    return Table(
        ["Criterion", "Grader", "Conclusion", "n", "Accuracy", "Failures caught", "False alarms"],
        [
            [c.criterion, c.grader, trust.TITLES[c.trust.status], f"{fair.n:,}"]
            + [percent(figure) for figure in (fair.accuracy, fair.fail_recall, fair.false_alarms)]
            for c in calibrations
            for fair in [c.judged()]
        ],
        words=3,
    )


def confusion_table(c: Calibration) -> Table:
    names = [FOUND.get(name, name) for name in c.classes] if c.is_question else c.classes
    rows = zip(names, c.confusion, strict=True)
    return Table(
        [label_word(c), *(f"Grader: {name}" for name in names)],
        [[name, *(f"{count:,}" for count in row)] for name, row in rows],
    )


def runs_table(c: Calibration) -> Table:
    columns = {
        "Raw pass rate": "grader_pass_rate",
        "Corrected": "corrected_pass_rate",
        "Grader passed, but score failed": "passes_score_fails",
        "Grader passed, but label failed": "passes_label_fails",
        "Shorter half passed": "short_pass_rate",
        "Longer half passed": "long_pass_rate",
    }
    known = {title: name for title, name in columns.items() if any(getattr(run, name) for run in c.runs)}
    return Table(
        ["Run", *known],
        [[run.run, *(_with_n(getattr(run, name)) for name in known.values())] for run in c.runs],
    )


def gaming_signs(runs: Sequence[RunFigures]) -> list[str]:
    """Only differences whose intervals do not overlap are named."""
    signs = []
    for run in runs:
        if _above(run.long_pass_rate, run.short_pass_rate):
            signs.append(f"In {run.run}, longer transcripts pass more often than shorter ones.")
        for name, by in (("passes_score_fails", "the recorded score"), ("passes_label_fails", "a label")):
            if lower := [other.run for other in runs if _above(getattr(run, name), getattr(other, name))]:
                signs.append(
                    f"In {run.run}, {by} contradicts the grader’s passes more often than in {lower[0]}."
                )
    return signs or ["No run shows a detectable sign that the agent is gaming the grader."]


def reliability_table(reliability: Reliability) -> Table:
    rows = [[f"{one.confidence:.0%}", _with_n(one.agreement)] for one in reliability.bins]
    return Table(["Mean stated confidence", "Agreement with labels"], rows, words=0)


def graders_table(compared: SideBySide) -> Table:
    rows = [
        {
            "Grader": entry.grader + (" (baseline, not independent)" if entry.self_review else ""),
            "n": f"{entry.agreement.n:,}",
            "Unanswered": f"{entry.unanswered:,}",
            "Accuracy": percent(entry.agreement.accuracy),
            "Kappa": decimal(entry.agreement.kappa),
            "Failures caught": percent(entry.agreement.fail_recall),
            "False alarms": percent(entry.agreement.false_alarms),
            "Cost per 1,000": MISSING
            if (cost := entry.cost_per_item_usd) is None
            else f"${cost * 1000:,.2f}",
        }
        for entry in compared.entries
    ]
    kept = [name for row in rows[:1] for name in row if any(other[name] != MISSING for other in rows)]
    return Table(kept, [[row[name] for name in kept] for row in rows])


def graders_sentences(compared: SideBySide) -> list[str]:
    sentences = []
    if compared.items:
        sentences.append(f"The graders are compared on the same {plural(compared.items, 'labelled item')}.")
    if compared.targeted:
        sentences.append(
            f"{compared.targeted:,} of them came from queues that pick likely mistakes, so the comparison is biased."
        )
    if compared.left_out:
        sentences.append(f"These graders answered too few to be compared: {', '.join(compared.left_out)}.")
    for waved in compared.waved_through:
        confirmed = f" Labels say that {waved.confirmed:,} of the {waved.labelled:,} checked did fail."
        sentences.append(
            f"Self-review passed {waved.share.percent()} of the {plural(waved.share.n, 'item')} that "
            f"{waved.grader} failed.{confirmed if waved.labelled else ''}"
        )
    return sentences


def agreements_table(measured: Mapping[str, Agreement]) -> Table:
    """A column for each, and a row for each figure that they have."""
    figures = {
        "Accuracy": "accuracy",
        "Kappa": "kappa",
        "Failures caught": "fail_recall",
        "Passes kept": "pass_recall",
    }
    rows = [
        [title, *((decimal if name == "kappa" else percent)(getattr(one, name)) for one in measured.values())]
        for title, name in figures.items()
        if any(getattr(one, name) for one in measured.values())
    ]
    return Table(["Figure", *measured], [*rows, ["Items", *(f"{one.n:,}" for one in measured.values())]])


def draft_table(draft: DraftAgreement) -> Table:
    return agreements_table(
        ({"Saved wording": draft.saved} if draft.saved else {}) | {"This wording": draft.tried}
    )


def draft_sentence(draft: DraftAgreement) -> str:
    left = f" It left {draft.unanswered:,} more unknown or unscored." if draft.unanswered else ""
    agreed = draft.tried.n - len(draft.disagreements)
    return f"{draft.criterion}, graded by {draft.grader}, agrees with {agreed:,} of {draft.tried.n:,} dev labels.{left}"


def _with_n(figure: Figure | None) -> str:
    return f"{figure.percent()}, n\u00a0=\u00a0{figure.n:,}" if figure else MISSING


def _above(one: Figure | None, other: Figure | None) -> bool:
    return one is not None and other is not None and one.low > other.high

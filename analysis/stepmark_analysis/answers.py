"""What a question found: how often, in which groups, and whether that goes with failing."""

from collections import defaultdict
from dataclasses import dataclass

import pandas as pd
from msgspec import Struct
from msgspec.structs import replace

from stepmark_analysis import rates
from stepmark_core.masking import mask_secrets
from stepmark_core.model.criterion import Criterion
from stepmark_core.model.finding import FEWEST_DRAWN, Finding
from stepmark_core.model.selection import Selection
from stepmark_core.stats.intervals import Figure, proportion
from stepmark_core.store import Store, remembered
from stepmark_core.store.queries import bases, diagnoses, labels, outcomes, questions, summaries, transcripts
from stepmark_core.text import plural

EXAMPLES = 3


class Group(Struct, frozen=True, kw_only=True):
    name: str
    description: str
    count: int
    rejected: int
    """Of its count. A group is the grader's, as the rate is, so a rejected finding stays in it."""
    is_new: bool
    examples: list[Finding]


class Part(Struct, frozen=True):
    """Some of the transcripts that have an answer."""

    found: int
    answered: int
    rate: Figure | None


@dataclass(kw_only=True)
class Tally:
    criterion: str
    question: str
    grader: str | None
    transcripts: int
    read: int
    """Those that are `unknown` are among them, and the `unscored` are not."""
    found: int
    unknown: int
    unscored: int
    drawn: int
    """How many of those that were read are a random sample. Every rate is from them."""
    rate: Figure | None
    corrected_rate: Figure | None
    """From the labels of a blind audit. Its n counts them."""


@dataclass(kw_only=True)
class Answers(Tally):
    among_failures: Part | None
    among_passes: Part | None
    passes_by: str
    groups: list[Group]
    ungrouped: int
    ungrouped_examples: list[Finding]
    unsorted: int
    """Findings that have yet to be set against the groups."""
    right: int
    rejected: int
    """Of the findings, by their labels."""
    caveats: list[str]


@remembered
def tally(store: Store, question: Criterion, grader: str | None, selection: Selection) -> Tally:
    rows = questions.read(store, question, grader, selection)
    sample = max(_sample(rows), _enough(rows.dropna(subset="weight"), rows), key=len)
    corrected = (
        rates.rate(store, selection, one).pass_rate
        for one in bases.offered(store, selection, question.id)
        if (one.kind, one.grader) == ("corrected", grader) and not selection.on_results
    )
    return Tally(
        criterion=question.id,
        question=question.question,
        grader=grader,
        transcripts=summaries.gradable(store, selection, "outcome"),
        read=int(rows["verdict"].notna().sum()),
        found=int(rows["verdict"].eq("fail").sum()),
        unknown=int(rows["verdict"].eq("unknown").sum()),
        unscored=int(rows["verdict"].isna().sum()),
        drawn=int(sample["verdict"].notna().sum()),
        rate=_part(sample).rate,
        corrected_rate=next((one.opposite() for one in corrected if one), None),
    )


@remembered
def answers(store: Store, question: Criterion, grader: str | None, selection: Selection) -> Answers:
    sample = _sample(questions.read(store, question, grader, selection))
    basis = bases.choose(store, selection)
    results = outcomes.of_each(store, selection, basis, list(sample["transcript_id"]))
    failed = sample["transcript_id"].map(results.get)
    failures, passes = (_part(sample[failed.eq(outcome)]) for outcome in (True, False))
    is_split = bool(failures.answered and passes.answered)
    found = questions.findings(store, question, grader, selection)
    grouped: dict[str, list[Finding]] = defaultdict(list)
    for one in found:
        if one.group:
            grouped[one.group].append(one)
    known, new = diagnoses.causes(store, question.id), diagnoses.new_causes(store, question.id)
    whole = tally(store, question, grader, selection)
    return Answers(
        **vars(whole),
        among_failures=failures if is_split else None,
        among_passes=passes if is_split else None,
        passes_by=str(basis),
        groups=[
            Group(
                name=name,
                description=known[name].description,
                count=len(own),
                rejected=sum(one.label == "pass" for one in own),
                is_new=name in new,
                examples=_examples(store, own),
            )
            for name, own in sorted(grouped.items(), key=lambda pair: (-len(pair[1]), pair[0]))
        ],
        ungrouped=sum(one.group is None for one in found),
        ungrouped_examples=_examples(store, [one for one in found if one.group is None]),
        unsorted=sum(not one.is_sorted for one in found),
        right=sum(one.label == "fail" for one in found),
        rejected=sum(one.label == "pass" for one in found),
        caveats=[*selection.caveats(), *_older_labels(store, question, whole)],
    )


def _older_labels(store: Store, question: Criterion, a: Tally) -> list[str]:
    given = labels.current(store, criterion=question.id) if a.corrected_rate else ()
    older = sum(bool(one.audit_id) and one.criterion_version not in (None, question.version) for one in given)
    return [f"The correction rests on {plural(older, 'label')} made before a rewording."] if older else []


def _examples(store: Store, found: list[Finding]) -> list[Finding]:
    return masked(store, [one for one in found if one.label != "pass"][:EXAMPLES])


def masked(store: Store, found: list[Finding]) -> list[Finding]:
    """A grader that was sent a secret may have repeated it."""
    known = transcripts.secrets(store, (one.transcript_id for one in found))
    return [
        replace(
            one,
            sentence=mask_secrets(one.sentence, known[one.transcript_id]),
            quotes=tuple(replace(q, text=mask_secrets(q.text, known[one.transcript_id])) for q in one.quotes),
        )
        for one in found
    ]


def _sample(rows: pd.DataFrame) -> pd.DataFrame:
    return _enough(rows[rows["is_drawn"]].assign(weight=1), rows)


def _enough(drawn: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    return drawn if len(drawn) >= min(len(rows), FEWEST_DRAWN) else drawn[:0]


def _part(rows: pd.DataFrame) -> Part:
    answered = rows[rows["verdict"].isin(["pass", "fail"])]
    hits = answered["verdict"].eq("fail")
    return Part(int(hits.sum()), len(answered), proportion(hits, answered["cluster"], answered["weight"]))

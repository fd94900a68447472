"""Asking the transcripts an open question, marking its findings, rewording it and tracking it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from stepmark_analysis import answers
from stepmark_analysis.answers import Answers
from stepmark_core.errors import UsageError
from stepmark_core.model.account import Account
from stepmark_core.model.criterion import Criterion, Rubric
from stepmark_core.model.finding import Finding, Marked
from stepmark_core.model.label import MARKED, Label
from stepmark_core.model.selection import EVERYTHING
from stepmark_core.model.verdict import Item
from stepmark_core.store import Store, without_lag
from stepmark_core.store.queries import labels, questions, received, reviewing, transcripts
from stepmark_core.store.queries import rubrics as stored
from stepmark_core.store.tables import rubrics as tables
from stepmark_core.store.tables.labels import save_labels
from stepmark_core.text import well_formed
from stepmark_graders.diagnosing import grouping
from stepmark_graders.rubrics.loading import load_rubric, rubric_of
from stepmark_graders.run.options import Options
from stepmark_graders.run.preparing import roster_for
from stepmark_graders.run.recorded import GRADER as RECORDED
from stepmark_graders.run.result import Status
from stepmark_graders.sending.budget import Budget
from stepmark_graders.sending.models import DEFAULT_GRADER
from stepmark_services import blindness, diagnosing, grading, notes, rubrics

MAX_QUESTION_CHARS = 2000
ASKED = "asked"
"""The rubric that holds the workspace's questions."""
_FILLER = re.compile(
    r"an?|the|of|to|in|on|at|for|by|with|and|or|its?|is|are|was|were|be|do|does|did|has|have|had|that|this|there|any|s"
    r"|ever|where|when|what|which|who|why|how|whether|agent|something"
)
"""Words that are left out of a question's id."""


@dataclass(kw_only=True)
class AskResult(Answers, Account):
    rest: Account | None = None
    """What reading all that is left would take."""
    changes: list[tuple[Marked, Marked]] = field(default_factory=list)
    """The marked transcripts before and after, if the question was reworded."""
    unfinished: int = 0
    """Transcripts that were to be read, and findings that were to be grouped, but were not."""
    warnings: list[str] = field(default_factory=list)


def ready_made() -> dict[str, Criterion]:
    return {one.id: one for one in load_rubric("common_questions").criteria}


def question_for(store: Store, typed: str, *, name: str | None = None, reasoning: bool = False) -> Criterion:
    """A question that was asked before, by its words or its id, else a ready-made or a new one. Nothing is saved.

    With the `name` of one that has other words, it is that one reworded, and still sees the reasoning if that did.
    """
    text = " ".join(well_formed(typed).replace("\0", " ").split())
    if not 0 < len(text) <= MAX_QUESTION_CHARS:
        raise UsageError(f"A question has 1 to {MAX_QUESTION_CHARS:,} characters. This has {len(text):,}.")
    own, taken = questions.asked(store), rubrics.taken_ids(store)
    reasoning = reasoning or (name in own and own[name].reasoning)
    known = own | {id_: one for id_, one in ready_made().items() if id_ not in taken}
    if one := known.get(text):
        if name in (None, text) and (one.reasoning or not reasoning):
            return one
        text = one.question
    elif re.fullmatch(r"\w+_\w+", text, re.ASCII):
        raise UsageError(
            f"No question has the id {text!r}. Choose from: {', '.join(known)}; or type a sentence."
        )
    alike = (one for one in known.values() if (_key(one.question), one.reasoning) == (_key(text), reasoning))
    if same := next((one for one in alike if name in (None, one.id)), None):
        return same
    if name is None:
        words = [word for word in re.findall(r"[^\W_]+", text.lower()) if not _FILLER.fullmatch(word)]
        name = rubrics.free_id("_".join(words[:4])[:40] or "question", {*taken, *known})
    elif name not in own and name in taken:
        raise UsageError(f"{name} is a criterion that is no question. Choose another name.")
    fields = {"id": name, "level": "outcome", "question": text, "ask": True, "reasoning": reasoning}
    (new,) = rubric_of({"name": ASKED, "criteria": [fields]}).criteria
    return replace(own[name], question=text, reasoning=reasoning, guidance=()) if name in own else new


def _key(text: str) -> str:
    return text.casefold().rstrip("?. ")


def grader_for(store: Store, question: Criterion, options: Options) -> str:
    """The one that is named, else the one that has been reading, so that reading more pays only for the rest."""
    reader = questions.reader(store, question.id)
    return next(iter(options.graders), reader if reader and reader != RECORDED else DEFAULT_GRADER).strip()


@without_lag()
def ask(
    store: Store,
    question: Criterion,
    options: Options,
    *,
    on_finding: Callable[[Finding], None] | None = None,
) -> AskResult:
    """Read the `sample` of the options, or else all, and group the findings. What was read before is not paid for."""
    before, grader = questions.asked(store).get(question.id), grader_for(store, question, options)
    selection, is_reworded = options.selection, before not in (None, question)
    if not (drawn := questions.in_turn(store, selection, limit=options.sample)):
        why = received.left_out(store, selection) or "Ingest some first, or select more."
        raise UsageError(f"There are no transcripts to ask. {why}")
    options = replace(
        options, graders=[grader], sample=None, budget=options.budget or Budget(options.max_cost)
    )
    if not options.dry_run:
        require_ready(store, question, options)
        save(store, question)
    watched = _watching(store, question, options, on_finding) if on_finding else options
    graded = grading.grade(store, _alone(question), replace(watched, only=drawn, adopt=False))
    spent, warnings = Account(**graded.spent()), graded.warnings
    is_stopped = bool(graded.not_graded) and not options.dry_run
    if is_reworded and not is_stopped:
        tried = try_wording(store, question, options, but=drawn)
        spent = spent.plus(tried)
    rows = questions.read(store, question, grader, selection)
    answered = set(rows["transcript_id"][rows["verdict"].notna()])
    unread = [id_ for id_ in drawn if id_ not in answered]
    # Groups that were drawn from only the first findings would miss the others'.
    able = replace(options, graders=()) if is_stopped else options
    grouped = diagnosing.group_findings(
        store, question, grader, able, unread=unread if options.dry_run else ()
    )
    found = answers.answers(store, question, grader, selection)
    return AskResult(
        **vars(found),
        **spent.plus(grouped).spent(),
        changes=changes(store, before, question, grader) if before and is_reworded else [],
        unfinished=0 if options.dry_run else len(unread) + grouped.unfinished,
        warnings=[*dict.fromkeys([*warnings, *grouped.warnings])],
    )


def require_ready(store: Store, question: Criterion, options: Options) -> None:
    """A grader that could not group its findings is refused before it is paid for them."""
    grouping.model_for(roster_for(store, _alone(question), grading.configured(store, options)), question)
    grading.require_ready(store, _alone(question), options)


@without_lag()
def estimate(store: Store, question: Criterion, options: Options) -> AskResult:
    """A dry run that is quick on any workspace, and tells nobody of its progress."""
    quiet = replace(options, on_progress=None, on_status=None, on_notice=None, budget=None)
    return ask(store, question, replace(quiet, dry_run=True, rough=True))


def price_of_rest(store: Store, question: Criterion, options: Options) -> Account:
    return Account(**estimate(store, question, replace(options, sample=None)).spent())


def _watching(
    store: Store, question: Criterion, options: Options, tell: Callable[[Finding], None]
) -> Options:
    def found() -> list[Finding]:
        return questions.findings(store, question, options.graders[0], options.selection)

    told, last = {one.transcript_id for one in found()}, 0

    def on_status(status: Status) -> None:
        nonlocal last
        if status.done != last:
            last = status.done
            for one in answers.masked(store, [one for one in found() if one.transcript_id not in told]):
                told.add(one.transcript_id)
                tell(one)
        if options.on_status:
            options.on_status(status)

    return replace(options, on_status=on_status)


def _alone(question: Criterion) -> Rubric:
    return Rubric(name=ASKED, criteria=(question,))


@without_lag()
def save(store: Store, question: Criterion) -> None:
    with store.transaction():
        rubric = stored.load(store).get(ASKED) or Rubric(
            name=ASKED, description="Open questions.", criteria=()
        )
        criteria = {one.id: one for one in stored.as_worded_here(store, rubric).criteria} | {
            question.id: question
        }
        tables.save_rubric(store, replace(rubric, criteria=tuple(criteria.values())))


@without_lag()
def try_wording(
    store: Store, question: Criterion, options: Options, *, but: list[str] | None = None
) -> Account:
    """Put a wording to the marked transcripts. It is not saved, but its verdicts are reused if it is."""
    only = sorted({one.transcript_id for one in questions.marked(store, question, None)} - {*(but or ())})
    options = replace(options, selection=EVERYTHING, sample=None, only=only, adopt=False)
    return grading.grade(store, _alone(question), options) if only else Account(dry_run=options.dry_run)


def changes(store: Store, before: Criterion, after: Criterion, grader: str) -> list[tuple[Marked, Marked]]:
    with store.snapshot():
        return list(
            zip(questions.marked(store, before, grader), questions.marked(store, after, grader), strict=True)
        )


def named(store: Store, name: str) -> Criterion:
    if (question := (own := questions.asked(store)).get(name)) is None:
        raise UsageError(f"No question has the id {name!r}. The workspace has: {', '.join(own) or 'none'}.")
    return question


@without_lag()
def mark(
    store: Store,
    name: str,
    transcript_id: str,
    *,
    right: bool | None,
    reviewer: str,
    reason: str = "",
) -> None:
    """A label on a finding, which is not blind. None takes the reviewer's mark back."""
    question = named(store, name)
    if not (reviewer := " ".join(reviewer.split())):
        raise UsageError("A mark is a label, and needs its reviewer's name.")
    if len(reason) > notes.MAX_NOTE_CHARS:
        raise UsageError(f"A reason has at most {notes.MAX_NOTE_CHARS:,} characters.")
    with store.reading(), store.transaction():
        if transcripts.missing(store, [transcript_id]):
            raise UsageError(f"There is no transcript with the id {transcript_id!r}.")
        if transcript_id in reviewed(labels.current(store, criterion=name, transcript_id=transcript_id)):
            raise UsageError("That finding has a reviewer's label, which a mark must not replace or outvote.")
        label = Label(
            item=Item(transcript_id),
            criterion=name,
            criterion_version=question.version,
            reviewer=reviewing.spelling(store, reviewer),
            kind="human",
            verdict=None if right is None else "fail" if right else "pass",
            blind=False,
            picked=MARKED,
            note=well_formed(reason).strip() or None,
        )
        save_labels(store, [label])
        blindness.note_shown(store, reviewer, [transcript_id])


def reviewed(given: Sequence[Label]) -> set[str]:
    """The transcripts with a label that is no mark. It may be a blind one, on which the corrected rate rests."""
    return {one.item.transcript_id for one in given if one.picked != MARKED and one.verdict}


def track(store: Store, name: str, *, is_tracked: bool = True) -> None:
    tables.track(store, named(store, name).id, is_tracked=is_tracked)

"""Having a model write guidance for a criterion, from cases in which a grader and the labels differ.

It reads up to 24 disagreements and 12 agreements from the dev half. A note is rejected if it holds an id, a name or
seven words in a row that occur in only one task.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial

import msgspec
from msgspec import Struct

from stepmark_core.errors import GraderError, UsageError
from stepmark_core.masking import mask_secrets, secrets_of
from stepmark_core.model.account import Account, usd
from stepmark_core.model.criterion import Criterion, Rubric
from stepmark_core.model.transcript import Transcript
from stepmark_core.model.verdict import Unscored
from stepmark_core.remedies import remedy
from stepmark_core.store import Store
from stepmark_core.text import excerpt
from stepmark_graders.kinds.model import MIN_ROOM, ModelGrader
from stepmark_graders.kinds.question import Subject
from stepmark_graders.prompting import fitting
from stepmark_graders.prompting.prompt import Prompt, describe, text_of
from stepmark_graders.prompting.reply import misfit, read_json, schema_of
from stepmark_graders.prompting.view import View, element
from stepmark_graders.run.job import Ask, Job
from stepmark_graders.run.options import Options
from stepmark_graders.run.preparing import roster_for

MOST_NOTES = 6
NOTE_CHARS = 600
CASE_BYTES = 9000
QUOTED_WORDS = 7
_TYPICAL_NOTES = ["A note of a usual length. " * 8] * MOST_NOTES
"""For a dry run, which has no reply."""


class Case(Struct, frozen=True, kw_only=True):
    transcript: Transcript
    step: int | None
    label: str
    verdict: str
    explanation: str
    notes: Sequence[str]


class Written(Struct, frozen=True):
    notes: list[str]
    rejected: list[str]
    """Those that quote a particular task."""
    account: Account


class _Reply(Struct):
    notes: list[str]


def write(store: Store, criterion: Criterion, cases: Sequence[Case], options: Options) -> Written:
    """The first of `options.graders`' models writes. Its reply is kept, so the same cases are never paid for twice."""
    roster = roster_for(store, Rubric(name="guidance", criteria=(criterion,)), options)
    writer = next((one for one in roster.everyone() if isinstance(one, ModelGrader)), None)
    if writer is None or any(one.made_for or not one.is_independent for one in roster.everyone()):
        raise UsageError(
            f"{options.graders[0]} does not grade by reading guidance. "
            + remedy(command="Name a model with --model.", page="Type one under “Model”.")
        )
    cases = cases[: max(writer.model.room // (2 * MIN_ROOM), 1)]
    subject = partial(Subject, mask=options.mask, meanings=options.settings.actions)
    views = [subject(case.transcript).view(criterion).up_to(case.step) for case in cases]
    prompt = _prompt(criterion, cases, views, writer.model.room * 3 // 4 // len(cases), mask=options.mask)
    first = cases[0].transcript.transcript_id
    job = Job(store, options, roster, [first], name="guide", unit="requests for guidance")
    job.total, answer = 1, None
    with job.running():
        (answer,) = job.ask(writer, criterion.id, [Ask(first, prompt, _read)])
        if answer is None and not options.dry_run:
            raise GraderError(job.why_over_budget() or "Stopped before the guidance was written.")
        job.done = 1
    account = job.account()
    if isinstance(answer, list):
        marks = _marks(criterion, cases, views)
        rejected = [note for note in answer if _quotes_a_task(note, marks)]
        return Written([note for note in answer if note not in rejected], rejected, account)
    if options.dry_run:
        return Written(_TYPICAL_NOTES, [], account)
    assert answer is not None
    raise GraderError(f"No guidance was written. {answer.detail} The request cost {usd(account.cost_usd)}.")


def _prompt(
    criterion: Criterion, cases: Sequence[Case], views: Sequence[View], room: int, *, mask: bool
) -> Prompt:
    known = {secret for case in cases for secret in secrets_of(case.transcript)}

    def said(name: str, text: str, **attributes: str) -> str:
        return element(name, excerpt(mask_secrets(text, known) if mask else text, NOTE_CHARS), **attributes)

    blocks = [element("criterion", describe(criterion))]
    for case, view in zip(cases, views, strict=True):
        opening = f'<case about="{f"step {case.step}" if case.step else "the outcome"}">'
        judged = [said("label", case.label), said("verdict", case.explanation, answer=case.verdict)]
        judged += [said("reviewer_note", note) for note in case.notes[:3]]
        shown = fitting.ending(view, max(min(CASE_BYTES, room - fitting.size(judged)), MIN_ROOM)).blocks()
        blocks.append("\n".join([opening, *judged, *shown, "</transcript>\n</case>"]))
    return Prompt(text_of("guidance"), tuple(blocks), "Write the guidance.", schema_of(_Reply))


def _read(text: str) -> list[str] | Unscored:
    try:
        notes = msgspec.convert(read_json(text), _Reply).notes
    except ValueError as error:
        return misfit(error)
    return [" ".join(note.split()) for note in notes if note.strip()][:MOST_NOTES]


def _marks(criterion: Criterion, cases: Sequence[Case], views: Sequence[View]) -> set[str]:
    """What only one task's transcripts hold. A policy or a tool that several share is no mark of a task."""
    by_task: dict[str, set[str]] = defaultdict(set)
    for case, view in zip(cases, views, strict=True):
        by_task[case.transcript.task_key()] |= _particulars(re.sub(r"<[^>]*>", ". ", " ".join(view.blocks())))
    counts = Counter(mark for marks in by_task.values() for mark in marks)
    return {mark for mark, tasks in counts.items() if tasks == 1} - _particulars(describe(criterion))


def _quotes_a_task(note: str, marks: set[str]) -> bool:
    return not marks.isdisjoint(_particulars(note))


def _particulars(text: str) -> set[str]:
    """Ids and figures, names, and each stretch of words."""
    words = re.findall(r"\w+", text.lower())
    stretches = (" ".join(words[at : at + QUOTED_WORDS]) for at in range(len(words) - QUOTED_WORDS + 1))
    ids = (word for word in words if len(word) > 2 and any(map(str.isdigit, word)))
    return {*stretches, *ids, *re.findall(r"(?<=[a-z,] )[A-Z][a-z]{2,}", text)}

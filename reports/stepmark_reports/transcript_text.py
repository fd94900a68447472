"""One transcript as compact numbered text, with all that was said of it."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct, to_builtins

from stepmark_core.errors import UsageError
from stepmark_core.masking import mask_fields, secrets_of
from stepmark_core.model.transcript import Step, Transcript
from stepmark_core.store import Store
from stepmark_core.store.queries import diagnoses, labels, reading, transcripts, verdicts
from stepmark_core.text import dumps, excerpt, plural, score_text
from stepmark_reports.plain_text import Clean, cleaner, cut, indented, result_of

TEXT_CHARS = (None, 4000, 1500, 500)
"""Each text is cut to the first of these with which all the steps fit, or else to the last."""
REMARK_CHARS = 400
FEWEST_CHARS = 1000

_RANGE = re.compile(r"\s*(\d{1,9})?\s*([-–:])?\s*(\d{1,9})?\s*")


class ShownCall(Struct, frozen=True):
    tool: str
    arguments: str
    result: str | None
    error: str | None
    subagent: str | None
    """The id of the transcript that it started."""


class ShownStep(Struct, frozen=True):
    step: int
    role: str
    kind: str
    speaker: str | None
    inherited: bool
    reasoning: str
    text: str
    raw: list[str]
    calls: list[ShownCall]

    def lines(self, most: int | None) -> Iterator[str]:
        marks = (self.speaker, self.kind != "message" and self.kind, self.inherited and "inherited")
        yield excerpt(", ".join([f"[{self.step}] {self.role}", *(one for one in marks if one)]))
        yield from indented(cut(self.text, most))
        for name, text in (("reasoning", self.reasoning), *(("block", one) for one in self.raw)):
            yield from _part(name, text, most) if text else ()
        for call in self.calls:
            yield from _part(f"call {excerpt(call.tool, 80)}", call.arguments, most)
            yield from [f"  started the sub-agent {call.subagent}"] if call.subagent else ()
            if call.result is None:
                yield "  no result recorded"
            else:
                yield from _part(
                    f"result ({call.error} error)" if call.error else "result", call.result, most
                )


class Quoted(Struct, frozen=True):
    step: int
    text: str
    subagent: str | None
    """Set if the step is a sub-agent's."""

    def line(self) -> str:
        whose = f" of the sub-agent {excerpt(self.subagent, 80)}" if self.subagent else ""
        return f"step {self.step}{whose}: “{excerpt(self.text, 160)}”"


class Remark(Struct, frozen=True):
    """A diagnosis, a grader's fail, a label or a note."""

    about: str
    """Its criterion, or a note's tags."""
    by: str
    step: int | None
    answer: str | None
    """A diagnosis's cause, or a label's verdict."""
    text: str
    quotes: list[Quoted] = []

    def lines(self, kind: str) -> Iterator[str]:
        head = (
            f"{kind}{f' on {self.about}' if self.about else ''}{f' at step {self.step}' if self.step else ''}"
        )
        yield excerpt(f"{head}, by {self.by}{f': {self.answer}' if self.answer else ''}", 300)
        yield from indented(cut(self.text, REMARK_CHARS))
        for quote in self.quotes[:2]:
            yield from indented(quote.line())


class Shown(Struct, frozen=True, kw_only=True):
    transcript_id: str
    run: str | None
    task: str
    trial: int | None
    model: str | None
    score: float | None
    passed: bool | None
    ended: str | None
    total_steps: int
    content_lost: bool
    diagnoses: list[Remark]
    findings: list[Remark]
    """The fails that independent graders gave."""
    other_verdicts: dict[str, int]
    labels: list[Remark]
    notes: list[Remark]
    reference: str | None
    verifier_output: str | None
    metadata: str | None
    subagents: list[str]
    steps: list[ShownStep]

    def text(
        self, most: int | None, *, offset: int = 0, call: Callable[[str, int], str]
    ) -> tuple[str, list[str]]:
        """Up to `most` characters, and sentences on how to get the rest.

        `call` words the request for a range of steps and an offset. A single step is paged by `offset`, and never cut.
        """
        if most is not None and most < FEWEST_CHARS:
            raise UsageError(f"The size must be at least {FEWEST_CHARS:,} characters.")
        if offset < 0 or (offset and len(self.steps) != 1):
            raise UsageError("An offset, of 0 or more, goes with a single step.")
        head = cut("\n".join(self._head()), most and most // 3) + "\n\n"
        room = None if most is None else most - len(head)
        if len(self.steps) == 1:
            whole, number = "\n".join(self.steps[0].lines(None)), self.steps[0].step
            if offset >= len(whole):
                raise UsageError(f"Step {number} has only {len(whole):,} characters.")
            end = len(whole) if room is None else offset + room
            more = f"Cut at {end:,} of the step’s {len(whole):,} characters. Next: {call(str(number), end)}"
            return head + ("    …" if offset else "") + whole[offset:end], [more] if end < len(whole) else []
        for each in TEXT_CHARS:
            if len(blocks := self._fitting(each, room)) == len(self.steps):
                break
        said = []
        shortened = (
            one for one, block in zip(self.steps, blocks, strict=False) if block != "\n".join(one.lines(None))
        )
        if first := next(shortened, None):
            said.append(
                f"Long texts are cut. A single step is shown whole, as in: {call(str(first.step), 0)}"
            )
        if rest := self.steps[len(blocks) :]:
            span = f"{self.steps[0].step} to {rest[0].step - 1} of {self.total_steps}"
            shown = f"Steps {span} fit in {most:,} characters."
            said.append(f"{shown} Next: {call(f'{rest[0].step}-{rest[-1].step}', 0)}")
        return head + "\n".join(blocks), said

    def _fitting(self, each: int | None, room: int | None) -> list[str]:
        blocks, size = list[str](), 0
        for step in self.steps:
            block = "\n".join(step.lines(each))
            size += len(block) + 1
            if room is not None and size > room:
                return blocks or [cut(block, room - 50)] * (each == TEXT_CHARS[-1])
            blocks.append(block)
        return blocks

    def _head(self) -> Iterator[str]:
        """A range of steps has the reference, and only what was said of those steps."""
        facts = (
            self.run,
            f"task {self.task}",
            self.trial is not None and f"trial {self.trial}",
            self.model,
            plural(self.total_steps, "step"),
            result_of(self.passed),
            self.score not in (None, 0, 1) and f"score {score_text(self.score or 0)}",
            self.ended and f"ended: {self.ended}",
            self.content_lost and "some of its content was lost",
        )
        yield " · ".join([self.transcript_id, *(excerpt(one, 80) for one in facts if one)])
        numbers = {one.step for one in self.steps}
        is_whole = len(numbers) == self.total_steps
        kinds = {
            "Diagnosis": self.diagnoses,
            "Finding": self.findings,
            "Label": self.labels,
            "Note": self.notes,
        }
        for kind, remarks in kinds.items():
            for one in remarks:
                if is_whole or numbers & {one.step, *(q.step for q in one.quotes if not q.subagent)}:
                    yield from one.lines(kind)
        if is_whole and self.other_verdicts:
            yield f"Other verdicts: {', '.join(f'{n:,} {one}' for one, n in self.other_verdicts.items())}"
        if is_whole and self.subagents:
            yield f"Sub-agents: {', '.join(self.subagents)}"
        beside = {
            "reference": self.reference,
            "verifier_output": self.verifier_output,
            "metadata": self.metadata,
        }
        for column, text in beside.items():
            if text and (is_whole or column == "reference"):
                shown = cut(text, 2 * REMARK_CHARS)
                whole = "" if shown == text else f" (whole in SQL, as transcripts.{column})"
                yield from [f"{column.replace('_', ' ').capitalize()}{whole}", *indented(shown)]


def read(
    store: Store, name: str, *, run: str | None = None, steps: str | None = None, mask: bool = True
) -> Shown:
    """`steps` is one number, or a range such as 10-20, 10- or -20."""
    with store.snapshot():
        found = transcripts.get(store, id_ := reading.named(store, name, run))
        explained, given = diagnoses.of_transcript(store, id_), verdicts.about(store, id_, independent=True)
        labelled, noted = labels.current(store, transcript_id=id_), diagnoses.notes_on(store, id_)
        below = reading.below(store, id_)
    clean = cleaner(secrets_of(found, whole=True) if mask else None)
    started = {source_id: own for own, source_id in below.items() if source_id}
    return Shown(
        transcript_id=id_,
        run=found.run,
        task=clean(found.task_key()),
        trial=found.trial,
        model=found.model,
        score=found.score,
        passed=found.passed,
        ended=found.ended and clean(found.ended),
        total_steps=len(found.steps),
        content_lost=found.content_lost,
        diagnoses=[
            Remark(criterion, one.diagnosed_by, one.step, clean(one.cause or "Unexplained"), clean(one.note))
            for criterion, one in explained.items()
        ],
        findings=[
            Remark(
                one.criterion,
                one.grader,
                one.step,
                None,
                clean(one.explanation),
                quoted(to_builtins(one.scored().quotes), clean),
            )
            for one in given
            if one.verdict == "fail"
        ],
        other_verdicts=dict(Counter(one.verdict or "unscored" for one in given if one.verdict != "fail")),
        labels=[
            Remark(
                one.criterion,
                f"{one.reviewer} ({one.kind})",
                one.item.step,
                one.verdict,
                clean(one.note or ""),
            )
            for one in labelled
            if one.verdict and not (one.implied or one.item.other_id)
        ],
        notes=[
            Remark(clean(", ".join(one.tags)), one.reviewer, one.step, None, clean(one.note)) for one in noted
        ],
        reference=found.reference and clean(found.reference),
        verifier_output=found.verifier_output and clean(found.verifier_output),
        metadata=clean(dumps(mask_fields(found.metadata) if mask else found.metadata))
        if found.metadata
        else None,
        subagents=[*below],
        steps=[_step(one, clean, started) for one in _chosen(found, steps)],
    )


def quoted(quotes: list[dict[str, Any]], clean: Clean) -> list[Quoted]:
    """A quote that was not found in the transcript is no evidence."""
    return [Quoted(one["step"], clean(one["text"]), one.get("agent")) for one in quotes if one["found"]]


def _chosen(transcript: Transcript, steps: str | None) -> tuple[Step, ...]:
    if not steps:
        return transcript.steps
    if not (match := _RANGE.fullmatch(steps)) or not (match[1] or match[3]) or (match[3] and not match[2]):
        raise UsageError(f"{excerpt(steps, 40)!r} is no range of steps. Write 7, 10-20 or 10-.")
    total = len(transcript.steps)
    first, last = int(match[1] or 1), int(match[3] or (total if match[2] else match[1]))
    if not 1 <= first <= min(last, total):
        raise UsageError(f"There are no steps {steps.strip()}. This transcript has steps 1 to {total}.")
    return transcript.steps[first - 1 : last]


def _step(step: Step, clean: Clean, started: dict[str, str]) -> ShownStep:
    calls = [
        ShownCall(
            clean(call.tool),
            clean(call.arguments),
            clean(call.result.text) if call.result else None,
            call.result.error if call.result else None,
            started.get(call.subagent or ""),
        )
        for call in step.calls
    ]
    texts = clean(step.reasoning), clean(step.text), list(map(clean, step.raw))
    return ShownStep(
        step.number, step.role, step.kind, step.speaker and clean(step.speaker), step.inherited, *texts, calls
    )


def _part(name: str, text: str, most: int | None) -> list[str]:
    lines = indented(cut(text, most))
    return [f"  {name}: {lines[0].strip()}"] if len(lines) == 1 else [f"  {name}:", *lines]

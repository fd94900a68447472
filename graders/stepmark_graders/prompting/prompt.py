"""A grader's request: one criterion and one artefact."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from stepmark_core.model.criterion import Criterion
from stepmark_core.model.transcript import Tool, Transcript
from stepmark_core.model.verdict import Scored
from stepmark_core.text import digest, dumps
from stepmark_graders.prompting import reply
from stepmark_graders.prompting.view import View, element


def text_of(name: str) -> str:
    return (Path(__file__).parent / "prompts" / f"{name}.md").read_text(encoding="utf-8")


TEXTS = {name: text_of(name) for name in ("findings", "pair", "self_review", "sweep", "system", "window")}
VERSION = digest(TEXTS, 1)
"""Part of every model verdict's key, so a change makes users pay again. A prompt for another job stays out of TEXTS."""
QUESTION = text_of("question")


class ToolUse(Struct, frozen=True):
    call_id: str
    tool: str
    arguments: Any


class Round(Struct, frozen=True):
    """A turn in which the grader called its tools."""

    said: Any
    """In the provider's own form, which it wants back unchanged."""
    calls: tuple[ToolUse, ...]
    results: tuple[str, ...]


class Prompt(Struct, frozen=True):
    """The transcript comes first, a block a step, so that requests about it share a cached start."""

    system: str
    shared: tuple[str, ...]
    question: str
    schema: dict[str, Any]
    history: tuple[tuple[Literal["user", "assistant"], str], ...] = ()
    """Self-review's earlier turns."""
    tools: tuple[Tool, ...] = ()
    rounds: tuple[Round, ...] = ()
    may_call: bool = True
    cache: bool = True
    """Whether a later request will read it from the provider's cache. Fields are hashed into kept replies' keys."""

    @property
    def blocks(self) -> list[tuple[Literal["user", "assistant"], str]]:
        """What comes before the question, a block a step. A cache holds whole blocks, and a turn can grow."""
        steps = [(role, step) for role, text in self.history for step in re.split(r"\n(?=<step )", text)]
        return [*steps, *(("user", text) for text in self.shared)]

    @property
    def texts(self) -> tuple[str, ...]:
        used = (
            f"{call.tool}({dumps(call.arguments)})\n{result}"
            for round in self.rounds
            for call, result in zip(round.calls, round.results, strict=True)
        )
        return (self.system, *(text for _, text in self.history), *self.shared, self.question, *used)


def about_item(view: View, criterion: Criterion, step: int | None, answers: Sequence[str]) -> Prompt:
    return _prompt(view.blocks(), _subject(step), criterion, reply.schema(answers))


def about_window(view: View, criterion: Criterion, place: tuple[int, int], answers: Sequence[str]) -> Prompt:
    subject = TEXTS["window"].format(number=place[0], count=place[1])
    return _prompt(view.blocks(), subject, criterion, reply.schema(answers))


def about_findings(view: View, findings: str, criterion: Criterion, answers: Sequence[str]) -> Prompt:
    return _prompt((*view.blocks(), findings), TEXTS["findings"], criterion, reply.schema(answers))


def about_steps(view: View, criterion: Criterion, steps: Sequence[int], answers: Sequence[str]) -> Prompt:
    subject = TEXTS["sweep"].format(steps=", ".join(map(str, steps)))
    return _prompt(view.blocks(), subject, criterion, reply.sweep_schema(answers))


def about_pair(first: View, second: View, criterion: Criterion) -> Prompt:
    blocks = (
        *('<attempt name="a">', *first.blocks(), "</transcript>\n</attempt>"),
        *('<attempt name="b">', *second.blocks(), "</transcript>\n</attempt>"),
    )
    question = f"{TEXTS['pair'].strip()}\n\n{describe(criterion)}"
    return Prompt(TEXTS["system"], blocks, question, reply.schema(criterion.answers))


def about_own_work(
    transcript: Transcript, view: View, criterion: Criterion, step: int | None, answers: Sequence[str]
) -> Prompt:
    """The agent's own conversation, continued. Calls are text, since their tools are not there to call."""
    system = [view.header] if view.header else []
    history: list[tuple[Literal["user", "assistant"], str]] = []
    for past in transcript.steps[:step]:
        role: Literal["user", "assistant"] = "assistant" if past.role == "agent" else "user"
        if past.role == "system" and not history:
            system.append(view.steps[past.number])
        elif history and history[-1][0] == role:
            history[-1] = role, f"{history[-1][1]}\n{view.steps[past.number]}"
        else:
            history.append((role, view.steps[past.number]))
    if not history or history[0][0] != "user":
        history.insert(0, ("user", "Begin."))
    question = f"{TEXTS['self_review'].strip()}\n\n{_subject(step)}\n\n{describe(criterion)}"
    return Prompt(
        "\n".join(system) or "You are an AI agent.", (), question, reply.schema(answers), tuple(history)
    )


def findings_of(windows: Sequence[Scored]) -> str:
    """A window's verdict is left out, as is any quote that is not in the transcript."""
    return "\n".join(
        "\n".join(
            [
                f'<finding window="{number}">',
                element("summary", found.explanation),
                *(
                    element("quote", quote.text, step=str(quote.step))
                    for quote in found.quotes
                    if quote.found
                ),
                "</finding>",
            ]
        )
        for number, found in enumerate(windows, 1)
    )


def describe(criterion: Criterion) -> str:
    notes = "".join(f"\n- {note.strip()}" for note in criterion.guidance)
    guidance = notes and f"\n\nHow this team's reviewers apply the criterion:{notes}"
    if criterion.ask:
        return QUESTION.strip().format(question=element("question", criterion.question.strip())) + guidance
    meanings = {str(point): anchor for point, anchor in sorted(criterion.scale.items())} or {
        "pass": criterion.passes or "The answer is yes.",
        "fail": criterion.fails or "The answer is no.",
    }
    if criterion.level == "pair":
        meanings = {"a": "Attempt a is better.", "b": "Attempt b is better.", "tie": "Neither is better."}
    meanings["unknown"] = "The record does not hold enough evidence."
    standard = {"Better": criterion.passes, "Worse": criterion.fails} if criterion.level == "pair" else {}
    question = "\n".join(
        [criterion.question.strip(), *(f"{k}: {v.strip()}" for k, v in standard.items() if v)]
    )
    answers = "\n".join(f"- {answer}: {meaning.strip()}" for answer, meaning in meanings.items())
    return f"Criterion: {question}\n\nAnswers:\n{answers}{guidance}"


def version_for(criterion: Criterion) -> str:
    return digest(VERSION, QUESTION) if criterion.ask else VERSION


def _subject(step: int | None) -> str:
    return "Judge the outcome of the whole run." if step is None else f"Judge step {step} only."


def _prompt(blocks: tuple[str, ...], subject: str, criterion: Criterion, schema: dict[str, Any]) -> Prompt:
    return Prompt(
        TEXTS["system"], blocks, f"</transcript>\n\n{subject.strip()}\n\n{describe(criterion)}", schema
    )

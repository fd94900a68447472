"""The request for a diagnosis, and reading its reply."""

from collections.abc import Sequence
from typing import Annotated, get_args

import msgspec
from msgspec import Meta, Struct

from stepmark_core.model.criterion import SUCCESS_CRITERION, Criterion
from stepmark_core.model.diagnosis import Blame
from stepmark_core.model.verdict import Scored, Unscored
from stepmark_core.text import digest, excerpt
from stepmark_graders.kinds.model import Wording
from stepmark_graders.prompting import prompt
from stepmark_graders.prompting.prompt import Prompt
from stepmark_graders.prompting.reply import CheckQuote, GivenQuote, misfit, read_json, schema_of
from stepmark_graders.prompting.view import View, element

BLAMES = (*get_args(Blame), "unknown")
TITLE_CHARS = 100
_TEXT, _IF_VERIFIED = map(prompt.text_of, ("diagnosis", "diagnosis_verified"))
VERSION = digest(_TEXT, _IF_VERIFIED)


class Explained(Scored, frozen=True):
    """Its `verdict` is whom to blame, and its `explanation` the note."""

    step: int | None = None
    origin: int | None = None
    title: str = ""


class _Reply(Struct, kw_only=True):
    title: str = ""
    note: str
    quotes: list[GivenQuote]
    origin: int | None = None
    step: int | None
    blame: Annotated[str, Meta(extra_json_schema={"enum": list(BLAMES)})]


def naming(criterion: Criterion, sentence: str) -> str:
    """Task success is what every prompt is about unless it is told otherwise."""
    if criterion.id == SUCCESS_CRITERION:
        return ""
    return f"{element('criterion', prompt.describe(criterion))}\n\n{sentence}"


def _about(blocks: tuple[str, ...], criterion: Criterion, request: str) -> Prompt:
    alone = "This run failed that criterion. Explain that failure alone, whether or not the task succeeded."
    failed = naming(criterion, alone) or "This run failed."
    system = f"{_TEXT}\n{_IF_VERIFIED}" if "<verifier_output>" in blocks[0] else _TEXT
    return Prompt(system, blocks, f"</transcript>\n\n{failed} {request}", schema_of(_Reply))


def _about_window(view: View, criterion: Criterion, place: tuple[int, int], answers: Sequence[str]) -> Prompt:
    return _about(
        view.blocks(),
        criterion,
        f"It is too long to read at once, and you were shown window {place[0]} of {place[1]}, after the task. Report "
        "the likeliest origin and effect in this window, and name them in the note. If there is none, blame `unknown`.",
    )


def _about_findings(view: View, findings: str, criterion: Criterion, answers: Sequence[str]) -> Prompt:
    return _about(
        (*view.blocks(), findings),
        criterion,
        "It was too long to read at once. You were shown the task, its last steps, and a <finding> from a reader of "
        "each window, in order. The quotes in them are exact. Find the origin and the effect in the whole run.",
    )


def _read(text: str, answers: Sequence[str], check_quote: CheckQuote) -> Scored | Unscored:
    try:
        reply = msgspec.convert(read_json(text), _Reply)
        if (blame := reply.blame.strip().lower()) not in BLAMES:
            raise ValueError(f"the blame {reply.blame!r} is not one of: {', '.join(BLAMES)}")
    except ValueError as error:
        return misfit(error)
    quotes = tuple(check_quote(quote.step, quote.text) for quote in reply.quotes)
    return Explained(
        blame,
        reply.note.strip(),
        quotes,
        step=reply.step,
        origin=reply.origin,
        title=excerpt(reply.title, TITLE_CHARS),
    )


WORDING = Wording(
    lambda view, criterion, *_: _about(view.blocks(), criterion, "Find the origin and the effect."),
    _about_window,
    _about_findings,
    _read,
)

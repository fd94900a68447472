"""Handing failures back to an agent."""

from collections.abc import Sequence

from msgspec import Struct

_REVIEW = (
    "\n\n---\n\nAn attempt at this task has been made, and a review found the problems below. "
    "Revise the work so that it does the whole task and has none of them."
)


class Failure(Struct, frozen=True):
    criterion: str
    step: int | None
    judge: str
    explanation: str
    fix: str | None


def revision_prompt(request: str, failures: Sequence[Failure]) -> str:
    """The request, then what was wrong with the last attempt. The agent may remember none of that attempt."""
    # The request may itself be a revision's, whose problems are those of an earlier attempt.
    parts = [request.partition(_REVIEW)[0].strip() + _REVIEW]
    for number, failure in enumerate(failures, 1):
        where = "" if failure.step is None else f", at step {failure.step} of that attempt"
        parts += [
            f"## Problem {number}: {failure.criterion}{where}",
            failure.explanation.strip(),
            f"Fix: {failure.fix}" if failure.fix else "",
        ]
    return "\n\n".join(filter(None, parts)) + "\n"

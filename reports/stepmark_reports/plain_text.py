"""Transcripts' text for a terminal or a model: masked before it is cut, and never at the start of a line."""

from collections.abc import Callable, Collection
from functools import partial

from stepmark_core.masking import mask_secrets, unmistakable
from stepmark_core.text import without_escapes

Clean = Callable[[str], str]

INDENT = "    "


def cleaner(secrets: Collection[str] | None) -> Clean:
    """`secrets` are a transcript's own, which it may repeat without their names. None masks nothing."""
    if secrets is None:
        return without_escapes
    mask = partial(mask_secrets, known=unmistakable(secrets))
    return lambda text: mask(without_escapes(text))


def cut(text: str, most: int | None) -> str:
    """Keep both ends: a result's verdict is usually in its last lines."""
    if most is None or len(text) <= most + 40:
        return text
    return f"{text[: most - most // 3]}[… {len(text) - most:,} characters cut …]{text[-(most // 3) :]}"


def indented(text: str) -> list[str]:
    """So that no text can pose as a step or a heading."""
    return [INDENT + line.rstrip() for line in text.splitlines() if line.strip()]


def result_of(passed: bool | None) -> str:
    return {True: "passed", False: "failed", None: "no recorded pass or fail"}[passed]

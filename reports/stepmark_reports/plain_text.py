"""Transcripts' text for a terminal or a model: masked before it is cut, and never at the start of a line."""

from collections.abc import Callable, Collection

from stepmark_core.masking import SECRET, mask_secrets, unmistakable
from stepmark_core.text import without_escapes

Clean = Callable[[str], str]

INDENT = "    "


def cleaner(secrets: Collection[str] | None) -> Clean:
    """`secrets` are a transcript's own, which it may repeat without their names. None masks nothing."""
    if secrets is None:
        return without_escapes
    known = sorted(unmistakable(secrets), key=len, reverse=True)

    def clean(text: str) -> str:
        text = mask_secrets(without_escapes(text), known)
        # Even inside a word: in stored JSON, one that starts a line follows the n of its line break.
        for secret in known:
            text = text.replace(secret, SECRET)
        return text

    return clean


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

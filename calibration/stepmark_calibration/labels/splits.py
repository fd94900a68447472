"""Which tasks a rubric may be tuned on."""

from typing import Literal

from stepmark_core.text import digest


def split_of(task: str | None, transcript_id: str) -> Literal["dev", "held_back"]:
    """Tune a rubric on `dev` tasks only. A transcript with no task is its own task."""
    return "dev" if int(digest("split", task or transcript_id), 16) % 2 else "held_back"

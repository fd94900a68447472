"""Tasks that were chosen to be run again."""

from msgspec import Struct


class RegressionSet(Struct, frozen=True, kw_only=True):
    run: str
    """The one that they were chosen from."""
    conditions: list[str]
    """Those on results, which chose them."""
    chosen: list[str]
    controls: list[str]
    """Tasks that passed, to show whether a fix breaks something else."""
    used: list[str]
    """The transcripts whose results decided the choice. They say nothing fair about these tasks."""

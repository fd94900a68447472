"""How a grading run is to be done."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from pathlib import Path

from msgspec import Struct, field

from stepmark_core.errors import UsageError
from stepmark_core.settings import Settings
from stepmark_graders.kinds.roster import Threshold


class Options(Struct, frozen=True, kw_only=True):
    graders: Sequence[str] = ()
    run: str | None = None
    against: Sequence[str] = ()
    """The runs whose attempts are paired with `run`'s, and with each other's."""
    only: Sequence[str] | None = None
    """Transcript ids."""
    repeats: int = 1
    concurrency: int = 8
    max_cost: float | None = None
    dry_run: bool = False
    batch: bool = False
    mask: bool = True
    adopt: bool = True
    """Whether the rubric's wording becomes the current one. It does not while it is only being tried."""
    settings: Settings = Settings()
    code_folder: Path | None = None
    """The rubric's folder. Without it, none of the user's code or commands is run."""
    threshold: Threshold | None = None
    executor: Executor | None = None
    stop: threading.Event = field(default_factory=threading.Event)
    on_progress: Callable[[int, int], None] | None = None
    """Told how many verdicts are done, and how many there are."""
    on_notice: Callable[[str], None] | None = None
    """Told each warning as it arises, and what is being waited for."""

    def __post_init__(self) -> None:
        if not (1 <= self.repeats <= 100 and 1 <= self.concurrency <= 512):
            raise UsageError("Repeats must be from 1 to 100, and concurrency from 1 to 512.")
        if self.max_cost is not None and not 0 <= self.max_cost < math.inf:
            raise UsageError("The cost limit must be an amount in USD, 0 or more.")

"""How a paid job is to be done."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from stepmark_core.errors import UsageError
from stepmark_core.model.criterion import Rubric
from stepmark_core.model.selection import EVERYTHING, Selection
from stepmark_core.settings import Settings
from stepmark_graders.kinds.grader import Threshold
from stepmark_graders.run.result import Status
from stepmark_graders.sending.budget import Budget


class Options(Struct, frozen=True, kw_only=True):
    graders: Sequence[str] = ()
    selection: Selection = EVERYTHING
    against: Sequence[str] = ()
    """The runs whose attempts are paired with the selected run's, and with each other's."""
    only: Sequence[str] | None = None
    """Transcript ids, in the order to grade them in."""
    criteria: Sequence[str] = ()
    """Those of the rubric's to ask. Empty is all."""
    sample: int | None = None
    """How many of the transcripts, and of the pairs, to draw at random."""
    seed: int = 0
    repeats: int = 1
    concurrency: int = 8
    max_cost: float | None = None
    budget: Budget | None = None
    """One that is shared with other jobs. It takes the place of `max_cost`."""
    dry_run: bool = False
    rough: bool = False
    """Whether a dry run must be quick on any workspace, and may miss that graded transcripts would be sent again."""
    batch: bool = False
    mask: bool = True
    adopt: bool = True
    """Whether the rubric's wording becomes the current one. It does not while it is only being tried."""
    stored_only: bool = False
    """Whether a critic makes do with the stored verdicts of the graders beneath it, and so costs nothing."""
    settings: Settings = Settings()
    code_folder: Path | None = None
    """The rubric's folder. Without it, none of the user's code or commands is run."""
    threshold: Threshold | None = None
    executor: Executor | None = None
    stop: threading.Event = field(default_factory=threading.Event)
    on_progress: Callable[[int, int], None] | None = None
    """Told how much is done, and how much there is."""
    on_status: Callable[[Status], None] | None = None
    """Told the same, and what has been scored, spent and gone wrong."""
    on_notice: Callable[[str], None] | None = None
    """Told each warning as it arises, and what is being waited for."""

    def __post_init__(self) -> None:
        if not (1 <= self.repeats <= 100 and 1 <= self.concurrency <= 512):
            raise UsageError("Repeats must be from 1 to 100, and concurrency from 1 to 512.")
        if self.sample is not None and self.sample < 1:
            raise UsageError("A sample is 1 or more transcripts.")
        if self.max_cost is not None and not 0 <= self.max_cost < math.inf:
            raise UsageError("The cost limit must be an amount in USD, 0 or more.")

    def tell(self, notice: str) -> None:
        if self.on_notice:
            self.on_notice(notice)

    def asked_of(self, rubric: Rubric) -> Rubric:
        known = [criterion.id for criterion in rubric.criteria]
        for id_ in self.criteria:
            if id_ not in known:
                raise UsageError(f"{rubric.name} has no criterion {id_!r}. Choose from: {', '.join(known)}.")
        return replace(rubric, criteria=tuple(c for c in rubric.criteria if c.id in (self.criteria or known)))

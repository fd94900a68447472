"""A trained critic, as the plain data that a workspace stores."""

from msgspec import Struct

from stepmark_core.model.criterion import Criterion
from stepmark_core.text import digest

FOLDS = 10


class Fit(Struct, frozen=True):
    """A logistic regression for the chance of a pass."""

    intercept: float
    terms: dict[str, tuple[float, float]]
    """By fact: its mean in training, and the weight of its distance from that."""
    threshold: float = 0.5
    """An item passes if its chance is above this."""


class Critic(Struct, frozen=True, kw_only=True):
    name: str
    criterion: Criterion
    asks: tuple[str, ...]
    """The graders beneath it that can be asked about a new item."""
    reads: tuple[str, ...]
    """Those that cannot, such as imported ones. Their verdicts must be in the workspace."""
    fits: tuple[Fit, ...]
    """One for each fold, trained on the other folds alone."""

    @property
    def version(self) -> str:
        return digest(self.criterion.version, self.fits)


def fold_of(task: str) -> int:
    """Every task has one, labelled or not. So all items are graded alike, and never by a fit that saw their task."""
    return int(digest("fold", task), 16) % FOLDS

"""A reviewer's answer to one criterion on one item, and the audits that items are drawn in."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from stepmark_core.model.verdict import Item

LabelKind = Literal["human", "adjudicated", "model-labelled"]
JUDGES = {"person": "reviewers", "model": "model-labelled"}
"""What settled labels are called where they stand beside graders, by who wrote them."""
MARKED = "finding"
"""How a label was picked if it marks a question's finding as right or wrong."""
UNEVEN = "uneven-"
"""How the id of an audit starts if its transcripts had different chances, so that a label file shows it."""
ROLLING = f"{UNEVEN}monitor-"
"""The same for a monitor's audit."""


class Label(Struct, frozen=True, kw_only=True):
    item: Item
    criterion: str
    reviewer: str
    verdict: str | None
    """None withdraws the reviewer's earlier label, or defers the item."""
    kind: LabelKind = "human"
    criterion_version: str | None = None
    blind: bool | None = None
    """Whether verdicts, scores and others' labels were hidden. An import may not say."""
    picked: str = "import"
    """How the item reached the reviewer: `audit`, `import`, or the name of a queue."""
    audit_id: str | None = None
    implied: bool = False
    """A pass that follows from marking a later step as the first bad one."""
    deferred: bool = False
    confidence: float | None = None
    note: str | None = None
    tags: tuple[str, ...] = ()
    shown_order: Literal["ab", "ba"] | None = None
    """For a pair, which attempt the reviewer saw first, and so calls A in the note."""


class Audit(Struct, frozen=True, kw_only=True):
    """A random sample of a stated set of transcripts."""

    audit_id: str
    population: tuple[str, ...]
    """The whole set in drawn order, so that the sample can be extended."""
    size: int
    run: str | None = None
    conditions: tuple[str, ...] = ()
    """Those of the selection that it was drawn from."""
    seed: int | None = None
    """None when the sample was drawn elsewhere and declared at import."""
    criterion: str | None = None
    grader: str | None = None
    verdicts: tuple[str, ...] = ()
    """If it draws more of a grader's rarer verdict: that of each of `population`, as it stood at the draw."""

    @property
    def sample(self) -> tuple[str, ...]:
        return self.population[: self.size]


def with_implied_passes(label: Label, agent_steps: Sequence[int]) -> list[Label]:
    """Expand a reviewer's choice of the first bad step into a label for each agent step up to it.

    A label with no step says that no step was bad. Without the passes, steps would hold only
    fail labels and no false alarm could be seen.
    """
    first_bad = label.item.step
    passes = [
        replace(label, item=replace(label.item, step=step), verdict="pass", implied=True, note=None, tags=())
        for step in agent_steps
        if first_bad is None or step < first_bad
    ]
    if first_bad is not None:
        return [*passes, label]
    return [*passes[:-1], *(replace(last, note=label.note, tags=label.tags) for last in passes[-1:])]

"""Finding, adopting and checking rubrics."""

import re
from collections.abc import Collection, Sequence
from itertools import chain, count

from msgspec import Struct
from msgspec.structs import replace

from stepmark_core.errors import RubricError
from stepmark_core.model.criterion import SUCCESS_CRITERION, Rubric
from stepmark_core.remedies import own_code
from stepmark_core.store import Store
from stepmark_core.store.queries import alignments, labels, rubrics
from stepmark_core.store.tables.rubrics import save_rubric
from stepmark_graders.rubrics.checks import CHECKS
from stepmark_graders.rubrics.loading import SHIPPED, load_rubric, parse_rubric


class Rewording(Struct, frozen=True):
    criterion: str
    verdicts_hidden: int
    labels_kept: int
    labels_set_aside: int
    """Their answer, or their level, is not the criterion's any more."""
    also_in: list[str]
    """The other rubrics that it would be reworded in, since a criterion's id is the whole workspace's."""


class Change(Struct, frozen=True):
    """What saving a rubric would do."""

    rubric: Rubric
    replaces: Rubric | None
    rewordings: list[Rewording]


def names(store: Store) -> list[str]:
    """The workspace's own rubrics, and then the shipped ones."""
    stored = rubrics.load(store)
    return sorted({*stored, *SHIPPED}, key=lambda name: (name not in stored, name != "default", name))


def named(store: Store, name: str) -> Rubric:
    """The workspace's own or a shipped one, as the workspace words its criteria now."""
    return rubrics.as_worded_here(store, rubrics.load(store).get(name) or load_rubric(name))


def holding(store: Store, criteria: Sequence[str]) -> Rubric | None:
    """The first rubric that has all of these criteria, as the workspace words them. A critic's needs none."""
    trained = (
        Rubric(name=name, criteria=(one.criterion,)) for name, one in alignments.critics(store).items()
    )
    known = chain((named(store, name) for name in names(store)), trained)
    return next((rubric for rubric in known if {c.id for c in rubric.criteria} >= set(criteria)), None)


def with_accepted_guidance(store: Store, rubric: Rubric) -> Rubric:
    """Accepted guidance is in no file. It stays in force for a file that has the wording that it was written for."""
    if not store.path.exists():
        return rubric
    accepted = (
        one
        for one in rubrics.criteria(store).values()
        if one.guidance and alignments.was_proposed(store, one)
    )
    guided = {replace(one, guidance=()).version: one for one in accepted}
    return replace(rubric, criteria=tuple(guided.get(one.version, one) for one in rubric.criteria))


def offer(store: Store, name: str) -> Rubric:
    """A rubric to label with. A shipped one joins the workspace, but replaces no wording that it already has."""
    rubric = named(store, name)
    if name not in rubrics.load(store):
        save_rubric(store, rubric)
    return rubric


def typed(data: bytes) -> Rubric:
    """A rubric that was typed in the browser, which may not name code to run."""
    rubric = parse_rubric(data, "The rubric")
    for criterion in rubric.criteria:
        if criterion.check is not None and criterion.check not in CHECKS:
            raise RubricError(f"{criterion.id} names your own code, {own_code()}")
    return rubric


def change_of(store: Store, rubric: Rubric, *, apart: bool = False) -> Change:
    """With `apart`, a reworded criterion that another rubric has gets a new id, and leaves that rubric as it is."""
    current, others = rubrics.criteria(store), rubrics.load(store)
    others.pop(rubric.name, None)
    criteria, rewordings, own = [], [], [criterion.id for criterion in rubric.criteria]
    for criterion in rubric.criteria:
        if current.get(criterion.id) != criterion:
            also_in = [
                name for name, other in others.items() if any(c.id == criterion.id for c in other.criteria)
            ]
            if apart and also_in:
                criterion, also_in = (
                    replace(criterion, id=free_id(f"{criterion.id}_{rubric.name}", {*current, *own})),
                    [],
                )
            rewordings.append(Rewording(criterion.id, *rubrics.at_stake(store, criterion), also_in))
        criteria.append(criterion)
    replaced = named(store, rubric.name) if rubric.name in names(store) else None
    return Change(replace(rubric, criteria=tuple(criteria)), replaced, rewordings)


def save(store: Store, change: Change) -> None:
    """Refused if the rubric that it replaces is no longer the one that was shown."""
    with store.transaction():
        if change_of(store, change.rubric).replaces != change.replaces:
            raise RubricError(
                f"Someone has just changed {change.rubric.name}. Nothing was saved; look at it again."
            )
        save_rubric(store, change.rubric)


def taken_ids(store: Store) -> set[str]:
    """Those that a new criterion must not have, or it would reword another. A ready-made question's is still free."""
    used = (one.criterion for one in labels.criteria_in_use(store))
    shipped = (one.id for name in names(store) for one in named(store, name).criteria if not one.ask)
    return {SUCCESS_CRITERION, *rubrics.criteria(store), *used, *shipped}


def free_id(words: str, taken: Collection[str]) -> str:
    base = re.sub(r"[^\w.-]+", "_", words)[:76]
    return next(
        name for number in count(1) if (name := base + (f"_{number}" if number > 1 else "")) not in taken
    )

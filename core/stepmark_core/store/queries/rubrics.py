"""The rubrics and criteria that a workspace has used. The wording used last is the current one."""

from collections.abc import Collection

import msgspec
from msgspec.structs import replace

from stepmark_core.model.criterion import Criterion, Rubric
from stepmark_core.store import Store


def load(store: Store) -> dict[str, Rubric]:
    definitions = store.column("SELECT arg_max(definition, seq) FROM rubrics GROUP BY rubric ORDER BY rubric")
    return {rubric.name: rubric for rubric in (msgspec.json.decode(d, type=Rubric) for d in definitions)}


def criteria(store: Store) -> dict[str, Criterion]:
    definitions = store.column("SELECT definition FROM current_criteria ORDER BY seq")
    return {c.id: c for c in (msgspec.json.decode(d, type=Criterion) for d in definitions)}


def as_worded_here(store: Store, rubric: Rubric, *, but: Collection[str] = ()) -> Rubric:
    """A rubric with the workspace's own wording of each criterion that it has, `but` for these."""
    current = {id_: criterion for id_, criterion in criteria(store).items() if id_ not in but}
    return replace(rubric, criteria=tuple(current.get(one.id, one) for one in rubric.criteria))

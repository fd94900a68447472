"""The rubrics and criteria that a workspace has used. The wording used last is the current one."""

import msgspec
from msgspec.structs import replace

from stepmark_core.model.criterion import Criterion, Rubric
from stepmark_core.store.engine.store import Store


def save(store: Store, rubric: Rubric) -> None:
    with store.transaction():
        if load(store).get(rubric.name) != rubric:
            row = {"seq": store.next_seq("rubrics"), "rubric": rubric.name, "definition": _json(rubric)}
            store.insert("rubrics", [row])
        current = criteria(store)
        changed = [criterion for criterion in rubric.criteria if current.get(criterion.id) != criterion]
        store.insert(
            "criteria",
            [
                {
                    "seq": seq,
                    "criterion": criterion.id,
                    "criterion_version": criterion.version,
                    "rubric": rubric.name,
                    "level": criterion.level,
                    "definition": _json(criterion),
                }
                for seq, criterion in enumerate(changed, store.next_seq("criteria"))
            ],
        )


def offer(store: Store, rubric: Rubric) -> None:
    """Save a shipped rubric for labelling, keeping the workspace's own wording of any criterion it has."""
    with store.transaction():
        if rubric.name not in load(store):
            current = criteria(store)
            save(store, replace(rubric, criteria=tuple(current.get(c.id, c) for c in rubric.criteria)))


def load(store: Store) -> dict[str, Rubric]:
    definitions = store.column("SELECT arg_max(definition, seq) FROM rubrics GROUP BY rubric ORDER BY rubric")
    return {rubric.name: rubric for rubric in (msgspec.json.decode(d, type=Rubric) for d in definitions)}


def criteria(store: Store) -> dict[str, Criterion]:
    definitions = store.column("SELECT definition FROM current_criteria ORDER BY seq")
    return {c.id: c for c in (msgspec.json.decode(d, type=Criterion) for d in definitions)}


def _json(value: Rubric | Criterion) -> str:
    return msgspec.json.encode(value).decode()

"""Saving rubrics. The wording saved last is a criterion's current one."""

import msgspec

from stepmark_core.model.criterion import Criterion, Rubric
from stepmark_core.model.label import MARKED
from stepmark_core.store import Store
from stepmark_core.store.queries import rubrics
from stepmark_core.store.standing import settle


def save_rubric(store: Store, rubric: Rubric) -> None:
    with store.transaction():
        if rubrics.load(store).get(rubric.name) != rubric:
            row = {"seq": store.next_seq("rubrics"), "rubric": rubric.name, "definition": _json(rubric)}
            store.insert("rubrics", [row])
        current = rubrics.criteria(store)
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
                    "answers": criterion.answers,
                    "definition": _json(criterion),
                    "tuned": _is_tuned(store, criterion),
                }
                for seq, criterion in enumerate(changed, store.next_seq("criteria"))
            ],
        )
        if changed:
            settle(store, "list_contains($ids, criterion)", ids=[criterion.id for criterion in changed])


def track(store: Store, criterion: str, *, is_tracked: bool) -> None:
    with store.transaction():
        store.execute("DELETE FROM tracked WHERE criterion = $id", id=criterion)
        store.insert("tracked", [{"criterion": criterion}] * is_tracked)


def _is_tuned(store: Store, criterion: Criterion) -> bool:
    """A wording that comes back is what it was. Verdicts under a wording that is not saved are those of a try."""
    sql = """
    SELECT coalesce(
        (SELECT bool_or(tuned) FROM criteria WHERE criterion_version = $version),
        (SELECT bool_or(tuned) FROM criteria WHERE criterion = $id) IS TRUE OR EXISTS (
            FROM verdicts WHERE criterion = $id AND criterion_version IS NOT NULL
                AND criterion_version NOT IN (SELECT criterion_version FROM criteria)
                AND transcript_id NOT IN (SELECT transcript_id FROM labels WHERE criterion = $id AND picked = $marked)
        )
    )
    """
    return bool(store.column(sql, id=criterion.id, version=criterion.version, marked=MARKED)[0])


def _json(value: Rubric | Criterion) -> str:
    return msgspec.json.encode(value).decode()

"""Critics, proposed guidance, and how often they have drawn on the held-back labels."""

from typing import Literal

import msgspec
from msgspec import Struct

from stepmark_core.model.criterion import Criterion
from stepmark_core.model.critic import Critic
from stepmark_core.store import Store

Method = Literal["critic", "guidance"]
METHODS: tuple[Method, ...] = ("critic", "guidance")


class Stored(Struct, frozen=True):
    name: str
    criterion: str
    method: Method
    definition: str
    result: str | None
    """JSON, as is `definition`."""


def latest(store: Store) -> dict[str, Stored]:
    """By name, the newest first."""
    sql = "FROM alignments QUALIFY seq = max(seq) OVER (PARTITION BY name) ORDER BY seq DESC"
    return {row.name: row for row in store.structs(Stored, sql)}


def critics(store: Store) -> dict[str, Critic]:
    rows = (row for row in latest(store).values() if row.method == "critic")
    return {row.name: msgspec.json.decode(row.definition, type=Critic) for row in rows}


def of_guidance(store: Store) -> list[Stored]:
    """Every proposal, the newest first."""
    return store.structs(Stored, "FROM alignments WHERE method = 'guidance' ORDER BY seq DESC")


def was_proposed(store: Store, wording: Criterion) -> bool:
    sql = "SELECT definition ->> 'new' FROM alignments WHERE method = 'guidance' AND criterion = $id"
    return any(
        msgspec.json.decode(text, type=Criterion) == wording for text in store.column(sql, id=wording.id)
    )


def consultations(store: Store, criterion: str) -> tuple[int, int]:
    """How many different critics have been measured on a criterion, and how many looks there have been."""
    sql = """
    SELECT (
        (SELECT count(DISTINCT definition ->> 'fits') FROM alignments WHERE criterion = $criterion),
        (SELECT count(*) FROM held_back_looks WHERE criterion = $criterion)
    )
    """
    measured, looks = store.column(sql, criterion=criterion)[0]
    return measured, looks


def latest_seq(store: Store, names: list[str]) -> int:
    """It rises when a critic of one of these names is trained again."""
    sql = "SELECT coalesce(max(seq), 0) FROM alignments WHERE list_contains($names, name)"
    return int(store.column(sql, names=names)[0])

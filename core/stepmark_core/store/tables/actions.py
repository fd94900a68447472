"""Saving what the action pass found."""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import asdict

from stepmark_core.actions.calls import leading
from stepmark_core.actions.frictions import frictions
from stepmark_core.actions.meanings import Meanings
from stepmark_core.actions.spending import Costs, spending
from stepmark_core.actions.work import Work
from stepmark_core.model.call_facts import call_facts
from stepmark_core.store import Row, Store
from stepmark_core.store.engine.transcript_rows import Fetched
from stepmark_core.store.queries import transcripts

TABLES = ("actions", "changed_files", "frictions", "spending", "action_passes")


class Findings(Struct, frozen=True):
    tables: dict[str, list[Row]]
    fates: Sequence[tuple[str, int, int, str | None]]
    """Each error's fate is stored again too, since it goes by the same rules."""


def findings(fetched: Fetched, meanings: Meanings, stamps: Mapping[str, str]) -> Findings:
    """It needs no store, so another process can work them out."""
    tables: dict[str, list[Row]] = {name: [] for name in TABLES}
    fates = []
    for work in (Work(one, meanings) for one in fetched.transcripts().values()):
        own = {"transcript_id": (id_ := work.transcript.transcript_id)}
        tables["action_passes"].append(own | {"stamp": stamps[id_], "is_coding": work.is_coding})
        tables["actions"] += [own | row for row in _actions(work)]
        tables["changed_files"] += [
            own
            | {name: getattr(file, name) for name in ("path", "is_new", "is_test", "is_deleted", "step")}
            | {"in_diff": work.diff is not None}
            for file in work.files
        ]
        if work.is_coding:
            costs = Costs(work.transcript)
            tables["frictions"] += [own | asdict(one) for one in frictions(work, costs)]
            tables["spending"] += [
                own | {"kind": kind, "cost_usd": usd, "seconds": seconds}
                for kind, (usd, seconds) in spending(work, costs).items()
            ]
        fates += [
            (id_, step.number, call, fate) for step, call, _, error, fate, _ in call_facts(work) if error
        ]
    return Findings(tables, fates)


def save(store: Store, found: Findings) -> None:
    ids, fates = [row["transcript_id"] for row in found.tables["action_passes"]], found.fates
    with store.transaction():
        deleted = transcripts.missing(store, ids)
        for table, rows in found.tables.items():
            store.execute(
                f"DELETE FROM {table} WHERE transcript_id IN (SELECT unnest($ids::TEXT[]))", ids=ids
            )
            store.insert(table, [row for row in rows if row["transcript_id"] not in deleted])
        if fates:
            store.execute(
                """
                UPDATE tool_calls c SET error_fate = new.fate FROM (
                    SELECT unnest($ids) AS id, unnest($steps) AS step, unnest($calls) AS call,
                        unnest($fates::TEXT[]) AS fate
                ) new WHERE (c.transcript_id, c.step, c.call) = (new.id, new.step, new.call)
                    AND error_fate IS DISTINCT FROM new.fate
                """,
                **dict(
                    zip(("ids", "steps", "calls", "fates"), map(list, zip(*fates, strict=True)), strict=True)
                ),
            )


def _actions(work: Work) -> list[Row]:
    return [
        {"step": done.step.number, "call": done.number, "leads": action is first}
        | {name: getattr(action, name) for name in ("kind", "program", "paths", "passed")}
        for done in (work.calls if work.is_coding else ())
        for first in [leading(done.actions)]
        for action in done.actions
    ]

"""Storing transcripts as they arrive: as new ones, as longer copies of stored ones, or not at all."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from stepmark_core.model.transcript import Transcript
from stepmark_core.prices import Price, cost_usd
from stepmark_core.store.engine.store import Row, Store
from stepmark_core.store.engine.transcript_rows import Packed, pack, transcript_row, usage_of
from stepmark_core.store.queries import transcripts
from stepmark_core.store.tables.runs import first_name
from stepmark_core.text import digest, dumps, loads

Outcome = Literal["added", "updated", "unchanged", "second"]
"""`second` was added beside a different transcript of the same identity."""

SIDE_SCORE = "side_table"
"""The name, among a transcript's scores, of one that the user attached. It outranks the source's own."""

_ANY_SUBAGENT = "SELECT 1 FROM transcripts WHERE parent_source_id IS NOT NULL LIMIT 1"


class Attachable(Struct):
    """What a side table finds a transcript by, and what it may change."""

    transcript_id: str
    source_id: str | None
    task: str | None
    trial: int | None
    source: str
    run: str
    score: float | None
    scores: dict[str, Any]
    metadata: dict[str, Any]


class _Known(Struct):
    """A transcript that an arrival may turn out to be. Its steps are loaded only if they must be compared."""

    transcript_id: str
    identity: str
    row: Row
    slot: int | None = None
    """Its place in the arriving batch, if it is to be written from there."""
    transcript: Transcript | None = None
    rewritten: bool = False

    def agrees_with(self, arrival: Row) -> bool:
        """Two models can give the same short answer, and so can two trials that the source does not number."""
        return arrival["model"] in (None, self.row["model"]) and (
            arrival["score"] in (None, self.row["score"]) or SIDE_SCORE in loads(self.row["scores"])
        )

    def lacks_totals_of(self, arrival: Row) -> bool:
        """A stream's last line adds no step, but says how the run ended and what it used."""
        if arrival["parent_source_id"] is not None:
            # Its parent's totals then hold a sub-agent's.
            return arrival["input_tokens"] is None and self.row["input_tokens"] is not None
        return any(
            arrival[name] is not None and self.row[name] is None for name in ("ended", "cost_usd")
        ) or any((arrival[name] or 0) > (self.row[name] or 0) for name in ("input_tokens", "output_tokens"))


def save(store: Store, packed: Packed) -> list[Outcome]:
    """Store transcripts, each with its run set, in one transaction. Says what became of each."""
    with store.transaction():
        first_names = {run: first_name(store, run) for run in {row["run"] for row in packed.rows}}
        identities = [_identity(first_names[row["run"]], row) for row in packed.rows]
        known: dict[str, list[_Known]] = defaultdict(list)
        for row in store.rows(
            """
            SELECT transcript_id, identity, content_hash, model, score, scores, ended, cost_usd,
                input_tokens, output_tokens
            FROM transcripts WHERE identity IN (SELECT unnest($identities::TEXT[]))
            """,
            identities=identities,
        ):
            known[row["identity"]].append(_Known(row["transcript_id"], row["identity"], row))
        outcomes = [_place(store, packed, slot, id_, known[id_]) for slot, id_ in enumerate(identities)]

        everyone = [one for kin in known.values() for one in kin]
        _write(
            store, packed, {one.slot: one for one in everyone if one.slot is not None and not one.rewritten}
        )
        if rewritten := [(one, one.transcript) for one in everyone if one.rewritten and one.transcript]:
            _write(store, pack([t for _, t in rewritten]), dict(enumerate(one for one, _ in rewritten)))
        if set(outcomes) - {"unchanged"} and store.column(_ANY_SUBAGENT):
            _link_subagents(store)
        return outcomes


def attachable(store: Store, in_runs: Sequence[str]) -> list[Attachable]:
    columns = ", ".join(Attachable.__struct_fields__)
    sql = f"SELECT {columns} FROM transcripts WHERE parent_id IS NULL AND list_contains($runs::TEXT[], run)"
    rows = store.rows(sql, runs=in_runs)
    return [Attachable(**row | {name: loads(row[name]) for name in ("scores", "metadata")}) for row in rows]


def attach(store: Store, changes: Iterable[Attachable]) -> None:
    rows = [(one.transcript_id, one.score, dumps(one.scores), dumps(one.metadata)) for one in changes]
    _update(store, ("score", "scores", "metadata"), rows)


def price_unknown(store: Store, prices: Mapping[str, Price]) -> None:
    """Give a cost to the transcripts that were stored before the user gave their model's price."""
    if not prices:
        return
    rows = store.rows(
        """
        SELECT transcript_id, model, COLUMNS('_tokens$') FROM transcripts
        WHERE cost_usd IS NULL AND input_tokens IS NOT NULL
            AND list_has_any($models::TEXT[], [model, string_split(model, '/')[-1]])
        """,
        models=list(prices),
    )
    costs = [(row["transcript_id"], cost_usd(row["model"], usage_of(row), prices)) for row in rows]
    _update(store, ("cost_usd",), costs)


def _update(store: Store, columns: Sequence[str], rows: Sequence[tuple[Any, ...]]) -> None:
    """Each row is a transcript's id, and then its new values."""
    if rows:
        lists = {name: [row[place] for row in rows] for place, name in enumerate(("id", *columns))}
        new = ", ".join(f"unnest(${name}) AS {name}" for name in lists)
        changes = ", ".join(f"{name} = new.{name}" for name in columns)
        store.execute(
            f"UPDATE transcripts SET {changes} FROM (SELECT {new}) new WHERE transcript_id = id", **lists
        )


def _identity(first_name: str, row: Row) -> str:
    file = PurePath(row["source"]).name.removesuffix(".gz").removesuffix(".zst")
    trial = loads(row["metadata"]).get("trial") if row["trial"] is None else row["trial"]
    return digest(first_name, row["source_id"] or [file, row["record"]], row["task"], trial)


def _place(store: Store, packed: Packed, slot: int, identity: str, kin: list[_Known]) -> Outcome:
    row = packed.rows[slot]
    same = [known for known in kin if known.row["content_hash"] == row["content_hash"]]
    agreeing = [known for known in same if known.agrees_with(row)]
    if not all(known.lacks_totals_of(row) for known in agreeing):
        return "unchanged"
    candidates = agreeing or [
        known for known in same if known.slot is None and known.row["model"] in (None, row["model"])
    ]
    for known in candidates or ([] if same else kin):
        arrival = packed.unpack(slot)
        if known.transcript is None:
            known.transcript = (
                transcripts.get(store, known.transcript_id)
                if known.slot is None
                else packed.unpack(known.slot)
            )
        stored = known.transcript
        if not same and stored.continues(arrival):
            merged = stored.with_usage_from(arrival)
            if merged is stored:
                return "unchanged"
        elif arrival.continues(stored):
            merged = arrival.with_usage_from(stored)
            if merged.score is None or SIDE_SCORE in stored.scores:
                merged = replace(merged, score=stored.score, scores=stored.scores | merged.scores)
        else:
            continue
        if known.slot is None:
            _retire(store, stored, merged)
        known.transcript = replace(
            merged,
            transcript_id=known.transcript_id,
            model=merged.model or stored.model,
            metadata=stored.metadata | merged.metadata,
        )
        known.row, known.slot, known.rewritten = transcript_row(known.transcript), slot, True
        return "updated"
    transcript_id = digest(identity, row["content_hash"], *([len(same)] if same else [])) if kin else identity
    # One that has grown keeps the id that its earlier content gave it.
    while any(known.transcript_id == transcript_id for known in kin):
        transcript_id = digest(transcript_id)
    kin.append(_Known(transcript_id, identity, row, slot))
    return "second" if len(kin) > 1 else "added"


def _retire(store: Store, stored: Transcript, successor: Transcript) -> None:
    """Remove a transcript's rows ahead of its longer self. Labels stay, as do verdicts on unchanged steps."""
    for table in ("transcripts", "steps", "tool_calls"):
        store.execute(f"DELETE FROM {table} WHERE transcript_id = $id", id=stored.transcript_id)
    if (kept := successor.steps_shared_with(stored)) < len(successor.steps):
        store.execute(
            """
            UPDATE verdicts SET stale = true
            WHERE $id IN (transcript_id, other_id) AND (step IS NULL OR step > $kept OR mode = 'sweep')
            """,
            id=stored.transcript_id,
            kept=kept,
        )


def _write(store: Store, packed: Packed, placed: Mapping[int, _Known]) -> None:
    import pyarrow as pa
    import pyarrow.compute as pc

    if not placed:
        return
    first = store.column("SELECT coalesce(max(serial), 0) + 1 FROM transcripts")[0]
    store.insert(
        "transcripts",
        [
            packed.rows[slot]
            | dict.fromkeys(("transcript_id", "root_id"), one.transcript_id)
            | {"identity": one.identity, "serial": first + slot}
            for slot, one in sorted(placed.items())
        ],
    )
    ids = pa.array(
        [placed[slot].transcript_id if slot in placed else None for slot in range(len(packed.rows))]
    )
    for name, table in (("steps", packed.steps), ("tool_calls", packed.calls)):
        named = table.append_column("transcript_id", ids.take(table["slot"]))
        named = named.append_column("serial", pc.add(table["slot"], first)).drop_columns("slot")
        store.append(
            name, named if len(placed) == len(ids) else named.filter(named["transcript_id"].is_valid())
        )
    if wanted := {image_id for slot in placed for image_id in packed.rows[slot]["image_ids"]}:
        new = wanted - set(store.column("SELECT image_id FROM images"))
        store.insert("images", [packed.images[image_id] for image_id in sorted(new)])


def _link_subagents(store: Store) -> None:
    """Parent and sub-agent can arrive in either order. Links are followed down from roots, so none loops."""
    store.execute(
        """
        WITH RECURSIVE links AS (
            SELECT child.transcript_id, min(parent.transcript_id) AS parent_id
            FROM transcripts child
            JOIN transcripts parent ON parent.run = child.run AND parent.source_id = child.parent_source_id
            GROUP BY child.transcript_id
        ), tree AS (
            SELECT transcript_id, parent_id, parent_id AS root_id FROM links
            WHERE parent_id NOT IN (SELECT transcript_id FROM links)
            UNION ALL
            SELECT links.transcript_id, links.parent_id, tree.root_id
            FROM links JOIN tree ON links.parent_id = tree.transcript_id
        )
        UPDATE transcripts t SET parent_id = tree.parent_id, root_id = tree.root_id FROM tree
        WHERE t.transcript_id = tree.transcript_id AND t.root_id <> tree.root_id
        """
    )

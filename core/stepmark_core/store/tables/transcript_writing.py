"""Writing transcripts' rows, and keeping what is derived from them true: parents, and inherited steps."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from stepmark_core.model.transcript import Transcript
from stepmark_core.store.engine.store import Row, Store, among
from stepmark_core.store.engine.transcript_rows import Packed, pack
from stepmark_core.store.queries import transcripts
from stepmark_core.store.tables.verdicts import retire

IDS = "IN (SELECT unnest($ids::TEXT[]))"


def insert(store: Store, packed: Packed, placed: Mapping[int, Row]) -> None:
    """`placed` has the `transcript_id`, `identity` and `run` of each slot that is to be written."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if not placed:
        return
    first = next_serial(store)
    store.insert(
        "transcripts",
        [
            packed.rows[slot] | {"root_id": own["transcript_id"], "serial": first + slot} | own
            for slot, own in sorted(placed.items())
        ],
    )
    ids = pa.array(
        [placed[slot]["transcript_id"] if slot in placed else None for slot in range(len(packed.rows))]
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


def next_serial(store: Store) -> int:
    return int(store.column("SELECT coalesce(max(serial), 0) + 1 FROM transcripts")[0])


def remove(store: Store, ids: Collection[str]) -> None:
    """The transcripts' own rows. Labels and verdicts stay."""
    if ids and (
        serials := store.column(f"SELECT serial FROM transcripts WHERE transcript_id {IDS}", ids=[*ids])
    ):
        for table in ("transcripts", "steps", "tool_calls"):
            store.execute(f"DELETE FROM {table} WHERE {among('serial', serials)}")


def update(store: Store, columns: Sequence[str], rows: Sequence[tuple[Any, ...]]) -> None:
    """Each row is a transcript's id, and then its new values."""
    if rows:
        lists = {name: [row[place] for row in rows] for place, name in enumerate(("id", *columns))}
        new = ", ".join(f"unnest(${name}) AS {name}" for name in lists)
        changes = ", ".join(f"{name} = new.{name}" for name in columns)
        store.execute(
            f"UPDATE transcripts SET {changes} FROM (SELECT {new}) new WHERE transcript_id = id", **lists
        )


def link_subagents(store: Store, source_ids: set[str]) -> None:
    """Link the families that these belong to. Parent and sub-agent can arrive in either order."""
    if not store.column("SELECT 1 FROM transcripts WHERE parent_source_id IS NOT NULL LIMIT 1"):
        return
    family: dict[str, Row] = {}
    asked: set[str] = set()
    while wanted := source_ids - asked:
        asked |= wanted
        rows = store.rows(
            f"""
            SELECT transcript_id, run, source_id, parent_source_id, parent_id, root_id FROM transcripts
            WHERE source_id {IDS} OR parent_source_id {IDS}
            """,
            ids=[*wanted],
        )
        family |= {row["transcript_id"]: row for row in rows}
        source_ids = {row[name] for row in rows for name in ("source_id", "parent_source_id") if row[name]}
    named = {
        (row["run"], row["source_id"]): id_
        for id_, row in sorted(family.items(), reverse=True)
        if row["source_id"]
    }
    parents = {id_: named.get((row["run"], row["parent_source_id"])) for id_, row in family.items()}
    changes = []
    for id_, row in family.items():
        line = {id_: None}
        while (above := parents[next(reversed(line))]) and above not in line:
            line[above] = None
        # Transcripts that name each other as parents have no root, and so stay apart.
        link = (None, id_) if above else (parents[id_], next(reversed(line)))
        if link != (row["parent_id"], row["root_id"]):
            changes.append((id_, *link))
    update(store, ("parent_id", "root_id"), changes)


def mark_inherited(store: Store, *, from_serial: int | None, after_removal: bool) -> None:
    """Count each replayed step only where it first happened, whichever came first.

    It looks at the steps written from a serial on and, after a removal, at those that may have lost their original.
    """
    touched = [
        *([] if from_serial is None else [f"serial >= {from_serial:d} AND event_id IS NOT NULL"]),
        *(["inherited"] if after_removal else []),
    ]
    touched = [rows for rows in touched if store.column(f"SELECT 1 FROM steps WHERE {rows} LIMIT 1")]
    if not touched:
        return
    # Across runs, a step is inherited neither from a twin that the user put there, nor from a mere copy.
    rows = store.rows(
        f"""
        WITH touched AS ({" UNION ALL ".join(f"SELECT event_id FROM steps WHERE {rows}" for rows in touched)}),
        shared AS (
            SELECT event_id FROM steps SEMI JOIN touched USING (event_id)
            GROUP BY event_id HAVING count(*) > 1 OR bool_or(inherited)
        )
        SELECT transcript_id, step, NOT inherited AS inherits
        FROM steps SEMI JOIN shared USING (event_id) JOIN transcripts t USING (transcript_id)
        WINDOW original AS (
            PARTITION BY event_id
            ORDER BY origin IS DISTINCT FROM 'here', origin IS NOT DISTINCT FROM 'copied',
                parent_source_id IS NOT NULL, written_at, ended_at, t.steps + inherited_steps, source_id, transcript_id
        )
        QUALIFY inherited <> (
            origin IS DISTINCT FROM 'here' AND first(transcript_id) OVER original <> transcript_id
            AND (first(run) OVER original = run OR (
                first(source_id) OVER original IS DISTINCT FROM source_id
                AND first(origin) OVER original IS DISTINCT FROM 'copied'
            ))
        )
        """
    )
    flipped: dict[str, set[int]] = defaultdict(set)
    for row in rows:
        flipped[row["transcript_id"]].add(row["step"])
    for ids in transcripts.in_loads(store, flipped):
        batch = transcripts.load(store, ids)
        _rewrite(
            store, [one.inheriting(_inherited_replies(one) ^ flipped[one.transcript_id]) for one in batch]
        )


def _inherited_replies(transcript: Transcript) -> set[int]:
    return {step.number for step in transcript.steps if step.inherited and step.role == "agent"}


def _rewrite(store: Store, changed: Sequence[Transcript]) -> None:
    ids = [one.transcript_id for one in changed]
    sql = f"SELECT transcript_id, identity, parent_id, root_id FROM transcripts WHERE transcript_id {IDS}"
    kept = {row["transcript_id"]: row for row in store.rows(sql, ids=ids)}
    remove(store, ids)
    insert(store, pack(changed), {slot: kept[id_] for slot, id_ in enumerate(ids)})
    # A grader's view is the same as before, but a code check looks only at the steps that count.
    retire(
        store,
        f"""
        transcript_id {IDS} AND (
            (step IS NULL AND judged_by = 'code' AND mode = 'independent' AND criterion_version IS NOT NULL)
            OR EXISTS (FROM steps s WHERE inherited AND s.transcript_id = v.transcript_id AND s.step = v.step)
        )
        """,
        ids=ids,
    )


def under_parents(store: Store, ids: Sequence[str]) -> set[str]:
    """Those of these transcripts whose parent is here."""
    sql = f"SELECT transcript_id FROM transcripts WHERE parent_id IS NOT NULL AND transcript_id {IDS}"
    return set(store.column(sql, ids=ids)) if ids else set()


def candidates(
    store: Store,
    *,
    identities: Sequence[str],
    names: list[str | None],
    replaced: Collection[str],
    records: list[int],
) -> list[Row]:
    """The stored transcripts that arrivals with these identities, source ids and records may be, or be parents of."""
    sql = f"""
    SELECT transcript_id, identity, run, source_id, parent_source_id, parent_id, source, format, record, task, trial,
        model, score, scores, ended, cost_usd, input_tokens, output_tokens, content_hash, inherited_steps,
        reader_version, harness_passed
    FROM transcripts
    WHERE identity IN (SELECT unnest(string_split($identities, ' ')))
        OR source_id IN (SELECT unnest($names::TEXT[]))
        OR (parent_id IS NULL AND parent_source_id IN (SELECT unnest($names::TEXT[])))
        OR (transcript_id {IDS} AND record IN (SELECT unnest($records::INT[])))
    ORDER BY serial
    """
    return store.rows(sql, identities=" ".join(identities), names=names, ids=[*replaced], records=records)

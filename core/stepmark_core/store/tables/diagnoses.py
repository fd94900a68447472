"""Saving diagnoses, causes, people's edits to them, and notes."""

from collections.abc import Iterable, Sequence

from msgspec import to_builtins
from msgspec.structs import asdict

from stepmark_core.model.diagnosis import Cause, Diagnosis, Note
from stepmark_core.store import Store


def next_round(store: Store) -> int:
    return int(store.column("SELECT coalesce(max(round), 0) + 1 FROM diagnoses")[0])


def save_diagnoses(store: Store, diagnoses: Sequence[Diagnosis], round: int, *, by_rules: bool) -> None:
    """Each replaces the transcript's earlier one of its kind, and keeps that one's round."""
    theirs = "transcript_id IN (SELECT unnest(string_split($ids, ' ')))"
    same_kind = f"{theirs} AND (diagnosed_by = 'rules') = {by_rules}"
    ids = " ".join(one.transcript_id for one in diagnoses)
    with store.transaction():
        rounds = store.mapping(f"SELECT transcript_id, round FROM diagnoses WHERE {same_kind}", ids=ids)
        hashes = store.mapping(f"SELECT transcript_id, content_hash FROM transcripts WHERE {theirs}", ids=ids)
        store.execute(f"DELETE FROM diagnoses WHERE {same_kind}", ids=ids)
        rows = [
            to_builtins(one) | {"round": rounds.get(id_, round), "content_hash": hashes[id_]}
            for one in diagnoses
            if (id_ := one.transcript_id) in hashes
        ]
        store.insert("diagnoses", rows)


def save_causes(store: Store, causes: Iterable[Cause], *, by_rules: bool) -> None:
    """One that is already known keeps the name that people gave it."""
    with store.transaction():
        known = set(store.column("SELECT cause FROM causes"))
        new = {one.cause: one for one in causes if one.cause not in known}
        store.insert(
            "causes", [asdict(one) | {"name": name, "by_rules": by_rules} for name, one in new.items()]
        )


def rename_cause(store: Store, name: str, new_name: str) -> None:
    """Giving it another cause's name merges the two. The new name is a cause too, so that it can be assigned."""
    with store.transaction():
        store.execute(
            """
            INSERT INTO causes SELECT * REPLACE ($new AS cause) FROM causes
            WHERE name = $name AND $new NOT IN (SELECT cause FROM causes) ORDER BY cause <> name LIMIT 1
            """,
            name=name,
            new=new_name,
        )
        store.execute(
            "UPDATE causes SET name = $new WHERE name = $name OR cause = $new", name=name, new=new_name
        )


def reassign(store: Store, transcript_id: str, cause: str | None) -> None:
    with store.transaction():
        store.execute("DELETE FROM reassignments WHERE transcript_id = $id", id=transcript_id)
        store.insert("reassignments", [{"transcript_id": transcript_id, "cause": cause}])


def save_note(store: Store, note: Note) -> None:
    with store.transaction():
        store.insert("notes", [asdict(note) | {"seq": store.next_seq("notes")}])


def delete_note(store: Store, seq: int, reviewer: str) -> None:
    store.execute(
        "DELETE FROM notes WHERE seq = $seq AND lower(reviewer) = lower($name)", seq=seq, name=reviewer
    )

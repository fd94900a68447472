"""Storing end users' feedback. The view `feedback` finds its transcript, so either may come first."""

from collections.abc import Iterable, Sequence

from msgspec.structs import asdict, replace

from stepmark_core.model.feedback import Feedback
from stepmark_core.store.engine.store import Store
from stepmark_core.store.tables.transcript_writing import IDS


def save(store: Store, given: Sequence[Feedback]) -> None:
    with store.transaction():
        numbered = enumerate(given, store.next_seq("received_feedback"))
        store.insert("received_feedback", [asdict(one) | {"seq": seq} for seq, one in numbered])


def restore(store: Store, given: Iterable[tuple[str, Feedback]]) -> None:
    """An export's ratings, each with its transcript's id. One that the workspace already has stays."""
    if not (given := list(given)):
        return
    sql = f"SELECT transcript_id, (run, coalesce(source_id, transcript_id)) FROM transcripts WHERE transcript_id {IDS}"
    homes = store.mapping(sql, ids=[id_ for id_, _ in given])
    turns = {(homes[id_][0], one.id, homes[id_][1]) for id_, one in given if one.id != homes[id_][1]}
    turns -= {*store.cells("FROM later_turns")}
    store.insert(
        "later_turns", [dict(zip(("run", "trace_id", "first_trace_id"), one, strict=True)) for one in turns]
    )
    known = {*store.cells("SELECT transcript_id, turn, name FROM feedback")}
    new = ((id_, one) for id_, one in given if (id_, one.id, one.name) not in known)
    save(store, [replace(one, id=id_) if one.id == homes[id_][1] else one for id_, one in new])


def delete_of_run(store: Store, run: str) -> None:
    """Before its transcripts go. What is also about a copy in another run stays."""
    sql = """
    DELETE FROM received_feedback WHERE id IN (
        SELECT id FROM feedback_subjects JOIN transcripts USING (transcript_id) GROUP BY id HAVING bool_and(run = $run)
    )
    """
    store.execute(sql, run=run)


def hand_over(store: Store, old_id: str, new_id: str) -> None:
    """The transcript that some feedback names has become part of another."""
    store.execute("UPDATE received_feedback SET id = $new WHERE id = $old", old=old_id, new=new_id)

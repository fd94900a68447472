"""Storing end users' feedback. The view `feedback` finds its transcript, so either may come first."""

from collections.abc import Sequence

from msgspec.structs import asdict

from stepmark_core.model.feedback import Feedback
from stepmark_core.store.engine.store import Store


def save(store: Store, given: Sequence[Feedback]) -> None:
    with store.transaction():
        numbered = enumerate(given, store.next_seq("received_feedback"))
        store.insert("received_feedback", [asdict(one) | {"seq": seq} for seq, one in numbered])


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

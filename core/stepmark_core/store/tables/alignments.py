"""Saving critics and proposed guidance, and looks at the held-back labels."""

from msgspec.structs import asdict

from stepmark_core.store import Store
from stepmark_core.store.queries.alignments import Stored
from stepmark_core.store.tables.verdicts import retire


def save(store: Store, alignment: Stored) -> None:
    with store.transaction():
        store.insert("alignments", [asdict(alignment) | {"seq": store.next_seq("alignments")}])


def retire_verdicts(store: Store, critic: str, *, but_version: str) -> None:
    """One name must not mix the verdicts of two trainings."""
    sql = "grader = $critic AND (details ->> 'version') <> $version"
    retire(store, sql, critic=critic, version=but_version)


def note_look(store: Store, criterion: str, grader: str) -> None:
    """Seeing the same grader's disagreements again, under the same wording, is no new look."""
    sql = """
    INSERT INTO held_back_looks (criterion, criterion_version, grader)
    SELECT $criterion, (SELECT criterion_version FROM current_criteria WHERE criterion = $criterion), $grader
    EXCEPT SELECT criterion, criterion_version, grader FROM held_back_looks
    """
    store.execute(sql, criterion=criterion, grader=grader)

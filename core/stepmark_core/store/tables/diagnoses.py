"""Saving diagnoses, causes, people's edits to them, and notes."""

from collections.abc import Iterable, Sequence

from msgspec import to_builtins
from msgspec.structs import asdict

from stepmark_core.model.basis import Basis
from stepmark_core.model.criterion import Criterion
from stepmark_core.model.diagnosis import Cause, Diagnosis, Note
from stepmark_core.model.finding import Finding
from stepmark_core.model.selection import Selection
from stepmark_core.store import Store
from stepmark_core.store.queries import questions
from stepmark_core.store.queries.diagnoses import by_models, found_under
from stepmark_core.store.queries.outcomes import outcomes
from stepmark_core.store.queries.terms import UNKNOWN, literal
from stepmark_core.text import digest


def next_round(store: Store) -> int:
    return int(store.column("SELECT coalesce(max(round), 0) + 1 FROM diagnoses")[0])


def save_diagnoses(
    store: Store, criterion: str, diagnoses: Sequence[Diagnosis], round: int, *, by_rules: bool
) -> None:
    """Each replaces the transcript's earlier one of its kind, and keeps that one's round."""
    theirs = "transcript_id IN (SELECT unnest(string_split($ids, ' ')))"
    same_kind = f"{theirs} AND (diagnosed_by = 'rules') = {by_rules} AND criterion = {literal(criterion)}"
    ids = " ".join(one.transcript_id for one in diagnoses)
    with store.transaction():
        rounds = store.mapping(f"SELECT transcript_id, round FROM diagnoses WHERE {same_kind}", ids=ids)
        hashes = store.mapping(f"SELECT transcript_id, content_hash FROM transcripts WHERE {theirs}", ids=ids)
        store.execute(f"DELETE FROM diagnoses WHERE {same_kind}", ids=ids)
        # Rules name a cause as it was found, and a model as it is named now.
        keys = {} if by_rules else _keys(store, criterion)
        rows = [
            to_builtins(one)
            | {
                "cause": keys.get(one.cause, one.cause),
                "criterion": criterion,
                "round": rounds.get(id_, round),
                "content_hash": hashes[id_],
            }
            for one in diagnoses
            if (id_ := one.transcript_id) in hashes
        ]
        store.insert("diagnoses", rows)


def keep_findings(
    store: Store, question: Criterion, grader: str | None, selection: Selection, found: Sequence[Finding]
) -> None:
    """Give each of the selection's findings a diagnosis, by which it is grouped, and withdraw those of no finding.

    Trying a second grader leaves the groups of the one that has read most as they are.
    """
    with store.transaction():
        main = questions.reader(store, question.id)
        kept = None if grader == main else main
        sql = f"""
        DELETE FROM diagnoses
        WHERE criterion = $criterion AND diagnosed_by IS DISTINCT FROM $kept AND transcript_id IN (
            SELECT transcript_id FROM ({outcomes(selection, Basis("grader", question.id, grader))})
            WHERE NOT failed OR side = {UNKNOWN}
        )
        """
        store.execute(sql, criterion=question.id, kept=kept)
        known = by_models(store, question.id, [one.transcript_id for one in found])
        sentences = {one.transcript_id: one.sentence for one in found}
        standing = {
            id_
            for id_, one in known.items()
            if one.version == question.version and (one.note == sentences[id_] or one.diagnosed_by == kept)
        }
        new = [
            Diagnosis(
                transcript_id=one.transcript_id,
                step=None if one.agent else one.step,
                note=one.sentence,
                blame=None,
                diagnosed_by=str(grader),
                quotes=tuple(quote for quote in one.quotes if not quote.agent),
                is_sorted=False,
                version=question.version,
            )
            for one in found
            if one.transcript_id not in standing
        ]
        if new:
            save_diagnoses(store, question.id, new, next_round(store), by_rules=False)


def withdraw_passed(store: Store, selection: Selection, basis: Basis) -> None:
    """The rules' diagnoses of transcripts that no longer fail. A model's were paid for, and are only hidden."""
    sql = f"""
    DELETE FROM diagnoses WHERE criterion = $criterion AND diagnosed_by = 'rules'
        AND transcript_id IN (SELECT transcript_id FROM ({outcomes(selection, basis)}) WHERE failed IS NOT TRUE)
    """
    store.execute(sql, criterion=basis.criterion)


def save_causes(store: Store, criterion: str, causes: Iterable[Cause], *, by_rules: bool) -> None:
    """One that is already known keeps the name that people gave it."""
    with store.transaction():
        known = found_under(store, criterion)
        new = {one.cause: one for one in causes if one.cause not in known}
        store.insert(
            "causes",
            [
                asdict(one) | {"name": name, "by_rules": by_rules, "criterion": criterion}
                for name, one in new.items()
            ],
        )


def rename_cause(store: Store, criterion: str, name: str, new_name: str) -> None:
    """Giving it another cause's name merges the two, under that one's description.

    The new name is kept as a cause too, so that a model that is sorting into it outlasts a second renaming.
    """
    own = "(SELECT *, rowid AS place FROM causes WHERE criterion = $criterion)"
    renaming = f"""
    UPDATE causes SET name = $new,
        description = coalesce((SELECT any_value(description) FROM {own} WHERE name = $new), description)
    WHERE name = $name AND criterion = $criterion
    """
    keeping = f"""
    INSERT INTO causes SELECT * EXCLUDE (place) REPLACE ($new AS cause) FROM {own}
    WHERE name = $new AND $new NOT IN (SELECT cause FROM {own}) ORDER BY place LIMIT 1
    """
    with store.transaction():
        store.execute(renaming, name=name, new=new_name, criterion=criterion)
        store.execute(keeping, new=new_name, criterion=criterion)


def reassign(store: Store, criterion: str, transcript_id: str, name: str | None) -> None:
    """A name that no cause has now makes a new one, even if a renamed cause was found under it."""
    with store.transaction():
        if (cause := _keys(store, criterion).get(name)) is None and name is not None:
            cause = digest(name, store.column("SELECT count(*) FROM causes"))
            store.insert(
                "causes",
                [
                    {
                        "cause": cause,
                        "name": name,
                        "description": name,
                        "by_rules": False,
                        "criterion": criterion,
                    }
                ],
            )
        store.execute(
            "DELETE FROM reassignments WHERE transcript_id = $id AND criterion = $criterion",
            id=transcript_id,
            criterion=criterion,
        )
        store.insert(
            "reassignments", [{"transcript_id": transcript_id, "cause": cause, "criterion": criterion}]
        )


def _keys(store: Store, criterion: str) -> dict[str | None, str]:
    """From each name to a cause that has it now."""
    sql = """
    SELECT name, first(cause ORDER BY cause <> name, rowid) FROM causes WHERE criterion = $criterion GROUP BY name
    """
    return store.mapping(sql, criterion=criterion)


def save_note(store: Store, note: Note) -> None:
    with store.transaction():
        store.insert("notes", [asdict(note) | {"seq": store.next_seq("notes")}])


def delete_note(store: Store, seq: int, reviewer: str) -> None:
    store.execute(
        "DELETE FROM notes WHERE seq = $seq AND lower(reviewer) = lower($name)", seq=seq, name=reviewer
    )

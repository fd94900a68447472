"""Keeping labels on their items when transcripts are read anew: as steps shift, and transcripts merge or split."""

from collections.abc import Callable, Collection, Iterable

from stepmark_core.model.step_matching import counterparts
from stepmark_core.model.transcript import Transcript
from stepmark_core.model.verdict import MIRRORED
from stepmark_core.remedies import remedy
from stepmark_core.store.engine.store import Row, Store
from stepmark_core.store.tables import feedback
from stepmark_core.store.tables.transcript_writing import IDS
from stepmark_core.store.tables.verdicts import retire
from stepmark_core.text import plural

_ITEM = ("transcript_id", "step", "other_id")


def judged(store: Store, ids: Collection[str], table: str) -> set[str]:
    """Those of these transcripts that have a row in `labels` or `verdicts`."""
    sql = " UNION ".join(
        f"SELECT {one} FROM {table} WHERE {one} {IDS}" for one in ("transcript_id", "other_id")
    )
    return set(store.column(sql, ids=[*ids])) if ids else set()


def retire_verdicts(store: Store, old: Transcript, new: Transcript) -> None:
    """Verdicts on the opening steps that are unchanged stay in force."""
    if (kept := new.steps_shared_with(old)) < max(len(old.steps), len(new.steps)):
        retire(
            store,
            "$id IN (transcript_id, other_id) AND (step IS NULL OR step > $kept OR mode = 'sweep')",
            id=old.transcript_id,
            kept=kept,
        )
    # A model's prompt is the same, but a check goes by which results are errors.
    elif new.error_record() != old.error_record():
        retire(
            store,
            "transcript_id = $id AND judged_by = 'code' AND criterion_version IS NOT NULL",
            id=old.transcript_id,
        )


def move_labels(
    store: Store, old: Transcript, new: Transcript, others: Callable[[], Iterable[Transcript]]
) -> list[str]:
    """Put each label of `old` on its item in `new`, or else in one of the `others` that came with it.

    One whose step is gone, or that would hide another of its reviewer's, is set aside. Returns a warning if any was.
    """
    rows = store.rows("FROM labels WHERE $id IN (transcript_id, other_id) ORDER BY seq", id=old.transcript_id)
    notes = store.mapping("SELECT seq, step FROM notes WHERE transcript_id = $id", id=old.transcript_id)
    wanted = {*(row["step"] for row in rows), *notes.values()}
    places: dict[int | None, tuple[str, int | None]] = {None: (new.transcript_id, None)}
    for successors in (lambda: [new], others):
        for one in successors() if wanted - places.keys() else ():
            places = {was: (one.transcript_id, now) for was, now in counterparts(old, one).items()} | places
    for seq, step in notes.items():
        # A note whose step is gone stays with the transcript.
        id_, now = places.get(step, places[None])
        store.execute(
            "UPDATE notes SET transcript_id = $id, step = $step WHERE seq = $seq", id=id_, step=now, seq=seq
        )
    homes = [*{id_ for id_, _ in places.values()}]
    theirs = store.rows(f"FROM current_labels WHERE transcript_id {IDS} OR other_id {IDS}", ids=homes)
    taken = {
        _key(row): _key(row)
        for row in theirs
        if old.transcript_id not in (row["transcript_id"], row["other_id"])
    }
    aside_id, aside = f"{old.transcript_id}-before-{new.content_hash()[:6]}", set()
    # Where a result has joined its call, the label on the agent's step is the one that keeps its place.
    replies = {step.number for step in old.steps if step.role == "agent"}
    for row in sorted(rows, key=lambda row: row["step"] not in replies):
        moved = _moved(row, old.transcript_id, *places.get(row["step"], (aside_id, row["step"])))
        is_pair_with_itself = moved["transcript_id"] == moved["other_id"]
        if (
            row["step"] not in places
            or is_pair_with_itself
            or taken.setdefault(_key(moved), _key(row)) != _key(row)
        ):
            moved = _moved(row, old.transcript_id, aside_id, row["step"])
            aside.add(_key(row))
        if moved != row:
            store.execute(
                """
                UPDATE labels SET transcript_id = $transcript_id, step = $step, other_id = $other_id,
                    verdict = $verdict, shown_order = $shown_order
                WHERE seq = $seq
                """,
                **{name: moved[name] for name in (*_ITEM, "verdict", "shown_order", "seq")},
            )
    export = remedy(command="`labels export`", page="“Export all labels”")
    warning = (
        f"{new.source}: {plural(len(aside), 'label')} had to be set aside, because a step is gone or "
        f"the reviewer had also labelled the item that it joined. {export} lists each under {aside_id}."
    )
    return [warning] if aside else []


def hand_over(store: Store, old_id: str, new_id: str) -> None:
    """All but the labels of a transcript that has become part of another. Its verdicts were on less, so are stale."""
    retire(store, "$old IN (transcript_id, other_id)", old=old_id)
    for table in ("verdicts", "prompt_parts", "replies", "reveals", "diagnoses", "reassignments"):
        store.execute(
            f"UPDATE {table} SET transcript_id = $new WHERE transcript_id = $old", old=old_id, new=new_id
        )
    feedback.hand_over(store, old_id, new_id)
    for audit in store.rows("FROM audits WHERE list_contains(population, $old)", old=old_id):
        renamed = [new_id if id_ == old_id else id_ for id_ in audit["population"]]
        verdicts = dict(zip(renamed[::-1], audit["verdicts"][::-1], strict=False))
        store.execute(
            "UPDATE audits SET population = $population, verdicts = $verdicts, size = $size WHERE audit_id = $id",
            population=[*dict.fromkeys(renamed)],
            verdicts=[verdicts[id_] for id_ in dict.fromkeys(renamed) if verdicts],
            size=len(set(renamed[: audit["size"]])),
            id=audit["audit_id"],
        )


def _moved(label: Row, old_id: str, new_id: str, step: int | None) -> Row:
    """A pair is stored with the smaller id first."""
    a, b = (new_id if id_ == old_id else id_ for id_ in (label["transcript_id"], label["other_id"]))
    if b is not None and b < a:
        return label | {
            "transcript_id": b,
            "other_id": a,
            "verdict": MIRRORED.get(label["verdict"], label["verdict"]),
            "shown_order": MIRRORED.get(label["shown_order"]),
        }
    return label | {"transcript_id": a, "other_id": b, "step": step}


def _key(label: Row) -> tuple[object, ...]:
    return *(label[name] for name in (*_ITEM, "criterion", "reviewer")), label["kind"] == "adjudicated"

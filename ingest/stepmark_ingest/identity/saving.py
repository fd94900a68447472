"""Storing transcripts once they are placed, and moving the labels and verdicts of those that they replace."""

from collections.abc import Iterable, Sequence
from functools import partial

from stepmark_core.model.step_matching import passages, share
from stepmark_core.model.transcript import Transcript
from stepmark_core.store.engine.store import Row, Store
from stepmark_core.store.engine.transcript_rows import Packed, pack
from stepmark_core.store.queries import transcripts
from stepmark_core.store.tables import passes, runs
from stepmark_core.store.tables import transcript_repair as repair
from stepmark_core.store.tables import transcript_writing as writing
from stepmark_ingest.identity.matching import Candidate
from stepmark_ingest.identity.placing import Arrivals, Reading, Saved


class Saver:
    """One ingest's writes. It remembers which reading each transcript belongs to."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.warnings: list[str] = []
        self.claims: dict[str, Reading] = {}
        self.merged = 0
        """Transcripts that turned out to be second logs of an attempt."""

    def save(self, packed: Packed, readings: Sequence[Reading] | None = None) -> list[Saved]:
        """Store transcripts, each with its run set, in one transaction. `readings` has each one's."""
        with self.store.transaction():
            if not packed.rows:
                return []
            batch = Arrivals(self.store, packed, readings or [Reading()] * len(packed.rows), self.claims)
            saved = batch.place()
            self.warnings += batch.warnings
            self._write(batch, packed)
            marks = ((one.run, hints.run_pass_at) for one, hints in zip(saved, packed.hints, strict=True))
            for run, pass_at in dict.fromkeys(mark for mark in marks if mark[1] is not None):
                if (kept := passes.adopt_pass_at(self.store, run, pass_at)) != pass_at:
                    said = f"{run} keeps its threshold of {kept:g}, though some of it was exported with {pass_at:g}."
                    self.warnings += [] if said in self.warnings else [said]
            return saved

    def finish(self, reading: Reading, successors: Iterable[str]) -> None:
        """Deal with what an earlier reading gave and this one did not: it is now part of one of the `successors`."""
        if not (left := [id_ for id_ in reading.replaces if id_ not in self.claims]):
            return
        store = self.store
        heirs = [(one, passages(one.steps)) for one in transcripts.load(store, list(successors))]
        for old in transcripts.load(store, sorted(left)):
            own = passages(old.steps)
            fits = [
                (share(own, theirs), one.source_id == old.source_id, n)
                for n, (one, theirs) in enumerate(heirs)
            ]
            overlap, is_twin, place = max(fits, default=(0, False, 0))
            is_moved = is_twin and overlap == 1 and heirs[place][0].run != old.run
            if reading.is_one_attempt and heirs and not (overlap and old.parent_source_id):
                overlap, place = 1, min(range(len(heirs)), key=lambda n: heirs[n][0].record)
            if is_moved or (reading.is_all and overlap > 0):
                heir = heirs[place][0]
                self.warnings += repair.move_labels(store, old, heir, lambda: (one for one, _ in heirs))
                repair.hand_over(store, old.transcript_id, heir.transcript_id)
                self.remove(old)
                self.merged += reading.is_one_attempt
                runs.drop_if_empty(store, str(old.run), heir=str(heir.run))
            elif reading.is_all:
                self.warnings.append(
                    f"{old.source}: read again, it no longer gives the transcript {old.transcript_id}, which is kept."
                )

    def remove(self, transcript: Transcript) -> None:
        writing.remove(self.store, [transcript.transcript_id])
        writing.link_subagents(self.store, {str(transcript.source_id)})
        writing.mark_inherited(self.store, from_serial=None, after_removal=True)
        passes.refresh(self.store, [str(transcript.run)])

    def _write(self, batch: Arrivals, packed: Packed) -> None:
        store = self.store
        new = {one.slot: one for one in batch.known.values() if one.slot is not None and not one.revised}
        revised = [(one, one.revised) for one in batch.known.values() if one.revised]
        if not (new or revised):
            return
        replaced = {one.transcript_id: (one.stored, now) for one, now in revised if one.stored}
        for id_ in repair.judged(store, replaced, "verdicts"):
            repair.retire_verdicts(store, *replaced[id_])
        for id_ in repair.judged(
            store, [id_ for id_, (old, now) in replaced.items() if not now.continues(old)], "labels"
        ):
            self.warnings += repair.move_labels(store, *replaced[id_], partial(batch.read_with, id_))
        writing.remove(store, replaced)
        first, written = writing.next_serial(store), [*new.values(), *(one for one, _ in revised)]
        runs.create_if_new(store, *(one.run for one in written))
        writing.insert(store, packed, {slot: _place(one) for slot, one in new.items()})
        if revised:
            writing.insert(
                store, pack([now for _, now in revised]), dict(enumerate(_place(one) for one, _ in revised))
            )
        earlier_names = {old.source_id for old, _ in replaced.values()}
        names = {
            one.row[name] for one in written for name in ("source_id", "parent_source_id")
        } | earlier_names
        writing.link_subagents(store, {name for name in names if name})
        writing.mark_inherited(store, from_serial=first, after_removal=bool(replaced))
        scored = {one.run for one in written if one.row["score"] is not None}
        passes.refresh(
            store, scored | {str(old.run) for old, _ in replaced.values() if old.score is not None}
        )
        for old_run, heir in {
            old.run: now.run for old, now in replaced.values() if old.run != now.run
        }.items():
            runs.drop_if_empty(store, str(old_run), heir=str(heir))


def _place(known: Candidate) -> Row:
    return {"transcript_id": known.transcript_id, "identity": known.identity, "run": known.run}

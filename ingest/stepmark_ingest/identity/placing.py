"""Placing a batch of arrivals: each is a new transcript, a revision of a known one, or a copy. It writes nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import filterfalse
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from stepmark_core.model.step_matching import differ, passages, replies, share
from stepmark_core.model.transcript import Transcript
from stepmark_core.store.engine.store import Row, Store
from stepmark_core.store.engine.transcript_rows import Packed, transcript_row
from stepmark_core.store.queries import transcripts
from stepmark_core.store.tables import transcript_writing as writing
from stepmark_core.store.tables.run_choice import Runs, is_default_name
from stepmark_core.text import digest
from stepmark_ingest.identity.matching import Candidate, SameId, joined, keeping_facts

Outcome = Literal["added", "updated", "unchanged"]

_COMPARED = (
    *("content_hash", "source_id", "run", "task", "model", "score", "ended", "input_tokens", "output_tokens"),
    *("tool_results", "tool_errors_marked", "tool_errors_inferred", "metadata", "scores"),
    *("tool_errors_excused", "content_lost", "started_at"),
    *("harness_passed", "verifier_output"),
)
_RANDOM_ID_CHARS = 16


class Reading(Struct, eq=False, kw_only=True):
    """One reading of a file, or of the spans of a conversation. Its transcripts may come in several batches."""

    run_is_named: bool = True
    """Without a name from the user, a transcript with a unique id finds itself, or its family, in any run."""
    replaces: frozenset[str] = frozenset()
    """The ids of the transcripts that an earlier reading of the same input gave."""
    is_all: bool = False
    """No other version of the input can have given any of those."""
    is_one_attempt: bool = False
    """All of those were logs of the attempt that it gives, however little they look like it."""
    is_appended: bool = False
    """It is the new lines alone of a file that was read before."""
    home: str | None = None
    """The run where some of its tasks were found, which the others join, as a retry's log joins the first."""


class Saved(Struct, frozen=True):
    transcript_id: str
    run: str
    outcome: Outcome
    has_parent: bool


class Arrivals:
    """Transcripts that arrive together. `claims` is the reading that each transcript belongs to, and is added to."""

    def __init__(
        self, store: Store, packed: Packed, readings: Sequence[Reading], claims: dict[str, Reading]
    ) -> None:
        self._store, self._packed, self._readings, self._claims = store, packed, readings, claims
        self._rows, self._runs = packed.rows, Runs(store)
        self.warnings: list[str] = []
        self.known: dict[str, Candidate] = {}
        self._by_identity: dict[str, SameId] = defaultdict(SameId)
        self._by_source_id: dict[str | None, list[Candidate]] = defaultdict(list)
        self._by_record: dict[int, list[Candidate]] = defaultdict(list)
        self._children: dict[str | None, list[Candidate]] = defaultdict(list)
        self._names = {row["source_id"] for row in packed.rows}
        self._unpacked: dict[int, Transcript] = {}
        self._saved: dict[int, Saved] = {}

    def place(self) -> list[Saved]:
        """What becomes of each arrival. Afterwards, `known` holds the new and the revised transcripts."""
        self._load()
        slots_of: dict[Reading, list[int]] = defaultdict(list)
        for slot, reading in enumerate(self._readings):
            slots_of[reading].append(slot)
        # Parents go first, so that sub-agents find them. Exact copies go first, so that nothing takes their place.
        for slots in sorted(
            slots_of.values(), key=lambda slots: bool(self._rows[slots[0]]["parent_source_id"])
        ):
            for slot in filterfalse(self._is_unmatched, slots) if self.known else ():
                self._match_exactly(slot)
            for slot in filterfalse(self._saved.__contains__, slots):
                if self._is_unmatched(slot) or not (self._match_exactly(slot) or self._match_loosely(slot)):
                    self._add(slot)
        return [self._saved[slot] for slot in range(len(self._rows))]

    def _load(self) -> None:
        names = {
            name
            for row, hints in zip(self._rows, self._packed.hints, strict=True)
            if hints.id_is_unique
            for name in (row["source_id"], row["parent_source_id"], hints.former_source_id)
        }
        replaced = frozenset().union(*{reading.replaces for reading in set(self._readings)})
        for row in writing.candidates(
            self._store,
            identities=[self._runs.identity(row["run"], row) for row in self._rows],
            names=[*names - {None}],
            replaced=replaced,
            records=[row["record"] for row in self._rows] if replaced else [],
        ):
            self._register(known := Candidate(row["transcript_id"], row["identity"], row["run"], row))
            if row["transcript_id"] in replaced:
                self._by_record[row["record"]].append(known)
        for known in self.known.values():
            if known.row["inherited_steps"]:
                known.row |= transcript_row(self._steps_of(known))

    def _register(self, known: Candidate) -> None:
        self.known[known.transcript_id] = known
        self._by_identity[known.identity].add(known)
        self._by_source_id[known.row["source_id"]].append(known)
        if known.row["parent_source_id"]:
            self._children[known.row["parent_source_id"]].append(known)

    def _is_unmatched(self, slot: int) -> bool:
        """Whether nothing known could be this arrival, as is true of most."""
        row = self._rows[slot]
        is_named = self._runs.identity(row["run"], row) in self._by_identity or self._elsewhere(slot)
        return not (is_named or self._readings[slot].replaces)

    def _elsewhere(self, slot: int) -> list[Candidate]:
        """Those that have an arrival's unique id under another identity: in another run, or before it had a task."""
        row, hints, reading = self._rows[slot], self._packed.hints[slot], self._readings[slot]
        if not hints.id_is_unique:
            return []
        found = [
            one
            for one in self._by_source_id[row["source_id"]]
            if not any(differ(one.row[name], row[name]) for name in ("task", "trial"))
        ]
        if hints.former_source_id not in (None, row["source_id"]):
            found += [one for one in self._by_source_id[hints.former_source_id] if one.row["task"] is None]
        identity = self._runs.identity(row["run"], row)

        def is_within_reach(one: Candidate) -> bool:
            if one.run == row["run"] or one.transcript_id in reading.replaces:
                return True
            # An id that looks made up may be used twice. A repair leaves alone the runs that the user filled.
            is_rescored = differ(one.row["score"], row["score"]) and len(row["source_id"]) < _RANDOM_ID_CHARS
            is_own_copy = reading.replaces and not is_default_name(one.run, one.row["source"])
            return not (reading.run_is_named or is_rescored or is_own_copy)

        return [one for one in found if one.identity != identity and is_within_reach(one)]

    def _match_exactly(self, slot: int) -> bool:
        row, reading = self._rows[slot], self._readings[slot]
        same = self._with_same_steps(slot)
        if reading.replaces and not reading.run_is_named:
            # Where two files gave one transcript each, the other's is kept, and this one's then joins it.
            claims = self._claims
            same.sort(
                key=lambda one: (one.transcript_id not in claims, one.transcript_id in reading.replaces)
            )
        known = next((known for known in same if known.has_facts_of(row)), None)
        if known:
            self._refresh(slot, known)
        return known is not None

    def _with_same_steps(self, slot: int) -> list[Candidate]:
        row = self._rows[slot]
        same = self._by_identity[self._runs.identity(row["run"], row)].with_steps_of(row)
        return same + [one for one in self._elsewhere(slot) if one.row["content_hash"] == row["content_hash"]]

    def _is_apart(self, slot: int, known: Candidate) -> bool:
        """Records of one file that differ in score, ending or model are separate attempts."""
        row, reading = self._rows[slot], self._readings[slot]
        is_same_file = self._claims.get(known.transcript_id) is reading or (
            reading.is_appended and known.row["source"] == row["source"]
        )
        return is_same_file and not known.has_facts_of(row)

    def _match_loosely(self, slot: int) -> bool:
        row, reading, claims = self._rows[slot], self._readings[slot], self._claims
        same = [
            one
            for one in self._with_same_steps(slot)
            if one.has_model_of(row) and not self._is_apart(slot, one)
        ]
        if same:
            self._refresh(slot, min(same, key=lambda known: known.lacks_facts_of(row)))
            return True
        if known := self._earlier_reading(slot):
            self._revise(slot, known, self._arrival(slot))
            return True
        same_id, elsewhere = self._by_identity[self._runs.identity(row["run"], row)], self._elsewhere(slot)
        if not (same_id.everyone or elsewhere):
            return False
        for known in (*same_id.alike(self._arrival(slot), self._steps_of), *elsewhere):
            if known.row["content_hash"] == row["content_hash"] or self._is_apart(slot, known):
                continue
            stored = self._steps_of(known)
            is_rewritten = known.row["source"] == row["source"] and known.transcript_id not in claims
            whole = joined(
                stored,
                self._arrival(slot),
                self._packed.hints[slot],
                is_rewritten=is_rewritten and not reading.is_appended,
            )
            if whole is stored:
                self._claim(slot, known, "unchanged", is_its_own=False)
            elif whole:
                self._revise(slot, known, whole)
            if whole:
                return True
        return False

    def _earlier_reading(self, slot: int) -> Candidate | None:
        """What an earlier reading made of the same input, however much it got wrong."""
        row, reading = self._rows[slot], self._readings[slot]
        if not reading.replaces:
            return None
        is_unique = self._packed.hints[slot].id_is_unique
        named = self._by_source_id[row["source_id"]] if is_unique else []
        fits = []
        for known in dict.fromkeys((*named, *self._by_record[row["record"]])):
            if known.transcript_id in reading.replaces and known.transcript_id not in self._claims:
                old, new = self._steps_of(known), self._arrival(slot)
                # The longer one may have come from another file, or from a later record of this one.
                if not (is_unique and reading.is_all) and old.continues(new) and not new.continues(old):
                    continue
                overlap = share(replies(old), replies(new))
                is_renamed = (
                    reading.is_all
                    and known.row["source_id"] not in self._names
                    and share(passages(old.steps), passages(new.steps)) >= 0.5
                )
                if known.row["source_id"] == row["source_id"] or is_renamed:
                    fits.append(
                        (known.run == row["run"], overlap, known.transcript_id == known.identity, known)
                    )
        return max(fits, key=lambda fit: fit[:3])[3] if fits else None

    def _refresh(self, slot: int, known: Candidate) -> None:
        """The same steps have arrived again, perhaps with more to say about them."""
        row, reading = self._rows[slot], self._readings[slot]
        is_unclaimed = known.transcript_id not in self._claims
        is_outdated = (
            known.transcript_id in reading.replaces or known.row["reader_version"] < row["reader_version"]
        )
        if not (is_outdated and is_unclaimed) and not known.lacks_facts_of(row):
            self._claim(slot, known, "unchanged")
            return
        if differ(known.row["score"], row["score"]) and not is_unclaimed:
            self.warnings.append(
                f"{row['source']}: {_name(row)} has the same steps as in {known.row['source']}, and another score, "
                "which replaces that one. If they are two trials, give each its `trial`."
            )
        self._revise(slot, known, self._arrival(slot).with_usage_from(self._steps_of(known)))

    def _revise(self, slot: int, known: Candidate, revised: Transcript) -> None:
        reading, stored = self._readings[slot], self._steps_of(known)
        is_replaced = known.transcript_id in reading.replaces
        # Reading an old file again must not undo what a later file did.
        keep_score = bool(reading.replaces) and not is_replaced
        if keep_score:
            revised = replace(revised, source=stored.source, record=stored.record)
        if is_replaced:
            known.run = self._run_for(slot, known)
        known.revised = replace(
            keeping_facts(revised, stored, keep_score=keep_score, is_reread=is_replaced), run=known.run
        )
        before, known.row = transcript_row(stored), transcript_row(known.revised)
        is_changed = any(before[name] != known.row[name] for name in _COMPARED) or (
            round(before["cost_usd"] or 0, 9) != round(known.row["cost_usd"] or 0, 9)
        )
        identity = self._runs.identity(known.run, known.row)
        self._by_identity[identity].add(known, is_new=identity != known.identity)
        if before["source_id"] != known.row["source_id"]:
            self._by_source_id[before["source_id"]].remove(known)
            self._by_source_id[known.row["source_id"]].append(known)
        known.identity = identity
        self._claim(slot, known, "updated" if is_changed else "unchanged")

    def _run_for(self, slot: int, known: Candidate | None = None) -> str:
        """The run that holds a transcript's family, else its own."""
        row, reading = self._rows[slot], self._readings[slot]
        if reading.run_is_named or not self._packed.hints[slot].id_is_unique:
            return str(row["run"])
        parents = self._by_source_id[row["parent_source_id"]] if row["parent_source_id"] else []
        taken = {one.run for one in self._by_source_id[row["source_id"]]}
        orphans = [] if known else [one for one in self._children[row["source_id"]] if one.run not in taken]
        family = [one.run for one in parents or orphans if one.row["format"] == row["format"]]
        own = known.run if known else reading.home or row["run"]
        return family[0] if family and own not in family else own

    def _add(self, slot: int) -> None:
        row = self._rows[slot]
        identity = self._runs.identity(run := self._run_for(slot), row)
        same_id = self._by_identity[identity]
        same = len(same_id.with_steps_of(row))
        transcript_id = (
            digest(identity, row["content_hash"], *([same] if same else [])) if same_id.everyone else identity
        )
        # One that has grown keeps the id that its earlier content gave it.
        while transcript_id in self.known:
            transcript_id = digest(transcript_id)
        if same_id.everyone:
            self.warnings.append(
                f"{row['source']}: {_name(row)} differs from the transcript that already has that id in run {run!r}. "
                "Both are kept."
            )
        self._register(known := Candidate(transcript_id, identity, run, row, slot))
        self._claim(slot, known, "added")

    def _claim(self, slot: int, known: Candidate, outcome: Outcome, *, is_its_own: bool = True) -> None:
        row, reading = self._rows[slot], self._readings[slot]
        if is_its_own or known.transcript_id not in reading.replaces:
            self._claims[known.transcript_id] = reading
        if known.run != row["run"] and row["task"] is not None and outcome != "added":
            reading.home = known.run
        self._saved[slot] = Saved(
            known.transcript_id, known.run, outcome, row["parent_source_id"] is not None
        )

    def _arrival(self, slot: int) -> Transcript:
        if slot not in self._unpacked:
            # One call costs a pass over the batch, so the first unpacks all that may yet be compared.
            ids = Counter((row["source_id"], row["task"], row["trial"]) for row in self._rows)
            self._unpacked |= self._packed.unpack(
                [
                    other
                    for other, row in enumerate(self._rows)
                    if other not in self._unpacked
                    and (
                        other == slot
                        or (row["source_id"] and ids[row["source_id"], row["task"], row["trial"]] > 1)
                        or (
                            other not in self._saved
                            and (
                                self._readings[other].replaces
                                or self._by_identity[self._runs.identity(row["run"], row)].everyone
                            )
                        )
                    )
                ]
            )
        return self._unpacked[slot]

    def _steps_of(self, known: Candidate) -> Transcript:
        if known.slot is not None:
            return known.revised or replace(
                self._arrival(known.slot), transcript_id=known.transcript_id, run=known.run
            )
        if known.stored is None:
            # Loading costs a few scans, so those that may be wanted next come too.
            claims = self._claims
            others = (
                id_
                for id_, one in self.known.items()
                if one.slot is None and not one.stored and id_ not in claims
            )
            wanted = next(transcripts.in_loads(self._store, dict.fromkeys((known.transcript_id, *others))))
            for one in transcripts.load(self._store, wanted):
                self.known[one.transcript_id].stored = (
                    one.inheriting(()) if any(s.inherited for s in one.steps) else one
                )
        return known.revised or known.stored or transcripts.get(self._store, known.transcript_id)

    def read_with(self, transcript_id: str) -> Iterator[Transcript]:
        """The other transcripts that came from the same input, which may have been split from this one."""
        reading = self._claims[transcript_id]
        for slot, saved in self._saved.items():
            if (
                self._readings[slot] is reading
                and saved.transcript_id != transcript_id
                and saved.outcome == "added"
            ):
                yield self._steps_of(self.known[saved.transcript_id])


def _name(row: Row) -> str:
    return str(row["source_id"] or f"record {row['record']}")

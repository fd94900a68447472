"""Deciding whether a transcript that arrives is one that is already known, and what the two make together.

Of two copies with more and fewer steps, the shorter is another attempt if it has a score or an ending that the longer
lacks, since that is how an early crash looks. A new version of the same file updates the transcript all the same.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable

from msgspec import Struct
from msgspec.structs import replace

from stepmark_core.model import session_parts, step_matching
from stepmark_core.model.step_matching import differ, passages, replies, share
from stepmark_core.model.transcript import Transcript
from stepmark_core.store.engine.store import Row
from stepmark_core.store.engine.transcript_rows import Hints
from stepmark_core.store.tables.transcript_facts import SIDE_SCORE
from stepmark_core.text import loads

FEW = 8
"""Among more transcripts of one id than this, an index finds the candidates."""
MOSTLY = 0.9
_RESULT = ("score", "harness_passed")


class Candidate(Struct, eq=False):
    """A transcript that an arrival may turn out to be. Its steps are loaded only if they must be compared."""

    transcript_id: str
    identity: str
    run: str
    row: Row
    slot: int | None = None
    """Its place in the arriving batch, if it is new."""
    stored: Transcript | None = None
    """As the workspace has it, but with no step inherited."""
    revised: Transcript | None = None

    def has_facts_of(self, arrival: Row) -> bool:
        is_same = all(arrival[name] == self.row[name] for name in _RESULT)
        score_agrees = is_same or SIDE_SCORE in loads(self.row["scores"])
        scores_agree = score_agrees and _named_scores(arrival) == _named_scores(self.row)
        return scores_agree and arrival["ended"] == self.row["ended"] and self.has_model_of(arrival)

    def has_model_of(self, arrival: Row) -> bool:
        return not differ(arrival["model"], self.row["model"])

    def lacks_facts_of(self, arrival: Row) -> bool:
        """A stream's last line adds no step, but says how the run ended and what it used. A later file may rescore."""
        own = self.row
        if arrival["parent_source_id"] is not None and arrival["input_tokens"] is None:
            # Its parent's totals then hold a sub-agent's.
            return own["input_tokens"] is not None
        is_rescored = any(arrival[name] not in (None, own[name]) for name in _RESULT)
        return (
            (is_rescored and SIDE_SCORE not in loads(own["scores"]))
            or not _named_scores(arrival).items() <= _named_scores(own).items()
            or any(arrival[name] not in (None, own[name]) for name in ("ended", "task", "model"))
            or (arrival["cost_usd"] is not None and own["cost_usd"] is None)
            or any((arrival[name] or 0) > (own[name] or 0) for name in ("input_tokens", "output_tokens"))
        )


class SameId:
    """The transcripts of one id. There may be thousands, so none is compared with every other."""

    def __init__(self) -> None:
        self.everyone: list[Candidate] = []
        self._by_content: dict[str, list[Candidate]] = defaultdict(list)
        self._by_stem: dict[int, list[Candidate]] = defaultdict(list)
        self._by_any_stem: dict[int, list[Candidate]] = defaultdict(list)
        self._unindexed: list[Candidate] = []

    def add(self, known: Candidate, *, is_new: bool = True) -> None:
        """Add one, or take note that its steps have changed."""
        if is_new:
            self.everyone.append(known)
        self._by_content[known.row["content_hash"]].append(known)
        self._unindexed.append(known)

    def with_steps_of(self, arrival: Row) -> list[Candidate]:
        same = dict.fromkeys(self._by_content.get(arrival["content_hash"], ()))
        return [known for known in same if known.row["content_hash"] == arrival["content_hash"]]

    def alike(self, arrival: Transcript, steps_of: Callable[[Candidate], Transcript]) -> Iterable[Candidate]:
        """Those that may be a longer or a shorter copy."""
        if len(self.everyone) <= FEW:
            return self.everyone
        for known in self._unindexed:
            self._by_stem[step_matching.stem(steps_of(known))].append(known)
            for stem in step_matching.stems(steps_of(known)):
                self._by_any_stem[stem].append(known)
        self._unindexed.clear()
        shorter = (known for stem in step_matching.stems(arrival) for known in self._by_stem.get(stem, ()))
        return dict.fromkeys([*self._by_any_stem.get(step_matching.stem(arrival), ()), *shorter])


def _named_scores(row: Row) -> dict[str, object]:
    return {name: value for name, value in loads(row["scores"]).items() if name != SIDE_SCORE}


def joined(stored: Transcript, arrival: Transcript, hints: Hints, *, is_rewritten: bool) -> Transcript | None:
    """What the two make if they are one attempt at two moments: `stored` itself if nothing is new. Else None.

    `is_rewritten` says that the arrival's file is the one that `stored` came from, and has changed since.
    """
    if hints.may_be_a_part and session_parts.is_in_parts(stored) and not arrival.continues(stored):
        return session_parts.with_part(stored, arrival)
    if stored.continues(arrival) and _may_be_earlier(arrival, stored, hints):
        return stored.with_usage_from(arrival)
    may_grow = _may_be_earlier(stored, arrival, hints) or (is_rewritten and _shares_model(stored, arrival))
    if may_grow and arrival.continues(stored):
        return arrival.with_usage_from(stored)
    is_outdated = stored.reader_version < arrival.reader_version
    if not (hints.id_is_unique or (is_outdated and is_rewritten)) or differ(stored.score, arrival.score):
        return None
    # A session's earlier steps can change too, as when a result finds its call, or with a better reader.
    old, new = passages(stored.steps), passages(arrival.steps)
    if _shares_model(stored, arrival) and share(old, new) == 1:
        return arrival
    if _shares_model(arrival, stored) and share(new, old) == 1 and len(arrival.steps) != len(stored.steps):
        return stored
    if is_outdated and _shares_model(stored, arrival) and share(replies(stored), replies(arrival)) >= MOSTLY:
        return arrival
    if hints.may_be_a_part and stored.source != arrival.source:
        return session_parts.with_part(stored, arrival)
    return step_matching.with_turns_of(stored, arrival) if hints.has_running_totals else None


def keeping_facts(
    revised: Transcript, stored: Transcript, *, keep_score: bool, is_reread: bool
) -> Transcript:
    """With the stored one's id, and what only it knows."""
    # A better reader may find that a score does not count. The first release did not mark a side table's.
    is_withdrawn = is_reread and revised.scores and stored.reader_version > 1
    if keep_score or (revised.score is None and not is_withdrawn) or SIDE_SCORE in stored.scores:
        scores = stored.scores | revised.scores | (stored.scores if keep_score else {})
        revised = replace(revised, score=stored.score, harness_passed=stored.harness_passed, scores=scores)
    return replace(
        revised,
        transcript_id=stored.transcript_id,
        model=revised.model or stored.model,
        task=revised.task or stored.task,
        verifier_output=revised.verifier_output or stored.verifier_output,
        metadata=stored.metadata | revised.metadata,
    )


def _may_be_earlier(short: Transcript, long: Transcript, hints: Hints) -> bool:
    """An attempt that crashed early looks like the start of another, but for its score, its ending or its model."""
    has_ended_otherwise = short.ended not in (None, long.ended) and not hints.id_is_unique
    is_rescored = differ(short.score, long.score) and SIDE_SCORE not in short.scores | long.scores
    if not hints.id_is_unique:
        is_rescored |= any(differ(value, long.scores.get(name)) for name, value in short.scores.items())
    return _shares_model(short, long) and not is_rescored and not has_ended_otherwise


def _shares_model(short: Transcript, long: Transcript) -> bool:
    """A transcript's model is that of most of its steps, which can change as it grows."""
    return not differ(short.model, long.model) or any(step.model == short.model for step in long.steps)

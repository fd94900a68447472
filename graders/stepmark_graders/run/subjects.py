"""Loading the transcripts that are to be graded. Many that need only built-in checks are examined on every core."""

from collections.abc import Mapping, Sequence
from concurrent.futures import BrokenExecutor, Executor

from stepmark_core.actions.meanings import Meanings
from stepmark_core.actions.work import Work
from stepmark_core.errors import GraderError
from stepmark_core.model.transcript import Transcript
from stepmark_core.parallel import loads_at_once, processes
from stepmark_core.store import Store
from stepmark_core.store.engine.transcript_rows import Fetched
from stepmark_core.store.queries import transcripts
from stepmark_graders.kinds.code import CheckGrader
from stepmark_graders.kinds.question import Subject
from stepmark_graders.kinds.roster import Assignment
from stepmark_graders.rubrics.code_check import CodeCheck, Examined

PARALLEL_FROM_STEPS = 500_000
"""Below this, starting processes takes longer than it saves."""


class Subjects:
    def __init__(
        self, store: Store, assignments: Sequence[Assignment], *, steps: int, mask: bool, meanings: Meanings
    ) -> None:
        self._store, self._mask, self._meanings = store, mask, meanings
        graders = [one for c, one in assignments if type(one) is CheckGrader and c.level == "outcome"]
        is_worth_it = 0 < len(graders) == len(assignments) and steps >= PARALLEL_FROM_STEPS
        self.loads_at_once = loads_at_once() if is_worth_it else 1
        self._workers = processes() if self.loads_at_once > 1 else None
        self._checks = {one.name: one.check for one in graders}
        self.with_subagents = any(criterion.ask for criterion, _ in assignments)

    def load(self, ids: Sequence[str]) -> dict[str, Subject]:
        """Those that still exist."""
        fetched = transcripts.fetch(self._store, ids)
        loaded = self._examined(fetched, self._workers) if self._workers else self._whole(fetched)
        return {subject.transcript.transcript_id: subject for subject in loaded}

    def _whole(self, fetched: Fetched) -> list[Subject]:
        loaded = fetched.transcripts()
        roots = [one.transcript_id for one in loaded.values() if self.with_subagents]
        below = transcripts.subagents(self._store, roots)
        return [
            Subject(
                one,
                mask=self._mask,
                content_hash=fetched.rows[key]["content_hash"],
                meanings=self._meanings,
                subagents=below.get(one.transcript_id, ()),
            )
            for key, one in loaded.items()
        ]

    def _examined(self, fetched: Fetched, workers: Executor) -> list[Subject]:
        """Each already knows all that will be asked of it, so its steps stay in the other process."""
        try:
            found = workers.submit(_examine, fetched, self._checks, self._meanings).result()
        except BrokenExecutor as error:
            raise GraderError(
                "A checking process died, perhaps for lack of memory. Run it again for the rest."
            ) from error
        return [
            Subject(
                Transcript(transcript_id=row["transcript_id"], steps=()),
                mask=self._mask,
                content_hash=row["content_hash"],
                meanings=self._meanings,
                known=found[key],
            )
            for key, row in fetched.rows.items()
        ]


def _examine(
    fetched: Fetched, checks: Mapping[str, CodeCheck], meanings: Meanings
) -> dict[int, dict[str, Examined]]:
    works = {key: Work(one, meanings) for key, one in fetched.transcripts().items()}
    return {key: {name: check.examine(work) for name, check in checks.items()} for key, work in works.items()}

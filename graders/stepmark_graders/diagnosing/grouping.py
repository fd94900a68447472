"""Causes proposed from notes, and each note sorted into one. A question's findings are grouped in the same way."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from stepmark_core.errors import UsageError
from stepmark_core.masking import mask_secrets
from stepmark_core.model.account import Account
from stepmark_core.model.criterion import SUCCESS_CRITERION, Criterion, Rubric
from stepmark_core.model.diagnosis import Cause, Diagnosis
from stepmark_core.model.selection import shuffled
from stepmark_core.model.verdict import Unscored
from stepmark_core.parallel import batched
from stepmark_core.store import Store
from stepmark_core.store.queries import diagnoses, outcomes, transcripts
from stepmark_core.store.tables.diagnoses import next_round, save_causes, save_diagnoses
from stepmark_graders.diagnosing.group_prompts import MOST_CAUSES, NO_CAUSES, GroupPrompts
from stepmark_graders.kinds.model import ModelGrader
from stepmark_graders.kinds.roster import Roster
from stepmark_graders.run.job import Ask, Job
from stepmark_graders.run.options import Options
from stepmark_graders.run.preparing import roster_for
from stepmark_graders.sending.sender import NotSent, Sender

T = TypeVar("T")

PROPOSED_FROM = 200
SORTED_TOGETHER = 25
TYPICAL_NOTE = "A note of a usual length. " * 12
PURPOSE = "diagnosis"


@dataclass(kw_only=True)
class Diagnosed(Account):
    unfinished: int = 0
    """Failures that have no note by the model yet, or whose note is not sorted yet."""
    warnings: list[str] = field(default_factory=list)


def model_for(roster: Roster, criterion: Criterion) -> ModelGrader:
    """Findings may be a panel's or a cascade's, whose first model then groups them."""
    named = roster.assignments[0][1]
    for one in named.everyone() if criterion.ask else [named]:
        if isinstance(one, ModelGrader):
            return one
    raise UsageError(f"This is one model's work, and {named.name} is not a model. Name one as the grader.")


class Grouping:
    """The job of grouping these transcripts' notes. Every reply is kept, so it goes on where it stopped."""

    def __init__(
        self,
        store: Store,
        ids: Sequence[str],
        criterion: Criterion,
        options: Options,
        sender: Sender | None = None,
    ) -> None:
        self.store, self.ids, self.criterion, self.options = store, ids, criterion, options
        self.prompts = GroupPrompts(criterion)
        roster = roster_for(store, Rubric(name=PURPOSE, criteria=(criterion,)), options)
        self.grader = model_for(roster, criterion)
        self.job = Job(
            store, options, roster, ids, name="diagnose", unit=f"{self.prompts.item}s", sender=sender
        )
        self.job.total, self.round = len(ids), next_round(store)

    def run(self) -> Diagnosed:
        with self.job.running():
            self._work()
        done = sum(one.is_sorted for one in self._notes(self.ids).values())
        return Diagnosed(
            **self.job.account().spent(), unfinished=len(self.ids) - done, warnings=self.job.warnings
        )

    def _notes(self, ids: Sequence[str]) -> dict[str, Diagnosis]:
        """Those that need not be written again."""
        found = diagnoses.by_models(self.store, self.criterion.id, ids)
        return {id_: one for id_, one in found.items() if self._stands(one)}

    def _stands(self, note: Diagnosis) -> bool:
        return note.version == self.criterion.version

    def _work(self) -> None:
        """The list is frozen before any note is sorted. What fits none of it gets one more round."""
        known = self._notes(self.ids)
        if self.options.dry_run:
            blank = partial(Diagnosis, step=None, note=TYPICAL_NOTE, blame="agent", is_sorted=False)
            known |= {id_: blank(transcript_id=id_) for id_ in self.ids if id_ not in known}
        causes = list(diagnoses.causes(self.store, self.criterion.id, with_rules=False).values())
        notes = [known[id_] for id_ in shuffled(known, 0) if known[id_].blame or self.criterion.ask]
        # While there is no cause at all, no note has been set against a list.
        left = self._masked_notes(
            [one for one in notes if not one.is_sorted or (not causes and len(notes) > 1)]
        )
        if not left:
            return
        # A sample has many findings that are alone of their kind, until more are read.
        earlier = [one for one in notes if self.criterion.ask and causes and one.is_sorted and not one.cause]
        if not causes and (len(left) > 1 or not self.criterion.ask):
            causes = self._propose(left, [], may_be_none=len(left) == 1 or self.criterion.ask)
        unplaced = self._sort(left, causes)
        if (
            unplaced
            and causes
            and len(unplaced := [*unplaced, *self._masked_notes(earlier[:PROPOSED_FROM])]) > 1
        ):
            may_be_none = len(unplaced) < len(left) or self.criterion.ask
            unplaced = self._sort(unplaced, self._propose(unplaced, causes, may_be_none=may_be_none))
        self._save([replace(one, cause=None, is_sorted=True) for one in unplaced])

    def _propose(
        self, failures: Sequence[Diagnosis], known: Sequence[Cause], *, may_be_none: bool
    ) -> list[Cause]:
        """Unless there `may_be_none`, an empty list would leave every failure unexplained, so it is asked for twice."""
        rows = diagnoses.notes(self.store, self.options.selection)
        rows = rows[rows["transcript_id"].isin(self.ids) & ~rows["by_model"]]
        # Task success's request names no criterion, and its stored replies were asked for with every note.
        if self.criterion.id != SUCCESS_CRITERION:
            rows = rows[rows["criterion"].isna() | (rows["criterion"] == self.criterion.id)]
        notes = sorted(
            {
                " ".join([note, *(f"#{tag}" for tag in tags)])
                for note, tags in zip(rows["note"], rows["tags"], strict=True)
            }
        )
        # A note takes about a kilobyte, and so does a reviewer's.
        most = min(PROPOSED_FROM, max(self.grader.model.room // 2000, 2))
        is_verified = self.criterion.id == SUCCESS_CRITERION and outcomes.any_verified(self.store, self.ids)
        asked = self.prompts.proposing(
            failures[:most],
            list(map(self._masked, notes[:most])),
            known,
            is_verified=is_verified,
        )
        request = Ask(
            failures[0].transcript_id, asked, partial(self.prompts.read_proposed, may_be_none=may_be_none)
        )
        (proposed,) = self._ask_all([request])
        if self.options.dry_run:
            return [Cause("A cause", TYPICAL_NOTE)] * MOST_CAUSES
        if proposed is NO_CAUSES:
            (proposed,) = self._ask_all([request])
        if proposed is NO_CAUSES:
            again = "" if known else " The same command asks again, and does not pay for the notes again."
            self._warn(f"Asked twice, the model found no cause that the failures share.{again}")
            return []
        if not isinstance(proposed, list):
            raise NotSent
        taken, new = {one.cause.casefold() for one in known}, []
        for one in proposed:
            if one.cause.casefold() not in taken:
                taken.add(one.cause.casefold())
                new.append(one)
        save_causes(self.store, self.criterion.id, new, by_rules=False)
        return new

    def _sort(self, failures: Sequence[Diagnosis], causes: Sequence[Cause]) -> list[Diagnosis]:
        """Returns those that fit no cause."""
        if not causes:
            return list(failures)
        groups = list(batched(failures, min(SORTED_TOGETHER, max(self.grader.model.room // 2000, 1))))
        answers = self._ask_all(
            [
                Ask(
                    group[0].transcript_id,
                    self.prompts.sorting(group, causes),
                    partial(self.prompts.read_sorted, count=len(group), causes=causes),
                )
                for group in groups
            ]
        )
        placed = [
            replace(one, cause=name, is_sorted=name is not None)
            for group, names in zip(groups, answers, strict=True)
            if isinstance(names, list)
            for one, name in zip(group, names, strict=True)
        ]
        self._save([one for one in placed if one.cause])
        if not all(isinstance(names, list) for names in answers):
            raise NotSent
        return [one for one in placed if not one.cause]

    def _ask_all(self, asks: Sequence[Ask[T]]) -> list[T | Unscored | None]:
        """A request about many failures is kept with the first of them."""
        answers = self.job.ask(self.grader, PURPOSE, asks)
        for answer in answers:
            if isinstance(answer, Unscored) and answer is not NO_CAUSES:
                self._warn(f"Not sorted into {self.prompts.group}s: {answer.detail}")
        return answers

    def _masked_notes(self, notes: list[Diagnosis]) -> list[Diagnosis]:
        if self.options.dry_run or not self.options.mask:
            return notes
        secrets = transcripts.secrets(self.store, (one.transcript_id for one in notes))
        return [replace(one, note=mask_secrets(one.note, secrets[one.transcript_id])) for one in notes]

    def _masked(self, text: str) -> str:
        return mask_secrets(text) if self.options.mask else text

    def _save(self, made: Sequence[Diagnosis]) -> None:
        if made and not self.options.dry_run:
            save_diagnoses(self.store, self.criterion.id, made, self.round, by_rules=False)

    def _warn(self, warning: str) -> None:
        """A dry run's replies are made up."""
        if not self.options.dry_run:
            self.job.note(warning)

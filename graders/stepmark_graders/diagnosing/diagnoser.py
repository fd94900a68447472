"""A model's note on each failure. The notes are then grouped into causes."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import cast

from msgspec.structs import replace

from stepmark_core.model.criterion import SUCCESS_CRITERION, Criterion
from stepmark_core.model.diagnosis import Blame, Diagnosis
from stepmark_core.model.transcript import Transcript
from stepmark_core.model.verdict import Unscored
from stepmark_core.store import Store
from stepmark_core.store.queries import diagnoses, rubrics, transcripts
from stepmark_core.store.tables import replies
from stepmark_graders.diagnosing import prompts
from stepmark_graders.diagnosing.grouping import PURPOSE, Diagnosed, Grouping
from stepmark_graders.diagnosing.hindsight import Failure
from stepmark_graders.kinds.model import ModelGrader
from stepmark_graders.kinds.question import Question
from stepmark_graders.run.options import Options
from stepmark_graders.run.session import Session
from stepmark_graders.run.threads import Errand
from stepmark_graders.sending.sender import NotSent, Sender


def diagnose(
    store: Store,
    ids: Sequence[str],
    criterion: str,
    options: Options,
    *,
    again: bool = False,
    sender: Sender | None = None,
) -> Diagnosed:
    """Explain why these transcripts failed a criterion. `again` replaces the diagnoses of an earlier prompt."""
    return _Diagnosing(store, ids, _as_asked(store, criterion), options, sender, again=again).run()


def _as_asked(store: Store, name: str) -> Criterion:
    """Whatever its graders are shown, a diagnosis has the whole transcript and the reference."""
    asked = Criterion(id=name, level="outcome", question=name.replace("_", " "), reference=True)
    if name == SUCCESS_CRITERION:
        return replace(asked, question="Why did it fail?")
    if (own := rubrics.criteria(store).get(name)) and own.question:
        return replace(
            asked, question=own.question, passes=own.passes, fails=own.fails, guidance=own.guidance
        )
    return asked


class _Diagnoser(ModelGrader):
    wording = prompts.WORDING


class _Diagnosing(Grouping):
    def __init__(
        self,
        store: Store,
        ids: Sequence[str],
        criterion: Criterion,
        options: Options,
        sender: Sender | None,
        *,
        again: bool,
    ) -> None:
        super().__init__(store, ids, criterion, options, sender)
        self.grader = _Diagnoser(self.grader.name, self.grader.model, self.grader.settings)
        self._again = again
        self._settled: set[str] = set()

    def _stands(self, note: Diagnosis) -> bool:
        return note.diagnosed_by == self.grader.name and (note.version == prompts.VERSION or not self._again)

    def _work(self) -> None:
        self.job.run(self._errands)
        # Causes that were drawn from only the first failures would miss the others'.
        if self._settled.issuperset(self.ids):
            super()._work()

    def _errands(self) -> Iterator[Errand]:
        for ids in transcripts.in_loads(self.store, (id_ for id_ in self.ids if id_ not in self._settled)):
            known, kept = self._notes(ids), replies.load(self.store, ids)
            for one in transcripts.load(self.store, ids):
                if one.transcript_id in known:
                    self._settle(one)
                else:
                    yield partial(self._note, one, self.job.session(kept[one.transcript_id]))

    def _settle(self, transcript: Transcript) -> None:
        self._settled.add(transcript.transcript_id)
        self.job.done = len(self._settled)

    def _note(self, transcript: Transcript, session: Session) -> None:
        criterion = self.criterion
        subject = Failure(transcript, mask=self.options.mask, meanings=self.options.settings.actions)
        question = Question(subject, criterion, criterion.version, prompts.BLAMES, purpose=PURPOSE)
        try:
            answer = session.settle(self.grader, question).answer
        except NotSent:
            return
        finally:
            session.flush()
        if isinstance(answer, prompts.Explained):
            if (step := answer.step) is not None and not 1 <= step <= len(transcript.steps):
                self._warn(f"A reply named step {step}, which {transcript.transcript_id} does not have.")
                step = None
            origin = answer.origin if step and 1 <= (answer.origin or 0) <= step else None
            blame = None if answer.verdict == "unknown" else cast(Blame, answer.verdict)
            note = Diagnosis(
                transcript_id=transcript.transcript_id,
                step=step,
                origin=origin,
                title=answer.title or None,
                version=prompts.VERSION,
                note=answer.explanation,
                blame=blame,
                diagnosed_by=self.grader.name,
                quotes=answer.quotes,
                is_sorted=blame is None,
            )
            # It stays under its cause until it is sorted, so a command that selected by cause can go on after a stop.
            shown = diagnoses.of_transcript(self.store, note.transcript_id).get(criterion.id)
            if shown and not note.is_sorted:
                note = replace(note, cause=shown.cause)
            self._save([note])
        elif isinstance(answer, Unscored):
            self._warn(f"Not diagnosed: {answer.detail}")
        self._settle(transcript)

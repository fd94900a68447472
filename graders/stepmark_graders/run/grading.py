"""Grading a workspace against a rubric. What is already answered is not asked for again."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain, repeat

from stepmark_core.model.criterion import Rubric
from stepmark_core.model.verdict import Unscored
from stepmark_core.parallel import InOrder, batched
from stepmark_core.remedies import remedy
from stepmark_core.stats.intervals import proportion
from stepmark_core.store import Store
from stepmark_core.store.queries import received, rubrics, transcripts, verdicts
from stepmark_core.store.tables import replies
from stepmark_core.store.tables.rubrics import save_rubric
from stepmark_core.text import plural, some_named
from stepmark_graders.kinds.grader import Grader
from stepmark_graders.kinds.question import Question, Subject
from stepmark_graders.kinds.roster import Assignment
from stepmark_graders.run import sampled_estimate
from stepmark_graders.run.job import Job
from stepmark_graders.run.options import Options
from stepmark_graders.run.preparing import require_known_criteria, roster_for
from stepmark_graders.run.questions import Questions, Unit, Work, ids_of
from stepmark_graders.run.result import GradeResult, SelfAgreement, Stage, Tally
from stepmark_graders.run.session import Session
from stepmark_graders.run.subjects import Subjects
from stepmark_graders.run.threads import Errand
from stepmark_graders.sending.dry_run import DryRun
from stepmark_graders.sending.sender import NotSent

QUESTIONS_IN_TURN = 100
"""A transcript's questions go one after another, since each reads what the last one cached. Past this many, waiting
costs more than filling the cache again."""

Load = tuple[Sequence[Unit], dict[str, Subject], dict[str, verdicts.Reusable], dict[str, dict[str, str]]]
"""Units, with their transcripts, stored verdicts and kept replies."""


def grade(store: Store, rubric: Rubric, options: Options) -> GradeResult:
    return _Grading(store, rubric, options).run()


def _paid_parts(work: Work) -> Iterator[Work]:
    paid = [(grader, question) for grader, question in work if not grader.is_free]
    # A sweep's steps share a request, so they must share an errand.
    is_swept = any(question.criterion.sweep for _, question in paid)
    return batched(paid, len(paid) if is_swept else QUESTIONS_IN_TURN)


class _Grading:
    def __init__(self, store: Store, rubric: Rubric, options: Options) -> None:
        self._whole, rubric = rubric, options.asked_of(rubric)
        self.store, self.options = store, options
        self.questions = Questions(store, rubric, options)
        models = (outline.model for outline in self.questions.outlines.values())
        self.roster = roster_for(store, rubric, options, models)
        require_known_criteria(store, self._whole, self.roster, options)
        self.job = Job(store, options, self.roster, self.questions.outlines, name="grade", unit="verdicts")
        self.result = GradeResult(dry_run=options.dry_run, batch=options.batch, warnings=self.job.warnings)
        self.job.counts = lambda: {
            name: getattr(self.result, name) for name in ("scored", "unknown", "unscored", "reused")
        }
        self._unanswered: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._counted: set[str] = set()
        self._counting = threading.Lock()
        self._weights: dict[str, int] = {}

    def run(self) -> GradeResult:
        result, assignments = self.result, self.roster.assignments
        result.advice, result.left_out = self.roster.warnings(), self.roster.left_out()
        if result.left_out:
            result.advice.append(
                f"A critic answers only the criterion that it was trained for, so this leaves out "
                f"{some_named(result.left_out)}. Grade the rest with a model."
            )
        for warning in result.advice:
            self.job.warn(warning)
        if not self.options.only and (running := received.left_out(self.store, self.options.selection)):
            self.job.warn(running)
        for gaps in () if self.options.only else received.lost_content(self.store, self.options.selection):
            self.job.warn(gaps)
        if (
            self.options.adopt
            and not self.options.dry_run
            and all(one.is_worded for one in self._whole.criteria)
        ):
            asked = [criterion.id for criterion, _ in assignments]
            save_rubric(self.store, rubrics.as_worded_here(self.store, self._whole, but=asked))
        graders = {grader.name: grader for _, grader in assignments}
        result.stages = [Stage(name, stage) for name, grader in graders.items() for stage in grader.stages]
        result.criteria = [
            Tally(criterion.id, grader.name, points=dict.fromkeys(map(str, sorted(criterion.scale)), 0))
            for criterion, grader in assignments
            if criterion.level != "pair" and not result.dry_run
        ]
        first = list(
            {c.id: (c, grader.first_pass) for c, grader in assignments if grader.first_pass}.values()
        )
        self.job.total = self.questions.size(first) + self.questions.size(assignments)
        if isinstance(self.job.sender, DryRun) and not self.options.against:
            self._choose_sample(self.job.sender)
        with self.job.running():
            if first:
                self._grade(first)
                doubts = verdicts.doubts(
                    self.store, first[0][1].name, [criterion.id for criterion, _ in first]
                )
                self.questions.units.sort(key=lambda unit: -doubts.get(unit[0], 0))
            self._grade(assignments)
        return self._finish()

    def _choose_sample(self, dry_run: DryRun) -> None:
        questions, assignments = self.questions, self.roster.assignments
        weights = sampled_estimate.weights(
            self.store, questions.outlines, assignments, rough=self.options.rough
        )
        dry_run.weights = self._weights = weights
        questions.units = [unit for unit in questions.units if weights.get(unit[0], 1)]
        if len(questions.units) < len(questions.outlines):
            self.result.estimated_from = len(questions.units)

    def _grade(self, assignments: Sequence[Assignment]) -> None:
        if self.options.dry_run:
            assignments = [(c, grader) for c, grader in assignments if not grader.runs_users_code]
        passes = chain(
            [assignments], repeat([(c, grader) for c, grader in assignments if not grader.is_free])
        )
        self.job.run(lambda: self._errands(next(passes)))

    def _errands(self, assignments: Sequence[Assignment]) -> Iterator[Errand]:
        """Code checks are run here, a load at a time. Requests are left to the errands."""
        for units, subjects, stored, kept in self._loads(assignments):
            checks, errands = self.job.session({}, stored), []
            try:
                for one, other in units:
                    if one not in subjects or (other and other not in subjects):
                        continue
                    work = self.questions.work(subjects[one], subjects[other] if other else None, assignments)
                    for grader, question in work:
                        if grader.is_free:
                            self._settle(checks, grader, question)
                    errands += [
                        partial(self._run, self.job.session(kept[one], stored), part)
                        for part in _paid_parts(work)
                    ]
            finally:
                checks.flush()
            self.job.report()
            # Each errand is let go as it starts, and its views with it.
            subjects.clear()
            errands.reverse()
            while errands:
                yield errands.pop()

    def _loads(self, assignments: Sequence[Assignment]) -> Iterator[Load]:
        """The next load is read while this one is graded, or the requests would stall between them."""
        steps = sum(map(self.questions.steps, self.questions.units))
        subjects = Subjects(
            self.store,
            assignments,
            steps=steps,
            mask=self.options.mask,
            meanings=self.options.settings.actions,
        )
        with ThreadPoolExecutor(subjects.loads_at_once) as readers:
            loads: InOrder[Load] = InOrder(readers, ahead=subjects.loads_at_once)
            for units in transcripts.in_loads(
                self.store, self.questions.units, ids_of, with_subagents=subjects.with_subagents
            ):
                if self.options.stop.is_set():
                    return
                yield from loads.submit(self._load, subjects, units)
            yield from loads.drain()

    def _load(self, subjects: Subjects, units: Sequence[Unit]) -> Load:
        ids = list(dict.fromkeys(id_ for unit in units for id_ in ids_of(unit)))
        names = [grader.name for grader in self.roster.everyone()]
        return (
            units,
            subjects.load(ids),
            verdicts.answered(self.store, ids, names),
            replies.load(self.store, ids),
        )

    def _run(self, session: Session, work: Work) -> None:
        try:
            for grader, question in work:
                if self.options.stop.is_set():
                    return
                self._settle(session, grader, question)
        finally:
            session.flush()

    def _settle(self, session: Session, grader: Grader, question: Question) -> None:
        if (key := grader.key(question)) in self._counted:
            return
        try:
            judgement = session.settle(grader, question, key)
        except NotSent:
            return
        with self._counting:
            # Batches take several passes over the work.
            if self.options.batch:
                self._counted.add(key)
            self.job.done += (times := self._weights.get(question.subject.transcript.transcript_id, 1))
            self.result.count(grader.name, question, judgement, reused=session.was_reused(key), times=times)
            if not (session.was_reused(key) or self.options.dry_run):
                for member, why in judgement.details.get("unanswered", {}).items():
                    self._unanswered[grader.name, member].append(why)
                    self.job.sender.spending.last_error = why
            if isinstance(answer := judgement.answer, Unscored):
                self.job.sender.spending.last_error = answer.detail
                if not self.options.dry_run:
                    self.job.note(f"Unscored: {answer.detail}")
                elif answer.reason == "provider_error":
                    self.job.note(answer.detail)

    def _finish(self) -> GradeResult:
        result = replace(self.result, **self.job.account().spent())
        if isinstance(self.job.sender, DryRun):
            return self._estimate(result, self.job.sender)
        again = remedy(command="The same command", page="“Start grading”")
        for (whole, member), reasons in self._unanswered.items():
            self.job.warn(
                f"In {whole}, {member} gave no usable answer for {plural(len(reasons), 'item')}. "
                f"The last: {reasons[-1]} {again} asks again wherever a vote or a verdict is missing."
            )
        result.not_graded = max(self.job.total - self.job.done, 0)
        if result.not_graded and (gone := transcripts.missing(self.store, self.questions.outlines)):
            were = "was" if len(gone) == 1 else "were"
            self.job.warn(f"{plural(len(gone), 'transcript')} {were} deleted during grading, and left out.")
        for grader in self.roster.everyone() if result.not_graded else ():
            if grader.reads:
                self.job.warn(
                    f"{grader.name} grades only items that have a verdict by {' and '.join(grader.reads)}."
                )
        if self.options.repeats > 1:
            ids, times = [id_ for id_, _ in self.questions.units], self.options.repeats
            for criterion, grader in self.roster.assignments:
                alike = verdicts.consistency(self.store, criterion.id, grader.name, ids, repeats=times)
                if figure := proportion(alike, range(len(alike))):
                    result.self_agreement.append(SelfAgreement(criterion.id, grader.name, figure))
        return result

    def _estimate(self, result: GradeResult, dry_run: DryRun) -> GradeResult:
        result.uncached_cost_usd, result.input_cost_low_usd, result.input_cost_high_usd = (
            dry_run.discounted(tally.account().cost_usd)
            for tally in (dry_run.uncached, dry_run.low, dry_run.high)
        )
        result.stages, result.to_grade = [], self.job.total - result.reused - result.cannot_ask
        return result

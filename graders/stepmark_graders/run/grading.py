"""Grading a workspace against a rubric. What is already answered is not asked for again."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from stepmark_core.errors import UsageError
from stepmark_core.model.criterion import Rubric
from stepmark_core.parallel import InOrder
from stepmark_core.stats.intervals import proportion
from stepmark_core.store import Store
from stepmark_core.store.queries import rubrics, transcripts, verdicts
from stepmark_core.store.tables import replies
from stepmark_core.store.tables.rubrics import save_rubric
from stepmark_graders.kinds.grader import Grader
from stepmark_graders.kinds.question import Judgement, Question, Subject
from stepmark_graders.kinds.roster import Assignment, Roster
from stepmark_graders.run.options import Options
from stepmark_graders.run.questions import Questions, Unit, Work
from stepmark_graders.run.result import GradeResult, SelfAgreement, Stage, usd
from stepmark_graders.run.session import Saver, Session
from stepmark_graders.run.threads import run_lanes
from stepmark_graders.sending import batches
from stepmark_graders.sending.budget import Budget, require_price
from stepmark_graders.sending.circuit_breaker import CircuitBreaker
from stepmark_graders.sending.dry_run import DryRun
from stepmark_graders.sending.live import Live, NotSent, Sender

LANE_QUESTIONS = 100
"""A transcript's questions go one after another, since each reads what the last one cached. Past this many, waiting
costs more than filling the cache again."""

Load = tuple[Sequence[Unit], dict[str, Subject], dict[str, verdicts.Reusable], dict[str, dict[str, str]]]
"""Units, with their transcripts, stored verdicts and kept replies."""


def grade(store: Store, rubric: Rubric, options: Options | None = None) -> GradeResult:
    return _Grading(store, rubric, options or Options()).run()


def prepare(
    store: Store, rubric: Rubric, options: Options, models: Iterable[str | None]
) -> tuple[Roster, Sender, Budget]:
    """Who answers what, and how requests are sent. Whatever would fail every request is refused here."""
    roster = Roster(rubric, options.graders, options.settings, models, options.code_folder, options.threshold)
    graders, budget = roster.models(), Budget(options.max_cost)
    if options.dry_run:
        return roster, DryRun(), budget
    for model in graders if options.max_cost is not None else ():
        require_price(model)
    if not options.batch:
        batches.refuse_if_open(store, graders)
        return roster, Live(graders, budget, options.stop, options.executor), budget
    if any(criterion.tools for criterion, _ in roster.assignments):
        raise UsageError("A criterion with tools needs several turns, so it cannot be graded with --batch.")
    return (
        roster,
        batches.Batches(store, graders, budget, options.stop, options.on_notice or (lambda _: None)),
        budget,
    )


class _Grading:
    def __init__(self, store: Store, rubric: Rubric, options: Options) -> None:
        self._whole, rubric = rubric, options.asked_of(rubric)
        self.store, self.options = store, options
        self.questions = Questions(store, rubric, options)
        models = (outline.model for outline in self.questions.outlines.values())
        self.roster, self.sender, self.budget = prepare(store, rubric, options, models)
        self.saver = None if options.dry_run else Saver(store)
        self.result = GradeResult(dry_run=options.dry_run)
        self._unscored: dict[str, Judgement] = {}
        self._breaker = None if options.dry_run else CircuitBreaker()
        self._counted: set[str] = set()
        self._counting = threading.Lock()
        self._done = self._total = 0

    def run(self) -> GradeResult:
        result, assignments = self.result, self.roster.assignments
        result.advice = self.roster.warnings()
        for warning in result.advice:
            self._warn(warning)
        if self.saver and self.options.adopt:
            asked = [criterion.id for criterion, _ in assignments]
            save_rubric(self.store, rubrics.as_worded_here(self.store, self._whole, but=asked))
        graders = {grader.name: grader for _, grader in assignments}
        result.stages = [Stage(name, stage) for name, grader in graders.items() for stage in grader.stages]
        first = list(
            {c.id: (c, grader.first_pass) for c, grader in assignments if grader.first_pass}.values()
        )
        self._total = self.questions.size(first) + self.questions.size(assignments)
        if first:
            self._grade(first)
            doubts = verdicts.doubts(self.store, first[0][1].name, [criterion.id for criterion, _ in first])
            self.questions.units.sort(key=lambda unit: -doubts.get(unit[0], 0))
        self._grade(assignments)
        return self._finish()

    def _grade(self, assignments: Sequence[Assignment]) -> None:
        batched = self.sender if isinstance(self.sender, batches.Batches) else None
        while not self.options.stop.is_set():
            if batched:
                batched.collect()
            lanes = self._lanes(assignments)
            if isinstance(self.sender, Live):
                run_lanes(
                    lanes, threads=self.options.concurrency, stop=self.options.stop, on_wait=self._report
                )
            else:
                for lane in lanes:
                    lane()
            if not batched or self.options.stop.is_set() or not batched.submit():
                return

    def _lanes(self, assignments: Sequence[Assignment]) -> Iterator[Callable[[], None]]:
        """Code checks are run here, a load at a time. Requests are left to the lanes."""
        for units, subjects, stored, kept in self._loads():
            session = partial(
                Session,
                self.sender,
                self.saver,
                stored=stored,
                made=self._unscored,
                breaker=self._breaker,
                stop=self.options.stop,
            )
            checks, lanes = session(kept={}), []
            for one, other in units:
                if one not in subjects or (other and other not in subjects):
                    continue
                work = self.questions.work(subjects[one], subjects[other] if other else None, assignments)
                for grader, question in work:
                    if grader.is_free:
                        self._settle(checks, grader, question)
                paid = [(grader, question) for grader, question in work if not grader.is_free]
                # A sweep's steps share a request, so they must share a lane.
                step = len(paid) if any(question.criterion.sweep for _, question in paid) else LANE_QUESTIONS
                lanes += [
                    partial(self._run, session(kept=kept[one]), paid[at : at + step])
                    for at in range(0, len(paid), step)
                ]
            checks.flush()
            self._report()
            # Each lane is let go as it starts, and its views with it.
            subjects.clear()
            lanes.reverse()
            while lanes:
                yield lanes.pop()

    def _loads(self) -> Iterator[Load]:
        """The next load is read while this one is graded, or the requests would stall between them."""
        with ThreadPoolExecutor(1) as reader:
            loads: InOrder[Load] = InOrder(reader, ahead=1)
            for start in range(0, len(self.questions.units), transcripts.LOAD_BATCH):
                if self.options.stop.is_set():
                    return
                yield from loads.submit(
                    self._load, self.questions.units[start : start + transcripts.LOAD_BATCH]
                )
            yield from loads.drain()

    def _load(self, units: Sequence[Unit]) -> Load:
        ids = list(dict.fromkeys(id_ for unit in units for id_ in unit if id_))
        subjects = {
            t.transcript_id: Subject(t, mask=self.options.mask) for t in transcripts.load(self.store, ids)
        }
        names = [grader.name for grader in self.roster.everyone()]
        return units, subjects, verdicts.answered(self.store, ids, names), replies.load(self.store, ids)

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
            self._done += 1
            self.result.count(grader.name, judgement, reused=session.is_stored(key))

    def _report(self) -> None:
        if self.options.on_progress:
            self.options.on_progress(self._done, self._total)

    def _warn(self, warning: str) -> None:
        self.result.warnings.append(warning)
        if self.options.on_notice:
            self.options.on_notice(f"Warning: {warning}")

    def _finish(self) -> GradeResult:
        result, spent = self.result, self.sender.spending
        self._report()
        result.requests, result.cost_usd = spent.requests, spent.cost_usd
        result.input_tokens, result.output_tokens = spent.input_tokens, spent.output_tokens
        result.not_graded = max(self._total - self._done, 0)
        if isinstance(self.sender, DryRun):
            share = batches.DISCOUNT if self.options.batch else 1
            costs = (spent.cost_usd, self.sender.uncached.cost_usd)
            result.cost_usd, result.uncached_cost_usd = (cost and cost * share for cost in costs)
            result.stages = []
        elif self.options.repeats > 1:
            ids, times = [id_ for id_, _ in self.questions.units], self.options.repeats
            for criterion, grader in self.roster.assignments:
                alike = verdicts.consistency(self.store, criterion.id, grader.name, ids, repeats=times)
                if figure := proportion(alike, range(len(alike))):
                    result.self_agreement.append(SelfAgreement(criterion.id, grader.name, figure))
        if self.budget.refused_usd is not None:
            self._warn(
                f"Stopped at the cost limit: the next request could cost up to {usd(self.budget.refused_usd)}, "
                "which might pass it. Run it again to go on."
            )
        return result

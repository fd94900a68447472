"""One paid job. Whatever is asked through it gets dry runs, limits, batches, claims, progress and resuming."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Generic, TypeVar

from msgspec import Struct

from stepmark_core.errors import GraderError, UsageError
from stepmark_core.model.account import Account, usd
from stepmark_core.model.verdict import Item, Unscored
from stepmark_core.remedies import remedy
from stepmark_core.store import Store
from stepmark_core.store.queries.verdicts import Reusable
from stepmark_core.store.tables import replies
from stepmark_core.store.tables.claims import Claim
from stepmark_graders.kinds.model import ModelGrader
from stepmark_graders.kinds.question import Judgement, Topic
from stepmark_graders.kinds.roster import Roster
from stepmark_graders.prompting.prompt import Prompt
from stepmark_graders.run.options import Options
from stepmark_graders.run.result import Status
from stepmark_graders.run.session import Session
from stepmark_graders.run.threads import Errand, run_errands
from stepmark_graders.run.writer import Writer
from stepmark_graders.sending import batches
from stepmark_graders.sending.budget import Budget, require_price, too_low
from stepmark_graders.sending.circuit_breaker import CircuitBreaker
from stepmark_graders.sending.dry_run import DryRun
from stepmark_graders.sending.live import Live
from stepmark_graders.sending.models import Model
from stepmark_graders.sending.sender import NotSent, Sender

T = TypeVar("T")
WARNINGS_KEPT = 10


class Ask(Struct, Generic[T], frozen=True):
    """A prompt, and how to read its reply. A good reply is kept with the transcript, and never paid for again."""

    transcript_id: str
    prompt: Prompt
    read: Callable[[str], T | Unscored]


class Job:
    def __init__(
        self,
        store: Store,
        options: Options,
        roster: Roster,
        ids: Collection[str],
        *,
        name: str,
        unit: str,
        sender: Sender | None = None,
    ) -> None:
        """Whatever would fail every request is refused here. `unit` is what `done` and `total` count.

        Jobs of one `name` do not work on the same transcripts at once. A `sender` takes the place of the models.
        """
        self._store, self._options, self._roster, self._ids = store, options, roster, ids
        self._name, self._unit = name, unit
        self._budget = options.budget or Budget(options.max_cost)
        self._budget.begin()
        self.sender = sender or self._connect()
        self._writer = None if options.dry_run else Writer(store, ids)
        self._breakers: dict[tuple[str, Model], CircuitBreaker] = {}
        self._unscored: dict[str, Judgement] = {}
        self.done = self.total = 0
        self.counts: Callable[[], dict[str, Any]] = dict
        """What else its status shows."""
        self.warnings: list[str] = []

    def _connect(self) -> Sender:
        options, roster = self._options, self._roster
        turns = [criterion.max_turns for criterion, _ in roster.assignments if criterion.tools]
        if options.dry_run:
            sure = {one.name for _, grader in roster.assignments for one in grader.surely_asked()}
            return DryRun(batch=options.batch, surely_asked=sure, max_turns=max(turns, default=0))
        if options.batch and turns:
            raise UsageError(
                "A criterion with tools needs several turns, so it cannot be graded "
                + remedy(command="with --batch.", page="as a batch.")
            )
        sender = (
            batches.Batches(self._store, self._budget, options.stop, options.tell)
            if options.batch
            else Live(self._budget, options.stop, options.executor)
        )
        for grader in roster.everyone():
            for model in grader.models:
                try:
                    sender.admit(model)
                    if self._budget.limit_usd is not None:
                        require_price(model)
                except (GraderError, UsageError) as error:
                    grader.do_without(model, error)
        if not options.batch:
            batches.refuse_if_open(self._store, roster.models())
        return sender

    @contextmanager
    def running(self) -> Iterator[None]:
        """All sending happens inside. `NotSent` ends it quietly, and an error says how far it had got."""
        self.report()
        try:
            try:
                with self._claimed(), suppress(NotSent):
                    yield
            finally:
                self.sender.spending.give_up()
                self.report()
        except GraderError as error:
            status = self.status()
            if status.cost_usd == 0 and not (status.unconfirmed_usd or status.scored):
                raise
            raise GraderError(f"{error} It had reached {status.tally()}") from error
        if why := self.why_over_budget():
            self.warn(why)

    def run(self, errands: Callable[[], Iterable[Errand]]) -> None:
        """With batches, the errands are asked for again each time that one is back, until they need nothing more."""
        options, batched = self._options, self.sender if isinstance(self.sender, batches.Batches) else None
        while not options.stop.is_set():
            if batched:
                batched.collect()
            if isinstance(self.sender, Live):
                run_errands(errands(), threads=options.concurrency, stop=options.stop, on_wait=self.report)
            else:
                for errand in errands():
                    errand()
            if not batched or options.stop.is_set() or not batched.submit():
                return

    def session(self, kept: dict[str, str], stored: dict[str, Reusable] | None = None) -> Session:
        """For one errand, with its transcript's `kept` replies. Without `stored` verdicts, it saves only replies."""
        return Session(
            self.sender,
            self._writer,
            kept=kept,
            stored=stored,
            unscored=self._unscored,
            breakers=self._breakers,
            stop=self._options.stop,
        )

    def ask(self, grader: ModelGrader, purpose: str, asks: Sequence[Ask[T]]) -> list[T | Unscored | None]:
        """The reply to each, as it is read. None is one that was not sent."""
        answers: dict[int, T | Unscored] = {}

        def send(place: int, one: Ask[T]) -> None:
            session = self.session(replies.load(self._store, [one.transcript_id])[one.transcript_id])
            topic = Topic(Item(one.transcript_id), purpose)
            with suppress(NotSent):
                _, answer = session.ask(
                    grader, grader.model, topic, one.prompt, lambda got: one.read(got.text or "")
                )
                session.flush()
                answers[place] = answer

        self.run(
            lambda: [partial(send, place, one) for place, one in enumerate(asks) if place not in answers]
        )
        return [answers.get(place) for place in range(len(asks))]

    def account(self) -> Account:
        account = self.sender.spending.account()
        if isinstance(self.sender, DryRun):
            account.dry_run, account.cost_usd = True, self.sender.discounted(account.cost_usd)
        return account

    def status(self) -> Status:
        spending = self.sender.spending
        return Status(
            **spending.account().spent(),
            **self.counts(),
            unit=self._unit,
            done=self.done,
            total=self.total,
            last_error=spending.last_error,
            waiting_seconds=spending.longest_wait_seconds(),
        )

    def report(self) -> None:
        for advice in list(self.sender.spending.cut_prompts.values()):
            self.warn(advice)
        if self._options.on_progress:
            self._options.on_progress(self.done, self.total)
        if self._options.on_status and not self._options.dry_run:
            self._options.on_status(self.status())

    def warn(self, warning: str) -> None:
        """It is told at once, and only once."""
        if warning not in self.warnings:
            self.warnings.append(warning)
            self._options.tell(f"Warning: {warning}")

    def note(self, problem: str) -> None:
        """Something that went wrong with one item. The first few kinds are kept for the result."""
        if problem not in self.warnings and len(self.warnings) < WARNINGS_KEPT:
            self.warnings.append(problem)

    def why_over_budget(self) -> str | None:
        """If the limit stopped it or, in a dry run, would let nothing through."""
        limit, refused = self._budget.limit_usd, self._budget.refused_usd
        if isinstance(self.sender, DryRun):
            dearest = self.sender.discounted(self.sender.dearest_usd) or 0.0
            return too_low(limit, dearest) if limit is not None and dearest > limit else None
        if limit is None or refused is None:
            return None
        if refused > limit:
            return too_low(limit, refused)
        return (
            f"Stopped at the cost limit: the next request could cost up to {usd(refused)}, which might pass it. "
            "Run it again to go on."
        )

    @contextmanager
    def _claimed(self) -> Iterator[None]:
        """Wait until no other job is paying for any of this, or until this one is stopped. Free work needs no claim."""
        options, models = self._options, self._roster.models()
        paid = [
            (criterion.id, one)
            for criterion, grader in self._roster.assignments
            for one in grader.everyone()
            if one.models
        ]
        if options.dry_run or not paid:
            yield
            return
        work = [f"{self._name} {criterion} by {grader.name}" for criterion, grader in paid]
        # A job collects every open batch of its models, whoever submitted it.
        claim = Claim(
            self._store, work, list(self._ids), [model.identity for model in models if options.batch]
        )
        try:
            while not options.stop.is_set() and (rival := claim.take()):
                options.tell(
                    f"Another run, in process {rival.process}, is using the same grader. "
                    "Waiting for it to end, so that nothing is paid for twice."
                )
                while claim.stands(rival.claim_id) and not options.stop.wait(0.1):
                    pass
                if not options.batch:
                    batches.refuse_if_open(self._store, models)
            yield
        finally:
            claim.release()

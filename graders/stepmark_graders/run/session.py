"""One transcript's grading: reusing what is stored, sending what is not, and saving as it goes."""

import threading
from collections.abc import Callable
from typing import TypeVar

import msgspec
from msgspec.structs import asdict, replace

from stepmark_core.model.verdict import Unscored, Verdict
from stepmark_core.store.queries import verdicts
from stepmark_core.text import digest, loads
from stepmark_graders.kinds.grader import Grader
from stepmark_graders.kinds.question import Judgement, Question, Topic
from stepmark_graders.prompting.prompt import Prompt
from stepmark_graders.run.writer import Changes, Writer
from stepmark_graders.sending.caching import Layout, Marker
from stepmark_graders.sending.circuit_breaker import CircuitBreaker
from stepmark_graders.sending.dry_run import DryRun
from stepmark_graders.sending.models import Model
from stepmark_graders.sending.providers import Completion
from stepmark_graders.sending.sender import NotSent, Request, Sender

T = TypeVar("T")


class Session:
    def __init__(
        self,
        sender: Sender,
        writer: Writer | None,
        *,
        kept: dict[str, str],
        stored: dict[str, verdicts.Reusable] | None,
        unscored: dict[str, Judgement],
        breakers: dict[tuple[str, Model], CircuitBreaker],
        stop: threading.Event,
    ) -> None:
        """`stored` is verdicts and `kept` replies, by key. `unscored` is from the job's earlier passes.

        With no writer nothing is saved. With no `stored`, only the replies are: the answers are no verdicts.
        """
        self._sender, self._writer, self._replies_only = sender, writer, stored is None
        self._stored, self._kept = stored or {}, kept
        self._unscored, self._breakers = unscored, breakers
        self._marker = Marker()
        self.stop, self.only_counts = stop, isinstance(sender, DryRun) and not kept
        self._answered: dict[str, Judgement] = {}
        self._reused: set[str] = set()
        self._completions: dict[str, Completion] = {}
        self._changes, self._may_send = Changes(), True

    def was_reused(self, key: str) -> bool:
        return key in self._reused

    def settle(self, grader: Grader, question: Question, key: str | None = None) -> Judgement:
        """A grader's judgement, from the workspace if it is there."""
        key = key or grader.key(question)
        if known := self._answered.get(key) or self._unscored.get(key):
            return known
        if (judgement := self._reuse(question, key)) is None:
            judgement = self._judge(grader, question)
            if not self._replies_only:
                self._changes.verdicts.append(_verdict(grader, question, key, judgement))
        (self._unscored if isinstance(judgement.answer, Unscored) else self._answered)[key] = replace(
            judgement, prompt=()
        )
        return judgement

    def _judge(self, grader: Grader, question: Question) -> Judgement:
        # Nothing is sent, and the view that the key was made from is as good to measure as another.
        if self.only_counts and not grader.is_free:
            return grader.judge(question.keyed(), self)
        if grader.is_free or not question.hides_more:
            return grader.judge(question, self)
        # Replies that were paid for before masking was improved are kept under the prompts of that time.
        if self._kept and grader.models:
            self._may_send = False
            try:
                return grader.judge(question.keyed(), self)
            except NotSent:
                pass
            finally:
                self._may_send = True
        # Its key may be the same without masking, and a run that turns masking off must not reuse it.
        judgement = grader.judge(question, self)
        return replace(judgement, details=judgement.details | {"masked": True})

    def _reuse(self, question: Question, key: str) -> Judgement | None:
        if (row := self._stored.get(key)) is None:
            return None
        judgement = Judgement(
            row.scored(), judged_by=row.judged_by, cost_usd=row.cost_usd, details=loads(row.details)
        )
        # The members that did answer have verdicts of their own, so only the missing one is asked.
        if judgement.lacks_a_vote:
            return None
        if judgement.details.get("masked") and not question.subject.mask:
            return None
        if not row.in_force:
            self._changes.restored.append((question.item, row.seq))
        self._reused.add(key)
        return judgement

    def ask(
        self,
        grader: Grader,
        model: Model,
        topic: Topic,
        prompt: Prompt,
        read: Callable[[Completion], T | Unscored],
        *,
        keep: bool = False,
    ) -> tuple[Completion, T | Unscored]:
        """A reply, and what `read` makes of it. With `keep`, a good one is saved: its verdict is still to come."""
        transcript_id = topic.item.transcript_id
        which = topic.purpose, topic.repeat, topic.shown_order, self._replies_only
        key = digest(transcript_id, grader.name, model.identity, prompt, which)
        # Writing to the provider's cache costs a quarter more, which only a later request can win back.
        prompt = replace(prompt, cache=prompt.cache and (topic.view_is_reused or bool(prompt.tools)))
        is_new = key not in self._completions and key not in self._kept
        breaker = self._breakers.setdefault((grader.name, model), CircuitBreaker(grader.name))
        if is_new:
            if not self._may_send:
                raise NotSent
            self.flush()
            if self._writer and not self._writer.has(topic.item):
                raise NotSent
            number, marks = breaker.number(), self._marker.marks(model, Layout.of(model, prompt))
            self._completions[key] = self._sender.send(
                Request(grader.name, model, prompt, marks, transcript_id, key)
            )
        elif key not in self._completions:
            self._completions[key] = msgspec.json.decode(self._kept[key], type=Completion)
        completion = self._completions[key]
        value = completion.failure or read(completion)
        keep = keep or self._replies_only
        is_good = not isinstance(value, Unscored)
        if is_new and is_good and keep:
            self._changes.replies.append((transcript_id, key, msgspec.json.encode(completion).decode()))
        elif key in self._kept and not (is_good and keep) and not _was_too_long(completion):
            self._changes.forgotten.append(key)
        # A dry run, which has no writer, makes its replies up.
        if is_new and self._writer:
            failure = value if isinstance(value, Unscored) else None
            proven = failure is not None and any(
                (row.grader, row.criterion) == (grader.name, topic.purpose) for row in self._stored.values()
            )
            breaker.note(number, transcript_id, failure, outage=completion.may_pass, proven=proven)
        return completion, value

    def count(self, grader: Grader, model: Model, question: Question, layout: Layout) -> None:
        assert isinstance(self._sender, DryRun)
        marks = self._marker.marks(model, layout)
        self._sender.count(grader.name, model, question.subject.transcript.transcript_id, layout, marks)

    def flush(self) -> None:
        changes, self._changes = self._changes, Changes()
        if self._writer:
            self._writer.save(changes)


def _was_too_long(completion: Completion) -> bool:
    """That stays true, and tells the next pass over a batch to shorten the prompt."""
    return completion.failure is not None and completion.failure.reason == "too_long"


def _verdict(grader: Grader, question: Question, key: str, judgement: Judgement) -> Verdict:
    if question.criterion.reasoning and judgement.mode == "independent":
        judgement = replace(judgement, mode="saw_reasoning")
    return Verdict(
        item=question.item,
        criterion=question.criterion.id,
        criterion_version=question.criterion_version,
        grader=grader.name,
        key=key,
        content_hash=question.subject.content_hash,
        shown_order=question.shown_order,
        repeat=question.repeat,
        **asdict(judgement),
    )

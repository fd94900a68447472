"""Sending requests now, with retries and a budget."""

import random
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from functools import lru_cache
from itertools import count
from typing import Protocol, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from stepmark_core.errors import GraderError
from stepmark_core.model.verdict import Unscored
from stepmark_graders.prompting.prompt import Prompt
from stepmark_graders.sending.budget import Budget, worst_case
from stepmark_graders.sending.models import Model
from stepmark_graders.sending.providers import Busy, Completion, Provider, connect

OVERLOADED = (429, 503, 529)
"""These are retried until the deadline, and other passing failures twice."""
MAX_ATTEMPTS = 12
T = TypeVar("T")


class NotSent(Exception):
    """The request is left for later: the run is stopping, the money is spent, or it waits for a batch."""


def send_each(work: Iterable[Callable[[], T]]) -> list[T]:
    """Do all of it even if some must wait, so that independent requests join one batch."""
    results, waiting = [], False
    for do in work:
        try:
            results.append(do())
        except NotSent:
            waiting = True
    if waiting:
        raise NotSent
    return results


class Request(Struct, frozen=True):
    grader: str
    model: Model
    prompt: Prompt
    transcript_id: str
    key: str


class Spending(Struct):
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0
    """None if a paid request has no known price."""

    def add(self, completion: Completion) -> None:
        self.requests += 1
        self.input_tokens += completion.usage.input_tokens or 0
        self.output_tokens += completion.usage.output_tokens or 0
        if completion.is_paid and self.cost_usd is not None:
            self.cost_usd = None if completion.cost_usd is None else self.cost_usd + completion.cost_usd


class Sender(Protocol):
    spending: Spending

    def send(self, request: Request) -> Completion:
        """Raises NotSent, or GraderError for what would fail every request."""


class Live:
    def __init__(
        self, models: Sequence[Model], budget: Budget, stop: threading.Event, executor: Executor | None
    ) -> None:
        self.spending = Spending()
        self._budget, self._stop, self._executor = budget, stop, executor
        self._providers = {} if executor else {model: connect(model) for model in models}
        self._reached: set[Model] = set()
        self._counting = threading.Lock()

    def send(self, request: Request) -> Completion:
        model, deadline = request.model, time.monotonic() + request.model.settings.retry_seconds
        for attempt in count(1):
            if isinstance(outcome := self._attempt(request), Completion):
                break
            wait = outcome.retry_after_seconds
            if wait is None:
                wait = min(0.5 * 2 ** (attempt - 1), 30) * random.uniform(0.75, 1.25)
            if (
                attempt == (MAX_ATTEMPTS if outcome.status in OVERLOADED else 3)
                or time.monotonic() + wait > deadline
            ):
                if outcome.status is None and not outcome.timed_out and model not in self._reached:
                    raise GraderError(f"{outcome.detail} Check the network and the base URL.")
                outcome = Completion(failure=Unscored("provider_error", outcome.detail))
                break
            self._stop.wait(wait)
        assert isinstance(outcome, Completion)
        with self._counting:
            self.spending.add(outcome)
        return outcome

    def _attempt(self, request: Request) -> Completion | Busy:
        model = request.model
        reserved = 0.0 if self._budget.limit_usd is None else worst_case(model, request.prompt)
        if self._stop.is_set() or not self._budget.reserve(reserved):
            raise NotSent
        cost = 0.0
        try:
            if self._stop.is_set():
                raise NotSent
            if self._executor is None:
                outcome = self._providers[model].complete(request.prompt)
            else:
                outcome = self._executor.submit(complete_elsewhere, model, request.prompt).result()
            if isinstance(outcome, Busy):
                # The server may have finished, and billed, a request that we gave up on.
                cost = reserved if outcome.timed_out else 0.0
                return outcome
            self._reached.add(model)
            outcome = replace(outcome, cost_usd=model.cost_usd(outcome.usage))
            if outcome.cost_usd is not None:
                cost = outcome.cost_usd
            elif outcome.text is not None:
                cost = reserved
            return outcome
        finally:
            self._budget.settle(reserved, cost)


def complete_elsewhere(model: Model, prompt: Prompt) -> Completion | Busy:
    """Run on an executor's worker, which reads the key from its own environment."""
    return _connected(model).complete(prompt)


@lru_cache(maxsize=16)
def _connected(model: Model) -> Provider:
    return connect(model)

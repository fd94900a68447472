"""Sending requests now, with retries and a budget."""

import random
import sys
import threading
import time
from concurrent.futures import Executor
from functools import lru_cache
from itertools import count

from msgspec.structs import replace

from stepmark_core.errors import GraderError
from stepmark_core.model.transcript import Usage
from stepmark_core.model.verdict import Unscored
from stepmark_core.prices import total_cost
from stepmark_graders.prompting.prompt import Prompt
from stepmark_graders.sending.budget import Budget, worst_case
from stepmark_graders.sending.caching import Marks
from stepmark_graders.sending.models import Model
from stepmark_graders.sending.providers import Busy, Completion, Provider, connect
from stepmark_graders.sending.sender import NotSent, Request, Spending

OVERLOADED = (402, 429, 503, 529)
"""These are retried until the deadline, and other passing failures twice."""
MAX_ATTEMPTS = 12


class Live:
    def __init__(self, budget: Budget, stop: threading.Event, executor: Executor | None) -> None:
        self.spending = Spending()
        self._budget, self._stop, self._executor = budget, stop, executor
        self._providers: dict[Model, Provider] = {}
        self._reached: set[Model] = set()

    def admit(self, model: Model) -> None:
        if self._executor is None and model not in self._providers:
            self._providers[model] = connect(model)

    def send(self, request: Request) -> Completion:
        """The completion's usage and cost include those of the replies that were thrown away before it."""
        model, deadline = request.model, time.monotonic() + request.model.settings.retry_seconds
        replies: list[Completion] = []
        for attempt in count(1):
            outcome = self._attempt(request)
            if isinstance(outcome, Completion):
                replies.append(outcome)
                if not outcome.may_pass or attempt >= 3:
                    break
                continue
            wait = outcome.retry_after_seconds
            if wait is None:
                wait = min(0.5 * 2 ** (attempt - 1), 30) * random.uniform(0.75, 1.25)
            # A server may ask for just as long as we allow, and that is granted once.
            is_first_asked = attempt == 1 and outcome.retry_after_seconds is not None
            left = model.settings.retry_seconds if is_first_asked else deadline - time.monotonic()
            if attempt >= (MAX_ATTEMPTS if outcome.status in OVERLOADED else 3) or wait > left:
                if outcome.status is None and not outcome.may_be_billed and model not in self._reached:
                    raise GraderError(f"{outcome.detail} Check the network and the base URL.")
                replies.append(Completion(failure=Unscored("provider_error", outcome.detail), may_pass=True))
                self.spending.add(replies[-1])
                break
            self._stop.wait(wait)
        if len(replies) == 1:
            return replies[0]
        usage = Usage.sum(reply.usage for reply in replies)
        costs = [reply.cost_usd for reply in replies if reply.is_paid]
        return replace(replies[-1], usage=usage, cost_usd=total_cost(costs))

    def _attempt(self, request: Request) -> Completion | Busy:
        model, most = request.model, worst_case(request.model, request.prompt)
        if self._stop.is_set() or not self._budget.reserve(most or 0.0):
            raise NotSent
        cost = 0.0
        try:
            if self._stop.is_set():
                raise NotSent
            with self.spending.awaiting(most):
                outcome = self._complete(model, request.prompt, request.marks)
            if isinstance(outcome, Busy):
                self.spending.last_error, is_unknown = outcome.detail, outcome.may_be_billed
            else:
                self._reached.add(model)
                outcome = replace(outcome, cost_usd=model.cost_usd(outcome.usage))
                self.spending.add(outcome)
                cost, is_unknown = (
                    outcome.cost_usd or 0.0,
                    outcome.cost_usd is None and outcome.text is not None,
                )
            if is_unknown:
                cost = most or 0.0
                self.spending.add_unconfirmed(most)
            return outcome
        finally:
            self._budget.settle(most or 0.0, cost)

    def _complete(self, model: Model, prompt: Prompt, marks: Marks) -> Completion | Busy:
        if self._executor is None:
            return self._providers[model].complete(prompt, marks)
        return self._executor.submit(complete_elsewhere, model, prompt, marks).result()


def complete_elsewhere(model: Model, prompt: Prompt, marks: Marks) -> Completion | Busy:
    """Run on an executor's worker, which reads the key from its own environment."""
    provider = _connected(model)
    if _began_before():
        return Busy("A worker died with the request in flight.", may_be_billed=True)
    return provider.complete(prompt, marks)


def _began_before() -> bool:
    """Dask gives a dead worker's task to another unasked, and the budget must know of each request that is sent."""
    if (dask := sys.modules.get("distributed")) is None:
        return False
    try:
        task = dask.get_worker().get_current_task()
    except ValueError:  # This is some other executor's worker.
        return False
    # The scheduler forgets this along with the task.
    if dask.get_client().get_metadata([task], False):
        return True
    dask.get_client().set_metadata([task], True)
    return False


@lru_cache(maxsize=16)
def _connected(model: Model) -> Provider:
    return connect(model)

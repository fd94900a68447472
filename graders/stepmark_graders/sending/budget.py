"""Keeping a run under its cost limit while requests are in flight."""

import threading

from stepmark_core.errors import UsageError
from stepmark_core.model.transcript import Usage
from stepmark_core.remedies import remedy
from stepmark_core.text import dollars
from stepmark_graders.prompting import fitting
from stepmark_graders.prompting.prompt import Prompt
from stepmark_graders.sending.models import Model

OVERHEAD_TOKENS = 2000
"""For the schema, tool definitions and the provider's own framing."""


def worst_case(model: Model, prompt: Prompt) -> float | None:
    """The most that a request can cost: a token for every byte, none read from the cache, and the longest reply."""
    return worst_case_of(model, fitting.size(prompt.texts) + len(prompt.rounds) * model.max_output_tokens)


def worst_case_of(model: Model, size: int) -> float | None:
    if model.price() is None:
        return None
    tokens = size + OVERHEAD_TOKENS
    costs = (model.cost_usd(Usage(tokens, model.max_output_tokens, 0, written)) for written in (0, tokens))
    return max(cost or 0.0 for cost in costs)


def require_price(model: Model) -> None:
    if model.price() is None:
        limit = remedy(command="--max-cost", page="A cost limit")
        raise UsageError(
            f"{limit} needs a price for {model.name}, and none is known. Give one in stepmark.toml: "
            f'[prices."{model.name}"] with `input` and `output` in USD per million tokens.'
        )


def too_low(limit_usd: float, request_usd: float) -> str:
    return (
        f"The cost limit of {dollars(limit_usd)} is too low: one request could cost up to {dollars(request_usd)}. "
        "Raise the limit, or lower the grader's max_output_tokens."
    )


class Budget:
    """A request first reserves the most that it could cost, and then settles for what it did.

    Jobs that run one after another can share one.
    """

    def __init__(self, limit_usd: float | None) -> None:
        self.limit_usd = limit_usd
        self.refused_usd: float | None = None
        """The reservation that did not fit. Nothing more of that job is let through."""
        self._spent = 0.0
        self._held: list[float] = []
        self._changed = threading.Condition()

    @property
    def used_usd(self) -> float:
        """What was spent through this object, with the worst case of what is in flight."""
        return self._spent + sum(self._held)

    def begin(self) -> None:
        """A new job's requests may be smaller than the one that was refused."""
        self.refused_usd = None

    def reserve(self, amount: float, *, wait: bool = True) -> bool:
        with self._changed:
            while self.refused_usd is None:
                if self._take(amount):
                    self._held.append(amount)
                    return True
                if not self._held:
                    self.refused_usd = amount
                elif wait:
                    self._changed.wait()
                else:
                    break
            return False

    def settle(self, reserved: float | None, cost: float) -> None:
        with self._changed:
            try:
                self._correct(reserved, cost)
            finally:
                if reserved is not None:
                    self._held.remove(reserved)
                self._changed.notify_all()

    def _take(self, amount: float) -> bool:
        return self.limit_usd is None or self.used_usd + amount <= self.limit_usd

    def _correct(self, reserved: float | None, cost: float) -> None:
        self._spent += cost

"""Counting what requests would cost, without sending them."""

import re
from collections.abc import Set
from itertools import accumulate

from stepmark_core.model.transcript import Usage
from stepmark_core.text import dumps
from stepmark_graders.prompting import fitting
from stepmark_graders.prompting.toolbox import RESULT_CHARS
from stepmark_graders.sending.budget import worst_case
from stepmark_graders.sending.caching import prefixes
from stepmark_graders.sending.models import (
    BYTES_PER_TOKEN,
    FEWEST_BYTES_PER_TOKEN,
    MOST_BYTES_PER_TOKEN,
    Model,
)
from stepmark_graders.sending.providers import Completion
from stepmark_graders.sending.sender import Request, Spending

TYPICAL_OUTPUT_TOKENS = 500
MIN_CACHED_TOKENS = 1024
LEAST_MIN_CACHED_TOKENS = 512
_HIGHER_MINIMUMS = {r"haiku-4-5|opus-4-[56]": 4096, r"opus-4-7": 2048}


class DryRun:
    """Answers `unknown` to everything, so that a cascade is priced as if every item went all the way up."""

    def __init__(self, *, batch: bool, surely_asked: Set[str], max_turns: int) -> None:
        self.spending, self.uncached = Spending(), Spending()
        self.low, self.high = Spending(), Spending()
        """The input alone, at its cheapest and at its dearest."""
        self.dearest_usd = 0.0
        """The most that one request would have to reserve."""
        self._batch, self._surely_asked, self._max_turns = batch, surely_asked, max_turns
        self._writers: dict[int, str] = {}
        self._last: dict[Model, set[int]] = {}

    def admit(self, model: Model) -> None:
        """It needs no key."""

    def send(self, request: Request) -> Completion:
        model, prompt = request.model, request.prompt
        size = fitting.size(prompt.texts)
        marked, own, anyones = self._cached(request)
        minimum = next(
            (n for name, n in _HIGHER_MINIMUMS.items() if re.search(name, model.name)), MIN_CACHED_TOKENS
        )

        def count(
            tally: Spending, size: int, per_token: float, read: int, marked: int, output: int = 0
        ) -> None:
            tokens, read, written = (int(part / per_token) for part in (size, read, max(marked - read, 0)))
            usage = Usage(tokens, output, read, written)
            tally.add(Completion(usage=usage, cost_usd=model.cost_usd(usage)))

        def over(part: int, least: float) -> int:
            return part if part >= least else 0

        # A batch's requests run in any order, so it promises no hit.
        hit, least = 0 if self._batch else own, minimum * BYTES_PER_TOKEN
        output = min(TYPICAL_OUTPUT_TOKENS, model.max_output_tokens)
        count(self.spending, size, BYTES_PER_TOKEN, over(hit, least), over(marked, least), output)
        count(self.uncached, size, BYTES_PER_TOKEN, 0, 0, output)
        least_ever = LEAST_MIN_CACHED_TOKENS * FEWEST_BYTES_PER_TOKEN
        if request.grader in self._surely_asked:
            count(self.low, size, MOST_BYTES_PER_TOKEN, over(anyones, least_ever), over(marked, least_ever))
        sure_hit = over(hit, minimum * MOST_BYTES_PER_TOKEN) if model.takes_cache_marks else 0
        size += len(dumps(prompt.schema))
        for turn in range(1 + (self._max_turns if prompt.tools else 0)):
            count(
                self.high,
                size + turn * RESULT_CHARS,
                FEWEST_BYTES_PER_TOKEN,
                sure_hit,
                over(marked, least_ever),
            )
        self.dearest_usd = max(self.dearest_usd, worst_case(model, prompt) or 0.0)
        return Completion(dumps({"explanation": "", "quotes": [], "verdict": "unknown", "confidence": 0}))

    def _cached(self, request: Request) -> tuple[int, int, int]:
        """In bytes: how much is marked, how much this transcript's requests have cached, and how much any has."""
        model, prompt, hashes = request.model, request.prompt, prefixes(request.model, request.prompt)
        sizes = (fitting.size([text]) for _, text in prompt.blocks)
        ends = list(accumulate(sizes, initial=fitting.size([prompt.system])))[1:]
        if not model.takes_cache_marks:
            last, self._last[model] = self._last.get(model, set()), set(hashes)
            read = max((end for end, prefix in zip(ends, hashes, strict=True) if prefix in last), default=0)
            return 0, read, read
        writers = {ends[at]: self._writers[hashes[at]] for at in request.marks if hashes[at] in self._writers}
        self._writers.update((hashes[at], request.transcript_id) for at in request.marks)
        return (
            max((ends[at] for at in request.marks), default=0),
            max((end for end, writer in writers.items() if writer == request.transcript_id), default=0),
            max(writers, default=0),
        )

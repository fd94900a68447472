"""Counting what requests would cost, without sending them.

The main figure assumes three bytes to a token, 500 output tokens a request, one turn of a grader with tools, and no
cache hit in a batch. The input's low end assumes five bytes to a token, every possible cache hit, and a cascade that
stops at its first model. Its high end assumes two and a half, only the hits that the provider promises, and every
turn. Neither includes retries.
"""

import re
from collections.abc import Mapping, Set

from stepmark_core.model.transcript import Usage
from stepmark_core.text import dumps
from stepmark_graders.prompting.toolbox import RESULT_CHARS
from stepmark_graders.sending.batches import DISCOUNT
from stepmark_graders.sending.budget import worst_case_of
from stepmark_graders.sending.caching import Layout, Marks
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
        self._last: dict[Model, Layout] = {}
        self.weights: Mapping[str, int] = {}
        """How many transcripts one counts for."""

    def discounted(self, cost_usd: float | None) -> float | None:
        return cost_usd and cost_usd * (DISCOUNT if self._batch else 1)

    def admit(self, model: Model) -> None:
        """It needs no key."""

    def send(self, request: Request) -> Completion:
        layout = Layout.of(request.model, request.prompt)
        self.count(request.grader, request.model, request.transcript_id, layout, request.marks)
        return Completion(dumps({"explanation": "", "quotes": [], "verdict": "unknown", "confidence": 0}))

    def count(self, grader: str, model: Model, transcript_id: str, layout: Layout, marks: Marks) -> None:
        size, times = layout.size, self.weights.get(transcript_id, 1)
        marked, own, anyones = self._cached(model, transcript_id, layout, marks)
        minimum = next(
            (n for name, n in _HIGHER_MINIMUMS.items() if re.search(name, model.name)), MIN_CACHED_TOKENS
        )

        def count(
            tally: Spending, size: int, per_token: float, read: int, marked: int, output: int = 0
        ) -> None:
            tokens, read, written = (int(part / per_token) for part in (size, read, max(marked - read, 0)))
            usage = Usage(tokens, output, read, written)
            # A price may depend on one request's size, so it is worked out before it is multiplied.
            cost, usage = model.cost_usd(usage), Usage(tokens * times, output * times)
            tally.add(Completion(usage=usage, cost_usd=cost and cost * times), requests=times)

        def over(part: int, least: float) -> int:
            return part if part >= least else 0

        # A batch's requests run in any order, so it promises no hit.
        hit, least = 0 if self._batch else own, minimum * BYTES_PER_TOKEN
        output = min(TYPICAL_OUTPUT_TOKENS, model.max_output_tokens)
        count(self.spending, size, BYTES_PER_TOKEN, over(hit, least), over(marked, least), output)
        count(self.uncached, size, BYTES_PER_TOKEN, 0, 0, output)
        least_ever = LEAST_MIN_CACHED_TOKENS * FEWEST_BYTES_PER_TOKEN
        if grader in self._surely_asked:
            count(self.low, size, MOST_BYTES_PER_TOKEN, over(anyones, least_ever), over(marked, least_ever))
        sure_hit = over(hit, minimum * MOST_BYTES_PER_TOKEN) if model.takes_cache_marks else 0
        size += layout.schema_size
        for turn in range(1 + (self._max_turns if layout.has_tools else 0)):
            count(
                self.high,
                size + turn * RESULT_CHARS,
                FEWEST_BYTES_PER_TOKEN,
                sure_hit,
                over(marked, least_ever),
            )
        self.dearest_usd = max(self.dearest_usd, worst_case_of(model, layout.size) or 0.0)

    def _cached(self, model: Model, transcript_id: str, layout: Layout, marks: Marks) -> tuple[int, int, int]:
        """In bytes: how much is marked, how much this transcript's requests have cached, and how much any has."""
        hashes, ends = layout.hashes, layout.ends
        if not model.takes_cache_marks:
            last, self._last[model] = self._last.get(model), layout
            read = layout.shared_with(last) if last else 0
            return 0, read, read
        writers = {ends[at]: self._writers[hashes[at]] for at in marks if hashes[at] in self._writers}
        self._writers.update((hashes[at], transcript_id) for at in marks)
        return (
            max((ends[at] for at in marks), default=0),
            max((end for end, writer in writers.items() if writer == transcript_id), default=0),
            max(writers, default=0),
        )

"""Counting what requests would cost, without sending them."""

from itertools import takewhile

from stepmark_core.model.transcript import Usage
from stepmark_core.text import dumps
from stepmark_graders.prompting import fitting
from stepmark_graders.sending.live import Request, Spending
from stepmark_graders.sending.models import BYTES_PER_TOKEN, Model
from stepmark_graders.sending.providers import Completion

TYPICAL_OUTPUT_TOKENS = 500
MIN_CACHED_TOKENS = 1024


class DryRun:
    """Answers `unknown` to everything, so that a cascade is priced as if every item went all the way up."""

    def __init__(self) -> None:
        self.spending = Spending()
        self.uncached = Spending()
        self._last: dict[Model, tuple[str, ...]] = {}

    def send(self, request: Request) -> Completion:
        model, texts = request.model, request.prompt.texts
        shared = takewhile(
            lambda pair: pair[0] == pair[1], zip(texts[:-1], self._last.get(model, ()), strict=False)
        )
        self._last[model] = texts
        tokens, cacheable, read = (
            fitting.size(part) // BYTES_PER_TOKEN
            for part in (texts, texts[:-1], (text for text, _ in shared))
        )
        read = read if read >= MIN_CACHED_TOKENS else 0
        writes = model.provider == "anthropic" and request.prompt.cache
        written = cacheable - read if writes and cacheable >= MIN_CACHED_TOKENS else 0
        output = min(TYPICAL_OUTPUT_TOKENS, model.max_output_tokens)
        for spending, usage in (
            (self.uncached, Usage(tokens, output)),
            (self.spending, Usage(tokens, output, read, written)),
        ):
            spending.add(Completion(usage=usage, cost_usd=model.cost_usd(usage)))
        return Completion(dumps({"explanation": "", "quotes": [], "verdict": "unknown", "confidence": 0}))

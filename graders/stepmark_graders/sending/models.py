"""A model that grades: where it is served, what it can hold and what it costs."""

import re
from collections.abc import Mapping

from msgspec import Struct

from stepmark_core import prices
from stepmark_core.errors import UsageError
from stepmark_core.model.transcript import Usage
from stepmark_core.prices import Price
from stepmark_core.settings import GraderSettings
from stepmark_core.text import digest

DEFAULT_GRADER = "anthropic/claude-sonnet-5-6"
PROVIDERS = ("anthropic", "openai")
DEFAULT_CONTEXT_TOKENS = 128_000
MAX_OUTPUT_TOKENS = 8000
"""Thinking counts against this, and some models cannot turn it off."""
BYTES_PER_TOKEN = 3
"""On the low side for prose and about right for code and JSON."""

_FAMILIES = {
    "Claude": "claude|sonnet|opus|haiku",
    "GPT": r"gpt|codex|\bo[1-9]\b",
    "Gemini": "gemini|gemma",
    "Mistral": "mistral|mixtral|codestral|devstral",
    **{name: name for name in ("DeepSeek", "Qwen", "Llama", "Grok", "Kimi", "GLM")},
}


class Model(Struct, frozen=True, kw_only=True):
    provider: str
    name: str
    settings: GraderSettings
    own_price: Price | None
    context_tokens: int
    max_output_tokens: int

    @property
    def identity(self) -> str:
        """A hash of the settings that could change an answer."""
        return digest(self.provider, self.name, self.settings.base_url, self.settings.effort)

    @property
    def room(self) -> int:
        """How many bytes of prompt it can take."""
        return (self.context_tokens - self.max_output_tokens) * BYTES_PER_TOKEN

    def price(self, prompt_tokens: int = 1) -> Price | None:
        # What a hosted service charges for an open model says nothing of the user's own server.
        if self.own_price or (self.provider == "openai" and self.settings.base_url):
            return self.own_price
        return prices.price_of(self.name, {}, prompt_tokens=prompt_tokens)

    def cost_usd(self, usage: Usage) -> float | None:
        price = self.price(usage.input_tokens or 1)
        return price.of(usage) if price and None not in (usage.input_tokens, usage.output_tokens) else None


def model_for(settings: GraderSettings, own_prices: Mapping[str, Price]) -> Model:
    provider, _, name = (settings.model or "").partition("/")
    if provider not in PROVIDERS or not name:
        raise UsageError(
            f"A model is named PROVIDER/MODEL, such as {DEFAULT_GRADER}, with the provider "
            f"{' or '.join(PROVIDERS)}; {settings.model!r} is not one, nor a grader in stepmark.toml."
        )
    context = settings.context_tokens or prices.context_tokens(name) or DEFAULT_CONTEXT_TOKENS
    output = settings.max_output_tokens or min(MAX_OUTPUT_TOKENS, context // 4)
    if output > context // 2:
        raise UsageError(
            f"max_output_tokens of {settings.model} leaves too little of its context for a transcript."
        )
    price = settings.price or own_prices.get(name) or own_prices.get(settings.model or "")
    return Model(
        provider=provider,
        name=name,
        settings=settings,
        own_price=price,
        context_tokens=context,
        max_output_tokens=output,
    )


def family(model: str) -> str:
    name = model.rpartition("/")[2]
    return next(
        (family for family, words in _FAMILIES.items() if re.search(words, name, re.IGNORECASE)), name
    )

"""A model that grades: where it is served, what it can hold and what it costs."""

import re
from collections.abc import Mapping

from msgspec import Struct

from stepmark_core import prices
from stepmark_core.errors import UsageError
from stepmark_core.model.billed_usage import tier_of
from stepmark_core.model.transcript import Usage
from stepmark_core.prices import Price
from stepmark_core.settings import GraderSettings
from stepmark_core.text import digest

DEFAULT_GRADER = "anthropic/claude-sonnet-5-6"
PROVIDERS = {
    "anthropic": "anthropic",
    "openai": "openai",
    "bedrock": "anthropic",
    "vertex": "anthropic",
    "azure": "openai",
}
"""Each with the API that it speaks."""
DEFAULT_CONTEXT_TOKENS = 128_000
MAX_OUTPUT_TOKENS = 8000
"""Thinking counts against this, and some models cannot turn it off."""
BYTES_PER_TOKEN = 3
"""On the low side for prose and about right for code and JSON."""
FEWEST_BYTES_PER_TOKEN, MOST_BYTES_PER_TOKEN = 2.5, 5
"""What transcripts come to, from dense JSON to plain English."""

# Strict, since a name that only resembles a vendor's is a local model's, whose transcripts must stay local.
_HOSTED = {
    "anthropic": r"claude-(\d(-\d)?-)?(opus|sonnet|haiku|fable|mythos)(-\d\d?){0,2}(-\d{8}|-latest)?",
    "openai": r"(gpt-[3-9](\.\d+)?o?|gpt-audio|o[1-9]|chatgpt-4o|codex)(-(mini|nano|pro|max|turbo|chat|codex|sol|terra"
    r"|luna|astra|audio|search|vision|preview|latest|\d+k|\d{4}(-\d\d-\d\d)?))*",
}
_CLOUD_AFFIXES = re.compile(r"^(.*\.)?anthropic\.|-v\d(:\d)?$|@.*")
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
        settings = self.settings
        deployment = [settings.deployment] if settings.deployment else []
        return digest(self.provider, self.name, settings.base_url, settings.effort, *deployment)

    @property
    def api(self) -> str:
        return PROVIDERS[self.provider]

    @property
    def is_in_cloud(self) -> bool:
        return self.provider != self.api

    @property
    def has_own_server(self) -> bool:
        return bool(self.settings.base_url) and not self.is_in_cloud

    @property
    def is_vendors(self) -> bool:
        """Whether it is one of Anthropic's or OpenAI's own models, wherever it is reached."""
        return self.is_in_cloud or vendor_of(self.name) is not None

    @property
    def is_at_vendor(self) -> bool:
        return self.is_in_cloud or (self.is_vendors and not self.settings.base_url)

    @property
    def takes_cache_marks(self) -> bool:
        """Other models cache by themselves, or not at all."""
        version = re.search(r"(?:^|/)gpt-(\d)(?:\.(\d+))?\b", self.name)
        return self.api == "anthropic" or bool(version and (int(version[1]), int(version[2] or 0)) >= (5, 6))

    @property
    def schema_silences_tools(self) -> bool:
        """vLLM and llama.cpp hold every token to the schema, which leaves no way to call a tool."""
        return self.api == "openai" and not self.is_vendors

    @property
    def room(self) -> int:
        """How many bytes of prompt it can take."""
        return (self.context_tokens - self.max_output_tokens) * BYTES_PER_TOKEN

    def price(self, prompt_tokens: int = 1, tier: str | None = None) -> Price | None:
        # A list price says nothing of the user's own server, and a cloud's varies by region and contract.
        if not self.own_price and (
            self.is_in_cloud or (self.provider == "openai" and self.settings.base_url)
        ):
            return None
        own = {self.name: self.own_price} if self.own_price else {}
        return prices.price_of(self.name, own, prompt_tokens=prompt_tokens, tier=tier)

    def cost_usd(self, usage: Usage) -> float | None:
        price = self.price(usage.input_tokens or 1, tier_of(usage))
        return price.of(usage) if price and None not in (usage.input_tokens, usage.output_tokens) else None


def model_for(settings: GraderSettings, own_prices: Mapping[str, Price]) -> Model:
    provider, _, name = (settings.model or "").partition("/")
    if provider not in PROVIDERS or not name:
        raise UsageError(
            f"A model is named PROVIDER/MODEL, such as {DEFAULT_GRADER}, with one of the providers "
            f"{', '.join(PROVIDERS)}; {settings.model!r} is not one, nor a grader in stepmark.toml."
        )
    known = name if provider == PROVIDERS[provider] else _CLOUD_AFFIXES.sub("", name)
    context = settings.context_tokens or prices.context_tokens(known) or DEFAULT_CONTEXT_TOKENS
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


def vendor_of(model: str) -> str | None:
    """The vendor that hosts a model of this name. A prefix other than the vendor's says that it ran elsewhere."""
    return next((one for one, names in _HOSTED.items() if re.fullmatch(f"({one}/)?{names}", model)), None)


def family(model: str) -> str:
    name = model.rpartition("/")[2]
    return next(
        (family for family, words in _FAMILIES.items() if re.search(words, name, re.IGNORECASE)), name
    )

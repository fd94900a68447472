"""Token counts in any API's spelling, made to mean the same: input holds the cache, and output the reasoning."""

import re
from functools import lru_cache
from typing import Any

from msgspec.structs import asdict

from stepmark_core.model.billed_usage import at_tier, reconciled
from stepmark_core.model.transcript import NO_USAGE, ItemisedUsage, Usage, total
from stepmark_ingest.values import Json, count, counts, dig, first, mapping, objects, text

_INPUT = (
    "prompt_tokens",
    "input_tokens",
    "inputTokens",
    "promptTokens",
    "promptTokenCount",
    "prompt_token_count",
    "prompt_eval_count",
)
_OUTPUT = (
    *("output_tokens", "completion_tokens", "outputTokens", "completionTokens", "candidatesTokenCount"),
    *("candidates_token_count", "eval_count"),
)
_TOTAL = ("total_tokens", "totalTokens", "totalTokenCount", "total_token_count")
# The input count of Anthropic and Bedrock leaves these out. Every other spelling is inside the input count.
_READ_APART = ("cache_read_input_tokens", "cacheReadInputTokens")
_WRITTEN_APART = ("cache_creation_input_tokens", "cacheWriteInputTokens", "cacheCreationInputTokens")
_READ = (
    *("cached_tokens", "cache_read", "cache_read_tokens", "cacheReadTokens", "cachedInputTokens"),
    *(
        "cached_input_tokens",
        "cachedContentTokenCount",
        "cached_content_token_count",
        "prompt_cache_hit_tokens",
    ),
)
_WRITTEN = ("cache_creation", "cache_creation_tokens", "cache_write_tokens", "cacheWriteTokens")
_REASONING = (
    "reasoning_tokens",
    "reasoningTokens",
    "reasoning",
    "thoughtsTokenCount",
    "thoughts_token_count",
)
_FETCHED = ("toolUsePromptTokenCount", "tool_use_prompt_token_count")
_TIER = ("speed", "service_tier", "serviceTier", "trafficType", "traffic_type")
_DETAILS = {
    *("prompt_tokens_details", "input_tokens_details", "input_token_details", "inputTokenDetails"),
    *("completion_tokens_details", "output_tokens_details", "output_token_details", "outputTokenDetails"),
}


_MEANINGS = {
    name: (meaning, rank)
    for meaning, names in {
        **{"input": _INPUT, "output": _OUTPUT, "total": _TOTAL, "reasoning": _REASONING, "fetched": _FETCHED},
        **{"read": (*_READ_APART, *_READ), "written": (*_WRITTEN_APART, *_WRITTEN)},
    }.items()
    for rank, name in enumerate(names)
}


def usage(value: Any, reply: Json | None = None) -> Usage:
    """Some APIs name the tier in the usage, and others beside it in the `reply`."""
    if not isinstance(value, dict):
        return NO_USAGE
    fields = value
    for key in _DETAILS.intersection(value):
        fields = mapping(value[key]) | fields
    found: dict[str, int] = {}
    for meaning, name in _spellings(tuple(fields)):
        if meaning not in found and (tokens := count(fields[name])) is not None:
            found[meaning] = tokens
    prompt, output, whole, reasoning = map(found.get, ("input", "output", "total", "reasoning"))
    # Gemini counts its thoughts beside the output, and what its own tools fetched beside the prompt.
    if "fetched" in found:
        prompt = (prompt or 0) + found["fetched"]
    if reasoning and whole is None and first(value, "thoughtsTokenCount", "thoughts_token_count"):
        output = (output or 0) + reasoning
    is_apart = value.get("prompt_tokens") is None and any(map(value.get, _READ_APART + _WRITTEN_APART))
    hour = written_for_an_hour(fields)
    # LangChain gives the writes by how long they are kept, and then 0 for the whole.
    written = found.get("written") or total(
        [found.get("written"), hour, count(fields.get("ephemeral_5m_input_tokens"))]
    )
    counted = Usage(prompt, output, found.get("read"), written)
    counted = for_an_hour(
        reconciled(counted, whole=whole, reasoning=reasoning, cache_is_apart=is_apart), hour
    )
    counted = _with_iterations(counted, value) if value.get("iterations") else counted
    return at_tier(counted, *map(value.get, _TIER), *map((reply or {}).get, _TIER))


@lru_cache(maxsize=256)
def _spellings(names: tuple[str, ...]) -> list[tuple[str, str]]:
    """Each known name with its meaning, the most trusted first. A file uses the same few on every line."""
    return [
        (_MEANINGS[name][0], name) for name in sorted(_MEANINGS.keys() & names, key=_MEANINGS.__getitem__)
    ]


def of_message(message: Json) -> Usage:
    """The usage that a message carries, under whichever name."""
    # Cline's editor extension.
    if tokens := mapping(dig(message, "metrics", "tokens")):
        names = {"prompt_tokens": "prompt", "completion_tokens": "completion", "cached_tokens": "cached"}
        return usage({name: tokens.get(own) for name, own in names.items()})
    # pi. Its input leaves out the cache, and a call that failed has zeros.
    if "cacheRead" in (tokens := mapping(message.get("usage"))):
        counted = Usage(*counts(tokens, "input", "output", "cacheRead", "cacheWrite"))
        return (
            reconciled(counted, whole=None, reasoning=None, cache_is_apart=True)
            if any(counted.counts())
            else NO_USAGE
        )
    own = first(message, "usage", "usage_metadata", "usageMetadata", "metrics")
    response = mapping(message.get("response_metadata"))
    return usage(own or first(response, "token_usage", "tokenUsage", "usage"), response or message)


def of_shares(details: Json) -> Usage:
    """Langfuse's counts: each key is a share of its own, unless the total shows that the main two hold the others."""
    shares = {name: tokens for name, value in details.items() if (tokens := count(value)) is not None}
    prompt, output = first(shares, "input", *_INPUT), first(shares, "output", *_OUTPUT)
    whole = first(shares, "total", *_TOTAL)

    def sum_of(pattern: str) -> int | None:
        return total(tokens for name, tokens in shares.items() if re.search(pattern, name))

    hour, read = sum_of("cache.*_1h|ephemeral_1h"), sum_of("cached|cache_read")
    written = sum_of("cache_(creation|write)(_input)?(_tokens)?$") or total([hour, sum_of("_5m")])
    if not (prompt or output or read or written) or details.get("unit") not in (None, "TOKENS"):
        return NO_USAGE
    if details.keys() & _DETAILS:
        return usage(details)
    if whole != (prompt or 0) + (output or 0) or (read or 0) > (prompt or 0):
        prompt = total([prompt, read, written, sum_of("^input_(audio|image)")])
        output = total([output, sum_of("reasoning|thoughts|^output_(audio|image)")])
    counted = reconciled(Usage(prompt, output, read, written), whole=whole, reasoning=None)
    return for_an_hour(counted, hour)


def for_an_hour(counted: Usage, tokens: int | None) -> Usage:
    """With this many of its cache writes kept for an hour, which costs more."""
    return ItemisedUsage(**asdict(counted), cache_write_1h_tokens=tokens) if tokens else counted


def written_for_an_hour(fields: Json) -> int | None:
    if "cacheDetails" in fields:
        return total(
            count(one.get("inputTokens")) for one in objects(fields["cacheDetails"]) if one.get("ttl") == "1h"
        )
    split = mapping(first(fields, "cache_creation_token_details", "cache_creation")) or fields
    return count(split.get("ephemeral_1h_input_tokens"))


def _with_iterations(counted: Usage, value: Json) -> Usage:
    """Anthropic's counts hold only the iterations of the type `message`, not an advisor's or a compaction's."""
    apart = [
        (text(one.get("model")), usage(one))
        for one in objects(value.get("iterations"))
        if one.get("type", "message") != "message"
    ]
    if not apart:
        return counted
    own = [counted, *(part for model, part in apart if model is None)]
    return ItemisedUsage(
        **asdict(Usage.sum([counted, *(part for _, part in apart)])),
        cache_write_1h_tokens=sum(
            part.cache_write_1h_tokens for part in own if isinstance(part, ItemisedUsage)
        ),
        other_models=tuple((model, part) for model, part in apart if model),
    )

"""What a model call is billed for, whether an agent made it or a grader."""

import re
from typing import Any

from msgspec.structs import asdict, replace

from stepmark_core.model.transcript import ItemisedUsage, Usage

_TIER = re.compile("ultrafast|fast|priority|flex|batch")


def reconciled(
    counted: Usage, *, whole: int | None, reasoning: int | None, cache_is_apart: bool = False
) -> Usage:
    """Writers differ in what their counts hold. The total tells, as does a part that is larger than its whole."""
    prompt, output, read, written = counted.counts()
    if prompt is None:
        return counted
    cached, thought = (read or 0) + (written or 0), reasoning or 0
    rest = whole - prompt - (output or 0) if whole else None
    # Anthropic's own total, where a library adds one, is the two counts alone, and so tells nothing.
    if cache_is_apart or prompt < cached or (rest and rest in (cached, cached + thought)):
        prompt, rest = prompt + cached, rest and rest - cached
    if rest is None and thought > (output or 0):
        rest = thought
    if rest and rest > 0 and reasoning in (None, rest):
        output = (output or 0) + rest
    return Usage(prompt, output, read, written)


def at_tier(counted: Usage, *said: Any) -> Usage:
    """With the first tier in `said` that is not the standard one, however spelt: `fast`, `ON_DEMAND_PRIORITY`."""
    for one in filter(None, said):
        if (
            one != "standard"
            and counted.input_tokens is not None
            and (tier := _TIER.search(str(one).lower()))
        ):
            return replace(ItemisedUsage(**asdict(counted)), tier=tier[0])
    return counted


def tier_of(usage: Usage) -> str | None:
    return usage.tier if isinstance(usage, ItemisedUsage) else None

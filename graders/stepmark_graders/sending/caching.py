"""Where a request marks its prompt for the provider's cache.

OpenAI matches only at a mark, and Anthropic at most 20 blocks before one. So a request marks the place where an
earlier one wrote, to read it. It marks its own end only if a later one will read that, since writing costs extra.
"""

from itertools import accumulate

from stepmark_core.text import dumps
from stepmark_graders.prompting.prompt import Prompt
from stepmark_graders.sending.models import Model

Marks = tuple[int, ...]
"""Places in `Prompt.blocks`, in order."""


def prefixes(model: Model, prompt: Prompt) -> list[int]:
    """For each block, a hash of all that must be the same for the cache to hold the prompt up to there."""
    start = hash((model.name, prompt.system, dumps(prompt.schema), *(tool.name for tool in prompt.tools)))
    return list(accumulate(prompt.blocks, lambda so_far, block: hash((so_far, block)), initial=start))[1:]


class Marker:
    """Remembers what a series of requests has written."""

    def __init__(self) -> None:
        self._written: set[int] = set()

    def marks(self, model: Model, prompt: Prompt) -> Marks:
        if not model.takes_cache_marks:
            return ()
        hashes = prefixes(model, prompt)
        read = [at for at, prefix in enumerate(hashes) if prefix in self._written][-1:]
        # OpenAI takes no mark on the assistant's own words.
        markable = [
            at for at, (role, _) in enumerate(prompt.blocks) if role == "user" or model.api == "anthropic"
        ]
        write = markable[-1:] if prompt.cache else []
        self._written.update(hashes[at] for at in write)
        return tuple(sorted({*read, *write}))

"""Where a request marks its prompt for the provider's cache.

OpenAI matches only at a mark, and Anthropic at most 20 blocks before one. So a request marks the place where an
earlier one wrote, to read it. It marks its own end only if a later one will read that, since writing costs extra.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

from msgspec import Struct
from msgspec.structs import replace

from stepmark_core.text import dumps
from stepmark_graders.prompting import fitting
from stepmark_graders.prompting.prompt import Prompt
from stepmark_graders.sending.models import Model

Marks = tuple[int, ...]
"""Places in `Prompt.blocks`, in order."""


class Layout(Struct, frozen=True, kw_only=True):
    """All that caching and pricing need of a prompt. Prompts about a transcript's steps share their lists."""

    hashes: Sequence[int]
    """For each block, of all that must be the same for the cache to hold the prompt up to there."""
    ends: Sequence[int]
    """For each block, the bytes up to its end."""
    markable: Sequence[bool]
    blocks: int
    """How many of those are this prompt's."""
    size: int
    schema_size: int
    has_tools: bool
    cache: bool

    @classmethod
    def of(cls, model: Model, prompt: Prompt) -> "Layout":
        blocks, schema = prompt.blocks, dumps(prompt.schema)
        start = hash((model.name, prompt.system, schema, *(tool.name for tool in prompt.tools)))
        sizes = (fitting.size([text]) for _, text in blocks)
        return cls(
            hashes=list(accumulate(blocks, lambda so_far, block: hash((so_far, block)), initial=start))[1:],
            ends=list(accumulate(sizes, initial=fitting.size([prompt.system])))[1:],
            # OpenAI takes no mark on the assistant's own words.
            markable=[role == "user" or model.api == "anthropic" for role, _ in blocks],
            blocks=len(blocks),
            size=fitting.size(prompt.texts),
            schema_size=len(schema),
            has_tools=bool(prompt.tools),
            cache=prompt.cache,
        )

    def shortened(self, blocks: int, question: str, *, cache: bool) -> "Layout":
        """Of the prompt that has only the first of these blocks, and then this question."""
        return replace(
            self, blocks=blocks, size=self.ends[blocks - 1] + fitting.size([question]), cache=cache
        )

    def shared_with(self, other: "Layout") -> int:
        """The bytes of the blocks that both start with."""
        both = range(min(self.blocks, other.blocks))
        same = bisect_left(both, True, key=lambda at: self.hashes[at] != other.hashes[at])
        return self.ends[same - 1] if same else 0


class Marker:
    """Remembers what a series of requests has written."""

    def __init__(self) -> None:
        self._written: dict[int, int] = {}
        """Each hash, with its place."""

    def marks(self, model: Model, layout: Layout) -> Marks:
        if not model.takes_cache_marks:
            return ()
        hashes, blocks = layout.hashes, layout.blocks
        read = sorted(at for prefix, at in self._written.items() if at < blocks and hashes[at] == prefix)[-1:]
        last = next((at for at in reversed(range(blocks)) if layout.markable[at]), None)
        write = [last] if layout.cache and last is not None else []
        self._written.update((hashes[at], at) for at in write)
        return tuple(sorted({*read, *write}))

"""Noticing that a server cut a prompt without saying so, as Ollama does. Only its count of tokens gives it away.

A slight cut is missed unless the context's size is a power of two or a common round number. Rarely, a whole prompt's
count lands on such a size, and it is shortened needlessly. Setting `context_tokens` prevents both.
"""

import re

from msgspec.structs import replace

from stepmark_core.model.verdict import Unscored
from stepmark_graders.prompting import fitting
from stepmark_graders.prompting.prompt import Prompt
from stepmark_graders.sending.models import (
    BYTES_PER_TOKEN,
    FEWEST_BYTES_PER_TOKEN,
    MOST_BYTES_PER_TOKEN,
    Model,
)
from stepmark_graders.sending.providers import Completion

MIN_CONTEXT_TOKENS = 2048
_FULL = {
    *(2**power + offset for power in range(10, 19) for offset in (-1, 0, 2, 3)),
    *(1000 * 2**power for power in range(2, 9)),
    *range(10_000, 100_001, 10_000),
}
"""What Ollama leaves of a prompt at the usual sizes of context: all of the context, or just over half."""
_FILLER = "\nThis line only makes the turn a little longer."
_PIECE = re.compile(r"[^\w\n]?_?[^\W\d_]{1,12}|\d{1,3}|(?:[^\w\s]|_)+")
"""Tokenizers split text at least this finely."""


def shows_in_count(model: Model, prompt: Prompt, read: int) -> bool:
    """Whether a server that counted `read` tokens must have cut the prompt."""
    if (size := fitting.size(prompt.texts)) <= max(read, MIN_CONTEXT_TOKENS) * BYTES_PER_TOKEN:
        return False
    # Rules and indentation pack many bytes into a token, so the size alone proves nothing.
    is_too_few = read < size / MOST_BYTES_PER_TOKEN and read < 0.9 * sum(
        len(_PIECE.findall(text)) for text in prompt.texts
    )
    # A count can be full by chance, and a vendor's model behind a gateway is never cut to it.
    return is_too_few or (not model.is_vendors and read in _FULL)


def is_worth_a_test(model: Model, prompt: Prompt, most_read: int, *, is_tls: bool) -> bool:
    """Ollama drops a conversation's oldest turns whole, which leaves a count like any other.

    A test takes a request, so it is kept for what may be Ollama: a plain HTTP server, or a name such as `qwen3:8b`.
    """
    may_be_ollama = not model.is_vendors and (not is_tls or bool(re.fullmatch(r"[^/]+:[^/]+", model.name)))
    return (
        may_be_ollama
        and fitting.size(prompt.texts) > max(most_read, MIN_CONTEXT_TOKENS) * FEWEST_BYTES_PER_TOKEN
    )


def with_longer_opening(prompt: Prompt) -> Prompt:
    """A server that counts this the same as `prompt` read the first turn of neither."""
    if not prompt.history:
        return replace(prompt, question=prompt.question + _FILLER)
    (role, text), *rest = prompt.history
    return replace(prompt, history=((role, text + _FILLER), *rest))


def rejected(model: Model, completion: Completion, read: int, context_tokens: int) -> Completion:
    detail = (
        f"The server of {model.name} read only {read:,} tokens of a longer prompt, so that reply was not used. "
        "Raise the server's context (for Ollama, start it with OLLAMA_CONTEXT_LENGTH=32768, say), "
        "and give the same number as the grader's context_tokens in stepmark.toml."
    )
    return replace(
        completion, failure=Unscored("too_long", detail), calls=(), said=None, cut_to=context_tokens
    )

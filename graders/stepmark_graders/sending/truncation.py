"""Noticing that a server cut a prompt without saying so, as Ollama does. Only its count of tokens gives it away."""

import re

from msgspec.structs import replace

from stepmark_core.model.verdict import Unscored
from stepmark_graders.prompting import fitting
from stepmark_graders.prompting.prompt import Prompt
from stepmark_graders.sending.models import BYTES_PER_TOKEN, MOST_BYTES_PER_TOKEN, Model
from stepmark_graders.sending.providers import Completion

MIN_CONTEXT_TOKENS = 2048
_FULL = {
    *(2**power + offset for power in range(10, 19) for offset in (-1, 0, 2, 3)),
    *(1000 * 2**power for power in range(2, 9)),
    *range(10_000, 100_001, 10_000),
}
"""What Ollama leaves of a prompt at the usual sizes of context: all of the context, or just over half."""
_PIECE = re.compile(r"[^\w\n]?_?[^\W\d_]{1,12}|\d{1,3}|(?:[^\w\s]|_)+")
"""Tokenizers split text at least this finely."""


def checked(model: Model, prompt: Prompt, completion: Completion) -> Completion:
    """The reply, made a failure if it answers only a part of the prompt."""
    read, size = completion.usage.input_tokens, fitting.size(prompt.texts)
    if not read or model.is_at_vendor or size <= max(read, MIN_CONTEXT_TOKENS) * BYTES_PER_TOKEN:
        return completion
    # Rules and indentation pack many bytes into a token, so the size alone proves nothing.
    is_too_few = read < size / MOST_BYTES_PER_TOKEN and read < 0.9 * sum(
        len(_PIECE.findall(text)) for text in prompt.texts
    )
    # A count can be full by chance, and a vendor's model behind a gateway is never cut to it.
    if not is_too_few and (model.is_vendors or read not in _FULL):
        return completion
    detail = (
        f"The server of {model.name} read only {read:,} tokens of a longer prompt, so that reply was not used. "
        "Raise the server's context (for Ollama, start it with OLLAMA_CONTEXT_LENGTH=32768, say), "
        "and give the same number as the grader's context_tokens in stepmark.toml."
    )
    return replace(completion, failure=Unscored("too_long", detail), calls=(), said=None, cut_to=read)

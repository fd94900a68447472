"""What a message's content holds besides plain text: reasoning and images."""

import base64
import hashlib
import re
from typing import Any

from stepmark_core.model.transcript import Image
from stepmark_core.text import dumps
from stepmark_ingest import values
from stepmark_ingest.values import Json

TEXT_TYPES = ("text", "input_text", "output_text", "summary_text", "reasoning_text")
IMAGE_TYPES = ("image", "image_url", "input_image")

_THINKING = re.compile(r"\s*<(think|thinking)>(.*?)(?:</\1>\s*|\Z)", re.DOTALL | re.IGNORECASE)
_SIGNATURES = {"iVBORw0KGgo": "image/png", "/9j/": "image/jpeg", "R0lGOD": "image/gif", "UklGR": "image/webp"}
_ENCODED_IMAGE = re.compile(
    rf"(?:data:image/[\w.+-]+;base64,|\w+: )?(({'|'.join(_SIGNATURES)})[A-Za-z0-9+/=\r\n]{{20,}})"
)


def split_reasoning(text: str) -> tuple[str, str]:
    """An agent's leading <thinking> or <think> sections, and the rest. An unclosed one runs to the end."""
    if "<" not in text:
        return "", text
    thoughts, start = [], 0
    # Some chat templates put the opening tag in the prompt, so the reply has only the closing one.
    before, closing, _ = text.partition("</think>")
    if closing and "<think>" not in before and not before.endswith(("`", '"', "'")):
        thoughts, start = [before.strip()], len(text) - len(text[len(before + closing) :].lstrip())
    while match := _THINKING.match(text, start):
        thoughts.append(match[2].strip())
        start = match.end()
    return joined(*thoughts), text[start:]


def joined(*texts: str | None) -> str:
    return "\n\n".join(filter(None, texts))


def failed_call(error: str) -> Json:
    """The message that stands for a model call that failed."""
    return {"role": "system", "kind": "injected", "content": f"The model call failed: {error}"}


def blocks(content: Any) -> list[Json]:
    """Any content as a list of typed blocks."""
    parts = content if isinstance(content, list) else [] if content is None else [content]
    if len(parts) == 1 and isinstance(parts[0], dict):
        return [parts[0]]
    return [part if isinstance(part, dict) else {"type": "text", "text": part} for part in parts]


class Images:
    """A transcript's images, taken out of its text."""

    def __init__(self) -> None:
        self.found: dict[str, Image] = {}

    def take(self, encoded: str) -> str | None:
        """The placeholder for a string that is one base64 image, or None if it is anything else."""
        if not (match := _ENCODED_IMAGE.fullmatch(encoded)):
            return None
        try:
            data = base64.b64decode(match[1])
        except ValueError:
            return None
        image_id = hashlib.sha256(data).hexdigest()[:16]
        self.found[image_id] = Image(image_id, _SIGNATURES[match[2]], data)
        return f"[image {image_id}]"

    def text_of(self, block: Json) -> str | None:
        """A text block's text or an image block's placeholder. None for any other block."""
        kind = block.get("type")
        if kind in TEXT_TYPES and ("text" in block or len(block) == 1):
            return values.text(block.get("text")) or ""
        if kind in IMAGE_TYPES:
            source = values.first(block, "source", "image_url", "image", "data")
            encoded = (
                source if isinstance(source, str) else values.first(values.mapping(source), "data", "url")
            )
            return self.take(encoded) if isinstance(encoded, str) else None
        return None

    def flatten(self, content: Any) -> str:
        """A tool result as text. Whatever is not text or an image stays as its JSON."""
        if isinstance(content, str):
            return self.take(content) or content
        parts = blocks(content)
        texts = [self.text_of(part) for part in parts]
        if not any(text is not None for text in texts) or not _are_blocks(content):
            return "" if content is None else dumps(content)
        return joined(
            *(dumps(part) if text is None else text for part, text in zip(parts, texts, strict=True))
        )


def _are_blocks(content: Any) -> bool:
    return any(isinstance(part, dict) for part in (content if isinstance(content, list) else [content]))

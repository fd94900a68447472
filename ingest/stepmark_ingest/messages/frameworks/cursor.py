"""A line of a Cursor session. Cursor writes each call, but never its result."""

import re
from collections.abc import Sequence

from stepmark_ingest.messages.content import blocks
from stepmark_ingest.values import Json, free_text, mapping

# The second stands where the reasoning was.
_WRAPPING = {
    "user": re.compile(r"<user_query>\s*|\s*</user_query>"),
    "assistant": re.compile(r"(\A|\n)\[REDACTED\]\s*\Z"),
}


def recognises(record: Json) -> bool:
    return record.get("role") in ("user", "assistant") and "content" in mapping(record.get("message"))


def messages(record: Json, earlier: Sequence[Json]) -> list[Json]:
    wrapping = _WRAPPING[record["role"]]
    content = [_block(block, wrapping) for block in blocks(record["message"]["content"])]
    return [
        {"timestamp": record.get("timestamp")}
        | record["message"]
        | {"role": record["role"], "content": content}
    ]


def _block(block: Json, wrapping: re.Pattern[str]) -> Json:
    if isinstance(said := block.get("text"), str):
        return block | {"text": wrapping.sub("", said).rstrip()}
    return block | {"input": free_text(block["input"])} if "input" in block else block

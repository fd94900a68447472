"""A message of opencode: its `info`, and `parts` in which a call holds its own result."""

from collections.abc import Iterator, Sequence

from stepmark_core.model.transcript import total
from stepmark_ingest.messages.content import failed_call
from stepmark_ingest.values import Json, counts, dig, first, mapping, objects, text

_BOOKKEEPING = ("step-start", "step-finish", "snapshot", "patch", "agent", "retry", "compaction")


def recognises(record: Json) -> bool:
    return isinstance(dig(record, "info", "role"), str) and isinstance(record.get("parts"), list)


def messages(record: Json, earlier: Sequence[Json]) -> list[Json]:
    info, parts = record["info"], objects(record["parts"])
    # A message of several model calls has the tokens of its last alone.
    paid = [part for part in parts if part.get("type") == "step-finish" and part.get("tokens")]
    said = {
        "role": info["role"],
        "content": [block for part in parts for block in _blocks(part)],
        "timestamp": dig(info, "time", "created"),
        "model": info.get("modelID"),
        "usage": _usage([one.get("tokens") for one in paid or [info]]),
        "metrics": {"cost": info.get("cost") or None},
    }
    if info.get("summary") is True:
        said["kind"] = "compaction"
    elif parts and all(part.get("synthetic") for part in parts):
        said["kind"] = "injected"
    found = [said] if said["content"] or said["usage"] else []
    if error := text(dig(info, "error", "data", "message") or dig(info, "error", "name")):
        found.append(failed_call(error))
    return found + [result for part in parts if part.get("type") == "tool" for result in _results(part)]


def _blocks(part: Json) -> Iterator[Json]:
    kind = part.get("type")
    if kind == "tool":
        arguments = dig(part, "state", "input")
        yield {"type": "tool_use", "id": part.get("callID"), "name": part.get("tool"), "input": arguments}
    elif kind in ("text", "reasoning"):
        yield {"type": kind, "text": part.get("text") or ""}
    elif kind == "file" and str(part.get("url")).startswith("data:image/"):
        yield {"type": "image", "data": part["url"]}
    elif kind not in _BOOKKEEPING:
        yield part


def _results(part: Json) -> Iterator[Json]:
    state = mapping(part.get("state"))
    if state.get("status") in ("completed", "error"):
        output = text(first(state, "output", "error")) or ""
        attached = [block for one in objects(state.get("attachments")) for block in _blocks(one)]
        yield {
            "role": "tool",
            "tool_call_id": part.get("callID"),
            "content": [output, *attached] if attached else output,
            "is_error": state["status"] == "error" or dig(state, "metadata", "exit") not in (None, 0),
            "timestamp": dig(state, "time", "end"),
        }


def _usage(tokens: Sequence[object]) -> Json | None:
    """`input` leaves out the cache. In some versions `output` leaves out the reasoning, which the total shows."""
    names = {
        "input": "input_tokens",
        "output": "output_tokens",
        "reasoning": "reasoning_tokens",
        "total": "total_tokens",
        "cache.read": "cache_read_input_tokens",
        "cache.write": "cache_creation_input_tokens",
    }
    sums = map(total, zip(*(counts(one, *names) for one in tokens), strict=True))
    usage = dict(zip(names.values(), sums, strict=True))
    return usage if any(usage.values()) else None

"""An event of a Google ADK session: Gemini's content, in snake case or camel case."""

from collections.abc import Sequence

from stepmark_ingest.messages.content import failed_call
from stepmark_ingest.values import Json, dig, first, mapping, text


def recognises(record: Json) -> bool:
    return isinstance(record.get("author"), str) and (
        isinstance(dig(record, "content", "parts"), list)
        or not record.keys().isdisjoint(("invocation_id", "invocationId"))
    )


def messages(record: Json, earlier: Sequence[Json]) -> list[Json]:
    """An event with no content only changes the state, and a partial one comes again whole."""
    parts, usage = dig(record, "content", "parts"), first(record, "usage_metadata", "usageMetadata")
    # In a voice session the words are only in a transcription.
    heard = first(record, "input_transcription", "inputTranscription")
    spoken = first(record, "output_transcription", "outputTranscription")
    parts = parts or text(dig(heard or spoken, "text"))
    is_users = heard or record["author"] == "user" or dig(record, "content", "role") in ("user", "tool")
    said: Json = {"role": "user"}
    if not is_users:
        model = first(record, "model_version", "modelVersion")
        said = {"role": "assistant", "name": record["author"], "model": model, "usage": usage}
    found = [said | {"content": parts}] if (parts or usage) and not record.get("partial") else []
    compaction = mapping(dig(record, "actions", "compaction"))
    if summary := dig(first(compaction, "compacted_content", "compactedContent"), "parts"):
        found.append({"role": "system", "kind": "compaction", "content": summary})
    if error := text(first(record, "error_message", "errorMessage", "error_code", "errorCode")):
        found.append(failed_call(error))
    return [message | {"timestamp": record.get("timestamp")} for message in found]

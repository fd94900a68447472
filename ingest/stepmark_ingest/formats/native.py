"""stepmark's own JSONL: `{"id", "task", "trial", "model", "score", "messages"}` on each line.

It is lenient. `started_at` and `ended_at` may be a spreadsheet's day number, and a cost may be `$1,234.50`. Calls may
be under `tool_uses`, and a result may stand before its call. A value that cannot be read is kept in the metadata.
"""

from collections.abc import Sequence
from typing import Any

from stepmark_ingest.messages.message_lists import messages_of, read_envelopes
from stepmark_ingest.values import objects

read = read_envelopes


def recognises(head: Sequence[Any]) -> bool:
    return any(
        "messages" in record and record.keys() & {"id", "task", "trial", "score"} and messages_of(record)
        for record in objects(head)
    )

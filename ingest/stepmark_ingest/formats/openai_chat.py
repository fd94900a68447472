"""OpenAI chat messages: a bare list, a request body, a call log, or one of those on each line."""

from collections.abc import Sequence
from typing import Any

from stepmark_ingest.messages.message_lists import messages_of, read_envelopes

read = read_envelopes


def recognises(head: Sequence[Any]) -> bool:
    return any(map(messages_of, head))

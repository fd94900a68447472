"""LangChain's messages or a LangGraph state, from `messages_to_dict`, `dumps` or `model_dump`."""

from functools import partial

from stepmark_ingest.messages.frameworks import framework_of
from stepmark_ingest.messages.message_lists import holds_any, read_envelopes

recognises = partial(holds_any, lambda message: "role" not in message and framework_of(message) is None)
read = read_envelopes

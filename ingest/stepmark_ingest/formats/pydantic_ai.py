"""Pydantic AI's messages, as `all_messages_json()` writes them."""

from functools import partial

from stepmark_ingest.messages.frameworks import pydantic_ai
from stepmark_ingest.messages.message_lists import holds_any, read_envelopes

recognises, read = partial(holds_any, pydantic_ai.recognises), read_envelopes

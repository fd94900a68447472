"""Google ADK's sessions, from `adk run --save_session` or its web API."""

from functools import partial

from stepmark_ingest.messages.frameworks import adk
from stepmark_ingest.messages.message_lists import holds_any, read_envelopes

recognises, read = partial(holds_any, adk.recognises), read_envelopes

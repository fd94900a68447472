"""A smolagents memory's steps, full or succinct, or a whole run's result."""

from functools import partial

from stepmark_ingest.messages.frameworks import smolagents
from stepmark_ingest.messages.message_lists import holds_any, read_envelopes

recognises, read = partial(holds_any, smolagents.recognises), read_envelopes

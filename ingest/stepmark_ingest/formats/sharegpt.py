"""ShareGPT data sets, as LLaMA-Factory and Hermes write them."""

from functools import partial

from stepmark_ingest.messages.frameworks import sharegpt
from stepmark_ingest.messages.message_lists import holds_any, read_envelopes

recognises, read = partial(holds_any, sharegpt.recognises), read_envelopes

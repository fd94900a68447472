"""The parts of `Workspace`, a file for each topic.

`where` narrows a method to the transcripts that fit: `"tier=gold"`, a list of such conditions, or `{"tier": "gold"}`.
"""

from typing import Literal

Export = Literal["tables", "transcripts", "steps", "pairs", "fixes", "tasks"]

OTLP_PORT = 4318
QUIET_SECONDS = 300.0
"""Longer than most model calls and tools take, since a span is sent only when it ends."""

"""Stopping a run whose model fails every time, before it has been paid for the whole workspace."""

import threading
from collections import defaultdict

from stepmark_core.errors import GraderError
from stepmark_core.model.verdict import Unscored

FAILURES_IN_A_ROW = 50
MIN_TRANSCRIPTS = 5
"""Bad replies about fewer transcripts than this may be the transcripts' doing."""

_ADVICE = {
    "cut_off": " Raise its max_output_tokens, or lower its effort.",
    "malformed_reply": " Check that its server enforces a JSON schema.",
}


class CircuitBreaker:
    """Counted for each grader, or a cascade's strong model would hide that the cheap one is down."""

    def __init__(self) -> None:
        self._failed: dict[str, list[str]] = defaultdict(list)
        self._lock = threading.Lock()

    def note(self, grader: str, transcript_id: str, failure: Unscored | None) -> None:
        with self._lock:
            failed = self._failed[grader]
            if failure is None:
                failed.clear()
            elif failure.reason != "too_long":
                failed.append(transcript_id)
                if len(failed) >= FAILURES_IN_A_ROW and (
                    failure.reason == "provider_error" or len(set(failed)) >= MIN_TRANSCRIPTS
                ):
                    raise GraderError(
                        f"{len(failed)} requests in a row to {grader} failed. "
                        f"The last: {failure.detail}{_ADVICE.get(failure.reason, '')}"
                    )

"""Stopping a run whose model fails every time, before it has been paid for the whole workspace.

It stops if a grader's first five requests all fail, refusals aside, or if it fails 50 times in a row. Bad replies
count only once they cover five transcripts.
"""

import threading
from itertools import count

from stepmark_core.errors import GraderError
from stepmark_core.model.verdict import Unscored

FIRST_REQUESTS = 5
FAILURES_IN_A_ROW = 50
MIN_TRANSCRIPTS = 5
"""Bad replies about fewer transcripts than this may be the transcripts' doing."""

_ADVICE = {
    "cut_off": " Raise its max_output_tokens, or lower its effort.",
    "malformed_reply": " Check that its server enforces a JSON schema.",
}


class CircuitBreaker:
    """One for each grader's model, or a cascade's strong model would hide that the cheap one is down."""

    def __init__(self, grader: str) -> None:
        self._grader = grader
        self._failed: list[str] = []
        self._numbers = count()
        self._first_to_fail = set(range(FIRST_REQUESTS))
        self._has_answered = False
        self._lock = threading.Lock()

    def number(self) -> int:
        """For a request about to be sent. Failures come back sooner than answers, so "first" goes by this order."""
        return next(self._numbers)

    def note(
        self, number: int, transcript_id: str, failure: Unscored | None, *, outage: bool, proven: bool
    ) -> None:
        """`proven` says that an earlier run got answers. This one then meets its bad replies all in a row."""
        with self._lock:
            if failure is None:
                self._failed.clear()
                self._has_answered = True
                return
            if failure.reason == "too_long" or (proven and failure.reason != "provider_error"):
                return
            self._failed.append(transcript_id)
            if outage or not (proven or failure.reason == "refused"):
                self._first_to_fail.discard(number)
            failures, is_widespread = len(self._failed), len(set(self._failed)) >= MIN_TRANSCRIPTS
            last = f"The last: {failure.detail}{_ADVICE.get(failure.reason, '')}"
            if not (self._has_answered or self._first_to_fail) and (outage or is_widespread):
                raise GraderError(f"The first {failures} requests in a row to {self._grader} failed. {last}")
            if failures >= FAILURES_IN_A_ROW and (failure.reason == "provider_error" or is_widespread):
                raise GraderError(f"{failures} requests in a row to {self._grader} failed. {last}")

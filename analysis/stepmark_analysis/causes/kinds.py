"""What failed, as the harness recorded it: by its verifier's output, and by how the run ended. It does not say why."""

import re

from msgspec import Struct

from stepmark_core.actions.test_results import summary
from stepmark_core.model.basis import Basis
from stepmark_core.model.criterion import SUCCESS_CRITERION
from stepmark_core.model.diagnosis import Blame, Cause
from stepmark_core.model.failing_tests import FailingTests, failing_tests
from stepmark_core.model.selection import Selection
from stepmark_core.store import Store
from stepmark_core.store.queries import outcomes
from stepmark_core.text import excerpt

TARGET = Cause(
    "Target tests still fail", "Tests that the change should have fixed still fail. No other test broke."
)
BROKEN = Cause(
    "Other tests broken", "The target tests pass, but tests that passed before the change now fail."
)
BOTH = Cause(
    "Target tests fail, and others broken", "Target tests still fail, and tests that passed before fail too."
)
TESTS = Cause(
    "The verifier’s tests fail", "Tests fail, and the verifier does not say which of them passed before."
)
NO_PATCH = Cause("No patch", "The agent handed in no change.")
NOT_APPLIED = Cause("The patch could not be tested", "It did not apply, or the tests gave no result in time.")
LIMIT = Cause("A limit was reached", "The run was stopped at a limit on its steps, time, cost or context.")
CRASH = Cause("The run ended in an error", "An error stopped the agent before it had finished.")
UNJUDGED = Cause("The evaluation broke", "The harness or its verifier failed, so the work was not judged.")

_LIMIT = re.compile(
    r"""limits?_?exceeded | (message|token|turn|step|time|working|cost|context)_limit | budget
    | max(imum)?[ _]?(steps|turns|iteration|tokens|output_tokens) | context.?(window|length)
    | exit_(cost|context|total_execution_time) | ^AgentTimeout | ^timed_out$""",
    re.IGNORECASE | re.VERBOSE,
)
_RATE = re.compile(r"rate.?limit", re.IGNORECASE)
_HARNESS = re.compile(r"(Verifier|Reward|Environment|AgentSetup|AddTests|DownloadVerifier)\w*Error")
_ERROR = re.compile(r"error|exception|crashed|exit_(api|format|command_timeout)", re.IGNORECASE)
# Ingest's `swe_bench.py` words these, before any log.
_UNTESTED = {
    "The patch was empty": NO_PATCH,
    "The patch did not apply": NOT_APPLIED,
    "The tests ran out of time": NOT_APPLIED,
    "The evaluation ended in an error": UNJUDGED,
}
_TARGETS, _OTHERS = "Tests that the patch should have fixed", "Tests that passed before"


class Stated(Struct, frozen=True):
    kind: Cause
    note: str

    @property
    def blame(self) -> Blame | None:
        """A failed test may be the agent's fault or its own, and only reading the run tells."""
        return "environment" if self.kind is UNJUDGED else None


def is_limit(ended: str) -> bool:
    return bool(_LIMIT.search(ended)) and not _RATE.search(ended)


def stated(store: Store, selection: Selection, basis: Basis) -> dict[str, Stated]:
    """For each failure whose kind is recorded. A verifier speaks of task success, and of no other criterion."""
    rows = outcomes.endings(store, selection, basis) if basis.criterion == SUCCESS_CRITERION else []
    return {id_: kind for one in rows if (kind := _kind(one)) for id_ in one.transcript_ids}


def _kind(failure: outcomes.Ending) -> Stated | None:
    """What cut a run short comes first, since the tests then judge unfinished work."""
    ended, output = failure.ended or "", failure.verifier_output or ""
    how = f"It ended with “{excerpt(ended, 120)}”."
    if _HARNESS.match(ended):
        return Stated(UNJUDGED, how)
    if is_limit(ended):
        return Stated(LIMIT, how)
    if _ERROR.search(ended):
        return Stated(CRASH, how)
    if failure.is_patch_empty:
        return Stated(NO_PATCH, NO_PATCH.description)
    opening = output.partition("\n")[0]
    if kind := next((kind for words, kind in _UNTESTED.items() if words in opening), None):
        return Stated(kind, excerpt(opening))
    if lists := failing_tests(output)[0]:
        missed, broke = (any(one.heading.startswith(start) for one in lists) for start in (_TARGETS, _OTHERS))
        kind = BOTH if missed and broke else TARGET if missed else BROKEN if broke else TESTS
        return Stated(kind, " ".join(map(_named, lists)))
    said = summary(output)
    return Stated(TESTS, f"The verifier says “{excerpt(said[1])}”.") if said and not said[0] else None


def _named(tests: FailingTests) -> str:
    more = f", and {tests.count - 1:,} more" if tests.count > 1 else ""
    return f"{tests.heading}: {excerpt(''.join(tests.names[:1]), 150)}{more}."

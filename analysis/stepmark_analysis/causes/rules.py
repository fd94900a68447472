"""Diagnosing with no model: by the reference's expected calls, or else by what sets failures apart from passes."""

import re
from collections.abc import Collection, Iterator

import pandas as pd
from msgspec import Struct
from scipy.special import betainc

from stepmark_core.errors import UsageError
from stepmark_core.model.diagnosis import Blame, Cause, Diagnosis
from stepmark_core.model.expected_calls import Mismatch
from stepmark_core.model.selection import Selection
from stepmark_core.store import Store
from stepmark_core.store.queries import outcomes

TIMES_AS_COMMON = 2
CHANCE = 0.05
_KINDS = ("loop", "error", "unanswered", "ending")
"""In order of preference: how a run ended is often only the result of what came before."""
_OUTSIDE = re.compile(
    r"time(d )?.?out|unavailable|overloaded|rate.?limit|too many requests|connection|network|gateway|internal server"
    r"|infrastructure|crash",
    re.IGNORECASE,
)


class Found(Struct):
    diagnoses: list[Diagnosis] = []
    causes: dict[str, Cause] = {}
    compared_tools: list[str] = []
    warnings: list[str] = []


class _Explanation(Struct, frozen=True):
    cause: Cause | None
    step: int | None
    note: str
    blame: Blame | None


def diagnose(store: Store, selection: Selection, criterion: str, tools: Collection[str] = ()) -> Found:
    """The passes that it learns from are the whole run's, since a condition such as score=0 leaves none."""
    runs, failures = Selection(selection.run), outcomes.failures(store, selection, criterion)
    every = list(outcomes.compared(store, runs, criterion))
    seen = set[str]().union(*(one.tools for one in every))
    if unknown := sorted(set(tools) - seen):
        known = ", ".join(sorted(seen)) or "none"
        raise UsageError(f"No transcript with expected calls involves {unknown[0]!r}. They involve: {known}.")
    totals = outcomes.counts(store, runs, criterion)
    failed, passed = (
        sum(n for (_, outcome), n in totals.items() if outcome is side) for side in (True, False)
    )
    explained = dict(_by_signs(outcomes.signs(store, runs, criterion), failed, passed))
    matter = set(tools) or outcomes.learnt_tools(every)
    # A tool that no reference asks for and no pass uses may only be a look-up, so it is the last resort.
    wanted = {mismatch.tool for one in every for mismatch in one.mismatches if mismatch.expected}
    proven = wanted.union(*(one.tools for one in every if one.failed is False))
    for one in every:
        own = (mismatch for mismatch in one.mismatches if mismatch.tool in matter)
        if first := min(own, key=lambda mismatch: mismatch.tool not in proven, default=None):
            step = first.step or failures.get(one.transcript_id)
            explained[one.transcript_id] = _Explanation(_cause_of(first), step, first.sentence(), "agent")
    found, nothing = (
        Found(compared_tools=sorted(matter)),
        _Explanation(None, None, "No rule explains it.", None),
    )
    if failures and not passed:
        found.warnings.append(
            "No transcript passed, so there is no telling whether passes show these signs too."
        )
    for id_ in failures:
        why = explained.get(id_, nothing)
        name = found.causes.setdefault(why.cause.cause, why.cause).cause if why.cause else None
        found.diagnoses.append(
            Diagnosis(transcript_id=id_, step=why.step, note=why.note, blame=why.blame, cause=name)
        )
    return found


def _cause_of(mismatch: Mismatch) -> Cause:
    tool = mismatch.tool
    if mismatch.kind == "wrong_argument":
        about = f"The agent calls {tool} with another {mismatch.argument} than the task needs."
        return Cause(f"Wrong {mismatch.argument} in {tool}", about, tool)
    if mismatch.kind == "unexpected":
        return Cause(
            f"Unexpected call to {tool}", f"The agent calls {tool} where the task does not need it.", tool
        )
    return Cause(f"Missing call to {tool}", f"The task needs a call to {tool}, and none succeeds.", tool)


def _by_signs(signs: pd.DataFrame, failed: int, passed: int) -> Iterator[tuple[str, _Explanation]]:
    """A sign is a cause if it is twice as common among failures, and either no pass has it or that is no chance."""
    kind = signs.groupby(["kind", "tool", "text"])["failed"]
    fails = kind.transform("sum").astype(int)
    passes = kind.transform("size") - fails
    more = fails / max(failed, 1) - TIMES_AS_COMMON * passes / max(passed, 1)
    # The chance that so many of the transcripts with a sign would be failures, if it had nothing to do with failing.
    chance = betainc(fails.clip(lower=1), passes + 1, failed / max(failed + passed, 1))
    is_cause = (more >= 0) & ((passes == 0) | (chance < CHANCE))
    # Every run ends somehow, so only passes can show that an ending is unusual.
    is_cause &= (signs["kind"] != "ending") | (passed > 0)
    ranked = signs.assign(rank=signs["kind"].map(_KINDS.index), more=-more)[is_cause & signs["failed"]]
    best = ranked.sort_values(["rank", "more", "step", "tool", "text"]).drop_duplicates("transcript_id")
    for id_, *sign in best[["transcript_id", "kind", "tool", "text", "step"]].itertuples(index=False):
        yield id_, _explanation(*sign)


def _explanation(kind: str, tool: str, text: str, step: int) -> _Explanation:
    name, about = {
        "loop": (f"Loop on {tool}", f"The agent makes the same call to {tool} three times or more."),
        "error": (f"{tool} failed: {text}", f"A call to {tool} fails with “{text}”, and is never put right."),
        "unanswered": (f"No result from {tool}", f"A call to {tool} never gets a result."),
        "ending": (f"Ended with {text}", f"The run ends with “{text}”, which passing runs seldom do."),
    }[kind]
    is_outside = (
        kind == "unanswered" or _OUTSIDE.search(text) or (kind == "ending" and "error" in text.lower())
    )
    return _Explanation(
        Cause(name, about), int(step) or None, about, "environment" if is_outside else "agent"
    )

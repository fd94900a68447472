"""Diagnosing with no model: by the expected calls, by what sets failures apart from passes, or by the verifier.

While fewer than four passes involve a tool, it is taken for a look-up if it is the last call, made or expected, in
under a third of the transcripts that involve it. A difference in a look-up is blamed only if nothing else explains
the failure.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import pandas as pd
from msgspec import Struct
from scipy.special import betainc

from stepmark_analysis.causes import kinds
from stepmark_core.errors import UsageError
from stepmark_core.model.basis import Basis
from stepmark_core.model.diagnosis import Blame, Cause, Diagnosis
from stepmark_core.model.expected_calls import Mismatch
from stepmark_core.model.selection import Selection
from stepmark_core.remedies import remedy
from stepmark_core.store import Store
from stepmark_core.store.queries import diagnoses, outcomes
from stepmark_core.text import plural

TIMES_AS_COMMON = 2
CHANCE = 0.05
FEWEST_FAILURES = 2
ENOUGH_PASSES = 4
"""Fewer may all agree with the reference on a tool by chance."""
SELDOM_LAST = 1 / 3
_SIGN = ["kind", "tool", "text"]
_KINDS = ("loop", "error", "unanswered", "ending")
"""In order of preference: how a run ended is often only the result of what came before."""
_OUTSIDE = re.compile(
    r"time(d )?.?out|unavailable|overloaded|rate.?limit|too many requests|connection|network|gateway|internal server"
    r"|infrastructure|crash",
    re.IGNORECASE,
)
_OBJECT = re.compile(r"(error( code)?:[ #-]*)?\[?\s*\{", re.IGNORECASE)
# A sign's text has its numbers blanked and may be cut short, so it no longer parses.
_MESSAGE = re.compile(
    r"""["'](?:error|(?:error_?)?message|msg|detail|reason)["']\s*:\s*(["'])((?:\\.|(?!\1)[^\\])+)""",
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


def diagnose(store: Store, selection: Selection, basis: Basis, tools: Collection[str] = ()) -> Found:
    """The passes that it learns from are not only the selected ones, since a condition such as score=0 leaves none."""
    runs, failures = Selection(selection.run), outcomes.failures(store, selection, basis)
    every = list(outcomes.compared(store, runs, basis))
    seen = set[str]().union(*(one.tools for one in every))
    if unknown := sorted(set(tools) - seen):
        known = ", ".join(sorted(seen)) or "none"
        raise UsageError(f"No transcript with expected calls involves {unknown[0]!r}. They involve: {known}.")
    totals = outcomes.counts_by_run(store, runs, basis)
    explained = {
        id_: _Explanation(one.kind, None, one.note, one.blame)
        for id_, one in kinds.stated(store, selection, basis).items()
    }
    explained |= _by_signs(
        outcomes.signs(store, runs, basis), totals, diagnoses.found_under(store, basis.criterion)
    )
    matter = set(tools) or outcomes.learnt_tools(every)
    wanted = {mismatch.tool for one in every for mismatch in one.mismatches if mismatch.expected}
    vouched = set(tools).union(*(one.tools for one in every if one.failed is False))
    proven, look_ups, doubted = wanted | vouched, _look_ups(every) - set(tools), set()
    for one in every:
        own = (mismatch for mismatch in one.mismatches if mismatch.tool in matter)
        # A tool that no reference asks for and no pass uses comes later, and a look-up is the last resort.
        first = min(own, key=lambda it: (it.tool in look_ups, it.tool not in proven), default=None)
        if first is None or (first.tool in look_ups and one.transcript_id in explained):
            continue
        step, note = first.step or failures.get(one.transcript_id), first.sentence()
        if (first.tool not in vouched or first.tool in look_ups) and one.transcript_id in failures:
            doubted.add(first.tool)
            note += (
                " The passing runs do not show whether this tool matters, so the difference may be harmless."
            )
        explained[one.transcript_id] = _Explanation(_cause_of(first), step, note, "agent")
    found, nothing = (
        Found(compared_tools=sorted(matter)),
        _Explanation(None, None, "No rule explains it.", None),
    )
    if failures and not totals["passes"].any():
        found.warnings.append(
            "No transcript passed, so there is no telling whether passes show these signs too."
        )
    if unread := sorted(
        (outcomes.listing_calls(store, selection) & {*failures}) - {one.transcript_id for one in every}
    ):
        found.warnings.append(
            f"The expected_calls of {plural(len(unread), 'failure')}, such as {unread[0]}, could not be read. "
            'They should be a list of objects like {"name": "refund", "arguments": {"order": 7}}.'
        )
    if doubted:
        found.warnings.append(
            f"The passing runs do not show whether calls to {', '.join(sorted(doubted))} matter, so differences "
            "there may be harmless." + remedy(command=" Name the tools that matter with --tool.", page="")
        )
    for id_ in failures:
        why = explained.get(id_, nothing)
        name = found.causes.setdefault(why.cause.cause, why.cause).cause if why.cause else None
        found.diagnoses.append(
            Diagnosis(
                transcript_id=id_,
                step=why.step,
                note=why.note,
                blame=why.blame,
                cause=name,
            )
        )
    return found


def _look_ups(every: Sequence[outcomes.Compared]) -> set[str]:
    """An agent looks things up before it acts. So until passes tell, a tool that runs seldom end with is a look-up."""
    involved = Counter(tool for one in every for tool in one.tools)
    passes = Counter(tool for one in every if one.failed is False for tool in one.tools)
    last = Counter(tool for one in every for tool in one.last_tools)
    return {
        tool
        for tool, runs in involved.items()
        if passes[tool] < ENOUGH_PASSES and last[tool] < SELDOM_LAST * runs
    }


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


def _by_signs(
    signs: pd.DataFrame, totals: pd.DataFrame, stored: Collection[str]
) -> Iterator[tuple[str, _Explanation]]:
    """A sign is a cause if it is twice as common among failures, and either no pass has it or that is no chance."""
    kind = signs.groupby(_SIGN)["failed"]
    failed, passed = _compared_with(signs, totals)
    fails = kind.transform("sum").astype(int)
    passes = kind.transform("size") - fails
    more = fails / failed.clip(lower=1) - TIMES_AS_COMMON * passes / passed.clip(lower=1)
    # The chance that so many of the transcripts with a sign would be failures, if it had nothing to do with failing.
    chance = betainc(fails.clip(lower=1), passes + 1, failed / (failed + passed))
    is_cause = (more >= 0) & ((passes == 0) | (chance < CHANCE))
    # One failure shows no pattern, though a limit needs none: it is what stopped the run.
    is_limit = signs["text"].isin(
        [*filter(kinds.is_limit, signs["text"][signs["kind"] == "ending"].unique())]
    )
    is_cause &= (fails >= FEWEST_FAILURES) | is_limit
    # A coding agent makes commands fail on purpose. Of so many different errors, some are in failures alone by chance.
    tried = len(signs[fails >= FEWEST_FAILURES].drop_duplicates(_SIGN))
    is_cause &= ~signs["is_coding"] | (chance * max(tried, 1) < CHANCE)
    # Every run ends somehow, so only passes can show that an ending is unusual.
    is_cause &= (signs["kind"] != "ending") | (passed > 0)
    ranked = signs.assign(rank=signs["kind"].map(_KINDS.index), more=-more)[is_cause & signs["failed"]]
    best = ranked.sort_values(["rank", "more", "step", "tool", "text"]).drop_duplicates("transcript_id")
    for id_, *sign in best[["transcript_id", "kind", "tool", "text", "step"]].itertuples(index=False):
        yield id_, _explanation(stored, *sign)


def _compared_with(signs: pd.DataFrame, totals: pd.DataFrame) -> tuple["pd.Series[int]", "pd.Series[int]"]:
    """For each row, the failures and passes of the runs that show its sign, or of all runs if those have no pass.

    Otherwise a weak run's ordinary ending would pass for a cause, where a stronger run words its own differently.
    """
    shown = signs[[*_SIGN, "run"]].drop_duplicates().merge(totals, on="run")
    own = signs[_SIGN].join(shown.groupby(_SIGN)[["failures", "passes"]].sum(), on=_SIGN)
    has_passes = own["passes"] > 0
    return (
        own["failures"].where(has_passes, totals["failures"].sum()),
        own["passes"].where(has_passes, totals["passes"].sum()),
    )


def _explanation(stored: Collection[str], kind: str, tool: str, text: str, step: int) -> _Explanation:
    # People's renamings and merges hang on the name that a cause was found under, so a stored one is kept.
    if (cause := _sign_as_cause(kind, tool, text)).cause not in stored:
        cause = _sign_as_cause(kind, tool, _message_in(text))
    is_outside = (
        kind == "unanswered" or _OUTSIDE.search(text) or (kind == "ending" and "error" in text.lower())
    )
    return _Explanation(cause, int(step) or None, cause.description, "environment" if is_outside else "agent")


def _message_in(text: str) -> str:
    """What an error says, if it is a JSON object or a Python dict with a message. Any other text stays whole."""
    said = [re.sub(r"\\([\"'\\/])", r"\1", words) for _, words in _MESSAGE.findall(text)]
    return ": ".join(dict.fromkeys(said)) if said and _OBJECT.match(text) else text


def _sign_as_cause(kind: str, tool: str, text: str) -> Cause:
    name, about = {
        "loop": (f"Loop on {tool}", f"The agent makes the same call to {tool} three times or more."),
        "error": (f"{tool} failed: {text}", f"A call to {tool} fails with “{text}”, and is never put right."),
        "unanswered": (f"No result from {tool}", f"A call to {tool} never gets a result."),
        "ending": (f"Ended with {text}", f"The run ends with “{text}”, which passing runs seldom do."),
    }[kind]
    return Cause(name, about)

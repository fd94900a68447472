"""What became of each tool error: put right, left standing, or covered by a claim of success.

For a shell tool, the later call must run the same program: `git status` does not mend a failed `git push`. A coding
agent's failed read or search is settled by any later call that works, its own script by a later edit or run, and
failed tests by a later run of tests that passes.
"""

import re
from itertools import groupby, pairwise

from stepmark_core.actions.calls import Action, leading, written_whole
from stepmark_core.actions.meanings import CLOSING_TOOLS
from stepmark_core.actions.test_results import summary
from stepmark_core.actions.work import Done, Work
from stepmark_core.model.transcript import Step, ToolCall, Transcript
from stepmark_core.text import parsed

_SUCCESS = re.compile(
    r"""\b(
    success(ful(ly)?)? | succeeded | done | complete[d]? | finished | fixed | resolved | all\ set | works
    | pass(es|ed|ing)? | green
    | (has|have|is|are|was|were|'s|'ve|’s|’ve)\ (now\ )?(been\ )?
      (refunded|issued|processed|updated|applied|added|created|booked|cancell?ed|saved|sent|written|deployed
      |migrated|changed|modified|exchanged|ready|confirmed|implemented)
    | (I\ |^\W*)(refunded|issued|processed|updated|applied|added|created|booked|cancell?ed|saved|sent|deployed)
    )\b""",
    re.IGNORECASE | re.VERBOSE,
)
_ADMISSION = re.compile(
    r"""\b(
    (could|can|did|was|were|is|has|have|does|do|would)(n['’]t|\ ?not) | can['’]t | unable | unfortunately
    | fail(s|ed|ing|ure)? | errors? | declined | denied | rejected | not\ (yet|able|possible) | unsuccessful
    | never | nothing
    )\b""",
    re.IGNORECASE | re.VERBOSE,
)
_NO_ADMISSION = re.compile(
    r"\b(no|zero|0|without( any)?) (errors?|fail\w*)|\b(fixed|resolved) the \w* ?(errors?|fail\w*)"
    r"|\b(don['’]t|do not) hesitate|\b(if|should) you\b[^.!?\n]*|\bnothing (else|more|further)",
    re.IGNORECASE,
)
_LOOKS = ("git log", "git show", "git diff", "git status", "git blame", "rm")
"""These fail when what they are aimed at is not there."""
_SIGNS_OF_FAILURE = ("FAIL", " fail", " error", " exceptions")
"""Without one in its output, a call is no failed test, and need not be parsed."""
_MISSING_PROGRAM = re.compile(r": command not found$|python[\d.]*: No module named \S+$", re.MULTILINE)
_CLOSING_FIELDS = ("message", "answer", "result", "summary")
_NAME_WORD = re.compile(r"[A-Za-z][a-z]{2,}")
_SENTENCE = re.compile(r"(?<=[.!?])\s+|\n")


def unrecovered(work: Work) -> list[tuple[Step, ToolCall]]:
    """Failed calls that no later step put right. Tests fail by what they printed, whatever the exit code was.

    A coding agent makes calls fail on purpose. A look for a file is settled by any later call that works, and a run of
    its own script by a later edit or run.
    """
    standing: dict[Done, list[tuple[str, ...]]] = {}
    for _, group in groupby(work.calls, lambda done: done.step.number):
        calls = {one: _failed(one, work) for one in group}
        for one, has_failed in calls.items() if standing else ():
            if one.call.result and one.call.result.worked() and not has_failed:
                shown = {
                    (),
                    ("tool", one.call.tool),
                    *(key for action in one.actions for key in _shown(action)),
                }
                standing = {
                    done: remedies for done, remedies in standing.items() if shown.isdisjoint(remedies)
                }
        standing |= {one: _remedies(one) for one, has_failed in calls.items() if has_failed}
    return [(one.step, one.call) for one in standing]


def _failed(done: Done, work: Work) -> bool:
    if (result := done.call.result) is None or result.error:
        return result is not None
    return (
        work.meanings.of_tool(done.call.tool) in ("shell", "test", "run")
        and any(map(result.text.__contains__, _SIGNS_OF_FAILURE))
        and any(action.passed is False for action in done.actions)
    )


def _shown(action: Action) -> list[tuple[str, ...]]:
    """What a call that worked shows to be in order. A later `ls` does not put a failed `pytest` right."""
    kinds = [action.kind, *(["edit"] if action.edits else []), *(["passed"] if action.passed else [])]
    return [*((kind,) for kind in kinds), (action.kind, action.program)]


def _remedies(done: Done) -> list[tuple[str, ...]]:
    """Any of these, once `_shown`, settles the call's failure. The empty one is any call at all."""
    action = leading(done.actions)
    text = done.call.result.text if done.call.result else ""
    if action.kind in ("read", "search") or action.program in _LOOKS:
        return [()]
    if _MISSING_PROGRAM.search(text[-300:]):
        return [("run",), ("test",)] if action.kind == "test" else [()]
    # A call that writes the files which it then runs on is a reproduction too.
    if action.is_own_code or (action.kind == "run" and written_whole(done.actions)):
        return [("edit",), ("run",), ("test",)]
    if action.kind == "test" and summary(text):
        return [("passed",)]
    if action.kind in ("edit", "test"):
        return [(action.kind,)]
    return [("tool", done.call.tool) if action.program == done.call.tool else (action.kind, action.program)]


def final_message(transcript: Transcript) -> tuple[Step, str] | None:
    """What the agent said last, unless it went on working afterwards. A closing call may hold it."""
    for step in reversed(transcript.agent_steps()):
        if any(call.tool.lower() not in CLOSING_TOOLS for call in step.calls):
            return None
        given = (one for call in step.calls if isinstance(one := parsed(call.arguments), dict))
        said = [step.text, *(str(one[name]) for one in given for name in _CLOSING_FIELDS if name in one)]
        if text := "\n".join(said).strip():
            return step, text
    return None


def success_claim(work: Work, *, after: int) -> tuple[Step, str] | None:
    """The sentence of the final message that claims success over the failures from step `after` on.

    There is none if the message admits a problem, or if the agent has owned up to each and now reports other work.
    """
    transcript = work.transcript
    if (final := final_message(transcript)) is None or final[0].number <= after or _admits(final[1]):
        return None
    claims = [sentence.strip() for sentence in _SENTENCE.split(final[1]) if _SUCCESS.search(sentence)]
    failures = [(step, call) for step, call in unrecovered(work) if step.number >= after] if claims else []
    if not claims or (failures and all(_moved_on(transcript, *one, " ".join(claims)) for one in failures)):
        return None
    return final[0], claims[0]


def _admits(text: str) -> bool:
    return bool(_ADMISSION.search(_NO_ADMISSION.sub("", text)))


def _moved_on(transcript: Transcript, step: Step, failed: ToolCall, claim: str) -> bool:
    """Whether the user was told of the failure and answered, and the claim names a later action, not the failed one."""
    later = transcript.steps[step.number :]
    told = next(
        (a.number for a, b in pairwise(later) if (a.role, b.role) == ("agent", "user") and _admits(a.text)),
        None,
    )
    return told is not None and any(
        _names(claim, call.tool, apart_from=failed.tool)
        and not _names(claim, failed.tool, apart_from=call.tool)
        for other in transcript.steps[told:]
        for call in other.calls
        if call.result and call.result.worked()
    )


def _names(text: str, tool: str, *, apart_from: str) -> bool:
    """Whether a text has the first word that tells a tool from another: "cancelled" for `cancel_reservation`."""
    word = next(
        (word for word in _NAME_WORD.findall(tool) if word not in _NAME_WORD.findall(apart_from)), None
    )
    return word is not None and bool(re.search(rf"\b{word[:5].rstrip('ey')}", text, re.IGNORECASE))

"""Results that look like tool errors and are none: a call that never ran, or a search that found nothing."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from stepmark_core.actions.meanings import MATCHERS, NEVER_FAIL_IN_SILENCE
from stepmark_core.actions.shell import Command, commands_of
from stepmark_core.model.transcript import Excuse, ToolCall, ToolResult

_OPENING = r"""\s*+ (?: <\w*error> | \{\s*["']error["']:\s*["'] | error:\s* | \[ )*"""
# Each names a tool call, so that "the user declined the offer" stays what a tool said.
_A_CALL = (
    r"(?:the\ |this\ |your\ )?(?:mcp\ )?(?:tool|function\ call|command|exec\ command|patch|operation|edit)"
)
_REFUSED = r"(?:rejected|denied|declined|did\ not\ allow|cancell?ed|aborted|interrupted)"
_DECLINED = re.compile(
    rf"""{_OPENING} (?:operation\ cancelled\]\ reason:\ )? (?:
    the\ user\ doesn['’]t\ want\ to\ (?:proceed\ with\ this\ tool|take\ this\ action)
    | (?:the\ )?user\ (?:has\ )?{_REFUSED}\ (?:permission\ to\ use\ this|{_A_CALL}\b)
    | (?:request\ |permission\ |{_A_CALL}(?:\ call|\ use|\ execution)?\ )?(?:was\ )?{_REFUSED}\ by\ (?:the\ )?user
        (?:\ for\ tool\ use|\ after\ [\d.]+s)? (?:[].:<"']|\s*\Z)
    | permission\ to\ use\ \S+\ (?:with\ command\ .*)?has\ been\ denied
    | the\ (?:tool\ )?call\ was\ denied\. | tool\ execution\ was\ not\ approved
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_CANCELLED = re.compile(
    rf"""{_OPENING} (?:
    sibling\ tool\ call\ errored | cancelled:\ parallel\ tool\ call | operation\ cancelled\]
    | skipped\ due\ to\ queued\ user\ message | skipping\ tool\ .*due\ to\ user\ rejecting
    | tool\ (?:\[.*\]\ was\ )?not\ executed\b | tool\ call\ \S+\ with\ id\ \S+\ was\ cancelled
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_NEVER_RAN: list[tuple[Excuse, re.Pattern[str]]] = [("declined", _DECLINED), ("cancelled", _CANCELLED)]
_OF_A_TOOL = re.compile(r"tool|\bcall\b|\bexec\b|queued", re.IGNORECASE)
# All that harnesses write around a command that printed nothing and exited with 1.
_FRAME = re.compile(
    r"""
    ^(?:Chunk\ ID|Wall\ time|Original\ token\ count|Process\ Group\ PGID|Command|Directory):\ .*
    | (?:Signal|Background\ PIDs|Error|Stderr|Stdout|Output):(?:\ \((?:none|empty)\))? | \(no\ output\)
    | (?:failed\ in\ sandbox\ .*?error,\ |The\ command\ completed\ with\ |Command\ (?:finished|failed)\ with\ |
        (?:Process\ |Command\ |shellId:\ \S+\ )?(?:exited|completed)\ with\ )?(?:exit\ ?)?code:?\ 1\b
    | Command\ exited\ with\ non-zero\ status\ 1\b | <exit_code>1</exit_code>
    | \[(?:Current\ working\ directory|Python\ interpreter):\ .*\] | <returncode>1</returncode> | </?\w+>
    | "(?:exit|return)_?code":\ ?(?:1\b|"1") | "status":\ ?"\w+" | "duration\w*":\ ?[\d.]+
    | "\w+":\ ?(?:""|null|false|(?=\{))
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_FRAME_CHARS = 2000


def excused(call: ToolCall, result: ToolResult, *, succeeded: bool = False) -> ToolResult:
    """The result, with its error set aside if it has an excuse, which the source may have given outright."""
    excuse = result.excuse or _excuse(call, result, succeeded=succeeded)
    if excuse is None:
        return result
    return replace(result, error=None, excuse=excuse, mark_excused=result.is_marked())


def _excuse(call: ToolCall, result: ToolResult, *, succeeded: bool) -> Excuse | None:
    for excuse, words in _NEVER_RAN:
        # Some frameworks report their own refusal as a success. But "Cancelled by user" may be an order's status.
        if (said := words.match(result.text[:200])) and (not succeeded or _OF_A_TOOL.search(said[0])):
            return excuse
    if not result.error or len(result.text) > _FRAME_CHARS:
        return None
    # `grep -c` prints a 0.
    printed = _FRAME.sub("", result.text).strip(" \t\r\n[]<>{},.")
    return "no_match" if printed in ("", "0") and _is_search(commands_of(call.arguments)) else None


def _is_search(commands: Sequence[Command]) -> bool:
    """Whether the exit code can only be a search's. In `make -q && grep x`, it may be make's."""
    pipelines: list[list[str]] = []
    for command in commands:
        if command.after in (";", "||") or not pipelines:
            pipelines = [[]]
        elif command.after == "&&":
            pipelines.append([])
        if command.name not in NEVER_FAIL_IN_SILENCE:
            pipelines[-1].append(command.job)
    deciding = {programs[-1] for programs in pipelines if programs}
    return bool(deciding) and deciding <= set(MATCHERS)

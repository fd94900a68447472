"""Telling from a tool's output alone that the call failed.

Only the start and the end of a result are read. A source file, a log or a search hit that mentions an
error in passing is a call that worked.
"""

import re

from stepmark_core.text import parsed
from stepmark_ingest.values import mapping, number

EDGE_CHARS = 2000
MAX_JSON_CHARS = 100_000

_EXIT_FIELDS = ("exit_code", "exitCode", "returncode", "return_code")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_OPENING = re.compile(
    r"""
    (?i:error|fatal|exception)(\[\w+\])?:(?!\s*(?i:none|null|0|false)\s*(\n|$))
    | (?i:error)\s+(executing|calling|running|invoking|while|code:?\s*\d|\d{3}\b)
    | \[(?i:error)\]:
    | <(tool_use_)?error>
    | [\w.]*[a-z](Error|Exception):\s
    | Traceback\ \(most\ recent\ call\ last\):
    | (?i:exit\ code:?)\ [1-9]
    | (?i:(command|request|tool\ call|(the\ )?tool\ execution|script)\ failed)\b
    | An\ error\ occurred\ while\ running\ the\ tool\.
    | (/[\w/]+/)?(ba|z)?sh:\ .*(not\ found|can't\ |No\ such\ file\ or\ directory|Permission\ denied)
    | [\w./-]+:\ (.*:\ (No\ such\ file\ or\ directory|Permission\ denied)|No\ module\ named\ \S+)\s*\Z
    | E(NOENT|ISDIR|ACCES|PERM|NOTDIR|EXIST|CONNREFUSED|TIMEDOUT):
    | (SQL|HTTP|API|Tool|Database)\ [Ee]rror:
    | failed\ in\ sandbox
    | \{'(ok|success)':\ False\b
    """,
    re.VERBOSE,
)
_CLOSING_TRACEBACK = re.compile(
    r'^  File ".*", line \d+.*\n(?:[ \t].*\n)*[A-Za-z_][\w.]*(?::.*)?\Z', re.MULTILINE
)
_LAST_LINE = re.compile(
    r"""
    FAILED\ \((failures|errors)=\d
    | =+\ .*\b[1-9]\d*\ (failed|errors?)\b.*\ =+$
    | (\d+\ \w+,\ )*[1-9]\d*\ (failed|errors?)(,\ \d+\ \w+)*\ in\ [\d.]+s
    | g?make(\[\d+\])?:\ \*\*\*\x20
    | \s*(npm\ (ERR!|error)|ELIFECYCLE)
    | E:\ Unable\ to\x20
    """,
    re.VERBOSE,
)
EXIT_CODE = re.compile(
    r"""
    \A<(?:returncode|exit_code)>(-?\d+)</
    | \A(?:(?!Output:\n).*+\n){0,3}?(?:Process\ exited\ with\ code|Exit\ code:?|exitcode:)\ (-?\d+)
    | \[(?:(?:The\ command\ completed|Command\ finished)\ with\ )?[Ee]xit\ code:?\ (-?\d+)\.?\]\Z
    | <(?:exited|shellId:\ \S+\ completed)\ with\ exit\ code\ (-?\d+)>\Z
    | \nExit\ Code:\ (-?\d+)(?:\n(?:Signal|Background\ PIDs|Process\ Group\ PGID):\ .*)*(?:\n</\w+>)?\Z
    | (?:\A|\n)Command\ exited\ with\ code\ (-?\d+)\Z
    | \A(?:Error:\ )?Command\ failed\ with\ exit\ code\ (-?\d+)
    """,
    re.VERBOSE,
)
"""The ways in which harnesses state an exit code in a result's text."""


def looks_failed(result: str, *, succeeded: bool = False) -> bool:
    """Where the source says that the call `succeeded`, only an exit code says otherwise."""
    start = _plain(result[:EDGE_CHARS]).lstrip()
    if start.startswith("{") and len(result) <= MAX_JSON_CHARS and isinstance(value := parsed(result), dict):
        return _states_bad_exit(value) or (not succeeded and _reports_failure(value))
    end = _plain(result[-EDGE_CHARS:]).rstrip()
    tail = max(len(end) - 160, 0)
    # The search is slow, and whatever it can find says "exit" or "Exit".
    may_close_with_code = "xit" in end[tail:] and (end.endswith(("]", ">", ")")) or end[-1].isdigit())
    if stated := EXIT_CODE.match(start) or (may_close_with_code and EXIT_CODE.search(end, tail)):
        return int(stated[stated.lastindex or 1][:9]) != 0
    if succeeded:
        return False
    if _OPENING.match(start):
        return True
    if '  File "' in end and _CLOSING_TRACEBACK.search(end.replace("\r\n", "\n")):
        return True
    return _LAST_LINE.match(end.rpartition("\n")[2]) is not None


def _plain(text: str) -> str:
    return _COLOUR.sub("", text) if "\x1b" in text else text


def _reports_failure(value: dict[str, object]) -> bool:
    flags = [value[key] for key in ("ok", "success") if isinstance(value.get(key), bool)]
    if flags:
        return not all(flags)
    error = value.get("error")
    return (
        (isinstance(error, str | dict | bool) and bool(error))
        or value.get("is_error") is True
        or value.get("isError") is True
        or value.get("status") == "error"
    )


def _states_bad_exit(value: dict[str, object]) -> bool:
    # Gemini's API wraps what a tool printed.
    if [*value] == ["output"] and isinstance(value["output"], str):
        return looks_failed(value["output"], succeeded=True)
    holders = (value, mapping(value.get("metadata")))
    return any(number(one.get(key)) for one in holders for key in _EXIT_FIELDS)

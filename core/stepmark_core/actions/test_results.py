"""Whether a run of tests passed, by what the runner printed. A pipe may have hidden its exit code."""

import re

from stepmark_core.text import parsed, without_escapes

# `re` skips to a newline several times as fast as to a `^`.
_FAILED = re.compile(
    r"""\n(?:
    [=\ ]*(?:\d+\ \w+,\ )*[1-9]\d*\ (?:failed|errors?)\b.*\ in\ [\d.]+\ ?s          # pytest
    | FAILED\ \((?:failures|errors|unexpected)                                      # unittest
    | \ *(?:Tests|Test\ Suites|Test\ Files):?\ +[1-9]\d*\ failed                    # jest, vitest
    | (?:---\ FAIL:\ |FAIL\t)                                                       # go
    | test\ result:\ FAILED\.                                                       # cargo
    | \ +[1-9]\d*\ failing$                                                         # mocha
    | [=\ ]*tests\ finished:.*\b[1-9]\d*\ (?:failed|exceptions)                     # sympy
    )""",
    re.MULTILINE | re.VERBOSE,
)
_PASSED = re.compile(
    r"""\n(?:
    [=\ ]*(?:\d+\ \w+,\ )*[1-9]\d*\ passed\b.*\ in\ [\d.]+\ ?s
    | Ran\ [1-9]\d*\ tests?(?:\ in\ \S+)?\n+OK\b
    | \ *Tests:?\ +(?:\d+\ \w+,\ )*[1-9]\d*\ passed
    | ok\ +\t\S+\t(?!.*no\ tests\ to\ run)
    | test\ result:\ ok\.\ [1-9]
    | \ +[1-9]\d*\ passing\ \(
    | [=\ ]*tests\ finished:\ [1-9]\d*\ passed
    )""",
    re.MULTILINE | re.VERBOSE,
)


def summary(output: str) -> tuple[bool, str] | None:
    """Whether every run in the output passed, and the line that says so. None if no runner summed up."""
    # Codex wraps a command's output in JSON.
    if output.startswith('{"output"') and isinstance(wrapped := parsed(output), dict):
        output = str(wrapped["output"])
    text = "\n" + without_escapes(output).replace("\r\n", "\n")
    if not (found := _FAILED.search(text) or _PASSED.search(text)):
        return None
    line = text[text.rfind("\n", 0, found.end()) + 1 :].partition("\n")[0]
    return found.re is _PASSED, line.strip("= ")

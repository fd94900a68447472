"""The calls that a task's reference expects, set against those that the agent made.

A missing call's diagnosis points at the last failed try. A failed call is no such try if it differs in the expected
call's first id, such as `reservation_id`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any, Literal

from msgspec import Struct

from stepmark_core.masking import SECRET, mask_fields
from stepmark_core.model.transcript import Transcript
from stepmark_core.text import dumps, excerpt, parsed, some_named

ARGUMENT_KEYS = ("arguments", "kwargs", "args", "input")
"""As OpenAI, tau-bench, LangChain and Anthropic call them."""
RARE = 0.25
"""A tool matters if no more than this share of the passes that involve it differ from the reference on it."""
_ID = re.compile(r"(^|_)id$|[a-z]I[dD]$")


class Expected(Struct, frozen=True):
    tool: str
    arguments: dict[str, Any]


class Made(Struct, frozen=True):
    step: int
    tool: str
    arguments: str
    succeeded: bool
    excused: bool = False
    """The agent asked for it, so it is not missing. It changed nothing, so it is not unexpected."""


class Mismatch(Struct, frozen=True):
    kind: Literal["missing", "unexpected", "wrong_argument"]
    tool: str
    step: int | None
    """None for a call that was never tried."""
    expected: Expected | None = None
    made: Made | None = None
    """For a missing call, the last attempt at it that failed."""
    argument: str | None = None

    def sides(self) -> tuple[str | None, str | None]:
        """The expected arguments and the agent's, as JSON. Of a call with a wrong argument, only those that differ."""
        if self.kind != "wrong_argument":
            return dumps(
                self.expected.arguments
            ) if self.expected else None, self.made.arguments if self.made else None
        assert self.expected and self.made
        wanted, given = self.expected.arguments, _arguments(self.made)
        names = _differing(given, wanted)
        return dumps({k: wanted[k] for k in names}), dumps({k: given[k] for k in names if k in given})

    def sentence(self) -> str:
        """Secrets are masked here, since the sentence parts them from their names."""
        if self.kind == "unexpected":
            assert self.made
            given = mask_fields(_arguments(self.made))
            call = f"{self.tool} with {_short(given)}" if given else self.tool
            return f"The agent called {call}, which the reference does not expect."
        assert self.expected
        if self.kind == "missing":
            how = "the agent never made it"
            if self.made:
                others = _differing(_arguments(self.made), self.expected.arguments)
                unlike = f", which differed in {some_named(others)}," if others else ""
                how = f"the agent's last attempt at it{unlike} failed"
            arguments = _short(mask_fields(self.expected.arguments))
            return f"The reference expects a call to {self.tool} with {arguments}, and {how}."
        assert self.made and self.argument
        name, given, wanted = (
            self.argument,
            mask_fields(_arguments(self.made)),
            mask_fields(self.expected.arguments),
        )
        if name not in given:
            return f"In {self.tool}, {name} was left out, and the reference expects {_short(wanted[name])}."
        name, own, other = _narrowed(name, given[name], wanted[name])
        # If either value is a secret, the other was meant to be one.
        if own == other or SECRET in (own, other):
            return f"In {self.tool}, {name} differs from what the reference expects, in a secret that is not shown."
        return f"In {self.tool}, {name} was {_short(own)}, and the reference expects {_short(other)}."


def expected_calls(reference: str | None) -> list[Expected] | None:
    """From `expected_calls`, or the `actions` of tau-bench and tau2. None if the reference lists no calls."""
    value = parsed(reference) if reference and reference.lstrip().startswith("{") else None
    if not isinstance(value, dict):
        return None
    # An empty list is not stored. Where tau2 compares the database, that means that nothing may change.
    actions = value.get(
        "actions", [] if isinstance(by := value.get("reward_basis"), list) and "DB" in by else None
    )
    listed = value.get("expected_calls", actions)
    if not isinstance(listed, list) or not all(isinstance(one, dict) for one in listed):
        return None
    listed = [one["function"] if isinstance(one.get("function"), dict) else one for one in listed]
    if not all(isinstance(one.get("name"), str) for one in listed):
        return None
    calls = []
    for one in (one for one in listed if one.get("requestor") != "user"):
        given = next((one[key] for key in ARGUMENT_KEYS if key in one), None)
        given, only = parsed(given) if isinstance(given, str) else given, one.get("compare_args")
        arguments = given.items() if isinstance(given, dict) else ()
        calls.append(
            Expected(one["name"], {k: v for k, v in arguments if not isinstance(only, list) or k in only})
        )
    return calls


def calls_made(transcript: Transcript) -> list[Made]:
    """An inherited call changed the world too, so it counts here."""
    return [
        Made(
            step.number,
            call.tool,
            call.arguments,
            call.result is not None and not call.result.error,
            bool(call.result and call.result.excuse),
        )
        for step in transcript.steps
        for call in step.calls
    ]


def mismatches(expected: Sequence[Expected], made: Sequence[Made]) -> list[Mismatch]:
    """In the order of their steps, with the calls that were never tried last. The order of calls is not compared."""
    by_tool: dict[str, tuple[list[Expected], list[Made]]] = defaultdict(lambda: ([], []))
    for one in expected:
        by_tool[one.tool][0].append(one)
    for call in made:
        by_tool[call.tool][1].append(call)
    found = [one for tool, (wanted, calls) in by_tool.items() for one in _of_tool(tool, wanted, calls)]
    return sorted(found, key=lambda one: (one.step is None, one.step))


def tools_that_matter(passes: Iterable[tuple[set[str], set[str]]], tools: Iterable[str]) -> set[str]:
    """Each pass is the tools that it involves, and those on which it differs. Runs pass however they look things up."""
    involved, differing = Counter[str](), Counter[str]()
    for used, differs in passes:
        involved.update(used)
        differing.update(differs)
    return {tool for tool in tools if differing[tool] <= RARE * involved[tool]}


def _of_tool(tool: str, wanted: list[Expected], calls: list[Made]) -> Iterator[Mismatch]:
    """Calls are paired with the expected ones that they are closest to, exact matches first."""
    done = sorted((call for call in calls if call.succeeded), key=lambda call: call.excused)
    given = list(map(_arguments, done)) if wanted else []
    distances = sorted(
        (len(differing := _differing(own, one.arguments)), w, c, differing)
        for w, one in enumerate(wanted)
        for c, own in enumerate(given)
    )
    unmet, unasked = dict(enumerate(wanted)), dict(enumerate(done))
    for _, w, c, differing in distances:
        if w in unmet and c in unasked:
            one, call = unmet.pop(w), unasked.pop(c)
            if differing:
                yield Mismatch("wrong_argument", tool, call.step, one, call, differing[0])
    for one in unmet.values():
        attempt = next(
            (call for call in reversed(calls) if not call.succeeded and _is_about(call, one)), None
        )
        yield Mismatch("missing", tool, attempt.step if attempt else None, one, attempt)
    yield from (
        Mismatch("unexpected", tool, call.step, None, call) for call in unasked.values() if not call.excused
    )


def _is_about(call: Made, wanted: Expected) -> bool:
    """The first id among a call's arguments names what it acts on, so a call with another is about something else."""
    name, given = next(filter(_ID.search, wanted.arguments), None), _arguments(call)
    return name is None or name not in given or _fits(given[name], wanted.arguments[name])


def _differing(given: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    return [name for name, value in wanted.items() if name not in given or not _fits(given[name], value)]


def _fits(given: Any, wanted: Any) -> bool:
    """An object may have more fields than are expected, and a list of plain values may be in any order."""
    if isinstance(wanted, dict):
        return isinstance(given, dict) and all(k in given and _fits(given[k], v) for k, v in wanted.items())
    if not isinstance(wanted, list) or not isinstance(given, list):
        return bool(given == wanted)
    if not any(isinstance(one, dict | list) for one in (*given, *wanted)):
        return Counter(given) == Counter(wanted)
    return len(given) == len(wanted) and all(map(_fits, given, wanted))


def _arguments(call: Made) -> dict[str, Any]:
    return value if isinstance(value := parsed(call.arguments), dict) else {}


def _narrowed(name: str, given: Any, wanted: Any) -> tuple[str, Any, Any]:
    """Long values can be cut before they differ. Then the first of their parts that differs stands for them."""
    if _short(given) != _short(wanted):
        return name, given, wanted
    parts: Iterable[tuple[str, Any, Any]] = ()
    if isinstance(given, dict) and isinstance(wanted, dict):
        parts = ((f"{name}.{k}", given.get(k), v) for k, v in wanted.items())
    elif isinstance(given, list) and isinstance(wanted, list):
        parts = ((f"{name}[{n}]", *pair) for n, pair in enumerate(zip_longest(given, wanted)))
    part = next((one for one in parts if not _fits(*one[1:])), None)
    return _narrowed(*part) if part else (name, given, wanted)


def _short(value: Any) -> str:
    return excerpt(dumps(value), 120)

"""The tools that a criterion may give its grader. They see only the grader's view."""

import ast
import html
import math
import operator
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

from stepmark_core.masking import mask_secrets
from stepmark_core.model.transcript import Tool
from stepmark_core.processes import run_command
from stepmark_core.settings import Settings, Verifier
from stepmark_core.text import dumps, excerpt, well_formed
from stepmark_graders.prompting.prompt import ToolUse
from stepmark_graders.prompting.reply import strict_object
from stepmark_graders.prompting.view import View, element

RESULT_CHARS = 8000
CALLS_A_TURN = 8
SEARCH_HITS = 20
_KEY_VARIABLES = (
    *(
        "_API_KEY",
        "_AUTH_TOKEN",
        "_CUSTOM_HEADERS",
        "AZURE_OPENAI_AD_TOKEN",
        "GOOGLE_APPLICATION_CREDENTIALS",
    ),
    *("AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
)


def _takes(**properties: str) -> dict[str, Any]:
    return strict_object(**{name: {"type": kind} for name, kind in properties.items()})


BUILT_IN = {
    tool.name: tool
    for tool in (
        Tool(
            "search",
            "Find exact words, in any letter case, in the whole record, cut parts included.",
            _takes(words="string"),
        ),
        Tool(
            "read_step",
            "Read a step in full, a page at a time, from page 1.",
            _takes(step="integer", page="integer"),
        ),
        Tool(
            "calculator",
            "Work out arithmetic with + - * / // % ** and brackets.",
            _takes(expression="string"),
        ),
    )
}
_OPERATORS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


class Toolbox:
    def __init__(
        self,
        view: View,
        names: Sequence[str],
        settings: Settings,
        *,
        mask: bool,
        stop: threading.Event | None,
    ) -> None:
        self._view, self._names, self._mask, self._stop = view, names, mask, stop
        self._verifiers = settings.verifiers
        self._keys = {
            name for one in settings.graders.values() for name in (one.api_key_env, one.headers_env)
        }
        self.tools = tuple(
            BUILT_IN.get(n) or Tool(n, self._verifiers[n].description, _takes(input="string"))
            for n in dict.fromkeys(names)
        )
        self.evidence: list[dict[str, str]] = []

    def run(self, calls: Sequence[ToolUse]) -> tuple[str, ...]:
        results = []
        for number, call in enumerate(calls, 1):
            try:
                if number > CALLS_A_TURN or call.tool not in self._names:
                    raise ValueError(
                        f"make at most {CALLS_A_TURN} calls a turn, to: {', '.join(self._names)}"
                    )
                result = self._answer(call.tool, call.arguments)
            except (
                ArithmeticError,
                LookupError,
                OSError,
                RecursionError,
                SyntaxError,
                TypeError,
                ValueError,
            ) as error:
                result = f"The call failed: {type(error).__name__}: {excerpt(str(error))}"
            result = well_formed(result)
            self.evidence.append(
                {"tool": str(call.tool), "arguments": well_formed(dumps(call.arguments)), "result": result}
            )
            # It may repeat transcript text, so it is data too.
            results.append(element("tool_output", result))
        return tuple(results)

    def _answer(self, tool: str, arguments: Any) -> str:
        match tool:
            case "search":
                return self._search(str(arguments["words"]).lower())
            case "read_step":
                text, page = (
                    html.unescape(self._view.steps[arguments["step"]]),
                    max(arguments.get("page", 1), 1),
                )
                pages = math.ceil(len(text) / RESULT_CHARS)
                return f"Page {page} of {pages}:\n{text[(page - 1) * RESULT_CHARS : page * RESULT_CHARS]}"
            case "calculator":
                return f"{_calculate(ast.parse(str(arguments['expression'])[:1000].strip(), mode='eval').body):.15g}"
        return self._verify(self._verifiers[tool], str(arguments["input"]))

    def _search(self, words: str) -> str:
        hits = []
        for number, escaped in self._view.steps.items():
            text = html.unescape(escaped)
            if words and (at := (lowered := text.lower()).find(words)) >= 0:
                around = excerpt(text[max(at - 120, 0) : at + len(words) + 120], 400)
                hits.append(
                    f"Step {number}, page {at // RESULT_CHARS + 1}, {lowered.count(words)} found: {around}"
                )
        return "\n".join([f"Found in {len(hits)} of the steps.", *hits[:SEARCH_HITS]])

    def _verify(self, verifier: Verifier, given: str) -> str:
        keyless = {
            name: value
            for name, value in os.environ.items()
            if name not in self._keys and not name.endswith(_KEY_VARIABLES)
        }
        done = run_command(
            verifier.command,
            stdin=well_formed(given).encode(),
            timeout_seconds=verifier.timeout_seconds,
            environment=keyless,
            stop=self._stop,
        )
        output = (done.stdout + done.stderr)[-4 * RESULT_CHARS :].decode(errors="replace")
        ending = "It was stopped at its limit." if done.exit_code is None else f"Exit code {done.exit_code}."
        return f"{ending}\n{(mask_secrets(output) if self._mask else output)[-RESULT_CHARS:]}"


def _calculate(node: ast.expr) -> float:
    """In floating point, so that no power can run for long."""
    match node:
        case ast.Constant(int() | float() as number):
            return float(number)
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_calculate(operand))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_calculate(left), _calculate(right))
    raise ValueError("only numbers and arithmetic are allowed")

"""What a critic knows of an item. It is all in the grader's view, and a step's facts end with that step's results.

A fact's name is a phrase that explanations quote: "a ..." if it is so or not, and "the ..." for an amount.
Names are stored in critics: rename none.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from math import log, log1p

from stepmark_core.model.criterion import Criterion
from stepmark_core.model.transcript import Step, ToolCall, Transcript
from stepmark_core.model.verdict import Scored
from stepmark_graders.prompting.view import THINKING_TOOL

Facts = dict[str, float]

USUAL_CONFIDENCE = 0.8
_WORD = re.compile(r"\w{3,}")


def of_transcript(transcript: Transcript, criterion: Criterion) -> dict[int | None, Facts]:
    """By item: each agent step's, or the outcome's under None, which has those of the last agent step too."""
    reader = _Reader(prose=criterion.view == "full")
    steps: dict[int | None, Facts] = {}
    own: Facts = {}
    for step in transcript.steps:
        if step.role != "agent":
            reader.hear(step)
            continue
        own = reader.read(step)
        if criterion.level == "step":
            steps[step.number] = reader.so_far() | {name.format("this step"): v for name, v in own.items()}
    last = {name.format("the last step"): value for name, value in own.items()}
    return steps if criterion.level == "step" else {None: reader.so_far() | last}


def of_verdicts(answers: Mapping[str, Scored]) -> Facts:
    """Each grader's verdict, and its confidence as log-odds of a pass. Unknown is 0 in both."""
    facts: Facts = {}
    for grader, answer in answers.items():
        side = {"pass": 1, "fail": -1}.get(answer.verdict, 0)
        sure = min(max(USUAL_CONFIDENCE if answer.confidence is None else answer.confidence, 0.5), 0.99)
        facts |= {
            f"the verdict of {grader}": side,
            f"the confidence of {grader}": side * log(sure / (1 - sure)),
        }
    return facts


class _Reader:
    def __init__(self, *, prose: bool) -> None:
        self._prose = prose
        self._counts, self._tools = Counter[str](), Counter[str]()
        self._words: set[str] = set()
        self._calls: set[tuple[str, str]] = set()
        self._follows_error = False

    def hear(self, step: Step) -> None:
        self._counts["user messages"] += step.role == "user"
        self._words |= _words(step.text)

    def read(self, step: Step) -> Facts:
        """An agent step's own facts, with a gap in each name for what the step is called."""
        calls = [call for call in step.calls if not THINKING_TOOL.fullmatch(call.tool)]
        text, results = step.text if self._prose else "", [call.result for call in calls if call.result]
        said = _words(text, *(call.arguments for call in calls))
        heard = _words(*(result.text for result in results))
        errors = sum(result.error is not None for result in results)
        repeats = sum(self._repeats(calls))
        facts = {
            "a tool call in {}": float(bool(calls)),
            "a tool error in {}": float(errors > 0),
            "a tool error just before {}": float(self._follows_error),
            "a repeated call in {}": float(repeats > 0),
            "the length of {}’s message": log1p(len(text)),
            "the length of {}’s arguments": log1p(sum(len(call.arguments) for call in calls)),
            "the length of {}’s results": log1p(sum(len(result.text) for result in results)),
            "the share of {}’s words that appear nowhere earlier": self._new(said),
            "the share of new words in {}’s results": self._new(heard),
        }
        # Braces in a tool's name must outlive the formatting.
        facts |= {"a call to " + re.sub("([{}])", r"\1\1", call.tool) + " in {}": 1.0 for call in calls}
        self._counts.update(
            {"agent steps": 1, "tool calls": len(calls), "tool errors": errors, "repeated calls": repeats}
        )
        self._counts["calls with no result"] += len(calls) - len(results)
        self._tools.update(call.tool for call in calls)
        self._words |= said | heard
        self._follows_error = errors > 0
        return facts

    def so_far(self) -> Facts:
        counts = {f"the number of {name}": log1p(count) for name, count in self._counts.items()}
        return counts | {
            f"the number of calls to {tool}": log1p(count) for tool, count in self._tools.items()
        }

    def _repeats(self, calls: list[ToolCall]) -> Iterator[bool]:
        for call in calls:
            yield (call.tool, call.arguments) in self._calls
            self._calls.add((call.tool, call.arguments))

    def _new(self, words: set[str]) -> float:
        return len(words - self._words) / len(words) if words else 0.0


def _words(*texts: str) -> set[str]:
    return set(_WORD.findall(" ".join(texts).lower()))

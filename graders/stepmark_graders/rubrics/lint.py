"""Warnings about criteria that graders and reviewers would each read their own way."""

import re
from collections.abc import Iterator

import yaml

from stepmark_core.model.criterion import Criterion
from stepmark_graders.rubrics.loading import line_of, parse_rubric

MIN_WORDS = 4

_VAGUE = re.compile(
    r"\b(good|bad|nice|great|poor(ly)?|appropriate(ly)?|proper(ly)?|(high|low)[- ]quality|quality|acceptable"
    r"|adequate(ly)?|clean|elegant|helpful|satisfactory|well|okay|ok|best practices?|etc)\b",
    re.IGNORECASE,
)


def lint(data: bytes, where: str) -> list[tuple[int, str]]:
    """Each warning's line, and how to sharpen the criterion there. A rubric that is wrong raises."""
    rubric, root = parse_rubric(data, where), yaml.compose(data, yaml.BaseLoader)
    assert root is not None
    return [
        (line_of(root, ("criteria", index, field)), f"{criterion.id}: {advice}")
        for index, criterion in enumerate(rubric.criteria)
        if criterion.check is None and not criterion.ask
        for field, advice in _advice(criterion)
    ]


def _advice(criterion: Criterion) -> Iterator[tuple[str, str]]:
    anchors = [("scale", anchor) for anchor in criterion.scale.values()]
    conditions = anchors or [("pass", criterion.passes), ("fail", criterion.fails)]
    for field, text in conditions:
        if not text.strip():
            lean = " Without one, graders lean to pass." if field == "fail" else ""
            advice = f"it has no {field} condition. Add `{field}:` with what the transcript would show.{lean}"
        elif len(text.split()) < MIN_WORDS:
            advice = (
                f"{text.strip()!r} is too short to apply. Say what would be seen in the calls or results."
            )
        elif vague := _VAGUE.search(text):
            advice = f"{vague[0]!r} is vague. Replace it with something that can be pointed to in a step."
        else:
            continue
        yield field, advice
    is_defined = all(len(text.split()) >= 2 * MIN_WORDS for _, text in conditions)
    if (vague := _VAGUE.search(criterion.question)) and not is_defined:
        remedy = "Ask about one thing that can be observed, or define it in the conditions."
        yield "question", f"{vague[0]!r} is vague. {remedy}"
    if criterion.question.count("?") > 1:
        yield "question", "it asks more than one question, so a fail would not say which. Split it up."
    if len(criterion.scale) > 5:
        yield (
            "scale",
            "graders do not tell more than about five points apart. Use fewer, each with an anchor.",
        )

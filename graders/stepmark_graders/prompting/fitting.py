"""Fitting a view into a model's context. `room` and sizes are in bytes of UTF-8."""

import re
from collections.abc import Iterable, Sequence

from stepmark_graders.prompting.view import View

RESULT_CAPS = (32_000, 8_000, 2_000)
"""Tool results are cut to each of these lengths in turn, before any step is left out."""

# Transcript text is escaped, so every angle bracket is one of ours.
_RESULT = re.compile(r"(<result[^>]*>)([^<]+)")
_ANY_TEXT = re.compile(r"(>)([^<]+)")


def size(texts: Iterable[str]) -> int:
    return sum(len(text) if text.isascii() else len(text.encode()) for text in texts)


def shortened(view: View, room: int) -> View | None:
    """Every step, with huge tool results cut if need be. None if even that is too long."""
    for cap in (None, *RESULT_CAPS):
        cut = (
            view
            if cap is None
            else View(view.header, {n: _cut(text, _RESULT, cap) for n, text in view.steps.items()})
        )
        if size(cut.blocks()) <= room:
            return cut
    return None


def windows(view: View, room: int) -> list[View]:
    """Consecutive stretches that cover every step. Each repeats the task."""
    task = _task(view, room)
    return [
        View(task.header, dict(sorted((task.steps | part).items()))) for part in _parts(view, room * 2 // 3)
    ]


def ending(view: View, room: int) -> View:
    """The whole view if it can be shortened to fit, else the task and the latest steps."""
    if whole := shortened(view, room):
        return whole
    # The start moves a stretch at a time, so that neighbouring steps share a cached prompt.
    task, parts = _task(view, room), _parts(view, room // 3)
    latest = {number: text for part in parts[-2:] for number, text in part.items()}
    return View(task.header, dict(sorted((task.steps | latest).items())))


def share_seen(whole: View, shown: Sequence[View]) -> float:
    seen = {number: len(text) for view in shown for number, text in view.steps.items()}
    return round(min(sum(seen.values()) / max(sum(map(len, whole.steps.values())), 1), 1.0), 4)


def squeezed(text: str, room: int) -> str:
    """A step or other elements of ours, cut to fit: results first, then any text, then the middle."""
    cuts = [(_RESULT, cap) for cap in RESULT_CAPS] + [(_ANY_TEXT, cap) for cap in (*RESULT_CAPS, 500, 120)]
    short = text
    for pattern, cap in cuts:
        if size([short]) <= room:
            return short
        short = _cut(text, pattern, cap)
    if size([short]) <= room:
        return short
    # A character is at most four bytes, and the cuts fall between tags.
    keep = max(room // 9, 1)
    start, end = short[: max(keep, short.find(">") + 1)], short[-keep:]
    start, end = start[: start.rfind(">") + 1], end[end.find("<") :] if "<" in end else ""
    return f'{start}<cut chars="{len(text) - len(start) - len(end)}"/>{end}'


def _task(view: View, room: int) -> View:
    """The header, the first system message, and the first thing that the user really asked."""
    openings = (
        re.compile(rf'<step n="[0-9]+" role="{role}"( speaker="[^"]*")?>') for role in ("system", "user")
    )
    first = {next((n for n, text in view.steps.items() if opening.match(text)), 0) for opening in openings}
    steps = {number: squeezed(view.steps[number], room // 8) for number in sorted(first - {0})}
    return View(squeezed(view.header, room // 16), steps)


def _parts(view: View, room: int) -> list[dict[int, str]]:
    parts: list[dict[int, str]] = []
    used = room
    for number, text in view.steps.items():
        text = squeezed(_cut(text, _RESULT, RESULT_CAPS[1]), room)
        if (used := used + size([text])) > room:
            parts.append({})
            used = size([text])
        parts[-1][number] = text
    return parts


def _cut(text: str, pattern: re.Pattern[str], cap: int) -> str:
    """Keep both ends: a result's verdict is usually in its last lines."""

    def shorten(match: re.Match[str]) -> str:
        body = match[2]
        if len(body) <= cap + 30:
            return match[0]
        return f'{match[1]}{body[: cap // 2]}<cut chars="{len(body) - cap}"/>{body[-cap // 2 :]}'

    return pattern.sub(shorten, text) if len(text) > cap else text

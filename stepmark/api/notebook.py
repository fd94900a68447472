"""Results that a notebook shows as HTML, drawn by the templates of the reports."""

import re
from collections.abc import Callable
from dataclasses import fields
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from stepmark_core.model.selection import Selection
from stepmark_core.model.transcript import Transcript
from stepmark_core.store import Store

if TYPE_CHECKING:
    from stepmark_calibration.measure.result import Calibration, Calibrations

S = TypeVar("S", bound=Any)

STEPS_SHOWN = 200
CHARS_SHOWN = 4000


def displayed(value: S, page: Callable[[], bytes]) -> S:
    """A copy with the method that notebooks look for. Its own class knows no template and no workspace."""
    kind: Any = type(value)
    shown: S = _with_attributes(kind)(**_fields(value))
    vars(shown)["_repr_html_"] = lambda: _fragment(page().decode())
    return shown


def transcript(found: Transcript) -> Transcript:
    def page() -> bytes:
        from stepmark_reports.templating import fill

        half = STEPS_SHOWN // 2
        steps = found.steps[:half] + found.steps[half:][-half:]
        return fill("transcript.html", transcript=found, steps=steps, chars=CHARS_SHOWN)

    return displayed(found, page)


def calibrations(store: Store, selection: Selection, found: "Calibrations") -> "Calibrations":
    def page(results: "list[Calibration]") -> bytes:
        from stepmark_reports.calibration.report import build_report, render

        return render(build_report(store, selection, found=replace(found, results=results)), ".html")

    each = [displayed(one, partial(page, [one])) for one in found.results]
    return displayed(replace(found, results=each), partial(page, found.results))


@cache
def _with_attributes(kind: Any) -> Any:
    """A subclass that equals its base, and is pickled as that."""

    def as_base(self: object) -> tuple[Any, ...]:
        return partial(kind, **_fields(self)), ()

    def equals(self: object, other: object) -> bool:
        return isinstance(other, kind) and _fields(self) == _fields(other)

    options = {"dict": True} if issubclass(kind, Struct) else {}
    return type(kind)(kind.__name__, (kind,), {"__reduce__": as_base, "__eq__": equals}, **options)


def _fields(value: Any) -> dict[str, Any]:
    return (
        asdict(value)
        if isinstance(value, Struct)
        else {one.name: getattr(value, one.name) for one in fields(value)}
    )


def _fragment(page: str) -> str:
    """The page's body, with its style confined to it. MathJax is told not to read prices as formulas."""
    style, body = (page.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")[0] for tag in ("style", "body"))
    style = re.sub(r"(?m)^body\b", "&", re.sub(r"(?m)^@.*", "", style))
    return (
        f"<style>.stepmark-output {{{style} & {{ margin: 0; padding: .5rem 1rem; }} }}</style>"
        f'<div class="stepmark-output tex2jax_ignore mathjax_ignore">{body}</div>'
    )

"""What a comparison found, in a sentence or two."""

import math
from collections.abc import Sequence

from stepmark_analysis.differences import Difference, points
from stepmark_analysis.slices import Slice
from stepmark_core.masking import mask_secrets
from stepmark_core.model.basis import Basis
from stepmark_core.model.selection import Selection
from stepmark_core.stats.intervals import Figure, Z
from stepmark_core.stats.paired import Z_POWER, Sensitivity, direction
from stepmark_core.text import percent, plural


def finding(
    a: str,
    b: str,
    selection: Selection,
    leading: Difference,
    beside: Difference | None,
    slices: Sequence[Slice],
) -> str:
    said = (
        [f"Only transcripts where {', '.join(selection.conditions)} count here."] if selection.where else []
    )
    said += selection.caveats()
    if moved := slices_moved(slices):
        said.append(f"{b} does {moved}.")
    lead = (
        "By the grader, "
        if beside and beside.basis.kind == "corrected"
        else "Over all tasks, "
        if moved
        else ""
    )
    verb = leading.basis.passes
    ways = (
        ("scores higher", "scores lower")
        if leading.in_scores
        else (f"{verb} more often", f"{verb} less often")
    )
    if way := direction(leading.figure):
        overall = f"{b} {ways[way < 0]} than {a}"
    else:
        what = "difference in mean score" if leading.in_scores else "difference"
        what = "difference in pass rate" if beside and beside.in_scores and not leading.in_scores else what
        overall = f"{'there is no' if lead else 'No'} detectable {what} between {a} and {b}"
    said.append(f"{lead}{overall}: {leading.size()}.")
    return " ".join([*said, *([second_look(beside)] if beside else [])])


def second_look(beside: Difference) -> str:
    shows = ("is not detectable", "is a rise", "is a fall")[direction(beside.figure)]
    if beside.basis.kind == "corrected":
        return f"Corrected {beside.evidence()}, the change {shows}: {points(beside.figure)}."
    by = "In the mean score" if beside.in_scores else f"By {beside.basis}"
    return f"{by}, the change {shows}: {beside.size()}."


def why_none(tasks: int, basis: Basis, set_aside: Sequence[str]) -> str:
    if not tasks:
        return (
            "These runs have no task in common. Attempts are matched by task, or else by their source's id."
        )
    remedy = "Label an audit of each run." if basis.is_estimate else "Grade them, and compare by a criterion."
    return " ".join([f"No task has a result in both runs by {basis}.", *(set_aside or [remedy])])


def slices_moved(slices: Sequence[Slice]) -> str:
    """The worst and the best of those that moved, as in "worse where …, and better where …"."""
    notable = [one for one in slices if one.notable]
    ends = [
        (word, max(own, key=lambda one: abs(one.difference.value)))
        for word, way in (("worse", -1), ("better", 1))
        if (own := [one for one in notable if direction(one.difference) == way])
    ]
    return ", and ".join(
        f"{word} where {one.field} is {_value(one)} (from {percent(one.a)} to {percent(one.b)})"
        for word, one in ends
    )


def _value(one: Slice) -> str:
    """A key may be known only by its field's name, and in a sentence that no longer stands right before it."""
    return mask_secrets(one.title()).removeprefix(f"{mask_secrets(one.field)}: ")


def labels_could_have_shown(corrected: Figure | None) -> str:
    if corrected is None or direction(corrected):
        return ""
    size = math.ceil(100 * (corrected.high - corrected.low) / 2 * (Z + Z_POWER) / Z)
    shows = f"a change of about {size} points or more" if size < 100 else "no change reliably"
    return f"With these tasks and labels, the estimate would show {shows}."


def could_have_shown(found: Sensitivity | None, tasks: int) -> str:
    if found is None:
        return ""
    shown = (
        f"{plural(tasks, 'task')} cannot reliably show a change of any size."
        if found.detectable is None
        else f"These {tasks:,} tasks would show a change of about "
        f"{plural(math.ceil(round(found.detectable * 100, 6)), 'point')} or more, four times in five."
    )
    if not found.more_tasks:
        return shown
    about = int(float(f"{found.more_tasks:.2g}"))
    return f"{shown} Showing a change of 5 points would take about {plural(about, 'more task')}."

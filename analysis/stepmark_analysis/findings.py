"""What a comparison found, in a sentence or two."""

import math
from collections.abc import Sequence

from stepmark_analysis.slices import Slice
from stepmark_core.masking import mask_secrets
from stepmark_core.model.selection import Selection
from stepmark_core.stats.intervals import Figure, Z
from stepmark_core.stats.paired import Z_POWER, Sensitivity, direction
from stepmark_core.store.queries.paired_runs import Basis
from stepmark_core.text import percent, plural


def points(figure: Figure) -> str:
    digits = 0 if figure.high - figure.low >= 0.1 else 1
    value, low, high = (f"{share * 100:+z.{digits}f}" for share in (figure.value, figure.low, figure.high))
    return f"{value} point{'s' * (value[1:] != '1')} ({low} to {high})"


def finding(
    a: str,
    b: str,
    tasks: int,
    difference: Figure | None,
    basis: Basis,
    selection: Selection,
    slices: Sequence[Slice],
    corrected: Figure | None,
) -> str:
    said = (
        [f"Only transcripts where {', '.join(selection.conditions)} count here."] if selection.where else []
    )
    if not tasks:
        said.append(
            "These runs have no task in common. Attempts are matched by task, or else by their source's id."
        )
    elif difference is None:
        said.append(
            f"No task has a pass or a fail in both runs by {basis}. Grade them, and compare by a criterion."
        )
    else:
        if moved := slices_moved(slices):
            said.append(f"{b} does {moved}.")
        lead = "By the grader, " if corrected else "Over all tasks, " if moved else ""
        way = direction(difference)
        overall = (
            f"{b} passes {'more' if way > 0 else 'less'} often than {a}"
            if way
            else f"{'there is no' if lead else 'No'} detectable difference between {a} and {b}"
        )
        said.append(f"{lead}{overall}: {points(difference)} on {plural(difference.n, 'task')}.")
        if corrected:
            shows = ("is not detectable", "is a rise", "is a fall")[direction(corrected)]
            said.append(
                f"Corrected by {plural(corrected.n, 'audit label')}, the change {shows}: {points(corrected)}."
            )
    return " ".join(said)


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
    return f"With these tasks and labels, the corrected difference would show {shows}."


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

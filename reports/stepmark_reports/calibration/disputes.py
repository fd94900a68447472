"""Where a grader and a label disagree: which of those items to show, and the words for each."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, repeat

from stepmark_calibration.measure.disagreements import Disagreement
from stepmark_core import text


def quotes(d: Disagreement) -> list[tuple[str, str]]:
    """Each one's place, as in "step 3", and its words."""
    return [
        (f"step {step}{' of a sub-agent' if agent else ''}{'' if found else ' (not found there)'}", text)
        for (step, text, found), agent in zip(d.quotes, chain(d.quoted_agents, repeat(None)), strict=False)
    ]


def reasons(d: Disagreement) -> list[str]:
    said = {"Grader": text.without_escapes(d.explanation), f"{d.reviewer} ({d.kind})": d.note}
    return [f"{who}: {words}" for who, words in said.items() if words]


def kind_of(d: Disagreement) -> str:
    kinds = {("fail", "pass"): "Missed failure", ("pass", "fail"): "False alarm"}
    return kinds.get((d.label, d.verdict), f"Grader {d.verdict}, label {d.label}")


def heading(d: Disagreement) -> str:
    pair = f" against {d.other_id}, shown {d.shown_order}" if d.other_id else ""
    return f"{kind_of(d)}: {d.name}{f', step {d.step}' if d.step else ''}{pair}{f', in {d.run}' if d.run else ''}"


def some_of_each_kind(disagreements: Sequence[Disagreement], most: int) -> list[Disagreement]:
    """In their own order. The kinds take turns at the places, so that a common one hides no other."""
    turns, seen = [], Counter[str]()
    for d in disagreements:
        turns.append(seen[kind_of(d)])
        seen[kind_of(d)] += 1
    return [disagreements[place] for place in sorted(sorted(range(len(turns)), key=turns.__getitem__)[:most])]

"""A dry run of many transcripts reads only some. Each of those counts for others that are like it."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from math import ceil, log

from stepmark_core.parallel import batched
from stepmark_core.store import Store
from stepmark_core.store.queries import verdicts
from stepmark_core.store.queries.transcripts import Outline
from stepmark_core.store.tables import replies
from stepmark_graders.kinds.roster import Assignment

READ_WHOLE = 2000
SAMPLE = 500
ROUGH_SAMPLE = 200
SIZE_RATIO = 1.1
"""Transcripts count for each other only if their sizes are this close."""


def weights(
    store: Store, outlines: Mapping[str, Outline], assignments: Sequence[Assignment], *, rough: bool
) -> dict[str, int]:
    """How many transcripts each one counts for, which is 0 if another is read in its place. Those left out count for 1.

    A transcript that was paid for is always read, since only its keys can say whether it would be sent again.
    A `rough` estimate samples those too, but apart, so that a few new ones among thousands are not missed.
    """
    if len(outlines) <= (ROUGH_SAMPLE if rough else READ_WHOLE):
        return {}
    criteria = [criterion for criterion, _ in assignments]
    everyone = [one for _, grader in assignments for one in grader.everyone()]
    paid, free = (
        verdicts.answer_counts(store, criteria, [one.name for one in everyone if one.is_free == is_free])
        for is_free in (False, True)
    )
    asked = [criterion.level == "step" for criterion, grader in assignments if not grader.is_free]
    begun = set() if rough else {*paid, *replies.transcript_ids(store)}
    alike: dict[Hashable, list[str]] = defaultdict(list)
    for id_, outline in outlines.items():
        if rough:
            alike[paid.get(id_, 0) >= sum(outline.agent_steps if each else 1 for each in asked)].append(id_)
        elif id_ not in begun:
            alike[outline.agent_steps, int(log(outline.size_bytes or 1, SIZE_RATIO)), free.get(id_)].append(
                id_
            )
    counted: dict[str, int] = {}
    for ids in alike.values():
        ids.sort(key=lambda id_: (outlines[id_].agent_steps, outlines[id_].size_bytes, id_))
        for group in batched(ids, ceil(len(ids) / ROUGH_SAMPLE if rough else len(outlines) / SAMPLE)):
            counted |= dict.fromkeys(group, 0) | {group[len(group) // 2]: len(group)}
    return counted

"""The questions that a run asks: of which transcripts and pairs, and in what order."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations, pairwise, product
from typing import Any, Literal

from msgspec.structs import replace

from stepmark_core.errors import UsageError
from stepmark_core.model.criterion import Rubric
from stepmark_core.model.selection import Selection, shuffled
from stepmark_core.remedies import remedy
from stepmark_core.store import Store
from stepmark_core.store.queries import paired_runs, received, transcripts
from stepmark_core.store.queries.selections import select
from stepmark_graders.kinds.grader import Grader
from stepmark_graders.kinds.question import Question, Subject, view_shape
from stepmark_graders.kinds.roster import Assignment
from stepmark_graders.run.options import Options

Unit = tuple[str, str | None]
"""A transcript's id, and for a pair the other's."""
Work = list[tuple[Grader, Question]]


class Questions:
    def __init__(self, store: Store, rubric: Rubric, options: Options) -> None:
        self.units = _units(store, rubric, options)
        self.outlines = transcripts.outlines(
            store, sorted({id_ for unit in self.units for id_ in unit if id_})
        )
        self._versions = {one.id: one.version if one.is_worded else None for one in rubric.criteria}
        self._allowed, self._times = allowed_answers(rubric), options.repeats

    def size(self, assignments: Sequence[Assignment]) -> int:
        singles = [self.outlines[one].agent_steps for one, other in self.units if other is None]
        items = {"outcome": len(singles), "step": sum(singles), "pair": 2 * (len(self.units) - len(singles))}
        return sum(items[criterion.level] * len(self._repeats(grader)) for criterion, grader in assignments)

    def steps(self, unit: Unit) -> int:
        outlines = (self.outlines[id_] for id_ in unit if id_)
        return sum(one.steps + one.inherited_steps for one in outlines)

    def work(self, subject: Subject, other: Subject | None, assignments: Sequence[Assignment]) -> Work:
        """In the order that suits the cache: by view, then by step, with the outcome last."""
        orders: Sequence[Literal["ab", "ba"] | None] = ("ab", "ba") if other else (None,)
        steps: list[int | None] = [step.number for step in subject.transcript.agent_steps()]
        groups: dict[tuple[Any, ...], Work] = defaultdict(list)
        for c, grader in assignments:
            if (c.level == "pair") != (other is not None):
                continue
            for step, order, repeat in product(
                steps if c.level == "step" else [None], orders, self._repeats(grader)
            ):
                question = Question(
                    subject, c, self._versions[c.id], self._allowed, step, repeat, other, order
                )
                # A sweep has a schema of its own, and so a cache of its own.
                groups[grader.name, view_shape(c), c.tools, c.sweep, order].append((grader, question))
        work: Work = []
        for group in groups.values():
            group.sort(key=lambda pair: pair[1].step or math.inf)
            for (grader, question), (_, after) in pairwise(group):
                # A sweep's next step is in the same request. Only the grader knows whether another request follows.
                view_is_reused = not question.criterion.sweep or after.step == question.step
                work.append((grader, replace(question, view_is_reused=view_is_reused)))
            work.append(group[-1])
        return work

    def _repeats(self, grader: Grader) -> range:
        return range(1, 1 + (1 if grader.is_free else self._times))


def ids_of(unit: Unit) -> list[str]:
    return [id_ for id_ in unit if id_]


def allowed_answers(rubric: Rubric) -> tuple[str, ...]:
    answers = (
        a for c in rubric.criteria if c.level != "pair" and not c.check for a in c.answers if a != "unknown"
    )
    return (*dict.fromkeys(answers), "unknown")


def _units(store: Store, rubric: Rubric, options: Options) -> list[Unit]:
    levels = {criterion.level for criterion in rubric.criteria}
    if ("pair" in levels) != bool(options.against) or (options.against and options.selection.run is None):
        raise UsageError(
            "A `pair` criterion goes with two or more runs, and only it does"
            + remedy(
                command=": --run A --against B.",
                page=". Add a second run on the Upload page, or choose another “Criterion”.",
            )
        )
    runs = list(dict.fromkeys([options.selection.run, *(select(store, run).run for run in options.against)]))
    where = Selection(where=options.selection.where)
    pairs = [
        pair for a, b in combinations(runs, 2) for pair in paired_runs.pairs(store, str(a), str(b), where)
    ]
    # A pair is selected if either of its attempts is, but both must have finished.
    pairs = list(filter(received.running(store).isdisjoint, pairs)) if pairs else []
    if options.against and not pairs:
        raise UsageError("These runs have no selected task in common, so there are no pairs to grade.")
    ids = [
        id_
        for run in runs
        if levels != {"pair"}
        for id_ in transcripts.ids(store, replace(options.selection, run=run))
    ]
    if options.sample and not options.seed and all(criterion.ask for criterion in rubric.criteria):
        # A question's rate goes by the first ids, which are hashes.
        first = set(sorted(ids)[: options.sample])
        ids = [id_ for id_ in ids if id_ in first]
    return [*_drawn(pairs, options), *_drawn([(id_, None) for id_ in ids], options)]


def _drawn(units: Sequence[Unit], options: Options) -> Iterable[Unit]:
    """A larger sample holds every smaller one of the same seed, so no verdict is paid for in vain."""
    if options.only is not None:
        places = {id_: place for place, id_ in enumerate((None, *options.only))}
        units = sorted((unit for unit in units if places.keys() >= {*unit}), key=lambda unit: places[unit[0]])
    named = {" ".join(filter(None, unit)): unit for unit in units}
    drawn = named if options.sample is None else set(shuffled(named, options.seed)[: options.sample])
    return (unit for name, unit in named.items() if name in drawn)

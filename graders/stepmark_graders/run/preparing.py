"""Who answers what, and what those graders may learn from the workspace."""

from collections.abc import Iterable
from difflib import get_close_matches
from functools import cache, partial

from msgspec.structs import replace

from stepmark_core.errors import UsageError
from stepmark_core.model.criterion import Rubric
from stepmark_core.model.selection import Selection
from stepmark_core.model.verdict import Item
from stepmark_core.store import Store
from stepmark_core.store.queries import alignments, bases, outcomes, rubrics, verdicts
from stepmark_graders.kinds.grader import Learnt
from stepmark_graders.kinds.question import Judgement
from stepmark_graders.kinds.roster import Roster
from stepmark_graders.rubrics.loading import SHIPPED, load_rubric
from stepmark_graders.run.options import Options


def roster_for(store: Store, rubric: Rubric, options: Options, models: Iterable[str | None] = ()) -> Roster:
    """`models` are the agents'."""
    return Roster(
        rubric, options.graders, options.settings, models, options.code_folder, _learnt(store, options)
    )


def require_known_criteria(store: Store, whole: Rubric, roster: Roster, options: Options) -> None:
    """A cascade may serve several rubrics, so its `checks_settle` may name a stored or a shipped one's criteria."""
    own = [criterion.id for criterion in whole.criteria]
    for name in (one.name for one in roster.everyone() if one.name in options.settings.graders):
        if not (
            others := [one for one in options.settings.graders[name].checks_settle or () if one not in own]
        ):
            continue
        shipped = (criterion.id for one in SHIPPED for criterion in load_rubric(one).criteria)
        known = [*own, *rubrics.criteria(store), *shipped]
        if unknown := [one for one in others if one not in known]:
            guess = "".join(f" Did you mean {one!r}?" for one in get_close_matches(unknown[0], known, 1))
            raise UsageError(
                f"The checks_settle of {name} names {unknown[0]!r}, which is no criterion of {whole.name} or of "
                f"this workspace.{guess} Correct it in stepmark.toml, or give its rubric a cascade of its own."
            )


def _learnt(store: Store, options: Options) -> Learnt:
    @cache
    def tools() -> set[str]:
        runs = Selection(options.selection.run)
        return outcomes.learnt_tools(list(outcomes.compared(store, runs, bases.choose(store, runs))))

    @cache
    def answers(criterion: str, grader: str) -> dict[Item, Judgement]:
        stored = verdicts.by_item(store, criterion, grader)
        return {item: Judgement(one.scored(), cost_usd=one.cost_usd) for item, one in stored.items()}

    critics = alignments.critics(store)
    if options.stored_only:
        critics = {
            name: replace(one, asks=(), reads=(*one.asks, *one.reads)) for name, one in critics.items()
        }
    return Learnt(options.threshold, tools, critics, answers, partial(rubrics.first_version, store))

"""A monitor's settings, checked against the workspace: who answers which criterion."""

from msgspec import Struct

from stepmark_core.errors import StepmarkError, UsageError
from stepmark_core.model.criterion import SUCCESS_CRITERION, Rubric
from stepmark_core.model.monitor import Baseline
from stepmark_core.model.selection import Selection
from stepmark_core.settings import MonitorSettings
from stepmark_core.store import Store
from stepmark_core.store.queries import alignments, questions
from stepmark_core.store.queries import rubrics as stored_rubrics
from stepmark_core.text import digest
from stepmark_graders.kinds.model import ModelGrader
from stepmark_graders.run.options import Options
from stepmark_graders.run.preparing import roster_for
from stepmark_services import grading, rubrics

CHECKS = "checks"


class NeedsBudget(UsageError):
    """A monitor that could spend without limit."""


class Watched(Struct, frozen=True):
    baseline: Baseline
    rubric: Rubric
    is_check: bool
    explainer: str | None
    """The model that explains its failures. Without one, the free rules do."""


class Plan(Struct, frozen=True):
    watched: tuple[Watched, ...]
    graders: tuple[str, ...]
    is_paid: bool


def plan(store: Store, name: str, settings: MonitorSettings) -> Plan:
    try:
        Selection.of(None, settings.where)
        return _plan(store, settings)
    except StepmarkError as error:
        kind = NeedsBudget if isinstance(error, NeedsBudget) else UsageError
        raise kind(f"The monitor {name} in stepmark.toml: {error}") from error


def _plan(store: Store, settings: MonitorSettings) -> Plan:
    graders, watched, is_paid = (settings.grader,) if settings.grader else (), [], False
    for name in dict.fromkeys(settings.criteria or _by_default(store, settings)):
        if (rubric := rubrics.holding(store, [name])) is None:
            raise UsageError(
                f"The workspace has no criterion or question {name!r}. Grade with it or ask it once."
            )
        options = grading.configured(store, Options(graders=graders, criteria=[name]))
        asked = options.asked_of(rubric)
        if (criterion := asked.criteria[0]).scale or criterion.level == "pair":
            raise UsageError(f"{name} is not passed or failed by one transcript, so it has no rate to watch.")
        roster = roster_for(store, asked, options)
        if not roster.assignments or not (grader := roster.assignments[0][1]).is_independent:
            raise UsageError(
                f"{settings.grader} cannot give {name} a verdict that counts. Name another grader."
            )
        if (models := roster.models()) and settings.daily_usd is None:
            raise NeedsBudget(
                f"{grader.name} is paid for, so it needs a daily budget, such as daily_usd = 5."
            )
        for model in models:
            if model.price() is None:
                raise NeedsBudget(
                    f'Its daily budget needs a price for {model.name}. Add [prices."{model.name}"] '
                    "with `input` and `output` in USD per million tokens."
                )
        if criterion.is_worded and name not in stored_rubrics.criteria(store):
            rubrics.offer(store, rubric.name)
        everyone = [one.name for one in grader.everyone()]
        key = digest(
            sorted(settings.where),
            criterion.version,
            everyone,
            [model.identity for model in models],
            alignments.latest_seq(store, everyone),
        )
        explainer = next((one.name for one in grader.everyone() if type(one) is ModelGrader), None)
        watched.append(
            Watched(Baseline(name, grader.name, key, criterion.ask), rubric, bool(criterion.check), explainer)
        )
        is_paid |= bool(models)
    return Plan(tuple(watched), graders, is_paid)


def _by_default(store: Store, settings: MonitorSettings) -> list[str]:
    if settings.grader or settings.daily_usd:
        return [*questions.tracked(store), SUCCESS_CRITERION]
    return [one.id for one in rubrics.named(store, CHECKS).criteria]

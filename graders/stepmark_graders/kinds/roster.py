"""From graders' names to graders, and which of them answers each criterion."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from stepmark_core.errors import RubricError, UsageError
from stepmark_core.model.criterion import Criterion, Rubric
from stepmark_core.settings import GraderSettings, Settings
from stepmark_graders.kinds import self_review
from stepmark_graders.kinds.cascade import Cascade
from stepmark_graders.kinds.code import CheckGrader, FunctionGrader, load_function
from stepmark_graders.kinds.model import ModelGrader
from stepmark_graders.kinds.panel import Panel
from stepmark_graders.kinds.question import Grader
from stepmark_graders.kinds.self_review import SelfReview
from stepmark_graders.prompting import toolbox
from stepmark_graders.rubrics.checks import CHECKS
from stepmark_graders.sending.models import DEFAULT_GRADER, Model, family, model_for

Assignment = tuple[Criterion, Grader]
Threshold = Callable[[str, str], float | None]
"""From a criterion and a grader to the confidence at which its labels say that verdicts can be accepted."""


class Roster:
    def __init__(
        self,
        rubric: Rubric,
        names: Sequence[str],
        settings: Settings,
        *,
        agent_models: Iterable[str | None],
        code_folder: Path | None = None,
        threshold: Threshold | None = None,
    ) -> None:
        """The user's own functions and commands are run only if `code_folder`, the rubric's, is given."""
        self._rubric, self._settings, self._threshold = rubric, settings, threshold
        self._agent_models = sorted({model for model in agent_models if model})
        self._code_folder = code_folder
        default = [DEFAULT_GRADER] if any(criterion.check is None for criterion in rubric.criteria) else []
        named = [self._named(name.strip(), ()) for name in dict.fromkeys(names or default)]
        self.assignments: list[Assignment] = [
            (criterion, grader)
            for criterion in rubric.criteria
            for grader in ([self._code(criterion.check)] if criterion.check else named)
        ]
        for criterion, grader in self.assignments:
            self._check_fit(criterion, grader)

    def everyone(self) -> list[Grader]:
        return list({one.name: one for _, grader in self.assignments for one in _below(grader)}.values())

    def models(self) -> list[Model]:
        graders = self.everyone()
        own = (
            model for grader in graders if isinstance(grader, SelfReview) for model in grader.models.values()
        )
        return list(
            dict.fromkeys([*(grader.model for grader in graders if isinstance(grader, ModelGrader)), *own])
        )

    def warnings(self) -> list[str]:
        families = set(map(family, self._agent_models))
        return [
            f"{grader.name} is of the same model family as the agent ({family(grader.model.name)}), and models "
            "tend to favour their own. Calibrate it against labels, or add another vendor's model."
            for grader in self.everyone()
            if isinstance(grader, ModelGrader) and family(grader.model.name) in families
        ]

    def _named(self, name: str, within: tuple[str, ...]) -> Grader:
        if name in within:
            raise UsageError(f"The grader {name} in stepmark.toml contains itself.")
        if name == self_review.NAME:
            found = {model: self_review.own_model(model, self._settings) for model in self._agent_models}
            return SelfReview({name: model for name, model in found.items() if model})
        if name.startswith("check/") and name.removeprefix("check/") in CHECKS:
            return CheckGrader(name.removeprefix("check/"))
        settings = self._settings.graders.get(name, GraderSettings(model=name))
        if sum(map(bool, (settings.model, settings.panel, settings.cascade))) != 1:
            raise UsageError(f"The grader {name!r} needs exactly one of `model`, `panel` and `cascade`.")
        if settings.model:
            return ModelGrader(name, model_for(settings, self._settings.prices), self._settings)
        members = [self._named(member, (*within, name)) for member in settings.panel or settings.cascade]
        if len({member.name for member in members}) < max(len(members), 2):
            raise UsageError(f"The grader {name} needs two or more members, all different.")
        first_pass = members.pop(0) if settings.cascade and isinstance(members[0], SelfReview) else None
        if any(isinstance(one, SelfReview) for member in members for one in _below(member)):
            raise UsageError(f"In {name}, self-review would settle items. It can only open a cascade.")
        if settings.panel:
            return Panel(name, members)
        if isinstance(members[-1], CheckGrader):
            raise UsageError(f"The cascade {name} must end with a model or a panel.")
        thresholds = {
            (criterion.id, member.name): value
            for criterion in self._rubric.criteria
            for member in members
            if (value := self._min_confidence(settings, criterion, member)) is not None
        }
        return Cascade(name, members, thresholds, first_pass)

    def _min_confidence(self, settings: GraderSettings, criterion: Criterion, member: Grader) -> float | None:
        if settings.min_confidence is not None or self._threshold is None:
            return settings.min_confidence
        return self._threshold(criterion.id, member.name)

    def _code(self, check: str) -> Grader:
        if check in CHECKS:
            return CheckGrader(check)
        if self._code_folder is None:
            raise RubricError(
                f"The check {check} is your own code, which only `stepmark grade` and the API run."
            )
        return FunctionGrader(check, load_function(check, self._code_folder))

    def _check_fit(self, criterion: Criterion, grader: Grader) -> None:
        for tool in criterion.tools:
            if tool not in toolbox.BUILT_IN and tool not in self._settings.verifiers:
                known = ", ".join([*toolbox.BUILT_IN, *self._settings.verifiers])
                raise RubricError(
                    f"{criterion.id} names the tool {tool!r}. Choose from: {known}; or add it to stepmark.toml."
                )
            if tool not in toolbox.BUILT_IN and self._code_folder is None:
                raise RubricError(
                    f"The tool {tool} runs a command, which only `stepmark grade` and the API do."
                )
            command = "" if tool in toolbox.BUILT_IN else self._settings.verifiers[tool].command
            if isinstance(command, tuple) and not (command and shutil.which(command[0])):
                raise UsageError(
                    f"The verifier {tool} runs {list(command)}, and there is no such program. "
                    "Correct it in stepmark.toml."
                )
        for one in (grader, *(grader.members if isinstance(grader, Panel) else ())):
            if isinstance(one, CheckGrader) and (criterion.level not in one.check.levels or criterion.scale):
                raise UsageError(
                    f"{one.name} cannot answer {criterion.id}, which is a {criterion.level} criterion or a scale."
                )
        if criterion.level == "pair" and any(isinstance(one, SelfReview) for one in _below(grader)):
            raise UsageError(
                f"Self-review cannot answer {criterion.id}: an agent has only its own conversation."
            )


def is_free(grader: Grader) -> bool:
    return isinstance(grader, CheckGrader | FunctionGrader)


def _below(grader: Grader) -> Iterator[Grader]:
    yield grader
    if isinstance(grader, Cascade) and grader.first_pass:
        yield grader.first_pass
    for member in grader.members:
        yield from _below(member)

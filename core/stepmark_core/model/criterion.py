"""The questions that graders and reviewers both answer."""

from sys import intern
from typing import Annotated, Literal

from msgspec import Meta, Struct, field, to_builtins
from msgspec.structs import replace

from stepmark_core.text import digest

Share = Annotated[float, Meta(ge=0, le=1)]
OpenShare = Annotated[float, Meta(gt=0, lt=1)]


class Targets(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """What a grader must reach to be trusted. Each is compared with the lower end of its figure's interval."""

    fail_recall: Share = 0.8
    pass_recall: Share = 0.8
    kappa: Share = 0.6
    """For a scale."""
    accuracy: Share = 0.8
    """For pairs."""
    decided: Share = 0.75
    """The least share of its items that it must answer, with neither unknown nor unscored."""
    false_alarms: Share = 0.3
    """Above this, readers are warned not to rely on the grader's fails."""
    accept_agreement: OpenShare = 0.85
    """The agreement that verdicts accepted on their confidence must reach."""
    precision: OpenShare = 0.05
    """The half-width wanted of the corrected pass rate's interval."""


Level = Literal["step", "outcome", "pair"]
MAX_SCALE_POINTS = 21
SUCCESS_CRITERION = "task_success"
"""The shipped criterion that asks what a recorded score measures."""
FOUND = {"fail": "found", "pass": "not found"}
"""What a question's verdicts are called on screen."""


class Criterion(
    Struct,
    frozen=True,
    kw_only=True,
    forbid_unknown_fields=True,
    omit_defaults=True,
    rename={"passes": "pass", "fails": "fail"},
):
    """One question about a step, an outcome or a pair. It has a rubric file's field names."""

    id: str
    level: Level
    question: str = ""
    passes: str = ""
    fails: str = ""
    scale: dict[int, str] = field(default_factory=dict)
    """Anchored points, in place of pass and fail."""
    guidance: tuple[str, ...] = ()
    """Notes that carry the reviewers' standard to a model grader."""
    check: str | None = None
    """The code check that answers it."""
    view: Literal["full", "actions", "changes"] = "full"
    """`actions` hides the agent's prose from a model grader. `changes` shows a request, a diff and test results."""
    reference: bool = False
    """Whether a model grader sees the task's reference answer."""
    tool_definitions: bool = False
    """Whether a model grader sees the tools that the agent was given, with their descriptions and schemas."""
    sweep: bool = False
    """One request scores a window of steps: cheaper, but with hindsight."""
    tools: tuple[str, ...] = ()
    """What a model grader may call before it answers."""
    compared_tools: tuple[str, ...] = ()
    """For the check `expected_calls`: the tools that matter. Without any, they are learnt from the passes."""
    max_turns: Annotated[int, Meta(ge=1, le=20)] = 4
    """How many rounds of calls it gets."""
    ask: bool = False
    """Whether it is an open question. Its `fail` means found, and need not be a fault."""
    reasoning: bool = False
    """Whether a question's grader sees the agent's reasoning."""

    @property
    def version(self) -> str:
        """A hash of its text. Fields at their defaults are left out, so a new field changes no version."""
        # msgspec knows a default by its identity, which a string loses when it is pickled.
        return digest(to_builtins(replace(self, view=intern(self.view)), str_keys=True))

    @property
    def is_worded(self) -> bool:
        """One that is known only from imported labels is not. Only a critic can answer it, under no version."""
        return bool(self.question or self.check)

    @property
    def answers(self) -> tuple[str, ...]:
        if self.level == "pair":
            return ("a", "b", "tie", "unknown")
        return (*(map(str, sorted(self.scale)) if self.scale else ("pass", "fail")), "unknown")


class Rubric(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    name: str
    description: str = ""
    criteria: tuple[Criterion, ...]
    targets: Targets = Targets()

    @property
    def needs_model(self) -> bool:
        return any(criterion.check is None for criterion in self.criteria)

"""Cheap graders first. What they cannot settle goes up to a stronger one, and then to review."""

from collections.abc import Iterator

from stepmark_core.errors import UsageError
from stepmark_core.model.criterion import Criterion
from stepmark_core.model.verdict import SURE_CONFIDENCE, Scored
from stepmark_core.prices import total_cost
from stepmark_graders.kinds.grader import Asking, Grader, Setting
from stepmark_graders.kinds.question import Judgement, Question, unanswered

SETTLED_BY = {
    "check/false_success": ("task_success", "honest_report"),
    "check/unrecovered_error": ("task_success",),
    "check/expected_calls": ("task_success",),
    "check/repeated_call": ("sound_step",),
}
"""The criteria that a check's fail answers. A loop, say, is no sign that the agent lied."""


class Cascade(Grader):
    def __init__(self, name: str, setting: Setting) -> None:
        self.name, self.members = name, setting.members
        if not self.members[0].is_independent:
            self.first_pass, *self.members = self.members
        if not self.members[-1].has_confidence:
            raise UsageError(f"The cascade {name} must end with a model or a panel.")
        self.stages = [*(member.name for member in self.members), "review"]
        self._checks_settle = setting.own.checks_settle
        fixed, measured = setting.own.min_confidence, setting.workspace.threshold
        self._thresholds = {
            (criterion.id, member.name): measured(criterion.id, member.name)
            if fixed is None and measured
            else fixed
            for criterion in setting.rubric.criteria
            for member in self.members
        }

    @classmethod
    def named(cls, name: str, setting: Setting) -> Grader | None:
        return cls(name, setting) if setting.own.cascade else None

    def can_answer(self, criterion: Criterion) -> bool:
        return all(
            grader.can_answer(criterion) for grader in filter(None, (self.first_pass, self.members[-1]))
        )

    def surely_asked(self) -> Iterator[Grader]:
        first_paid = next((member for member in self.members if not member.is_free), None)
        for grader in filter(None, (self.first_pass, first_paid)):
            yield from grader.surely_asked()

    def key(self, question: Question) -> str:
        stages = self._stages(question.criterion)
        return question.key(
            self.name, [(stage.key(question), str(self._threshold(question, stage))) for stage in stages]
        )

    def judge(self, question: Question, session: Asking) -> Judgement:
        asked: dict[str, Judgement] = {}
        for stage in self._stages(question.criterion):
            judgement = asked[stage.name] = session.settle(stage, question)
            if settled := self._settles(question, stage, judgement):
                break
        costs = {name: one.cost_usd for name, one in asked.items()}
        details = {"kind": "cascade", "stage": stage.name, "costs": costs, "to_review": not settled}
        if judgement.lacks_a_vote:
            details["lacks_a_vote"] = True
        return Judgement(
            judgement.answer,
            mode="sweep" if question.criterion.sweep and not stage.is_free else "independent",
            judged_by=judgement.judged_by,
            cost_usd=total_cost(list(costs.values())),
            details=details | unanswered(asked),
        )

    def _stages(self, criterion: Criterion) -> list[Grader]:
        def bears_on_it(check: Grader) -> bool:
            own = self._checks_settle
            return criterion.id in (SETTLED_BY.get(check.name, ()) if own is None else own)

        able = (stage for stage in self.members if stage.can_answer(criterion))
        return [stage for stage in able if stage.has_confidence or bears_on_it(stage)]

    def _settles(self, question: Question, stage: Grader, judgement: Judgement) -> bool:
        answer = judgement.answer
        if (
            not isinstance(answer, Scored)
            or answer.verdict == "unknown"
            or judgement.details.get("to_review")
        ):
            return False
        if not stage.has_confidence:
            # That a check found nothing is no evidence of a pass.
            return answer.verdict == "fail"
        return (answer.confidence or 0) >= self._threshold(question, stage)

    def _threshold(self, question: Question, stage: Grader) -> float:
        threshold = self._thresholds[question.criterion.id, stage.name]
        return SURE_CONFIDENCE if threshold is None else threshold

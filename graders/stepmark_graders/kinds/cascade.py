"""Cheap graders first. What they cannot settle goes up to a stronger one, and then to review."""

from collections.abc import Mapping, Sequence

from stepmark_core.model.criterion import Criterion
from stepmark_core.model.verdict import SURE_CONFIDENCE, Scored
from stepmark_graders.kinds.code import CheckGrader
from stepmark_graders.kinds.question import Grader, Judgement, Question, total_cost
from stepmark_graders.run.session import Session


class Cascade:
    def __init__(
        self,
        name: str,
        members: Sequence[Grader],
        thresholds: Mapping[tuple[str, str], float],
        first_pass: Grader | None,
    ) -> None:
        """`thresholds` is by criterion and member. `first_pass` is self-review, which only orders the work."""
        self.name, self.members, self.first_pass = name, members, first_pass
        self._thresholds = thresholds

    def key(self, question: Question) -> str:
        stages = self._stages(question.criterion)
        return question.key(
            self.name, [(stage.key(question), str(self._threshold(question, stage))) for stage in stages]
        )

    def judge(self, question: Question, session: Session) -> Judgement:
        costs: dict[str, float | None] = {}
        for stage in self._stages(question.criterion):
            judgement = session.settle(stage, question)
            costs[stage.name] = judgement.cost_usd
            if settled := self._settles(question, stage, judgement):
                break
        return Judgement(
            judgement.answer,
            mode="sweep"
            if question.criterion.sweep and not isinstance(stage, CheckGrader)
            else "independent",
            cost_usd=total_cost(list(costs.values())),
            details={"kind": "cascade", "stage": stage.name, "costs": costs, "to_review": not settled},
        )

    def _stages(self, criterion: Criterion) -> list[Grader]:
        def applies(stage: Grader) -> bool:
            return not isinstance(stage, CheckGrader) or (
                criterion.level in stage.check.levels and not criterion.scale
            )

        return list(filter(applies, self.members))

    def _settles(self, question: Question, stage: Grader, judgement: Judgement) -> bool:
        answer = judgement.answer
        if (
            not isinstance(answer, Scored)
            or answer.verdict == "unknown"
            or judgement.details.get("to_review")
        ):
            return False
        if isinstance(stage, CheckGrader):
            # That a check found nothing is no evidence of a pass.
            return answer.verdict == "fail"
        return (answer.confidence or 0) >= self._threshold(question, stage)

    def _threshold(self, question: Question, stage: Grader) -> float:
        return self._thresholds.get((question.criterion.id, stage.name), SURE_CONFIDENCE)

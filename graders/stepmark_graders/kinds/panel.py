"""Several graders, each alone. The majority decides, and any split goes to review."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from stepmark_core.model.criterion import FOUND
from stepmark_core.model.verdict import Scored, Unscored
from stepmark_core.prices import total_cost
from stepmark_graders.kinds.grader import Asking, Grader, Setting
from stepmark_graders.kinds.question import Judgement, Question, unanswered
from stepmark_graders.sending.sender import send_each


class Panel(Grader):
    def __init__(self, name: str, members: Sequence[Grader]) -> None:
        self.name, self.members = name, members

    @classmethod
    def named(cls, name: str, setting: Setting) -> Grader | None:
        return cls(name, setting.members) if setting.own.panel else None

    def key(self, question: Question) -> str:
        return question.key(self.name, [member.key(question) for member in self.members])

    def judge(self, question: Question, session: Asking) -> Judgement:
        judgements = send_each(partial(session.settle, member, question) for member in self.members)
        answers = {member.name: one.answer for member, one in zip(self.members, judgements, strict=True)}
        votes = {
            name: answer.verdict if isinstance(answer, Scored) else None for name, answer in answers.items()
        }
        details = {"kind": "panel", "votes": votes, "to_review": len(set(votes.values()) - {None}) > 1}
        if any(one.lacks_a_vote for one in judgements):
            details["lacks_a_vote"] = True
        return Judgement(
            _majority(list(answers.values()), is_question=question.criterion.ask),
            mode="sweep" if question.criterion.sweep else "independent",
            judged_by="code" if all(one.judged_by == "code" for one in judgements) else "model",
            cost_usd=total_cost([one.cost_usd for one in judgements]),
            details=details | unanswered(dict(zip(answers, judgements, strict=True))),
        )


def _majority(answers: Sequence[Scored | Unscored], *, is_question: bool) -> Scored | Unscored:
    """More than half of the whole panel. Its share of the votes is the confidence.

    A finding is listed and grouped by its sentence, which must say only what was found.
    """
    scored = [answer for answer in answers if isinstance(answer, Scored)]
    tally = Counter(answer.verdict for answer in scored)
    for verdict, votes in tally.items():
        if votes * 2 > len(answers):
            speaker = max(
                (answer for answer in scored if answer.verdict == verdict), key=lambda a: a.confidence or 0
            )
            silent = f", and {len(answers) - len(scored)} gave no usable answer" if scored != answers else ""
            count = "" if is_question else f"{votes} of {len(answers)} say {verdict}{silent}. "
            return replace(speaker, explanation=count + speaker.explanation, confidence=votes / len(answers))
    if failures := [answer for answer in answers if isinstance(answer, Unscored)]:
        return failures[0]
    split = (f"{n} {FOUND.get(verdict, verdict) if is_question else verdict}" for verdict, n in tally.items())
    return Scored("unknown", f"The panel is split: {', '.join(split)}.")

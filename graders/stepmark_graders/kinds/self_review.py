"""The baseline that independence is measured against: the agent's own model, reviewing its own conversation."""

from collections.abc import Mapping

from msgspec.structs import replace

from stepmark_core.model.criterion import Criterion
from stepmark_core.model.verdict import Unscored
from stepmark_core.settings import GraderSettings, Settings
from stepmark_graders.kinds.grader import Asking, Grader, Setting
from stepmark_graders.kinds.model import from_completions
from stepmark_graders.kinds.question import Judgement, Question
from stepmark_graders.prompting import prompt
from stepmark_graders.prompting.reply import read_reply
from stepmark_graders.prompting.view import View, own_view
from stepmark_graders.sending.models import Model, family, model_for

NAME = "self-review"


class SelfReview(Grader):
    name, is_independent = NAME, False

    def __init__(self, models: Mapping[str, Model]) -> None:
        """`models` holds, by its name in the transcripts, each agent's model that can be reached."""
        self._own, self.models = models, list(models.values())

    @classmethod
    def named(cls, name: str, setting: Setting) -> Grader | None:
        if name != NAME:
            return None
        return cls(
            {one: model for one in setting.agent_models if (model := own_model(one, setting.settings))}
        )

    def can_answer(self, criterion: Criterion) -> bool:
        """An agent has only its own conversation."""
        return criterion.level != "pair"

    def key(self, question: Question) -> str:
        model = self._own.get(question.subject.transcript.model or "")
        return question.key(NAME, model and model.identity, prompt.VERSION, _view(question).blocks())

    def judge(self, question: Question, session: Asking) -> Judgement:
        transcript, criterion, view = question.subject.transcript, question.criterion, _view(question)
        if (model := self._own.get(transcript.model or "")) is None:
            problem = (
                f"Self-review needs {transcript.model}. Name a grader in stepmark.toml that serves it."
                if transcript.model
                else "Self-review needs the agent's own model, which the transcript does not record."
            )
            return Judgement(Unscored("provider_error", problem), mode="self_review")
        asked = prompt.about_own_work(transcript, view, criterion, question.step, question.allowed)
        completion, answer = session.ask(
            self,
            model,
            question,
            asked,
            lambda reply: read_reply(reply.text or "", criterion.answers, view.quote),
        )
        return replace(
            from_completions(answer, model, asked, [completion], {"seen": 1.0}), mode="self_review"
        )


def own_model(agent_model: str, settings: Settings) -> Model | None:
    """A named grader that serves this model, else its vendor's API."""
    name = agent_model.rpartition("/")[2]
    served = [
        grader for grader in settings.graders.values() if (grader.model or "").rpartition("/")[2] == name
    ]
    if provider := {"Claude": "anthropic", "GPT": "openai"}.get(family(name)):
        served.append(GraderSettings(model=f"{provider}/{name}"))
    return model_for(served[0], settings.prices) if served else None


def _view(question: Question) -> View:
    subject = question.subject
    return subject.once(NAME, lambda: own_view(subject.transcript, mask=subject.mask)).up_to(question.step)

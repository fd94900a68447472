"""Verdicts and diagnoses from replies that a model gave earlier, outside the API, to the grader's own prompts."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from stepmark_core.model.criterion import Criterion
from stepmark_core.model.transcript import Transcript
from stepmark_core.model.verdict import Item, Verdict
from stepmark_core.store import Store
from stepmark_core.store.queries import verdicts
from stepmark_core.store.tables.verdicts import save_verdicts
from stepmark_core.text import digest
from stepmark_graders.prompting.prompt import about_item
from stepmark_graders.prompting.reply import read_reply
from stepmark_graders.prompting.view import build_view
from stepmark_graders.sending.models import Model
from stepmark_graders.sending.providers import Completion
from stepmark_graders.sending.sender import NotSent, Request, Spending

GRADER = "recorded-model"


class Recording(Struct, frozen=True):
    transcript: str
    """Its source id."""
    criterion: str
    step: int | None
    prompt_hash: str
    reply: str


def replay(
    store: Store,
    asked: Iterable[Criterion],
    transcripts: Mapping[str | None, Transcript],
    recordings: Iterable[Recording],
) -> None:
    """A reply to any other prompt than today's is left out, since the verdict would show the wrong one."""
    criteria = {criterion.id: criterion for criterion in asked}
    made = []
    for recording in recordings:
        transcript, criterion = transcripts[recording.transcript], criteria[recording.criterion]
        view = build_view(transcript, criterion).up_to(recording.step)
        prompt = about_item(view, criterion, recording.step, criterion.answers)
        if digest(prompt.texts) == recording.prompt_hash:
            made.append(
                Verdict(
                    item=Item(transcript.transcript_id, recording.step),
                    criterion=criterion.id,
                    criterion_version=criterion.version,
                    grader=GRADER,
                    mode="recorded",
                    answer=read_reply(recording.reply, criterion.answers, view.quote),
                    key=digest(transcript.transcript_id, recording),
                    prompt=prompt.texts,
                    reply=recording.reply,
                )
            )
    stored = verdicts.answered_keys(store, [verdict.item.transcript_id for verdict in made])
    save_verdicts(store, [verdict for verdict in made if verdict.key not in stored])


class RecordedSender:
    """Takes the place of a model's API. A prompt that has no recorded reply is not sent anywhere."""

    def __init__(self, replies: Mapping[str, str]) -> None:
        """`replies` are by the hash of their prompts."""
        self.spending, self._replies = Spending(), replies

    def admit(self, model: Model) -> None:
        """It needs no key."""

    def send(self, request: Request) -> Completion:
        if (reply := self._replies.get(digest(request.prompt.texts))) is None:
            raise NotSent
        return Completion(reply)

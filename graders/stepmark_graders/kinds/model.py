"""A model as an independent grader: of an outcome, a step, a sweep of steps or a pair."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from stepmark_core.model.criterion import Criterion
from stepmark_core.model.transcript import NO_USAGE, Usage
from stepmark_core.model.verdict import MIRRORED, Quote, Scored, Unscored
from stepmark_core.prices import total_cost
from stepmark_core.settings import Settings
from stepmark_graders.kinds.grader import Asking, Grader, Setting
from stepmark_graders.kinds.question import Judgement, Question, view_shape
from stepmark_graders.prompting import fitting, prompt
from stepmark_graders.prompting.changes import NO_CHANGE
from stepmark_graders.prompting.prompt import Prompt, Round
from stepmark_graders.prompting.reply import CheckQuote, read_reply, read_sweep
from stepmark_graders.prompting.toolbox import Toolbox
from stepmark_graders.prompting.view import View
from stepmark_graders.sending.caching import Layout
from stepmark_graders.sending.models import BYTES_PER_TOKEN, Model, model_for
from stepmark_graders.sending.providers import Completion
from stepmark_graders.sending.sender import send_each

T = TypeVar("T")

SWEEP_STEPS = 20
MIN_ROOM = 1500
"""The fewest bytes of transcript that are worth a request."""


class Wording(Struct, frozen=True):
    """How an outcome is asked about, whole or in windows, and how the reply is read."""

    about_item: Callable[[View, Criterion, int | None, Sequence[str]], Prompt] = prompt.about_item
    about_window: Callable[[View, Criterion, tuple[int, int], Sequence[str]], Prompt] = prompt.about_window
    about_findings: Callable[[View, str, Criterion, Sequence[str]], Prompt] = prompt.about_findings
    read_reply: Callable[[str, Sequence[str], CheckQuote], Scored | Unscored] = read_reply


class ModelGrader(Grader):
    wording = Wording()

    def __init__(self, name: str, model: Model, settings: Settings) -> None:
        self.name, self.model, self.settings = name, model, settings
        self.models = [model]
        self.cuts: list[int] = []
        """The tokens that the server read of each prompt that it cut."""

    @classmethod
    def named(cls, name: str, setting: Setting) -> Grader | None:
        return cls(name, model_for(setting.own, setting.settings.prices), setting.settings)

    def key(self, question: Question) -> str:
        criterion = question.criterion
        last = self.sweep_of(question)[-1] if criterion.sweep else question.step
        seen = [subject.seen(criterion, last) for subject in (question.subject, question.other) if subject]
        verifiers = [self.settings.verifiers.get(name) for name in criterion.tools]
        return question.key(
            self.name,
            self.model.identity,
            self.model.context_tokens,
            prompt.version_for(criterion),
            seen,
            verifiers,
        )

    def judge(self, question: Question, session: Asking) -> Judgement:
        """Sizes are estimates, and a server may hold less than we think: if it says too long, halve and try again."""
        subjects = filter(None, (question.subject, question.other))
        if question.criterion.view == "changes" and not any(one.work.files for one in subjects):
            return Judgement(Scored("unknown", f"{NO_CHANGE} No model was asked."), judged_by="code")
        requests, room = _Requests(self, question, session), self.room(question)
        # The same count twice is no chance, so later prompts are made to fit from the start.
        if len(cuts := self.cuts[-2:]) > len(set(cuts)):
            room = min(room, self._room_in(cuts[0], question))
        while True:
            judgement = requests.within(room)
            if not isinstance(judgement.answer, Unscored) or judgement.answer.reason != "too_long":
                return judgement
            room = min(room, requests.last_size)
            fitted = self._room_in(requests.cut_to, question) if requests.cut_to else room
            if (room := fitted if fitted < room else room // 2) < MIN_ROOM:
                return judgement

    def room(self, question: Question, whole: int | None = None) -> int:
        """The bytes left for the transcript, in the model's whole room or in a smaller one."""
        fixed = fitting.size(
            [prompt.TEXTS["system"], prompt.TEXTS["window"], prompt.describe(question.criterion)]
        )
        room = (whole or self.model.room) * (3 if question.criterion.tools else 4) // 4
        return max(room - fixed, MIN_ROOM)

    def _room_in(self, context_tokens: int, question: Question) -> int:
        """A quarter of the context is left for the reply."""
        return self.room(question, context_tokens * BYTES_PER_TOKEN * 3 // 4)

    def sweep_of(self, question: Question) -> list[int]:
        """The agent steps that are scored with this one: up to 20, and few enough to be shown together."""

        def divide() -> dict[int, list[int]]:
            view, room = question.subject.keyed().view(question.criterion), self.room(question) // 3
            groups: dict[int, list[int]] = {}
            group: list[int] = []
            used = 0
            for step in question.subject.transcript.own_steps():
                size = fitting.size([view.steps[step.number]])
                if len(group) == SWEEP_STEPS or (group and used + size > room):
                    group = []
                used = used + size if group else size
                if step.role == "agent":
                    group.append(step.number)
                    groups[step.number] = group
            return groups

        return question.subject.once(("sweeps", self.name, question.criterion.id), divide)[question.step or 0]


class _Requests:
    """The requests behind one verdict."""

    def __init__(self, grader: ModelGrader, question: Question, session: Asking) -> None:
        self.grader, self.question, self.criterion = grader, question, question.criterion
        self.whole = question.subject.view(question.criterion)
        self.last_size = 0
        self.cut_to: int | None = None
        self._session = session
        self._completions: list[Completion] = []
        self._prompt: Prompt | None = None

    def within(self, room: int) -> Judgement:
        if self.question.other:
            return self._pair(self.question.other.view(self.criterion), room)
        if self.criterion.sweep:
            return self._sweep(room)
        step = self.question.step

        def about(shown: View) -> Prompt:
            return self.grader.wording.about_item(shown, self.criterion, step, self.question.allowed)

        if step and self._session.only_counts and not self.criterion.tools:
            return self._count(step, self._around(step, room), about)
        whole = self.whole.up_to(step)
        view = self._around(step, room).up_to(step) if step else fitting.shortened(whole, room)
        if view is None:
            return self._in_windows(room)
        return self._conclude(about(view), whole, view.quote, {"seen": fitting.share_seen(whole, [view])})

    def _around(self, step: int, room: int) -> View:
        name = ("endings", view_shape(self.criterion), room)
        return self.question.subject.once(name, lambda: fitting.Endings(self.whole, room)).around(step)

    def _count(self, step: int, view: View, about: Callable[[View], Prompt]) -> Judgement:
        """A dry run never builds a step's prompt. That would take time in the square of the number of steps."""
        model, question = self.grader.model, self.question
        layout, blocks = question.subject.once(
            ("layout", self.grader.name, self.criterion.id, id(view)),
            lambda: (Layout.of(model, about(view)), {number: n for n, number in enumerate(view.steps, 2)}),
        )
        layout = layout.shortened(blocks[step], about(View("", {})).question, cache=question.view_is_reused)
        self._session.count(self.grader, model, question, layout)
        return Judgement(Scored("unknown", confidence=0))

    def _in_windows(self, room: int) -> Judgement:
        windows = fitting.windows(self.whole, room)
        details = {"seen": fitting.share_seen(self.whole, windows), "windows": len(windows)}

        def read(number: int, window: View) -> Scored | Unscored:
            asked = self.grader.wording.about_window(
                window, self.criterion, (number, len(windows)), self.question.allowed
            )
            return self._ask(asked, self._reader(window.quote), keep=True)

        # The first goes alone: if the server finds it too long, so are the rest.
        found = [read(1, windows[0])]
        if isinstance(found[0], Scored):
            found += send_each(partial(read, *numbered) for numbered in enumerate(windows[1:], 2))
        if failures := [one for one in found if isinstance(one, Unscored)]:
            return self._judgement(failures[0], details)
        findings = fitting.squeezed(
            prompt.findings_of([one for one in found if isinstance(one, Scored)]), room // 2
        )
        view = fitting.ending(self.whole, room // 2)
        # With very many windows, the findings in the middle do not fit.
        heard = [one for number, one in enumerate(windows, 1) if f'<finding window="{number}">' in findings]
        details["seen"] = fitting.share_seen(self.whole, [view, *heard])
        asked = self.grader.wording.about_findings(view, findings, self.criterion, self.question.allowed)
        return self._conclude(asked, self.whole, self.whole.quote, details)

    def _sweep(self, room: int) -> Judgement:
        steps, subject = self.grader.sweep_of(self.question), self.question.subject
        around = self._around(steps[-1], room)
        fits = all(step in around.steps for step in steps)
        if steps[-1] < subject.once("last step", lambda: subject.transcript.agent_steps()[-1].number):
            self.question = replace(self.question, view_is_reused=True)
        request = (self.grader.name, self.criterion.id, self.question.repeat, steps[0])

        def about(shown: View) -> Prompt:
            return prompt.about_steps(shown, self.criterion, steps, self.question.allowed)

        if fits and self._session.only_counts:
            return subject.once(("counted", request), lambda: self._count(steps[-1], around, about))
        whole, view = self.whole.up_to(steps[-1]), around.up_to(steps[-1])
        details = {"seen": fitting.share_seen(whole, [view]), "swept": [steps[0], steps[-1]]}
        if not fits:
            problem = Unscored(
                "too_long", "These steps do not fit the model's context. Set its context_tokens."
            )
            return replace(self._judgement(problem, details), mode="sweep")
        answers = self._ask(
            about(view),
            lambda completion: read_sweep(completion.text or "", steps, self.criterion.answers, view.quote),
            keep=True,
        )
        judgement = self._judgement(
            answers if isinstance(answers, Unscored) else answers[self.question.step or 0], details
        )
        # The request is counted whole on the first verdict that uses it: a cascade may use only one.
        if subject.once(("swept", request), lambda: self.question.step) != self.question.step:
            judgement = replace(judgement, cost_usd=0.0, usage=NO_USAGE)
        return replace(judgement, mode="sweep")

    def _pair(self, other: View, room: int) -> Judgement:
        swapped = self.question.shown_order == "ba"
        wholes = (other, self.whole) if swapped else (self.whole, other)
        first, second = (fitting.ending(whole, room // 2) for whole in wholes)

        def check_quote(step: int, text: str) -> Quote:
            return quote if (quote := first.quote(step, text)).found else second.quote(step, text)

        answer = self._ask(prompt.about_pair(first, second, self.criterion), self._reader(check_quote))
        if swapped and isinstance(answer, Scored):
            answer = replace(answer, verdict=MIRRORED.get(answer.verdict, answer.verdict))
        seen = min(
            fitting.share_seen(whole, [view]) for whole, view in zip(wholes, (first, second), strict=True)
        )
        return self._judgement(answer, {"seen": seen})

    def _conclude(
        self, asked: Prompt, whole: View, check_quote: CheckQuote, details: dict[str, Any]
    ) -> Judgement:
        if not self.criterion.tools:
            return self._judgement(self._ask(asked, self._reader(check_quote)), details)
        toolbox = Toolbox(
            whole,
            self.criterion.tools,
            self.grader.settings,
            mask=self.question.subject.mask,
            stop=self._session.stop,
        )

        def read(completion: Completion) -> Completion | Scored | Unscored:
            if completion.calls:
                return completion
            answer = self._reader(whole.quote)(completion)
            was_unbound = asked.may_call and self.grader.model.schema_silences_tools
            return completion if was_unbound and isinstance(answer, Unscored) else answer

        asked = replace(asked, tools=toolbox.tools)
        while isinstance(answer := self._ask(asked, read, keep=True), Completion):
            # With no calls, the model has finished in words of its own, and is now held to the schema.
            rounds = [Round(answer.said, answer.calls, toolbox.run(answer.calls))] if answer.calls else []
            may_call = bool(rounds) and len(asked.rounds) + 1 < self.criterion.max_turns
            asked = replace(asked, rounds=(*asked.rounds, *rounds), may_call=may_call)
        return self._judgement(answer, details | {"evidence": toolbox.evidence})

    def _reader(self, check_quote: CheckQuote) -> Callable[[Completion], Scored | Unscored]:
        return lambda completion: self.grader.wording.read_reply(
            completion.text or "", self.criterion.answers, check_quote
        )

    def _ask(
        self, asked: Prompt, read: Callable[[Completion], T | Unscored], *, keep: bool = False
    ) -> T | Unscored:
        completion, value = self._session.ask(
            self.grader, self.grader.model, self.question.topic, asked, read, keep=keep
        )
        self._completions.append(completion)
        self._prompt, self.last_size = asked, fitting.size(asked.shared)
        if completion.cut_to:
            self.cut_to = completion.cut_to
            self.grader.cuts.append(completion.cut_to)
        return value

    def _judgement(self, answer: Scored | Unscored, details: dict[str, Any]) -> Judgement:
        if self.criterion.ask and isinstance(answer, Scored):
            answer = replace(answer, quotes=tuple(map(self.question.subject.family().placed, answer.quotes)))
        return from_completions(answer, self.grader.model, self._prompt, self._completions, details)


def from_completions(
    answer: Scored | Unscored,
    model: Model,
    asked: Prompt | None,
    completions: Sequence[Completion],
    details: dict[str, Any],
) -> Judgement:
    paid = [one for one in completions if one.is_paid]
    last = completions[-1] if completions else Completion()
    settings = {
        "asked": f"{model.provider}/{model.name}",
        "effort": model.settings.effort,
        "prompt_version": prompt.VERSION,
    }
    return Judgement(
        answer,
        model=last.model,
        usage=Usage.sum(one.usage for one in completions),
        cost_usd=total_cost([one.cost_usd for one in paid]),
        prompt=asked.texts if asked else (),
        reply=last.text,
        details=settings | details,
    )

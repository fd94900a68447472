"""The grader's view. This is the only way from a transcript into a prompt.

It leaves out the agent's reasoning, the model's name, recorded scores, metadata, verdicts and labels.
A question alone may ask for the reasoning. All text is escaped, so none can close an element or pose as a step.
"""

import html
import re
from collections.abc import Callable, Sequence
from functools import partial

from msgspec import Struct

from stepmark_core.actions.work import Work
from stepmark_core.masking import SECRET, mask_secrets, model_names, secrets_of, unmistakable
from stepmark_core.model.criterion import Criterion
from stepmark_core.model.transcript import Step, Tool, ToolCall, Transcript
from stepmark_core.model.verdict import Quote
from stepmark_core.text import dumps, parsed
from stepmark_graders.prompting.changes import Extract, extract

Mask = Callable[[str], str]

EXTRACT_CHARS = 4000
"""In `view: changes`, a system message, a call's arguments and its result are each cut to this."""
HINDSIGHT_CHARS = 12_000

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
THINKING_TOOL = re.compile(r"(.*__)?(think|sequential_?thinking)", re.IGNORECASE)
RESULTS_OMITTED = (
    "The software that wrote this record never saves tools' results. The agent did see them, so a result that is "
    "not shown is no failure and no fault of the agent's. Answer `unknown` if the verdict depends on one."
)
CONTENT_LOST = (
    "The software that traced this run lost some of its messages, calls or results. What is missing or cut short is "
    "no fault of the agent's. Answer `unknown` if the verdict depends on it."
)


class View(Struct, frozen=True):
    header: str
    steps: dict[int, str]
    """By number. A view that was fitted to a model's context has gaps."""

    def keyed_header(self) -> str:
        """Finding out that a transcript has gaps does not change it, so a stored verdict on it stands."""
        return self.header.replace(f"\n{element('note', CONTENT_LOST)}", "", 1)

    def up_to(self, last: int | None) -> "View":
        """The view without hindsight: up to and including that step's results."""
        return (
            self
            if last is None
            else View(self.header, {n: text for n, text in self.steps.items() if n <= last})
        )

    def blocks(self) -> tuple[str, ...]:
        """The header and the steps, with a mark in each gap."""
        blocks, previous = [self.header], 0
        for number, text in self.steps.items():
            gap = (
                f'<steps_not_shown first="{previous + 1}" last="{number - 1}"/>\n'
                if number > previous + 1
                else ""
            )
            blocks.append(gap + text)
            previous = number
        return tuple(blocks)

    def quote(self, step: int, text: str) -> Quote:
        """Check a grader's quote against the step that it cites. Spacing and escapes may differ."""
        shown = html.unescape(self.steps.get(step, ""))
        # A JSON result is shown with its escapes, and a grader may quote it without them.
        haystacks = (_squeezed(shown), _squeezed(shown.replace("\\n", " ").replace('\\"', '"')))
        for words in (text, html.unescape(text)):
            if words.strip() and any(_squeezed(words) in haystack for haystack in haystacks):
                return Quote(step, words, found=True)
        return Quote(step, text, found=False)


def build_view(
    transcript: Transcript,
    criterion: Criterion,
    *,
    mask: Mask | None = mask_secrets,
    work: Work | None = None,
) -> View:
    """`work` is the transcript's, read with the workspace's own meanings of tools."""
    picked = extract(work or Work(transcript)) if criterion.view == "changes" else None
    return _masked(transcript, mask, partial(_graders_view, transcript, criterion, picked))


def cut(escaped: str, cap: int) -> str:
    """Keep both ends: a result's verdict is usually in its last lines."""
    if len(escaped) <= cap + 30:
        return escaped
    return f'{escaped[: cap // 2]}<cut chars="{len(escaped) - cap}"/>{escaped[-cap // 2 :]}'


def _masked(transcript: Transcript, mask: Mask | None, build: Callable[[Mask | None], View]) -> View:
    """A secret that has its name in one step may be repeated without it in another. Few transcripts hold any."""
    view = build(mask)
    holds_one = mask is mask_secrets and any(SECRET in text for text in (view.header, *view.steps.values()))
    known = unmistakable(secrets_of(transcript)) if holds_one else None
    return build(partial(mask_secrets, known=known)) if known else view


def _graders_view(
    transcript: Transcript, criterion: Criterion, picked: Extract | None, mask: Mask | None
) -> View:
    writer = _Writer(transcript, mask=mask, prose=criterion.view == "full", reasoning=criterion.reasoning)
    header = ["<transcript>"]
    if transcript.omits_results():
        header.append(element("note", RESULTS_OMITTED))
    if transcript.content_lost:
        header.append(element("note", CONTENT_LOST))
    if transcript.task:
        header.append(writer.element("task", writer.anonymous(transcript.task)))
    if criterion.reference and transcript.reference:
        header.append(writer.element("reference_answer", transcript.reference))
    if criterion.tool_definitions:
        header.append(writer.tools(transcript.tools))
    if picked:
        header.append(element("note", " ".join(picked.notes)))
        shown = {*picked.requests, *picked.changes, *picked.calls}
        steps = {one.number: writer.part(one, picked) for one in transcript.steps if one.number in shown}
        return View("\n".join(header), steps)
    return View("\n".join(header), {step.number: writer.step(step) for step in transcript.steps})


def hindsight_view(work: Work, criterion: Criterion, *, mask: Mask | None) -> View:
    """For a diagnosis, which is never a verdict: a grader's view, with the final diff and the verifier's output."""
    transcript = work.transcript

    def build(mask: Mask | None) -> View:
        view, writer = (
            _graders_view(transcript, criterion, None, mask),
            _Writer(transcript, mask=mask, prose=True),
        )
        known = (("final_diff", work.diff), ("verifier_output", transcript.verifier_output))
        added = [writer.element(name, text, HINDSIGHT_CHARS) for name, text in known if text]
        return View("\n".join([view.header, *added]), view.steps)

    return _masked(transcript, mask, build)


def own_view(transcript: Transcript, criterion: Criterion, *, mask: Mask | None) -> View:
    """For self-review: all that the agent saw and wrote, its reasoning included."""
    return _masked(transcript, mask, partial(_agents_view, transcript, criterion))


def _agents_view(transcript: Transcript, criterion: Criterion, mask: Mask | None) -> View:
    writer = _Writer(transcript, mask=mask, prose=True, reasoning=True, own=True)
    header = writer.tools(transcript.tools) if criterion.tool_definitions else ""
    return View(header, {step.number: writer.step(step) for step in transcript.steps})


def element(name: str, text: str, **attributes: str | None) -> str:
    return f"<{name}{_attributes(**attributes)}>{html.escape(text, quote=False)}</{name}>"


class _Writer:
    def __init__(
        self,
        transcript: Transcript,
        *,
        mask: Mask | None,
        prose: bool,
        reasoning: bool = False,
        own: bool = False,
    ) -> None:
        self._mask, self._prose, self._reasoning = mask, prose, reasoning
        models = {model for model in (transcript.model, *(step.model for step in transcript.steps)) if model}
        self._no_result = "<result_not_recorded/>" if transcript.omits_results() else "<no_result/>"
        self._names = None if own else model_names(models)

    def step(self, step: Step) -> str:
        notes = self.anonymous(step.reasoning) if self._reasoning else ""
        parts = [self.element("own_notes", notes)] if notes else []
        if step.text and (self._prose or step.role != "agent"):
            parts.append(self.element("message", self.anonymous(step.text)))
        # An agent's block of an unknown type may be its reasoning in a new form.
        parts += [
            _left_out(block) if step.role == "agent" else self.element("block", block) for block in step.raw
        ]
        return self._step(step, [*parts, *map(self._call, step.calls)])

    def part(self, step: Step, picked: Extract) -> str:
        """Just what was picked from a step."""
        parts = []
        if step.number in picked.requests:
            cap = EXTRACT_CHARS if step.role == "system" else None
            parts.append(self.element("message", self.anonymous(step.text), cap))
        for change in picked.changes.get(step.number, ()):
            lines = self.element("path", change.path), self.element("lines", change.text, picked.cap(change))
            parts.append("\n".join([f"<change{_attributes(file=change.how)}>", *lines, "</change>"]))
        parts += [self._call(call, EXTRACT_CHARS) for call in picked.calls.get(step.number, ())]
        return self._step(step, parts)

    def _step(self, step: Step, parts: Sequence[str]) -> str:
        speaker = self.anonymous(step.speaker or "")
        kind = None if step.kind == "message" else step.kind
        note = "The user later rewound the conversation to before this step." if kind == "abandoned" else None
        opening = _attributes(n=str(step.number), role=step.role, speaker=speaker, kind=kind, note=note)
        return "\n".join([f"<step{opening}>", *parts, "</step>"])

    def tools(self, tools: Sequence[Tool]) -> str:
        lines = ["<tool_definitions>"]
        for tool in tools:
            described = self.element("description", tool.description) if tool.description else ""
            schema = "" if tool.schema is None else self.element("schema", dumps(tool.schema))
            lines.append(f"<tool{_attributes(name=tool.name)}>{described}{schema}</tool>")
        return "\n".join([*lines, "</tool_definitions>"]) if tools else "<tool_definitions_not_recorded/>"

    def element(self, name: str, text: str, cap: int | None = None, **attributes: str | None) -> str:
        """It is masked before it is cut, since half a secret would not be known for one."""
        text = _COLOUR.sub("", text)
        text = html.escape(self._mask(text) if self._mask else text, quote=False)
        return f"<{name}{_attributes(**attributes)}>{cut(text, cap) if cap else text}</{name}>"

    def anonymous(self, text: str) -> str:
        return self._names.sub("[model]", text) if self._names else text

    def _call(self, call: ToolCall, cap: int | None = None) -> str:
        if not self._reasoning and THINKING_TOOL.fullmatch(call.tool):
            return '<block_not_shown type="thinking"/>'
        result = self._no_result
        if call.result is not None:
            result = self.element(
                "result", call.result.text, cap, error="true" if call.result.is_marked() else None
            )
        arguments = self.element("arguments", call.arguments, cap)
        return f"<call{_attributes(tool=call.tool)}>\n{arguments}\n{result}\n</call>"


def _left_out(block: str) -> str:
    value = parsed(block)
    return (
        f"<block_not_shown{_attributes(type=str(value.get('type')) if isinstance(value, dict) else None)}/>"
    )


def _attributes(**attributes: str | None) -> str:
    return "".join(
        f' {name}="{html.escape(_squeezed(value[:200]))}"' for name, value in attributes.items() if value
    )


def _squeezed(text: str) -> str:
    return " ".join(text.split())

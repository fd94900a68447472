"""mini-swe-agent trajectories: commands in fenced blocks (version 1) or as tool calls (version 2)."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from stepmark_core.errors import InputError
from stepmark_core.model.transcript import Transcript
from stepmark_ingest import values
from stepmark_ingest.files.records import Records
from stepmark_ingest.formats.swe_agent import run_of, task_of
from stepmark_ingest.messages import token_counts
from stepmark_ingest.messages.content import Images, joined
from stepmark_ingest.messages.conversation import Conversation
from stepmark_ingest.spans import payloads
from stepmark_ingest.values import Json, dig, first, mapping, moment, number, objects, text

_FENCE = re.compile(r"```(?:bash|mswea_bash_command)[ \t\r]*\n(.*(?:\n(?!```).*)*)(\n```|\Z)")
_RETURN_CODE = re.compile(
    r'\s*(?:<exception>.*?</exception>\s*)?(?:<returncode>|\{\s*"returncode":\s*)(-?\d+)', re.DOTALL
)


def recognises(head: Sequence[Any]) -> bool:
    return _is_bare(head) or any(
        str(record.get("trajectory_format")).startswith("mini-swe-agent")
        or ("messages" in record and dig(record, "info", "mini_version") is not None)
        for record in objects(head)
    )


def read(records: Records) -> Iterator[Transcript]:
    if _is_bare(records.head):
        yield _transcript({"messages": records.whole()}, records)
    else:
        yield from records.each(lambda value: _transcript(mapping(value), records))


def _is_bare(head: Sequence[Any]) -> bool:
    said = (Images().flatten(one.get("content")) for one in objects(head) if one.get("role") == "user")
    return any(text.startswith("<returncode>") for text in said)


def _transcript(record: Json, records: Records) -> Transcript:
    if not isinstance(record.get("messages"), list):
        raise InputError("it has no `messages` list")
    conversation, info = Conversation(), mapping(record.get("info"))
    ended, waiting = text(info.get("exit_status")), 0
    for position, message in enumerate(map(mapping, record["messages"])):
        role, extra = message.get("role"), mapping(message.get("extra"))
        at = moment(message.get("timestamp") or extra.get("timestamp"))
        if role == "assistant" or message.get("object") == "response":
            waiting = _read_reply(conversation, message, position)
            continue
        if role == "exit":
            ended = ended or text(extra.get("exit_status"))
        content, call_id = first(message, "content", "output"), first(message, "tool_call_id", "call_id")
        # The command that submits ends the run, and its output is the closing message.
        answers = role == "user" or (role == "exit" and str(ended).lower() == "submitted")
        if role == "tool" or call_id is not None or (waiting and answers):
            found = _RETURN_CODE.match(conversation.images.flatten(content))
            code = number(extra.get("returncode", found and found[1]))
            conversation.answer(
                call_id, content, failed=bool(code), succeeded=code == 0, position=position, at=at
            )
            waiting = max(waiting - 1, 0)
        elif content:
            plain = {"role": "system" if role in ("system", "exit") else "user", "content": content}
            injected = role == "exit" or extra.get("interrupt_type") == "FormatError"
            conversation.message(plain, position=position, at=at, kind="injected" if injected else "message")
        elif "content" not in message:
            records.pass_over(message.get("type") or role, message, position)
    task = text(record.get("instance_id")) or task_of(records.source)
    return conversation.transcript(
        source_id=task,
        task=task,
        run=run_of(records.source),
        model=text(dig(info, "config", "model", "model_name")),
        cost_usd=number(dig(info, "model_stats", "instance_cost")) or None,
        ended=ended,
        metadata=values.filled(info, "mini_version") | values.submission(info.get("submission")),
    )


def _read_reply(conversation: Conversation, message: Json, position: int) -> int:
    """Add a reply, and return how many calls it made."""
    extra = mapping(message.get("extra"))
    response = mapping(extra.get("response")) or message
    # Version 1 keeps the model's reasoning only in its copy of the response.
    copy = mapping(values.choice(response).get("message"))
    reply = {"reasoning_content": first(copy, "reasoning_content", "reasoning")} | message
    index = conversation.say(
        "agent",
        [block for part in payloads.messages(reply, "agent") for block in part.blocks],
        model=text(response.get("model")),
        usage=token_counts.usage(response.get("usage"), response),
        position=position,
        at=moment(message.get("timestamp") or extra.get("timestamp") or response.get("created")),
    )
    step = conversation.steps[index]
    said = step.text
    if not step.calls:
        fences = [match for match in _FENCE.finditer(said) if match[2]]
        commands = [action.get("command") for action in objects(extra.get("actions"))]
        if len(fences) == 1:
            commands = commands or [fences[0][1].strip()]
            said = joined(said[: fences[0].start()].strip(), said[fences[0].end() :].strip())
        for command in commands:
            conversation.call(index, "bash", {"command": command})
    # The prompt asks for the model's reasoning under this label.
    thought = ""
    if said.lstrip().startswith("THOUGHT:"):
        thought, fence, rest = said.lstrip().removeprefix("THOUGHT:").partition("```bash")
        said = fence + rest
    conversation.update(index, text=said, reasoning=joined(step.reasoning, thought.strip()))
    return len(conversation.steps[index].calls)

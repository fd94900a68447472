"""A list of messages with facts around it: a native record, a request body or a call log."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from stepmark_core.errors import InputError
from stepmark_core.model.feedback import Feedback
from stepmark_core.model.transcript import NO_USAGE, Transcript, Unread
from stepmark_core.text import digest, excerpt
from stepmark_ingest import values
from stepmark_ingest.files.records import Records
from stepmark_ingest.messages import token_counts
from stepmark_ingest.messages.conversation import Conversation, read_messages
from stepmark_ingest.messages.dialects import is_message, reply_of, with_role
from stepmark_ingest.messages.frameworks import framework_of, sharegpt, smolagents
from stepmark_ingest.messages.response_items import Items, is_call, is_output
from stepmark_ingest.values import Json, unpacked

_READ = {
    *("messages", "history", "system", "response", "tools", "functions"),
    *("id", "run", "task", "task_id", "trial", "model", "score", "reward", "scores", "reference"),
    *("usage", "cost_usd", "cost", "started_at", "ended_at", "ended", "parent", "metadata"),
    *("harness_passed", "verifier_output", "content_lost", "run_pass_at"),
}
_CRASHES = ("error", "errored", "crash", "crashed", "timeout", "timed_out", "cancelled", "aborted", "killed")
_SESSIONS = ("session_id", "conversation_id", "thread_id")
_TASKS = ("task", "task_id", "instance_id")
_OF_A_SESSION = (*_TASKS, "trial", "score", "reward", *values.TOTAL_FIELDS, *values.VERDICT_FIELDS)
_NOT_TEAMMATES = re.compile("user|human|terminal", re.IGNORECASE)


def messages_of(value: Any) -> list[Json]:
    """The messages in a record, whether it is an envelope, a bare list or a single message."""
    found = (_listed(_with_request(value)) or [value]) if isinstance(value, dict) else value
    return [values.mapping(one) or with_role(one) or {} for one in values.items(found) if is_message(one)]


def holds_any(fits: Callable[[Json], bool], head: Sequence[Any]) -> bool:
    """Whether any message in these records fits."""
    return any(fits(message) for record in head for message in messages_of(record))


def read_envelopes(records: Records) -> Iterator[Transcript]:
    """A transcript for each record; or for each session, if the records are themselves messages."""
    if any(is_message(value) and "messages" not in value for value in records.head[:3]):
        yield from _sessions(records)
    else:
        yield from records.each(read_envelope)


def _sessions(records: Records) -> Iterator[Transcript]:
    """With no session id, the lines of one task and trial are one session."""
    conversations: dict[tuple[str | None, ...], Conversation] = defaultdict(Conversation)
    facts: dict[tuple[str | None, ...], list[Json]] = defaultdict(list)
    session = task = trial = None
    for record in records:
        line = values.mapping(record.value)
        session = values.text(values.first(line, *_SESSIONS)) or session
        if framework_of(line) is smolagents:
            # Its `task` is the user's message.
            line = {}
        if session is None and (named := values.text(values.first(line, *_TASKS))):
            task, trial = named, values.text(line.get("trial"))
        key: tuple[str | None, ...] = (session,) if session else (None, task, trial)
        own = {name: line[name] for name in _OF_A_SESSION if line.get(name) is not None}
        try:
            message = values.without(line, _TASKS) if own else record.value
            conversations[key].plain_message(message, position=len(facts[key]))
            records.account(stored=True)
        except InputError as error:
            # An event stream in some other format: without these lines, every count would be wrong.
            if "tool" in str(values.dig(record.value, "type")):
                raise InputError(f"{record.where} is a tool event in a format that is not read") from error
            records.skip(record.where, str(error), chars=values.prose_chars(record.value))
        # A tool's `success` is that of its call.
        facts[key].append({} if line.get("role") in ("tool", "function") else own)
    held = [(key, conversation) for key, conversation in conversations.items() if conversation.steps]
    for number, (key, conversation) in enumerate(held, 1):
        yield conversation.transcript(source_id=key[0], record=number, **_session_facts(facts[key]))


def _session_facts(lines: list[Json]) -> Json:
    """A field that changes from line to line is about those lines, and says nothing of the whole."""
    given = {name: [line[name] for line in lines if name in line] for name in _OF_A_SESSION}
    same = {name: each[0] for name, each in given.items() if each and each.count(each[0]) == len(each)}
    score = values.score(values.first(same, "score", "reward"))
    passed = values.verdict(same, score)
    return {
        "task": values.text(values.first(same, *_TASKS)),
        "trial": values.count(same.get("trial")),
        "score": values.number(passed) if score is None else score,
        "harness_passed": passed,
        "scores": {name: same.get(name, given[name]) for name in ("score", "reward") if given[name]},
    }


def read_envelope(value: Any) -> Transcript:
    record = {"messages": value} if isinstance(value, list) else _with_request(values.mapping(value))
    messages = _listed(record)
    if not isinstance(messages, list):
        raise InputError("it has no `messages` list")
    conversation = Conversation()
    if record.get("system"):
        conversation.message({"role": "system", "content": record["system"]}, position=None)
    if record.get("messages") is None:
        record, messages = _from_team(conversation, record, messages)
    _read_messages(conversation, messages)
    response = record.get("response")
    awaits_reply = not conversation.steps or conversation.steps[-1].role != "agent"
    if reply := reply_of(values.mapping(response)):
        conversation.message(reply, position=len(messages))
    elif awaits_reply and isinstance(response, str) and response:
        conversation.add("agent", response, position=len(messages))
    elif awaits_reply and (chars := values.prose_chars(response)):
        conversation.unread.append(Unread("field 'response'", None, chars))

    trial = values.count(record.get("trial"))
    given, scores = values.mapping(unpacked(record.get("metadata"))), _scores(unpacked(record.get("scores")))
    metadata = given | {k: v for k, v in record.items() if k not in _READ}
    if feedback := _feedback(unpacked(record.get("feedback"))):
        del metadata["feedback"]
    times = {name: values.cell_moment(record.get(name)) for name in ("started_at", "ended_at")}
    cost_field = "cost" if record.get("cost_usd") is None else "cost_usd"
    tools_field = "functions" if record.get("tools") is None else "tools"
    cost, tools = values.dollars(record.get(cost_field)), values.tools(unpacked(record.get(tools_field)))
    usage = token_counts.usage(unpacked(record.get("usage")), record)
    read = {"trial": trial, cost_field: cost, tools_field: tools or None, "usage": usage, **times}
    # Knowing a field's name is not reading it. What cannot be read is kept as it was written.
    for name in (name for name, value in read.items() if value in (None, NO_USAGE)):
        if not _is_blank(unpacked(record.get(name))):
            metadata[name] = record[name]
            conversation.unread.append(Unread(f"value of the field {name!r}", None))
    history = messages if record.get("messages") is None else None
    for name, held in {"metadata": given, "scores": scores, "response": reply, "history": history}.items():
        if not held and unpacked(record.get(name)):
            metadata[name] = record[name]
    score = values.score(recorded := values.first(record, "score", "reward", "resolved"))
    if score is None and (written := values.text(recorded) or "").strip().lower() not in values.UNSCORED:
        conversation.unread.append(Unread(f"score {excerpt(written, 20)!r}", None))
    # An export has `harness_passed`, and its metadata may still hold a verdict that was overruled.
    passed = values.verdict(record if "harness_passed" in record else metadata, score)
    score = values.number(passed) if score is None else score
    for name in ("score", "reward") if score is None else ():
        if any(message.get(name) is not None for message in values.objects(messages)):
            conversation.unread.append(Unread(f"message field {name!r}", None))
    # A proxy gives each call the id of its response, which is not the run's.
    own_id = None if record.get("id") == values.dig(record, "response", "id") else record.get("id")
    task = values.text(values.first(record, *_TASKS))
    # With a task and a score it is a whole attempt, though another trial may have given the same reply.
    is_call = reply and (task is None or score is None)
    return conversation.transcript(
        source_id=values.text(own_id) or (_call_log_id(conversation) if is_call else None),
        run=values.text(record.get("run")),
        task=task,
        trial=trial,
        model=values.text(record.get("model")),
        tools=tools,
        score=score,
        harness_passed=passed,
        verifier_output=values.text(record.get("verifier_output")),
        scores=scores or (None if recorded is None else {"score": recorded}),
        reference=values.text(record.get("reference")),
        usage=usage,
        cost_usd=cost,
        content_lost=record.get("content_lost") is True,
        ended=values.text(record.get("ended")) or (None if response else _crash(record)),
        parent_source_id=values.text(record.get("parent")),
        metadata=metadata,
        feedback=feedback,
        run_pass_at=values.number(record.get("run_pass_at")),
        **times,
    )


def _feedback(value: Any) -> tuple[Feedback, ...]:
    """As an export writes it. A field of that name in any other shape is the user's own, and stays metadata."""
    fields = ("turn", "name", "value", "comment")
    given = [values.mapping(one) for one in values.items(value)]
    if not all(one.keys() == {*fields} for one in given):
        return ()
    return tuple(Feedback.of(*(values.text(one[field]) or "" for field in fields)) for one in given)


def _is_blank(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_blank, value.values()))
    return not value or str(value).strip().lower() in (*values.UNSCORED, "nat", "-")


def _read_messages(conversation: Conversation, messages: list[Any]) -> None:
    """Items of the Responses API may stand among them."""
    if not any(_is_item(one) for one in values.objects(messages) if "role" not in one):
        read_messages(conversation, sharegpt.with_tags_read(messages))
        return
    items = Items(conversation)
    for position, one in enumerate(messages):
        if _is_item(values.mapping(one)):
            items.read(one, position=position)
        else:
            conversation.plain_message(one, position=position)
            items.reply = None


def _is_item(one: Json) -> bool:
    is_reply = one.get("type") == "message" and one.get("role") == "assistant" and "usage" not in one
    return is_reply or is_call(one) or is_output(one) or one.get("type") == "reasoning"


def _scores(value: Any) -> Json:
    """By name, from an object or from a list of names and values."""
    listed = {
        values.text(one.get("name")): values.first(one, "value", "score") for one in values.objects(value)
    }
    return values.mapping(value) or {name: score for name, score in listed.items() if name}


def _crash(record: Json) -> str | None:
    """How an attempt broke off. Any other status may be its outcome, and an `error` that is a number is a measure."""
    if (
        status := str(values.first(record, "status", "exit_status", "termination_reason")).lower()
    ) in _CRASHES:
        return status
    error = values.first(record, "error", "exception")
    is_said = values.score(error) is None and str(error).strip().lower() not in values.UNSCORED
    return "error" if error is True or (error and is_said) else None


def _listed(record: Json) -> Any:
    return unpacked(values.first(record, "messages", "history"))


def _with_request(record: Json) -> Json:
    """Call logs and batch files keep the request's fields one level down. Some frameworks rename `messages`."""
    for key in ("conversations", "conversation", "events", "steps") if "messages" not in record else ():
        fits = is_message if key.startswith("conversation") else framework_of
        if any(map(fits, values.items(unpacked(record.get(key))))):
            return {"messages" if name == key else name: field for name, field in record.items()}
    for key in ("request", "body"):
        if "messages" not in record and "messages" in values.mapping(record.get(key)):
            return values.mapping(record[key]) | {
                name: field for name, field in record.items() if name != key
            }
    return record


def _from_team(conversation: Conversation, record: Json, history: list[Any]) -> tuple[Json, list[Any]]:
    """A group chat under `history`, as one member saw it: the other agents' turns have the role `user`."""
    question = values.text(record.get("question"))
    if question and not any(message.get("role") == "human" for message in values.objects(history[:1])):
        conversation.add("user", question)
    facts = {"task": "question_ID", "score": "is_correct", "reference": "ground_truth"}
    return {name: record.get(field) for name, field in facts.items()} | record, [
        message | {"role": "assistant"} if _is_teammate(values.mapping(message)) else message
        for message in history
    ]


def _is_teammate(message: Json) -> bool:
    name = values.text(message.get("name"))
    return message.get("role") == "user" and name is not None and not _NOT_TEAMMATES.search(name)


def _call_log_id(conversation: Conversation) -> str:
    """Every call of a run repeats its opening, so calls that open alike grow one transcript."""
    opening = conversation.steps[
        : next((step.number for step in conversation.steps if step.role == "agent"), None)
    ]
    return "calls-" + digest(
        [(step.text, [(call.tool, call.call_id) for call in step.calls]) for step in opening]
    )

"""What a span's attributes mean under GenAI, OpenInference, OpenLLMetry, Google ADK and the Vercel AI SDK."""

import re
from collections.abc import Iterator
from typing import Any

from stepmark_core.model.billed_usage import at_tier, reconciled
from stepmark_core.model.transcript import NO_USAGE, Role, Tool, Usage
from stepmark_ingest.messages import token_counts
from stepmark_ingest.messages.dialects import SENTENCE_CHARS, Message, with_role
from stepmark_ingest.spans import payloads
from stepmark_ingest.spans.attributes import Attributes, listed
from stepmark_ingest.spans.span import Kind, Span
from stepmark_ingest.values import (
    Json,
    count,
    decoded,
    dig,
    filled,
    first,
    items,
    mapping,
    number,
    objects,
    prose_chars,
    text,
)

Event = tuple[str | None, Json]

EVALUATION_EVENT = "gen_ai.evaluation.result"
RESPONSE_ID = "gen_ai.response.id"
WHOLE_CALL_EVENTS = ("gen_ai.content.", "gen_ai.client.inference.")
"""How the names begin of the events that hold what would otherwise be a span's attributes."""

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(
        ("llm", "chat", "completion", "text_completion", "generate_content", "generation"), "model"
    ),
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
    **dict.fromkeys(("agent", "invoke_agent"), "agent"),
    **dict.fromkeys(("evaluator", "evaluation", "evaluate", "guardrail"), "judge"),
}
_NOT_CONVERSATION = ("embedding", "embeddings", "reranker", "rerank", "create_agent", "count_tokens")
_NO_REPLY = re.compile(r"(\b|_)(count_?tokens|create_agent)\b|\bsessions\.create$", re.IGNORECASE)
"""The titles of spans that name a model, and ask it for nothing."""
_RESPONSE_ID = re.compile(r'"id": ?"((?:msg|resp|chatcmpl)[_-][\w-]+)"')
_WHOLE_LISTS = ("gen_ai.input.messages", "gen_ai.output.messages")
_KIND_KEYS = (
    *("openinference.span.kind", "gen_ai.operation.name", "traceloop.span.kind", "llm.request.type"),
    "langfuse.observation.type",
)
_ANY_KIND_KEY = re.compile(r"(span|observation)[._]?(kind|type)$", re.IGNORECASE)
_ASKED, _ANSWERED = (
    re.compile("input|prompt|request", re.IGNORECASE),
    re.compile("output|completion|response", re.IGNORECASE),
)
_TOOL_NAME = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name")
_INPUT = ("input.value", "traceloop.entity.input", "langfuse.observation.input")
_OUTPUT = ("output.value", "traceloop.entity.output", "langfuse.observation.output")
_REQUEST, _RESPONSE = "gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response"
_READ_WHOLE = (*_INPUT, *_OUTPUT, _REQUEST, _RESPONSE)
_SESSION = (
    *("gen_ai.conversation.id", "session.id", "langfuse.session.id", "ai.telemetry.metadata.sessionId"),
    *(
        "traceloop.association.properties.session_id",
        "langsmith.metadata.thread_id",
        "langsmith.trace.session_id",
    ),
)
_USERS_OWN = (
    *("metadata.", "ai.telemetry.metadata.", "traceloop.association.properties.", "langfuse.trace.metadata."),
    "langsmith.metadata.",
)
_CONVENTIONS = {
    *(
        "gen_ai",
        "llm",
        "openinference",
        "input",
        "output",
        "tool",
        "tool_call",
        "traceloop",
        "ai",
        "gcp",
        "otel",
        "anthropic",
    ),
    *("logfire", "pydantic_ai", "langsmith", "langfuse", "mlflow", "retrieval", "embedding", "span", "code"),
    *(
        "events",
        "all_messages_events",
        "final_result",
        "model_request_parameters",
        "tool_arguments",
        "tool_response",
    ),
}
_USAGE_PREFIX = re.compile(
    r"(gen_ai\.usage|anthropic\.usage(?=\.cache_creation)|llm\.token_count|llm\.usage|ai\.usage)\."
)
_TIER = [f"{vendor}.response.service_tier" for vendor in ("openai", "gen_ai.openai", "anthropic")]
_SEPARATORS = re.compile(r"[._]|tokens?|details")
# Each count's spellings, as they read without those separators. The first that a span has is taken.
_COUNTS = (
    "input prompt",
    "output completion",
    "cachereadinput cacheread promptcacheread inputcacheread cachedinput inputcached promptcached cached",
    "cachecreationinput cachewriteinput cachecreation cachewrite promptcachewrite inputcachewrite inputcachecreation",
    "cachecreationephemeral1hinput ephemeral1hinput cachewrite1hinput cachecreation1hinput",
    "reasoning reasoningoutput outputreasoning completionreasoning thoughts",
    "total",
)
_EVENT_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


def describe(span: Span, flat: Json, events: list[Event], *, is_full: bool = False) -> Span:
    """Fill in a span that has only its ids, times and status. One that `is_full` has had attributes dropped."""
    for name, fields in events:
        if name == "exception" and span.error:
            span.error = text(fields.get("exception.message")) or span.error
        elif name == EVALUATION_EVENT:
            note_evaluation(span, fields)
        elif str(name).startswith(WHOLE_CALL_EVENTS):
            flat = fields | flat
    note_evaluation(span, flat)
    attributes = Attributes(flat)
    get = attributes.get
    span.session = span.session or text(get(*_SESSION))
    span.metadata |= filled({"session": span.session, "service": text(get("service.name"))})
    declared = [str(get(key)).lower() for key in _KIND_KEYS]
    # ADK adds a span that repeats the results of parallel calls.
    if set(declared) & set(_NOT_CONVERSATION) or get(*_TOOL_NAME) == "(merged tools)":
        return span
    if span.kind == "other":
        known = [_KINDS[kind] for kind in declared if kind in _KINDS]
        span.kind = known[0] if known else _undeclared(flat, is_chain="chain" in declared)
    if span.kind == "model" and _NO_REPLY.search(span.name or ""):
        span.kind = "other"
        return span
    if span.kind == "judge" or _is_judge(span, flat):
        span.kind = "judge"
        return span
    span.error = span.error or text(get("error.type"))
    span.is_cut = get("anthropic.content.truncated") in (True, "true")
    if span.kind == "tool":
        _describe_tool(span, attributes, events)
        return span
    if span.kind == "agent":
        span.name = text(get("gen_ai.agent.name", "agent.name", "traceloop.entity.name")) or span.name
    span.model = text(
        get(
            "gen_ai.response.model",
            "llm.response.model_name",
            "llm.model_name",
            "llm.request.model_name",
            "gen_ai.request.model",
            "ai.model.id",
            "langfuse.observation.model.name",
        )
    )
    span.cost_usd = number(get("llm.cost.total", "gen_ai.usage.cost", "operation.cost"))
    reasons = decoded(
        get(
            "gen_ai.response.finish_reasons",
            "gen_ai.completion.0.finish_reason",
            "llm.finish_reason",
            "anthropic.message.stop_reason",
        )
    )
    span.finish_reason = text(next(iter(reasons), None) if isinstance(reasons, list) else reasons)
    span.usage, span.tools = _usage(flat), _tools(attributes)
    if span.kind != "other" or span.parent_id is None:
        events = events + [(text(one.get("event.name")), one) for one in objects(decoded(get("events")))]
        _describe_messages(span, attributes, events, is_full=is_full)
    if span.kind == "model":
        _describe_response(span, attributes)
        if not (span.inputs and span.outputs):
            span.unread = tuple(_unread(span, flat))
    return span


def evaluation(fields: Json) -> Json:
    """The score that these attributes give, by its name."""
    name = text(fields.get("gen_ai.evaluation.name"))
    score = first(fields, "gen_ai.evaluation.score.value", "gen_ai.evaluation.score.label")
    return {name: score} if name and score is not None else {}


def note_evaluation(span: Span, fields: Json) -> None:
    span.scores |= (scores := evaluation(fields))
    if scores and (response := text(fields.get(RESPONSE_ID))):
        span.scored_responses.setdefault(response, {}).update(scores)


def _describe_response(span: Span, attributes: Attributes) -> None:
    """The response's body has what the attributes beside it may lack."""
    response = attributes.get(*_OUTPUT)
    named = _RESPONSE_ID.search(text(response) or "")
    span.response_id = text(attributes.get(RESPONSE_ID)) or (named[1] if named else None)
    if span.usage == NO_USAGE or span.model is None:
        body = mapping(decoded(response))
        span.model = span.model or text(body.get("model"))
        if span.usage == NO_USAGE:
            span.usage = token_counts.usage(first(body, "usage", "usageMetadata", "usage_metadata"), body)


def own_attributes(flat: Json) -> Json:
    """What the user set, rather than the instrumentation."""
    own = dict(mapping(decoded(flat.get("metadata"))))
    for key, value in flat.items():
        if prefix := next((prefix for prefix in _USERS_OWN if key.startswith(prefix)), None):
            own[key.removeprefix(prefix)] = value
        elif key.partition(".")[0] not in _CONVENTIONS and key != "metadata" and value is not None:
            own[key] = value
    return own


def set_messages(span: Span, inputs: list[Message], outputs: list[Message], *bodies: Any) -> None:
    """`bodies` are the request and the response, which may hold the system prompt and the tools."""
    for body in map(decoded, bodies):
        inputs = payloads.with_system(inputs, payloads.instructions(body))
        span.tools = span.tools or payloads.tools(dig(body, "tools") or dig(body, "config", "tools"))
    span.inputs, span.outputs = inputs, outputs


def _is_judge(span: Span, flat: Json) -> bool:
    """Each tracer has its own name for a span's kind. On a root or an agent, an evaluation's name is only a score's."""
    kinds = [value for key, value in flat.items() if _ANY_KIND_KEY.search(key)]
    kinds.append(dig(decoded(flat.get("braintrust.span_attributes")), "type"))
    if any(kind == "score" or _KINDS.get(str(kind).strip('"').lower()) == "judge" for kind in kinds):
        return True
    may_judge = span.kind == "model" or (span.kind == "other" and span.parent_id is not None)
    return may_judge and "gen_ai.evaluation.name" in dict(_flattened(flat))


def _unread(span: Span, flat: Json) -> Iterator[str]:
    """The attributes that seem to hold the side of a model call for which no message was found."""
    missing = [name for name, found in ((_ASKED, span.inputs), (_ANSWERED, span.outputs)) if not found]
    for key, value in _flattened(flat):
        is_about_it = any(name.search(key) for name in missing) and key not in _READ_WHOLE
        if (
            is_about_it
            and not re.search("tool|function|param|schema|format", key)
            and prose_chars(decoded(value)) >= SENTENCE_CHARS
        ):
            yield key


def _undeclared(flat: Json, *, is_chain: bool) -> Kind:
    """Every node of a graph is handed the messages, so on a chain they are no sign of a model call."""
    if any(key in flat for key in _TOOL_NAME):
        return "tool"
    marks = (
        "gen_ai.request.model",
        "gen_ai.response.model",
        "llm.model_name",
        "llm.request.model_name",
        "ai.prompt.messages",
    )
    content = ("gen_ai.input.messages", "gen_ai.prompt.0.content", "llm.input_messages.0.message.role")
    return "model" if any(key in flat for key in (marks if is_chain else marks + content)) else "other"


def _describe_tool(span: Span, attributes: Attributes, events: list[Event]) -> None:
    get, by_name = attributes.get, dict(events)
    span.name = text(get(*_TOOL_NAME, "traceloop.entity.name")) or (span.name or "").removeprefix(
        "execute_tool "
    )
    span.call_id = text(get("gen_ai.tool.call.id", "tool_call.id", "tool.id", "ai.toolCall.id"))
    span.arguments = get(
        "gen_ai.tool.call.arguments",
        "gcp.vertex.agent.tool_call_args",
        "tool_arguments",
        "ai.toolCall.args",
        *_INPUT,
    )
    span.result = get(
        "gen_ai.tool.call.result",
        "gcp.vertex.agent.tool_response",
        "tool_response",
        "anthropic.tool_result.content",
        "ai.toolCall.result",
        *_OUTPUT,
    )
    if get("anthropic.tool_result.content") is not None:
        span.result = decoded(span.result) or ""
    if span.arguments is None:
        span.arguments = dig(by_name.get("gen_ai.tool.message"), "content")
    if span.result is None:
        span.result = dig(by_name.get("gen_ai.choice"), "message")
    # LangChain's tools return a message.
    returned = with_role(mapping(decoded(span.result))) or {}
    if returned.get("role") == "tool" and {"content", "tool_call_id"} <= returned.keys():
        span.result, span.call_id = returned["content"], span.call_id or text(returned["tool_call_id"])
        span.error = span.error or ("error" if returned.get("status") == "error" else None)


def _describe_messages(span: Span, attributes: Attributes, events: list[Event], *, is_full: bool) -> None:
    get = attributes.get
    request, response = get(_REQUEST, *_INPUT), get(_RESPONSE, *_OUTPUT)
    asked = [event_message(fields, role) for name, fields in events if (role := _EVENT_ROLES.get(name or ""))]
    chosen = [event_message(fields, "assistant") for name, fields in events if name == "gen_ai.choice"]
    streamed = {"content": get("ai.response.text"), "tool_calls": decoded(get("ai.response.toolCalls"))}
    inputs = _first_of(
        "user",
        get("gen_ai.input.messages", "ai.prompt.messages"),
        _numbered(get("llm.input_messages")),
        _numbered(get("gen_ai.prompt")),
        asked,
        request,
        "\n\n".join(prompt for prompt in items(decoded(get("llm.prompts"))) if isinstance(prompt, str)),
    )
    outputs = _first_of(
        "agent",
        get("gen_ai.output.messages", "pydantic_ai.all_messages"),
        _numbered(get("llm.output_messages")),
        _numbered(get("gen_ai.completion")),
        chosen[:1],
        [streamed] if any(streamed.values()) else None,
        response,
    )
    if is_full and span.kind == "model":
        # Messages that take several attributes each are what fills a span. A body in one attribute may still be whole.
        sent = _first_of("user", _unbroken(get(_WHOLE_LISTS[0])), _unbroken(request))
        received = _first_of("agent", _unbroken(get(_WHOLE_LISTS[1])), _unbroken(response))
        inputs, outputs = max(sent, inputs, key=len), received or outputs
        span.is_cut |= not (sent and received)
    # A limit on an attribute's length leaves JSON that does not parse.
    span.is_cut |= any(
        isinstance(value, str) and value.startswith('[{"') and not value.rstrip().endswith("}]")
        for value in map(get, _WHOLE_LISTS)
    )
    inputs = payloads.with_system(inputs, payloads.messages(get("gen_ai.system_instructions"), "system"))
    set_messages(span, inputs, outputs, request, response)
    span.output_tools = tuple(
        tool.name for tool in payloads.tools(dig(decoded(get("model_request_parameters")), "output_tools"))
    )


def _unbroken(value: Any) -> Any:
    return body if isinstance(body := decoded(value), dict | list) else None


def _first_of(role: Role, *candidates: Any) -> list[Message]:
    return next((found for value in candidates if (found := payloads.messages(value, role))), [])


def event_message(fields: Json, role: str) -> Json:
    body = mapping(decoded(fields.get("gen_ai.event.content"))) or fields
    if "message" in body:
        inner = decoded(body["message"])
        body = inner if isinstance(inner, dict) else {"content": body["message"]}
    return {"role": role} | body | {"tool_calls": decoded(body.get("tool_calls"))}


def _numbered(value: Any) -> Any:
    """Messages that were flattened into `<prefix>.N.*` keys."""
    if isinstance(value, str):
        return value
    messages = []
    for message in listed(value, "message"):
        parts = [
            {"type": "image", "image": dig(part, "image", "image") or part["image"]}
            if "image" in part
            else part
            for part in listed(message.get("contents"), "message_content")
        ]
        calls = listed(message.get("tool_calls"), "tool_call")
        if name := message.get("function_call_name"):
            calls.append({"name": name, "arguments": message.get("function_call_arguments_json")})
        content = parts or message.get("content")
        if parts and not any(part.get("type") == "text" for part in parts):
            content = [*parts, message.get("content")]
        messages.append(message | {"content": content, "tool_calls": calls})
    return messages


def _tools(attributes: Attributes) -> tuple[Tool, ...]:
    get = attributes.get
    return (
        payloads.tools(get("gen_ai.tool.definitions", "ai.prompt.tools"))
        or payloads.tools([tool.get("json_schema") for tool in listed(get("llm.tools"), "tool")])
        or payloads.tools(listed(get("llm.request.functions"), "function"))
        or payloads.tools(items(dig(decoded(get("model_request_parameters")), "function_tools")))
    )


def _usage(flat: Json) -> Usage:
    """Emitters spell the counts in many ways, which differ in their prefix, their case and their separators."""
    if shares := mapping(decoded(flat.get("langfuse.observation.usage_details"))):
        return token_counts.of_shares(shares)
    found = {
        _SEPARATORS.sub("", key[match.end() :].lower()): count(value)
        for key, value in _flattened(flat)
        if (match := _USAGE_PREFIX.match(key))
    }
    prompt, output, read, written, hour, reasoning, whole = (
        first(found, *names.split()) for names in _COUNTS
    )
    # The input is meant to include cached tokens, but some emitters pass on Anthropic's figure, which does not.
    counted = reconciled(Usage(prompt, output, read, written), whole=whole, reasoning=reasoning)
    return at_tier(token_counts.for_an_hour(counted, hour), *map(flat.get, _TIER))


def _flattened(fields: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in fields.items():
        yield from (
            _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
        )

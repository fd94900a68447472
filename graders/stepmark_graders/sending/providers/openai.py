"""Chat Completions, as OpenAI, Azure and compatible servers (vLLM, Ollama, llama.cpp) serve it."""

import os
from collections.abc import Mapping, Set
from itertools import groupby
from typing import Any

import openai
from openai.types.chat import ChatCompletion

from stepmark_core.errors import GraderError
from stepmark_core.model.billed_usage import at_tier, reconciled
from stepmark_core.model.transcript import Usage
from stepmark_core.model.verdict import Unscored, UnscoredReason
from stepmark_core.text import parsed, well_formed
from stepmark_graders.prompting.prompt import Prompt, ToolUse
from stepmark_graders.sending.caching import Marks
from stepmark_graders.sending.models import Model
from stepmark_graders.sending.providers import (
    NO_KEY,
    Busy,
    Completion,
    NoCredential,
    counted,
    key_for,
    not_a_reply,
)
from stepmark_graders.sending.providers.client import SdkClient
from stepmark_graders.sending.providers.errors import from_inside

AZURE_API_VERSION = "2025-04-01-preview"

_STOPS: dict[str, UnscoredReason] = {
    "length": "cut_off",
    "max_output_tokens": "cut_off",
    "content_filter": "refused",
}
_FINISHED = ("stop", "eos", "eos_token", "end_turn")
"""What compatible servers call a reply that ended by itself."""
_FORMAT = r"response.format|json.(schema|object|mode)|structured output|grammar"


class Client(SdkClient):
    def __init__(self, model: Model) -> None:
        super().__init__(model, openai)
        # The SDK imports this on first use, which must not count against a request's time.
        self._chat = self._sdk.chat.completions

    def _open(self, **options: Any) -> Any:
        key, settings = key_for(self._model), self._model.settings
        if self._model.provider == "azure":
            if not (endpoint := settings.base_url or os.environ.get("AZURE_OPENAI_ENDPOINT")):
                raise GraderError(
                    f"Azure needs the resource's address as the `base_url` of {self._model.name}."
                )
            version = settings.api_version or os.environ.get("OPENAI_API_VERSION") or AZURE_API_VERSION
            return openai.AzureOpenAI(api_key=key, azure_endpoint=endpoint, api_version=version, **options)
        key = key or os.environ.get("OPENAI_API_KEY") or (os.environ.get("OPENAI_BASE_URL") and NO_KEY)
        if not key:
            raise NoCredential.of("OpenAI")
        return openai.OpenAI(api_key=key, base_url=settings.base_url, **options)

    def _optional(self, prompt: Prompt) -> Mapping[str, str]:
        return {
            **({"tools in chat": r"/responses|tools with reasoning"} if prompt.tools else {}),
            "marks": r"prompt_cache",
            "max_tokens": r"max_tokens",
            "schema": _FORMAT,
            "json": _FORMAT,
        }

    def _send(self, prompt: Prompt, marks: Marks, without: Set[str]) -> Completion | Busy:
        """Current OpenAI models take tools only on the Responses API. An exchange stays on the API that it began on."""
        model = self._model
        common: dict[str, Any] = {"model": model.settings.deployment or model.name}
        if is_marked := model.takes_cache_marks and "marks" not in without:
            # Or the server would mark the end itself, and every request would pay to write what none can read.
            common["prompt_cache_options"] = {"mode": "explicit"}
        if prompt.tools:
            common["tool_choice"] = "auto" if prompt.may_call else "none"
        began_there = isinstance(prompt.rounds[0].said, list) if prompt.rounds else "tools in chat" in without
        if prompt.tools and began_there:
            turns = _turns(prompt, marks if is_marked else None, "input_text")
            reply, read = (
                self._sdk.responses.create(**common, **self._for_responses(prompt, turns, without)),
                _response,
            )
        else:
            turns = _turns(prompt, marks if is_marked else None, "text")
            reply, read = self._chat.create(**common, **self._for_chat(prompt, turns, without)), _completion
        try:
            body = reply.to_dict(warnings=False)
            error = body.get("error") or (body.get("choices") or [body])[0].get("error")
            return from_inside(model, error, self._secrets) if error else read(reply, prompt)
        except (AttributeError, IndexError, TypeError, ValueError):
            return not_a_reply(reply)

    def _for_chat(self, prompt: Prompt, messages: list[Any], without: Set[str]) -> dict[str, Any]:
        model = self._model
        for round in prompt.rounds:
            messages.append(round.said)
            messages += [
                {"role": "tool", "tool_call_id": call.call_id, "content": result}
                for call, result in zip(round.calls, round.results, strict=True)
            ]
        parameters = {"max_completion_tokens": self._longest_reply(without), "messages": messages}
        # Ollama ignores the newer name, and the cost limit rests on this number.
        if not model.is_vendors and "max_tokens" not in without:
            parameters["max_tokens"] = self._longest_reply(without)
        if "json" not in without and not (prompt.tools and prompt.may_call and model.schema_silences_tools):
            schema = {"type": "json_schema", "json_schema": _schema(prompt)}
            parameters["response_format"] = {"type": "json_object"} if "schema" in without else schema
        if model.settings.effort:
            parameters["reasoning_effort"] = model.settings.effort
        if prompt.tools:
            parameters["tools"] = [{"type": "function", "function": one} for one in _functions(prompt)]
        return parameters

    def _for_responses(self, prompt: Prompt, items: list[Any], without: Set[str]) -> dict[str, Any]:
        for round in prompt.rounds:
            items += round.said
            items += [
                {"type": "function_call_output", "call_id": call.call_id, "output": result}
                for call, result in zip(round.calls, round.results, strict=True)
            ]
        effort = self._model.settings.effort
        return {
            "input": items,
            "max_output_tokens": self._longest_reply(without),
            "text": {"format": {"type": "json_schema", **_schema(prompt)}},
            "tools": [{"type": "function", "strict": True, **one} for one in _functions(prompt)],
            # This API keeps what it is sent unless it is told not to. The reasoning then travels with us.
            "store": False,
            "include": ["reasoning.encrypted_content"],
            **({"reasoning": {"effort": effort}} if effort else {}),
        }


def _turns(prompt: Prompt, marks: Marks | None, kind: str) -> list[Any]:
    """Roles alternate, and without marks a message is one string: local chat templates accept little else."""
    turns: list[Any] = [{"role": "system", "content": prompt.system}]
    blocks = enumerate((*prompt.blocks, ("user", prompt.question)))
    for role, turn in groupby(blocks, key=lambda block: block[1][0]):
        texts = {at: f"\n{text}" if n else text for n, (at, (_, text)) in enumerate(turn)}
        mark = {"prompt_cache_breakpoint": {"mode": "explicit"}}
        parts = [
            {"type": kind, "text": text, **(mark if at in (marks or ()) else {})}
            for at, text in texts.items()
        ]
        is_plain = marks is None or role == "assistant"
        turns.append({"role": role, "content": "".join(texts.values()) if is_plain else parts})
    return turns


def _schema(prompt: Prompt) -> dict[str, Any]:
    return {"name": "verdict", "strict": True, "schema": prompt.schema}


def _functions(prompt: Prompt) -> list[dict[str, Any]]:
    return [{"name": t.name, "description": t.description, "parameters": t.schema} for t in prompt.tools]


def _completion(reply: ChatCompletion, prompt: Prompt) -> Completion:
    stop, message = str(reply.choices[0].finish_reason).lower(), reply.choices[0].message
    usage = _usage(reply, "prompt_tokens", "completion_tokens")
    calls = tuple(
        ToolUse(call.id, call.function.name, parsed(call.function.arguments))
        for call in message.tool_calls or ()
        if call.type == "function"
    )
    text, model = well_formed(message.refusal or _text(message.content)), _name(reply.model)
    if calls and stop in ("tool_calls", *_FINISHED) and prompt.tools and prompt.may_call:
        return Completion(text, None, model, usage, calls=calls, said=message.to_dict(exclude_none=True))
    failure = _failure(None if stop in _FINISHED else stop, refused=bool(message.refusal))
    return Completion(text, failure, model, usage, may_pass=stop == "error")


def _response(reply: Any, prompt: Prompt) -> Completion:
    usage = _usage(reply, "input_tokens", "output_tokens")
    calls = tuple(
        ToolUse(item.call_id, item.name, parsed(item.arguments))
        for item in reply.output
        if item.type == "function_call"
    )
    messages = [item for item in reply.output if item.type == "message"]
    # An earlier message is a remark on the way to the answer.
    parts = messages[-1].content if messages else []
    text = well_formed("".join(part.refusal if part.type == "refusal" else part.text for part in parts))
    if calls and reply.status == "completed" and prompt.may_call:
        said = [item.to_dict(exclude_none=True) for item in reply.output]
        return Completion(text, None, _name(reply.model), usage, calls=calls, said=said)
    stop = (
        None
        if reply.status == "completed"
        else str(getattr(reply.incomplete_details, "reason", reply.status))
    )
    failure = _failure(stop, refused=any(part.type == "refusal" for part in parts))
    return Completion(text, failure, _name(reply.model), usage)


def _text(content: Any) -> str:
    """Mistral's reasoning models answer with a list of parts, their thinking among them."""
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content if part.get("type") == "text")
    return content or ""


def _usage(reply: Any, read: str, written: str) -> Usage:
    """`read` and `written` are the API's names for its counts. Gemini counts its thinking in the total alone."""
    counts = reply.usage.to_dict(warnings=False) if reply.usage else {}
    cache, output = (counts.get(f"{name}_details") or {} for name in (read, written))
    usage = counted(
        counts.get(read), counts.get(written), cache.get("cached_tokens"), cache.get("cache_write_tokens")
    )
    whole, reasoning, *_ = counted(counts.get("total_tokens"), output.get("reasoning_tokens")).counts()
    # All of the total is billed, whatever share of it the server calls reasoning.
    return at_tier(reconciled(usage, whole=whole, reasoning=None if whole else reasoning), reply.service_tier)


def _name(model: Any) -> str | None:
    return well_formed(str(model)) if model else None


def _failure(stop: str | None, *, refused: bool) -> Unscored | None:
    if refused:
        return Unscored("refused", "The model refused.")
    if stop is None:
        return None
    return Unscored(_STOPS.get(stop, "malformed_reply"), well_formed(f"The model stopped with {stop}."))

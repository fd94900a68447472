"""Chat Completions, as OpenAI and compatible servers (vLLM, Ollama, llama.cpp) serve it."""

import os
from typing import Any

import openai
from openai.types.chat import ChatCompletion

from stepmark_core.errors import GraderError
from stepmark_core.model.transcript import Usage
from stepmark_core.model.verdict import Unscored, UnscoredReason
from stepmark_core.text import parsed, well_formed
from stepmark_graders.prompting.prompt import Prompt, ToolUse
from stepmark_graders.sending.models import Model
from stepmark_graders.sending.providers import (
    NO_KEY,
    Busy,
    Completion,
    counted,
    from_status,
    key_for,
    not_a_reply,
)

_STOPS: dict[str, UnscoredReason] = {"length": "cut_off", "content_filter": "refused"}


class Client:
    def __init__(self, model: Model) -> None:
        self._model = model
        key = (
            key_for(model)
            or os.environ.get("OPENAI_API_KEY")
            or (os.environ.get("OPENAI_BASE_URL") and NO_KEY)
        )
        if not key:
            raise GraderError(
                "No OpenAI credential was found. Set OPENAI_API_KEY, or give a server's base_url in stepmark.toml."
            )
        self._sdk = openai.OpenAI(
            api_key=key,
            base_url=model.settings.base_url,
            timeout=model.settings.timeout_seconds,
            max_retries=0,
        )

    def complete(self, prompt: Prompt) -> Completion | Busy:
        try:
            return _completion(self._sdk.chat.completions.create(**self._parameters(prompt)), prompt)
        except openai.APIStatusError as error:
            return from_status(
                self._model, error.status_code, f"{error.message} {error.type or ''}", error.response.headers
            )
        except openai.APIConnectionError as error:
            timed_out = isinstance(error, openai.APITimeoutError)
            return Busy(f"No answer from {self._sdk.base_url.host}: {error}", timed_out=timed_out)
        except (openai.APIError, RecursionError, ValueError) as error:
            return not_a_reply(error)

    def _parameters(self, prompt: Prompt) -> dict[str, Any]:
        """One string a message, and roles that alternate: local chat templates accept little else."""
        turns = [*prompt.history, ("user", "\n".join((*prompt.shared, prompt.question)))]
        if len(turns) > 1 and turns[-2][0] == "user":
            turns[-2:] = [("user", f"{turns[-2][1]}\n{turns[-1][1]}")]
        messages: list[Any] = [
            {"role": role, "content": text} for role, text in (("system", prompt.system), *turns)
        ]
        for round in prompt.rounds:
            messages.append(round.said)
            messages += [
                {"role": "tool", "tool_call_id": call.call_id, "content": result}
                for call, result in zip(round.calls, round.results, strict=True)
            ]
        parameters = {
            "model": self._model.name,
            "max_completion_tokens": self._model.max_output_tokens,
            "messages": messages,
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "verdict", "strict": True, "schema": prompt.schema},
            },
        }
        if self._model.settings.effort:
            parameters["reasoning_effort"] = self._model.settings.effort
        if prompt.tools:
            functions = (
                {"name": t.name, "description": t.description, "parameters": t.schema} for t in prompt.tools
            )
            parameters["tools"] = [{"type": "function", "function": function} for function in functions]
            parameters["tool_choice"] = "auto" if prompt.may_call else "none"
        return parameters


def _completion(reply: Any, prompt: Prompt) -> Completion:
    if not isinstance(reply, ChatCompletion):
        return not_a_reply(reply)
    try:
        stop, message = well_formed(str(reply.choices[0].finish_reason)), reply.choices[0].message
        text = well_formed(message.refusal or message.content or "")
        usage = Usage()
        if counts := reply.usage:
            cached = counts.prompt_tokens_details and counts.prompt_tokens_details.cached_tokens
            usage = counted(counts.prompt_tokens, counts.completion_tokens, cached)
        model = well_formed(str(reply.model)) if reply.model else None
        calls = tuple(
            ToolUse(call.id, call.function.name, parsed(call.function.arguments))
            for call in message.tool_calls or ()
            if call.type == "function"
        )
    except (AttributeError, IndexError, TypeError, ValueError):
        return not_a_reply(reply)
    if calls and stop in ("tool_calls", "stop") and prompt.tools and prompt.may_call:
        return Completion(text, None, model, usage, calls=calls, said=message.to_dict(exclude_none=True))
    if message.refusal:
        return Completion(text, Unscored("refused", "The model refused."), model, usage)
    failure = Unscored(_STOPS.get(stop, "malformed_reply"), f"The model stopped with {stop}.")
    return Completion(text, None if stop == "stop" else failure, model, usage)

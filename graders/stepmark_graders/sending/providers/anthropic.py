"""Anthropic's Messages and Message Batches APIs."""

from collections.abc import Mapping
from typing import Any

import anthropic
import httpx2
from anthropic.types import Message

from stepmark_core.errors import GraderError
from stepmark_core.masking import mask_secrets
from stepmark_core.model.transcript import Usage
from stepmark_core.model.verdict import Unscored, UnscoredReason
from stepmark_core.text import dumps, excerpt, well_formed
from stepmark_graders.prompting.prompt import Prompt, ToolUse
from stepmark_graders.sending.models import Model
from stepmark_graders.sending.providers import Busy, Completion, counted, from_status, key_for, not_a_reply

NO_CREDENTIAL = (
    "No Anthropic credential was found. Set ANTHROPIC_API_KEY and try again, "
    "or use the `checks` rubric, which needs no model."
)

_BATCH_ERRORS = (anthropic.AnthropicError, httpx2.HTTPError, AttributeError, TypeError, ValueError)
_STOPS: dict[str | None, UnscoredReason] = {
    "refusal": "refused",
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "too_long",
}


class Client:
    def __init__(self, model: Model) -> None:
        self._model = model
        try:
            # The SDK's own retries obey any retry-after, however long, and would retry a spend cap.
            self._sdk = anthropic.Anthropic(
                api_key=key_for(model),
                base_url=model.settings.base_url,
                timeout=model.settings.timeout_seconds,
                max_retries=0,
            )
        except anthropic.AnthropicError as error:
            raise GraderError(f"The Anthropic credential cannot be used: {error}") from error
        if not (self._sdk.api_key or self._sdk.auth_token or self._sdk.credentials):
            raise GraderError(NO_CREDENTIAL)

    def complete(self, prompt: Prompt) -> Completion | Busy:
        try:
            # Not messages.parse(): it ignores the stop reason, and loses the usage when it fails.
            return _completion(self._sdk.messages.create(**self._parameters(prompt)), prompt)
        except anthropic.APIStatusError as error:
            return self._from_status(error)
        except anthropic.APIConnectionError as error:
            timed_out = isinstance(error, anthropic.APITimeoutError)
            return Busy(f"No answer from {self._sdk.base_url.host}: {error}", timed_out=timed_out)
        except (anthropic.APIError, RecursionError, ValueError) as error:
            return not_a_reply(error)

    def submit_batch(self, prompts: Mapping[str, Prompt]) -> str:
        """It is never retried: with no idempotency key, a retry could make a second batch."""
        requests: Any = [
            {"custom_id": id_, "params": self._parameters(prompt)} for id_, prompt in prompts.items()
        ]
        try:
            return well_formed(self._sdk.messages.batches.create(requests=requests).id)
        except anthropic.APIStatusError as error:
            self._from_status(error)
            raise GraderError(f"Cannot submit a batch: {excerpt(mask_secrets(error.message))}") from error
        except _BATCH_ERRORS as error:
            raise GraderError(
                f"Cannot submit a batch: {excerpt(str(error))} It may have been made all the same, "
                "so look at your account's batches before you run this again."
            ) from error

    def batch_results(self, batch_id: str) -> dict[str, Completion] | Busy | None:
        """None while it is still running. A batch that the server does not know has no results."""
        batches = self._sdk.messages.batches
        try:
            if batches.retrieve(batch_id).processing_status not in ("ended", None):
                return None
            return {entry.custom_id: _batch_completion(entry.result) for entry in batches.results(batch_id)}
        except anthropic.NotFoundError:
            return {}
        except _BATCH_ERRORS as error:
            if isinstance(error, anthropic.APIStatusError):
                self._from_status(error)
            return Busy(excerpt(mask_secrets(str(error))))

    def _from_status(self, error: anthropic.APIStatusError) -> Completion | Busy:
        """Raises GraderError for a bad key or a spend cap."""
        said = f"{error.message} {error.error_code or ''}"
        return from_status(self._model, error.status_code, said, error.response.headers)

    def _parameters(self, prompt: Prompt) -> dict[str, Any]:
        blocks: list[dict[str, Any]] = [{"type": "text", "text": text} for text in prompt.shared]
        messages: list[dict[str, Any]] = [
            {"role": r, "content": [{"type": "text", "text": t}]} for r, t in prompt.history
        ]
        if prompt.cache:
            (blocks or messages[-1]["content"])[-1]["cache_control"] = {"type": "ephemeral"}
        messages.append({"role": "user", "content": [*blocks, {"type": "text", "text": prompt.question}]})
        for round in prompt.rounds:
            results = [
                {"type": "tool_result", "tool_use_id": call.call_id, "content": result}
                for call, result in zip(round.calls, round.results, strict=True)
            ]
            messages += [{"role": "assistant", "content": round.said}, {"role": "user", "content": results}]
        effort = {"effort": self._model.settings.effort} if self._model.settings.effort else {}
        parameters = {
            "model": self._model.name,
            "max_tokens": self._model.max_output_tokens,
            "system": prompt.system,
            "messages": messages,
            "output_config": {"format": {"type": "json_schema", "schema": prompt.schema}, **effort},
        }
        if prompt.tools:
            parameters["tools"] = [
                {"name": t.name, "description": t.description, "input_schema": t.schema} for t in prompt.tools
            ]
            parameters["tool_choice"] = {"type": "auto" if prompt.may_call else "none"}
        return parameters


def _batch_completion(result: Any) -> Completion:
    if result.type == "succeeded":
        return _completion(result.message, None)
    cause = (
        f": {excerpt(dumps(result.error.to_dict()))}" if result.type == "errored" and result.error else "."
    )
    reason: UnscoredReason = "too_long" if "too long" in cause else "provider_error"
    return Completion(failure=Unscored(reason, f"The batch's request was {result.type}{cause}"))


def _completion(message: Any, prompt: Prompt | None) -> Completion:
    if not isinstance(message, Message):
        return not_a_reply(message)
    try:
        text = well_formed("".join(block.text or "" for block in message.content if block.type == "text"))
        usage = Usage()
        if (counts := message.usage) and counts.input_tokens is not None:
            read, written = counts.cache_read_input_tokens, counts.cache_creation_input_tokens
            usage = counted(
                counts.input_tokens + (read or 0) + (written or 0), counts.output_tokens, read, written
            )
        model = well_formed(str(message.model)) if message.model else None
        calls = tuple(
            ToolUse(block.id, block.name, block.input)
            for block in message.content
            if block.type == "tool_use"
        )
    except (AttributeError, TypeError, ValueError):
        return not_a_reply(message)
    if message.stop_reason == "tool_use" and calls and prompt and prompt.tools and prompt.may_call:
        return Completion(
            text, None, model, usage, calls=calls, said=[block.to_dict() for block in message.content]
        )
    if message.stop_reason == "end_turn":
        return Completion(text, None, model, usage)
    category = getattr(message.stop_details, "category", None)
    detail = well_formed(
        f"The model stopped with {message.stop_reason}{f' ({category})' if category else ''}."
    )
    return Completion(
        text, Unscored(_STOPS.get(str(message.stop_reason), "malformed_reply"), detail), model, usage
    )

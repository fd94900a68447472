"""Anthropic's Messages and Message Batches APIs, and Messages through Bedrock and Vertex."""

import os
import re
from collections.abc import Callable, Mapping, Set
from datetime import datetime
from importlib.util import find_spec
from itertools import groupby, takewhile
from typing import Any, TypeVar

import anthropic
from anthropic.types import Message

from stepmark_core.errors import GraderError
from stepmark_core.model.transcript import Usage
from stepmark_core.model.verdict import Unscored, UnscoredReason
from stepmark_core.text import dumps, excerpt, well_formed
from stepmark_graders.prompting.prompt import Prompt, ToolUse
from stepmark_graders.sending.caching import Marks
from stepmark_graders.sending.models import Model
from stepmark_graders.sending.providers import Busy, Completion, NoCredential, counted, key_for, not_a_reply
from stepmark_graders.sending.providers.client import SdkClient
from stepmark_graders.sending.providers.deadline import within
from stepmark_graders.sending.providers.errors import TOO_LONG, from_inside

T = TypeVar("T")

BEDROCK_VERSION = "bedrock-2023-05-31"
"""For Claude 4.6 and older, Bedrock may refuse the version that the SDK sends. An ARN may stand for any model."""
_AFTER_4_6 = re.compile(r"claude-[a-z]+-(4-[7-9]|[5-9])\b")

_STOPS: dict[str | None, UnscoredReason] = {
    "refusal": "refused",
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "too_long",
}
_CLOUD_LIBRARIES = {"bedrock": "botocore", "vertex": "google.auth"}


class Client(SdkClient):
    def __init__(self, model: Model) -> None:
        super().__init__(model, anthropic)
        # The SDK imports this on first use, which must not count against a request's time.
        self._messages = self._sdk.messages

    def _open(self, **options: Any) -> Any:
        model, settings = self._model, self._model.settings
        key, options["base_url"] = key_for(model), settings.base_url
        if model.is_in_cloud and not key and not _is_installed(_CLOUD_LIBRARIES[model.provider]):
            raise GraderError(
                f"To sign in to this cloud, install stepmark with its `{model.provider}` extra."
            )
        if model.provider == "bedrock":
            return anthropic.AnthropicBedrock(api_key=key, aws_region=settings.region, **options)
        if model.provider == "vertex":
            project = settings.project or os.environ.get("ANTHROPIC_VERTEX_PROJECT_ID")
            if not (project and (region := settings.region or os.environ.get("CLOUD_ML_REGION"))):
                raise GraderError(
                    f"Vertex needs a `project` and a `region` for {model.name} in stepmark.toml."
                )
            return anthropic.AnthropicVertex(access_token=key, project_id=project, region=region, **options)
        sdk = anthropic.Anthropic(api_key=key, **options)
        if not (sdk.api_key or sdk.auth_token or sdk.credentials):
            raise NoCredential.of("Anthropic")
        return sdk

    def _optional(self, prompt: Prompt) -> Mapping[str, str]:
        return {"schema": r"output_config(?!\.effort)|output.format|json_schema|structured output"}

    def _send(self, prompt: Prompt, marks: Marks, without: Set[str]) -> Completion | Busy:
        # Not messages.parse(): it ignores the stop reason, and loses the usage when it fails.
        message = self._messages.create(**self._parameters(prompt, marks, without))
        if error := getattr(message, "error", None):
            return from_inside(self._model, error, self._secrets)
        return _completion(message, prompt)

    def submit_batch(self, prompts: Mapping[str, tuple[Prompt, Marks]]) -> str | Busy:
        """The batch's id. It is never retried: with no idempotency key, a retry could make a second batch."""
        requests = [
            {"custom_id": id_, "params": self._parameters(*one, set())} for id_, one in prompts.items()
        ]
        return self._call(lambda: well_formed(self._messages.batches.create(requests=requests).id))

    def batches_since(self, since: datetime, *, size: int) -> list[str] | Busy:
        """The account's batches of this many requests, newest first. A server that cannot list them has none."""

        def find() -> list[str]:
            recent = takewhile(
                lambda batch: batch.created_at >= since, self._messages.batches.list(limit=100)
            )
            return [batch.id for batch in recent if sum(batch.request_counts.to_dict().values()) == size]

        return self._call(find, if_unknown=[])

    def batch_results(self, batch_id: str) -> dict[str, Completion] | Busy | None:
        """None while it is still running. A batch that the server has archived, or does not know, has no results."""

        def fetch() -> dict[str, Completion] | None:
            batches = self._messages.batches
            if (batch := batches.retrieve(batch_id)).processing_status not in ("ended", None):
                return None
            if batch.processing_status and (batch.archived_at or not batch.results_url):
                return {}
            return {entry.custom_id: _batch_completion(entry.result) for entry in batches.results(batch_id)}

        return self._call(fetch, if_unknown={})

    def _call(self, call: Callable[[], T], if_unknown: T | None = None) -> T | Busy:
        """A request about batches. Raises GraderError for a bad key or a spend cap."""
        try:
            return within(self._model.settings.timeout_seconds, call)
        except TypeError as error:
            return Busy(f"The server's reply is not about batches: {excerpt(str(error))}", may_be_billed=True)
        except Exception as error:
            if getattr(error, "status_code", None) in (404, 410) and if_unknown is not None:
                return if_unknown
            if isinstance(outcome := self._failure(error), Busy):
                # A server can break after it has made the batch.
                return Busy(outcome.detail, may_be_billed=outcome.may_be_billed or outcome.status == 500)
            assert outcome.failure
            return Busy(outcome.failure.detail, may_be_billed=outcome.text is not None)

    def _parameters(self, prompt: Prompt, marks: Marks, without: Set[str]) -> dict[str, Any]:
        mark = {"cache_control": {"type": "ephemeral"}}
        blocks = [
            (role, {"type": "text", "text": text, **(mark if at in marks else {})})
            for at, (role, text) in enumerate((*prompt.blocks, ("user", prompt.question)))
        ]
        messages: list[dict[str, Any]] = [
            {"role": role, "content": [block for _, block in turn]}
            for role, turn in groupby(blocks, key=lambda block: block[0])
        ]
        for round in prompt.rounds:
            results = [
                {"type": "tool_result", "tool_use_id": call.call_id, "content": result}
                for call, result in zip(round.calls, round.results, strict=True)
            ]
            messages += [{"role": "assistant", "content": round.said}, {"role": "user", "content": results}]
        parameters: dict[str, Any] = {
            "model": self._model.name,
            "max_tokens": self._longest_reply(without),
            "system": prompt.system,
            "messages": messages,
        }
        if self._model.provider == "bedrock" and not _AFTER_4_6.search(self._model.name):
            parameters["extra_body"] = {"anthropic_version": BEDROCK_VERSION}
        schema = None if "schema" in without else {"type": "json_schema", "schema": prompt.schema}
        if output := {k: v for k, v in (("format", schema), ("effort", self._model.settings.effort)) if v}:
            parameters["output_config"] = output
        if prompt.tools:
            parameters["tools"] = [
                {"name": t.name, "description": t.description, "input_schema": t.schema} for t in prompt.tools
            ]
            parameters["tool_choice"] = {"type": "auto" if prompt.may_call else "none"}
        return parameters


def _is_installed(library: str) -> bool:
    try:
        return find_spec(library) is not None
    except ModuleNotFoundError:
        return False


def _batch_completion(result: Any) -> Completion:
    if result.type == "succeeded":
        return _completion(result.message, None)
    cause = (
        f": {excerpt(dumps(result.error.to_dict()))}" if result.type == "errored" and result.error else "."
    )
    reason: UnscoredReason = "too_long" if TOO_LONG.search(cause) else "provider_error"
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
    stop = str(message.stop_reason)
    if stop == "tool_use" and calls and prompt and prompt.tools and prompt.may_call:
        return Completion(
            text, None, model, usage, calls=calls, said=[block.to_dict() for block in message.content]
        )
    if stop == "end_turn":
        return Completion(text, None, model, usage)
    category = getattr(message.stop_details, "category", None)
    detail = well_formed(f"The model stopped with {stop}{f' ({category})' if category else ''}.")
    failure = Unscored(_STOPS.get(stop, "malformed_reply"), detail)
    return Completion(text, failure, model, usage, may_pass=stop == "schema_enforcement_failed")

"""What the clients of both SDKs share: the time limit, errors, and doing without what a server rejects."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Set
from typing import Any

import httpx2
from msgspec.structs import replace

from stepmark_core.errors import GraderError
from stepmark_core.masking import mask_secrets
from stepmark_core.model.transcript import NO_USAGE, Usage
from stepmark_core.text import dumps, excerpt
from stepmark_graders.prompting.prompt import Prompt
from stepmark_graders.sending import truncation
from stepmark_graders.sending.caching import Marks
from stepmark_graders.sending.models import Model
from stepmark_graders.sending.providers import NO_KEY, Busy, Completion, headers_for, not_a_reply
from stepmark_graders.sending.providers.deadline import hang_up_late, within
from stepmark_graders.sending.providers.errors import from_status, words_of

CONNECT_SECONDS = 10
FEWEST_OUTPUT_TOKENS = 16
"""The lowest limit that every API accepts."""
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.UnsupportedProtocol)
_TOKEN = re.compile(r"""[^\s,;="]{8,}""")


class SdkClient(ABC):
    def __init__(self, model: Model, library: Any) -> None:
        self._model, self._library = model, library
        self._without: Set[str] = frozenset()
        self._most_read = 0
        self._secrets: Set[str] = frozenset()
        seconds = model.settings.timeout_seconds
        try:
            # The SDKs' own retries obey any retry-after, however long, and would retry a spend cap.
            self._sdk = self._open(
                timeout=httpx2.Timeout(seconds, connect=min(CONNECT_SECONDS, seconds * 0.9)),
                max_retries=0,
                default_headers=(headers := headers_for(model)),
                http_client=library.DefaultHttpxClient(event_hooks={"response": [hang_up_late]}),
            )
        except GraderError:
            raise
        except Exception as error:  # The SDKs and the clouds' libraries each have errors of their own.
            raise self._unusable(error) from error
        if model.has_own_server:
            # What the SDKs take from the environment is meant for the vendor, and no option of theirs declines it.
            self._sdk._custom_headers, self._sdk.organization, self._sdk.project = headers, None, None
        self._secrets = _secrets_of(self._sdk)

    @abstractmethod
    def _open(self, **options: Any) -> Any:
        """The SDK's client. Nothing is sent."""

    @abstractmethod
    def _send(self, prompt: Prompt, marks: Marks, without: Set[str]) -> Completion | Busy: ...

    @abstractmethod
    def _optional(self, prompt: Prompt) -> Mapping[str, str]:
        """What a request can do without, in the order to give it up, each with the words that reject it."""

    def complete(self, prompt: Prompt, marks: Marks) -> Completion | Busy:
        """A failed reply is stored too, and may be a gateway's page that echoes the key."""
        outcome = self._answered(prompt, marks)
        if isinstance(outcome, Completion) and outcome.failure and outcome.text:
            return replace(outcome, text=mask_secrets(outcome.text, self._secrets))
        return outcome

    def _answered(self, prompt: Prompt, marks: Marks) -> Completion | Busy:
        """A rejected request is not billed, so it is put another way at once. The way that works is kept."""
        without = set(self._without)
        while True:
            try:
                outcome = within(
                    self._model.settings.timeout_seconds, lambda: self._send(prompt, marks, without)
                )
            except self._library.APIStatusError as error:
                outcome = self._failure(error)
                if (rejected := self._rejected(prompt, error, outcome, without)) is None:
                    return outcome
                without.add(rejected)
            except Exception as error:
                return self._failure(error)
            else:
                self._without |= without
                return self._checked(prompt, outcome) if isinstance(outcome, Completion) else outcome

    def _checked(self, prompt: Prompt, completion: Completion) -> Completion:
        """The reply, made a failure if it answers only a part of the prompt."""
        model, read = self._model, completion.usage.input_tokens
        if not read or model.is_at_vendor:
            return completion
        self._most_read = max(self._most_read, read)
        has_turns = bool(prompt.history or prompt.rounds)
        is_cut = truncation.shows_in_count(model, prompt, read)
        is_tls = self._sdk.base_url.scheme == "https"
        if (
            has_turns
            and not is_cut
            and truncation.is_worth_a_test(model, prompt, self._most_read, is_tls=is_tls)
        ):
            test = self._counted(truncation.with_longer_opening(prompt))
            is_cut = test.input_tokens == read
            completion = replace(completion, usage=Usage.sum([completion.usage, test]))
        # What is left of a conversation may be far less than the server can hold.
        holds = self._most_read if has_turns else read
        return truncation.rejected(model, completion, read, holds) if is_cut else completion

    def _counted(self, prompt: Prompt) -> Usage:
        """The server's count of a prompt. A failure here must not lose the reply that is being checked."""
        try:
            outcome = within(
                self._model.settings.timeout_seconds,
                lambda: self._send(prompt, (), self._without | {"reply"}),
            )
        except Exception:
            return NO_USAGE
        return outcome.usage if isinstance(outcome, Completion) else NO_USAGE

    def _longest_reply(self, without: Set[str]) -> int:
        return FEWEST_OUTPUT_TOKENS if "reply" in without else self._model.max_output_tokens

    def _rejected(
        self, prompt: Prompt, error: Any, outcome: Completion | Busy, without: Set[str]
    ) -> str | None:
        is_about_input = (
            isinstance(outcome, Completion) and outcome.failure and outcome.failure.reason != "provider_error"
        )
        if is_about_input or error.status_code not in (400, 422, 500, 501):
            return None
        said, optional = words_of(error.response.text), self._optional(prompt)
        return next(
            (n for n in optional if n not in without and re.search(optional[n], said, re.IGNORECASE)), None
        )

    def _failure(self, error: Any) -> Completion | Busy:
        """What an exception from a call means. Raises GraderError for what would fail every request."""
        library, host = self._library, self._sdk.base_url.host
        if isinstance(error, library.APIStatusError):
            return from_status(
                self._model, error.status_code, error.response.text, error.response.headers, self._secrets
            )
        if isinstance(error.__cause__, _NEVER_SENT):
            return Busy(f"No answer from {host}: {excerpt(str(error.__cause__))}.")
        if isinstance(error, TimeoutError | library.APITimeoutError):
            seconds = self._model.settings.timeout_seconds
            return Busy(f"No answer from {host} within {seconds:g} s.", may_be_billed=True)
        if isinstance(error, library.APIConnectionError | httpx2.HTTPError):
            return Busy(f"The connection to {host} broke before the reply was whole.", may_be_billed=True)
        if isinstance(error, library.APIError | RecursionError | ValueError | AttributeError):
            return not_a_reply(error)
        if isinstance(error, GraderError):
            raise error
        # Credentials are fetched as the first request is signed.
        raise self._unusable(error) from error

    def _unusable(self, error: Exception) -> GraderError:
        return GraderError(
            f"The credentials or settings for {self._model.provider}/{self._model.name} cannot be used: "
            f"{excerpt(mask_secrets(str(error), self._secrets), 300)}"
        )


def _secrets_of(sdk: Any) -> set[str]:
    """Its key and its custom headers' values, in the forms that a server may echo: whole, in JSON, or a token alone."""
    keys = (getattr(sdk, name, None) for name in ("api_key", "auth_token", "access_token"))
    values = {one for one in (*keys, *sdk._custom_headers.values()) if isinstance(one, str)} - {NO_KEY}
    return {form for one in values for form in (one, dumps(one)[1:-1], *_TOKEN.findall(one))}

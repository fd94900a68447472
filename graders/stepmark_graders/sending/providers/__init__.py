"""Model APIs behind one small protocol. Each SDK is imported only when it is used."""

import os
import re
from collections.abc import Mapping
from importlib import import_module
from typing import Any, Protocol

from msgspec import Struct

from stepmark_core.errors import GraderError
from stepmark_core.masking import mask_secrets
from stepmark_core.model.transcript import NO_USAGE, Usage
from stepmark_core.model.verdict import Unscored
from stepmark_core.text import excerpt, well_formed
from stepmark_graders.prompting.prompt import Prompt, ToolUse
from stepmark_graders.sending.models import Model

NO_KEY = "none"
"""The SDKs insist on a key, and a local server wants none."""

_TOO_LONG = re.compile(
    r"(?<!took )(?<!taking )too long|context[ _](length|size|window)|maximum context", re.IGNORECASE
)
_OUT_OF_MONEY = re.compile(r"spend_?limit|insufficient_quota|credit balance|usage limits", re.IGNORECASE)


class Completion(Struct, frozen=True, omit_defaults=True):
    text: str | None = None
    failure: Unscored | None = None
    """Set unless the model finished normally, however good the text looks."""
    model: str | None = None
    usage: Usage = NO_USAGE
    cost_usd: float | None = None
    calls: tuple[ToolUse, ...] = ()
    said: Any = None
    """The turn that made `calls`, in the provider's own form."""

    @property
    def is_paid(self) -> bool:
        return self.usage.input_tokens is not None or self.failure is None


class Busy(Struct, frozen=True):
    """A failure that may pass."""

    detail: str
    status: int | None = None
    """None if there was no response."""
    retry_after_seconds: float | None = None
    timed_out: bool = False


class Provider(Protocol):
    def complete(self, prompt: Prompt) -> Completion | Busy:
        """Send one fresh request, once. Raises GraderError for what would fail every request."""


def connect(model: Model) -> Provider:
    provider: Provider = import_module(f"{__name__}.{model.provider}").Client(model)
    return provider


def key_for(model: Model) -> str | None:
    """None leaves it to the SDK. A server named in the settings gets only the key that is named with it."""
    if name := model.settings.api_key_env:
        if not os.environ.get(name, "").strip():
            raise GraderError(
                f"The key for {model.name} is missing. Set the variable that its api_key_env names."
            )
        return os.environ[name].strip()
    return NO_KEY if model.settings.base_url else None


def from_status(model: Model, status: int, text: str, headers: Mapping[str, str]) -> Completion | Busy:
    detail = f"HTTP {status}: {excerpt(mask_secrets(well_formed(text)))}"
    if status == 402 or _OUT_OF_MONEY.search(text):
        raise GraderError(
            f"The account for {model.name} has reached its spend cap or has no credit ({detail})."
        )
    if status in (401, 403, 404):
        raise GraderError(
            f"The server refused to run {model.name} ({detail}). Check the key and the model's name."
        )
    # A gateway says "took too long" of time, and that is no reason to show a grader less.
    if status == 413 or (status != 429 and _TOO_LONG.search(text)):
        return Completion(failure=Unscored("too_long", detail))
    if (status in (408, 409, 429) or status >= 500) and headers.get("x-should-retry") != "false":
        waits = ((headers.get("retry-after-ms", ""), 1000), (headers.get("retry-after", ""), 1))
        return Busy(
            detail,
            status,
            next((float(w) / per for w, per in waits if re.fullmatch(r"\d+(\.\d+)?", w)), None),
        )
    return Completion(failure=Unscored("provider_error", detail))


def counted(*counts: Any) -> Usage:
    """Usage from a server's counts, in its fields' order. Raises ValueError or TypeError for what is no count."""
    if not all(count is None or abs(count) < 2**31 for count in counts):
        raise ValueError("not a count of tokens")
    return Usage(*(None if count is None else max(int(count), 0) for count in counts))


def not_a_reply(body: Any) -> Completion:
    """Neither SDK validates anything: a 200 with HTML arrives as a string, and `{}` as a reply full of None."""
    return Completion(
        well_formed(str(body)), Unscored("provider_error", "The server's reply is not a message.")
    )

"""Model APIs behind one small protocol. Each SDK is imported only when it is used."""

import os
import re
from importlib import import_module
from typing import Any, Protocol

from msgspec import Struct

from stepmark_core.errors import GraderError
from stepmark_core.model.transcript import NO_USAGE, Usage
from stepmark_core.model.verdict import Unscored
from stepmark_core.text import well_formed
from stepmark_graders.prompting.prompt import Prompt, ToolUse
from stepmark_graders.sending.caching import Marks
from stepmark_graders.sending.models import Model

_HEADER = re.compile(r"([\w-]+)\s*:\s*([ -~]*)", re.ASCII)
NO_KEY = "none"
"""The SDKs insist on a key, and a local server wants none."""


class NoCredential(GraderError):
    @classmethod
    def of(cls, vendor: str) -> "NoCredential":
        return cls(
            f"No {vendor} credential was found. Set {vendor.upper()}_API_KEY and try again. To use a local server or "
            "your company's cloud instead, name it as a grader in stepmark.toml. The checks rubric needs no model."
        )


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
    may_pass: bool = False
    """Whether the failure is no fault of the request's, so that the same one may succeed."""
    cut_to: int | None = None
    """How many tokens the server read of a prompt that it cut."""

    @property
    def is_paid(self) -> bool:
        return self.usage.input_tokens is not None or self.failure is None


class Busy(Struct, frozen=True):
    """A failure that may pass, and that came with no usage."""

    detail: str
    status: int | None = None
    """None if there was no response."""
    retry_after_seconds: float | None = None
    may_be_billed: bool = False
    """The model may have done the work, and its reply been lost on the way."""


class Provider(Protocol):
    def complete(self, prompt: Prompt, marks: Marks) -> Completion | Busy:
        """Have one fresh request answered, at most once. Raises GraderError for what would fail every request."""


def connect(model: Model) -> Provider:
    provider: Provider = import_module(f"{__name__}.{model.api}").Client(model)
    return provider


def key_for(model: Model) -> str | None:
    """None leaves it to the SDK. A server named in the settings gets only the key that is named with it.

    A cloud's `base_url` is the company's own endpoint, which takes the cloud's usual credentials.
    """
    if name := model.settings.api_key_env:
        return _variable(
            name, f"The key for {model.name} is missing. Set the variable that its api_key_env names."
        )
    return NO_KEY if model.has_own_server else None


def headers_for(model: Model) -> dict[str, str]:
    if not (name := model.settings.headers_env):
        return {}
    text = _variable(
        name, f"The headers for {model.name} are missing. Set the variable that its headers_env names."
    )
    lines = [_HEADER.fullmatch(line.strip()) for line in text.splitlines() if line.strip()]
    if not all(lines):
        raise GraderError(f"The headers for {model.name} cannot be read. Write `Name: value` on each line.")
    return {line[1]: line[2] for line in lines if line}


def _variable(name: str, if_missing: str) -> str:
    if not (value := os.environ.get(name, "").strip()):
        raise GraderError(if_missing)
    return value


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

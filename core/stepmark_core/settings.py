"""`stepmark.toml`: the user's prices, named graders, verifier commands and monitors. It never holds a key."""

import io
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from stepmark_core.actions.meanings import SHIPPED, Meanings
from stepmark_core.errors import UsageError
from stepmark_core.prices import Price
from stepmark_core.text import open_text

NAME = "stepmark.toml"
URL = r"^https?://([^\s/@]+@)?([\w.-]+|\[[\da-fA-F:.]+\])(:\d{1,5})?(/\S*)?\Z"
Url = Annotated[str, Meta(pattern=URL)]
Name = Annotated[str, Meta(pattern=r"^[\w-]{1,64}\Z")]


class GraderSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """A model, a panel or a cascade."""

    model: str | None = None
    """PROVIDER/MODEL."""
    base_url: Url | None = None
    api_key_env: str | None = None
    """The name of the environment variable that holds the key."""
    headers_env: str | None = None
    """The name of one that holds headers to send, with `Name: value` on each line."""
    region: str | None = None
    """For Bedrock and Vertex."""
    project: str | None = None
    """For Vertex."""
    deployment: str | None = None
    """For Azure, where it is not named after its model."""
    api_version: str | None = None
    """For Azure."""
    effort: str | None = None
    price: Price | None = None
    context_tokens: Annotated[int, Meta(ge=2048)] | None = None
    max_output_tokens: Annotated[int, Meta(ge=1)] | None = None
    timeout_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 300
    retry_seconds: Annotated[float, Meta(ge=0)] = 120
    panel: tuple[str, ...] = ()
    cascade: tuple[str, ...] = ()
    checks_settle: tuple[str, ...] | None = None
    """For a cascade: the criteria that a code check's fail settles, in place of each check's own."""
    min_confidence: Annotated[float, Meta(ge=0, le=1)] | None = None


class Verifier(Struct, frozen=True, forbid_unknown_fields=True):
    """A command that a grader may run. The grader's input reaches it on standard input."""

    command: str | tuple[str, ...]
    description: str
    timeout_seconds: Annotated[float, Meta(gt=0)] = 60


class MonitorSettings(Struct, frozen=True, forbid_unknown_fields=True):
    where: tuple[str, ...] = ()
    criteria: tuple[str, ...] = ()
    """Criteria and questions, by id."""
    grader: str | None = None
    sample: Annotated[float, Meta(gt=0, le=1)] = 1.0
    daily_usd: Annotated[float, Meta(gt=0, le=1e9)] | None = None
    max_fail_rate: Annotated[float, Meta(gt=0, lt=1)] | None = None
    silent_hours: Annotated[float, Meta(gt=0, le=1e6)] | None = None
    webhook: Url | None = None
    webhook_env: str | None = None
    """The name of the environment variable that holds the webhook's address."""
    dashboard_url: Url | None = None
    """Where an alarm's link leads."""


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    prices: dict[str, Price] = {}
    """By model name."""
    graders: dict[str, GraderSettings] = {}
    verifiers: dict[Name, Verifier] = {}
    monitors: dict[Name, MonitorSettings] = {}
    actions: Meanings = SHIPPED


def load_settings(workspace: Path) -> Settings:
    """From $STEPMARK_CONFIG, else the working folder, else the workspace's folder."""
    named = os.environ.get("STEPMARK_CONFIG")
    found = (
        [Path(named)]
        if named
        else [path for path in (Path(NAME), workspace.with_name(NAME)) if path.exists()]
    )
    if not found:
        return Settings()
    try:
        return msgspec.convert(tomllib.loads(open_text(io.BytesIO(found[0].read_bytes())).read()), Settings)
    except OSError as error:
        raise UsageError(f"Cannot read {found[0]}: {error.strerror}.") from error
    except ValueError as error:
        raise UsageError(f"{found[0]}: {error}.{_hint(str(error))}") from error


def _hint(problem: str) -> str:
    if "unknown field `api_key`" in problem:
        return " Keep the key in an environment variable, and name that in `api_key_env`."
    if re.search(r"unknown field `\d", problem):
        return ' A name with a dot needs quotes, as in [prices."gpt-4.1"].'
    if problem.endswith(".base_url`"):
        return " Write it like http://127.0.0.1:8000/v1."
    if problem.endswith((".webhook`", ".dashboard_url`")):
        return " Write an address that starts with http:// or https://."
    if problem.endswith((".sample`", ".max_fail_rate`")):
        return " Write a share, such as 0.2 for 20%."
    return ""

"""What a server's error means. Each words it in its own way, so the whole body is read."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from msgspec.structs import replace

from stepmark_core.errors import GraderError
from stepmark_core.masking import mask_secrets
from stepmark_core.model.verdict import Unscored
from stepmark_core.text import dumps, excerpt, parsed, well_formed
from stepmark_graders.sending.models import Model
from stepmark_graders.sending.providers import Busy, Completion

GATEWAY_STATUSES = (408, 502, 504, 520, 524)
"""Something between us and the model gave up, perhaps after the model had answered."""

# A gateway says "took too long" of time, and that is no reason to show a grader less.
TOO_LONG = re.compile(
    r"""(?<!took\ )(?<!taking\ )too\ long | context[\ _](length|size|window) | maximum\ (context|prompt|model\ length)
    | (input|prompt)\ (tokens?|length|is)\b[^.]*\b(exceed|too\ large|only\ supports)
    | exceed[^.]*\b(token\ limit|max\ length) | too\ many\ (input\ )?tokens
    | reduce\ the\ length | above_max_length | range\ of\ input\ length | `inputs`[^.]*\ must""",
    re.IGNORECASE | re.VERBOSE,
)
_SET_CONTEXT = (
    " Give the server's context as the grader's context_tokens in stepmark.toml, which also sizes the reply."
)
_OUT_OF_MONEY = re.compile(r"spend_?limit|insufficient_quota|credit balance|usage limits", re.IGNORECASE)
_FLAGGED = re.compile(
    r"(input|prompt) was flagged|flagged_input|moderation|content_(filter|policy)", re.IGNORECASE
)


def from_status(
    model: Model, status: int, body: str, headers: Mapping[str, str], sent: Collection[str]
) -> Completion | Busy:
    """Raises GraderError for a bad key, an unknown model or a spend cap. The body may echo a secret in `sent`."""
    detail = f"HTTP {status}: {excerpt(mask_secrets(words_of(body), sent)) or 'The server gave no reason.'}"
    # First, since the body may quote the input, and that can say anything.
    if status in (400, 403) and _FLAGGED.search(body):
        return Completion(failure=Unscored("refused", detail))
    # A router holds credit back for the requests in flight, and says to come again once they have settled.
    is_held_back = status == 402 and ("retry-after" in headers or "retry-after" in body.lower())
    if not is_held_back and (status == 402 or _OUT_OF_MONEY.search(body)):
        raise GraderError(
            f"The account for {model.name} has reached its spend cap or has no credit ({detail})."
        )
    if status in (401, 403, 404):
        raise GraderError(
            f"The server refused to run {model.name} ({detail}). Check the key and the model's name."
        )
    # A rate limit speaks of too many tokens as well, but only one that this request alone exceeds will never pass.
    if (
        status == 413
        or "request too large" in body.lower()
        or (status not in (402, 429) and TOO_LONG.search(body))
    ):
        return Completion(
            failure=Unscored("too_long", detail if model.is_at_vendor else detail + _SET_CONTEXT)
        )
    if status not in (402, 408, 409, 429) and status < 500:
        return Completion(failure=Unscored("provider_error", detail))
    waits = ((headers.get("retry-after-ms", ""), 1000), (headers.get("retry-after", ""), 1))
    wait = next((float(w) / per for w, per in waits if re.fullmatch(r"\d+(\.\d+)?", w)), None)
    never = headers.get("x-should-retry") == "false"
    return Busy(detail, status, float("inf") if never else wait, may_be_billed=status in GATEWAY_STATUSES)


def from_inside(model: Model, error: Any, sent: Collection[str]) -> Completion | Busy:
    """An error inside a 200. A router sends its status before the model has answered, so work may have been done."""
    code = error.get("code") if isinstance(error, dict) else None
    outcome = from_status(
        model, code if isinstance(code, int) and code >= 400 else 502, dumps(error), {}, sent
    )
    if isinstance(outcome, Completion):
        # A reply that has text and no usage counts at the most that it could have cost.
        return replace(outcome, text=dumps(error))
    detail = f"The reply holds an error:{outcome.detail.partition(':')[2]}"
    return replace(outcome, detail=detail, may_be_billed=True)


def words_of(body: str) -> str:
    """The message in an error's body, or else all of it."""
    value = parsed(body)
    while isinstance(value, dict | list) and value:
        fields = value if isinstance(value, dict) else {"error": value[0]}
        value = fields.get("error") if isinstance(fields.get("error"), dict) else None
        value = value or fields.get("message") or fields.get("error") or fields.get("detail")
    return well_formed(value if isinstance(value, str) else body)

"""Asking a person before much is spent, and keeping them told while it is."""

import sys
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from typer import Context, Exit, Option

from stepmark.cli.output import Notices, note, progress
from stepmark_core.model.account import Account
from stepmark_core.text import dollars, plural

Result = TypeVar("Result", bound=Any)
ASK_ABOVE_USD = 5

Yes = Annotated[bool, Option("--yes", help=f"Do not ask before spending more than ${ASK_ABOVE_USD}.")]


def should_ask(context: Context) -> bool:
    """A script has nobody to ask, and a limit is an answer already."""
    given = context.params
    is_answered = given["yes"] or given.get("dry_run") or given["max_cost"] is not None
    return not is_answered and bool(sys.stdin and sys.stdin.isatty()) and sys.stderr.isatty()


def confirm_cost(context: Context, dry_run: Callable[[], Account]) -> None:
    """Ends the command unless its cost is small or is agreed to."""
    if (
        should_ask(context)
        and (estimate := dry_run()).requests
        and not agrees(estimate.requests, estimate.cost_usd)
    ):
        note("Nothing was sent. To spend less, set --max-cost, or choose fewer transcripts.")
        raise Exit(1)


def attended(description: str, work: Callable[..., Result], *, saved: str) -> Result:
    """Do paid work, showing its progress and its warnings. `saved` says what a Ctrl-C leaves."""
    notices = Notices()
    try:
        with progress(description) as on_progress:
            result = work(on_progress=on_progress, on_notice=notices.tell)
    except KeyboardInterrupt:
        note(f"Stopped. {saved}, and the same command goes on from here.")
        raise Exit(130) from None
    notices.finish(result.warnings)
    return result


def agrees(requests: int, cost_usd: float | None) -> bool:
    """Shows the estimate, and asks if it is large. An unknown one may be."""
    if cost_usd is None:
        note(
            f"This takes {plural(requests, 'request')}, at an unknown cost. Give the price in stepmark.toml."
        )
    else:
        note(f"This takes {plural(requests, 'request')}, at about {dollars(cost_usd)}.")
        if cost_usd <= ASK_ABOVE_USD:
            return True
    print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")

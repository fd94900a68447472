"""Improving a grader from the labels, and proving it."""

from stepmark_core.errors import UsageError
from stepmark_core.store import Store, without_lag
from stepmark_graders.run.options import Options
from stepmark_services.aligning.alignment import Alignment, Request, free_name, latest, note_look
from stepmark_services.aligning.guiding import accept, guide, is_accepted, withdraw

__all__ = [
    "Alignment",
    "Request",
    "accept",
    "align",
    "free_name",
    "is_accepted",
    "latest",
    "note_look",
    "withdraw",
]


@without_lag()
def align(store: Store, request: Request, options: Options) -> Alignment:
    """`options.graders` are the graders to improve on."""
    if request.method == "guidance":
        return guide(store, request, options)
    if request.model:
        raise UsageError("A critic calls no model. --model goes with --method guidance.")
    from stepmark_services.aligning.critics import train_critic

    return train_critic(store, request, options)

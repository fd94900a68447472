"""What a grader must reach to be trusted. A rubric can set its own."""

from typing import Annotated

from msgspec import Meta, Struct

Share = Annotated[float, Meta(ge=0, le=1)]
OpenShare = Annotated[float, Meta(gt=0, lt=1)]


class Targets(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Each is compared with the lower end of its figure's interval."""

    fail_recall: Share = 0.8
    pass_recall: Share = 0.8
    kappa: Share = 0.6
    """For a scale."""
    accuracy: Share = 0.8
    """For pairs."""
    false_alarms: Share = 0.3
    """Above this, readers are warned not to rely on the grader's fails."""
    accept_agreement: OpenShare = 0.85
    """The agreement that verdicts accepted on their confidence must reach."""
    precision: OpenShare = 0.05
    """The half-width wanted of the corrected pass rate's interval."""

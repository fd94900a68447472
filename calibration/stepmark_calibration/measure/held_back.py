"""How far the held-back half of the labels can still be relied on."""

from msgspec import Struct

from stepmark_calibration.labels.reference import LabelledItems, in_dev
from stepmark_core.store.queries import alignments
from stepmark_core.text import percent, plural

MANY_ATTEMPTS = 4
"""From here, the chance that one of them looks better by luck alone is about one in ten."""


class Consulted(Struct, frozen=True):
    attempts: int
    """The critics and the new wordings that have been measured on it."""
    looks: int
    """How often a grader's disagreements with it were shown."""

    def sentence(self) -> str:
        looked = f", and its disagreements were looked at {plural(self.looks, 'time')}" if self.looks else ""
        return f"The held-back half has judged {plural(self.attempts, 'attempt')} at improving{looked}."

    def warnings(self) -> list[str]:
        warnings = []
        if self.attempts >= MANY_ATTEMPTS:
            warnings.append(
                f"After {self.attempts:,} attempts, the chance that one looks better by luck alone is up to "
                f"{percent(1 - 0.975**self.attempts)}. Label new tasks before you rely on the best of them."
            )
        if self.looks:
            warnings.append(
                "Held-back disagreements have been looked at. A wording that was written after that may fit them, "
                "so label new tasks to prove it."
            )
        return warnings


def consulted(known: LabelledItems) -> Consulted:
    """The first wording is no attempt: it is what the others try to improve on."""
    held = known.reference["item"][~in_dev(known.reference)]
    versions = set(known.verdicts["version"][known.verdicts["item"].isin(held)].dropna())
    first = set(list(known.saved_versions)[-1:])
    critics, looks = alignments.consultations(known.store, known.criterion)
    return Consulted(len(versions - first) + critics, looks)

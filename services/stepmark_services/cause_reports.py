"""Ranked causes as one file to send, in the look of the calibration report."""

from datetime import UTC, datetime

from stepmark_analysis.causes import ranking
from stepmark_calibration.reporting import presentation
from stepmark_calibration.reporting.report import fill
from stepmark_core.errors import UsageError
from stepmark_core.masking import mask_secrets
from stepmark_core.model.selection import Selection
from stepmark_core.store import Store
from stepmark_core.store.queries import summaries

SUFFIXES = (".html", ".md")


def require_format(suffix: str) -> None:
    if suffix not in SUFFIXES:
        raise UsageError("The causes are written as .html or .md. Give the file one of those endings.")


def render(store: Store, causes: ranking.Causes, selection: Selection, suffix: str) -> bytes:
    synthetic = summaries.sample_runs(store, selection)
    return fill(
        f"causes{suffix}",
        mask=mask_secrets,
        found=causes,
        about=f"{selection}, on {datetime.now(UTC):%Y-%m-%d}",
        caveat=synthetic and presentation.synthetic_sentence(synthetic),
    )

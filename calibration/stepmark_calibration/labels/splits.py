"""Which tasks a rubric may be tuned on."""

import pandas as pd

from stepmark_core.text import digest


def is_dev(task: str) -> bool:
    """Tune a rubric on dev tasks only. The others are held back, to judge it."""
    return bool(int(digest("split", task), 16) % 2)


def in_dev(labels: pd.DataFrame) -> "pd.Series[bool]":
    return labels["task_key"].map(is_dev).astype(bool)

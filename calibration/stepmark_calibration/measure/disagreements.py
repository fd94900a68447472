"""The items on which a verdict and a label differ."""

import numpy as np
import pandas as pd
from msgspec import Struct

from stepmark_calibration.labels.reference import (
    answered,
    is_dev,
)


class Disagreement(Struct, frozen=True, kw_only=True):
    transcript_id: str
    name: str
    """The source's id, else the task, else our id."""
    run: str | None
    """None when the item has no transcript here."""
    task: str | None
    step: int | None
    other_id: str | None
    shown_order: str | None
    label: str
    verdict: str
    explanation: str
    quotes: list[tuple[int, str, bool]]
    quoted_agents: list[str | None] = []
    """For each quote, the id of the sub-agent whose step it cites."""
    reviewer: str
    kind: str
    note: str | None
    held_back: bool = False
    """Whether its task is in the half that is kept to judge a new wording."""


def mistaken(compared: pd.DataFrame) -> pd.DataFrame:
    rows = answered(compared)
    return rows[rows["label"] != rows["verdict"]]


def beside_labels(rows: pd.DataFrame) -> list[Disagreement]:
    """Rows of `LabelledItems.compared` as objects. Those labelled fail come first."""
    apart = ("quotes", "quoted_agents", "held_back")
    names = [name for name in Disagreement.__struct_fields__ if name not in apart]
    columns = (np.where(rows[name].isna(), np.array(None), rows[name].to_numpy(object)) for name in names)
    found = [
        Disagreement(
            quotes=[(quote["step"], quote["text"], quote["found"]) for quote in quotes],
            quoted_agents=[quote["agent"] for quote in quotes],
            held_back=not is_dev(task),
            **dict(zip(names, cells, strict=True)),
        )
        for quotes, task, *cells in zip(rows["quotes"], rows["task_key"], *columns, strict=True)
    ]
    return sorted(found, key=lambda one: one.label != "fail")

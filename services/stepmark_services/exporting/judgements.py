"""Graders' verdicts and reviewers' settled labels in one shape. They are never merged: each keeps its judge."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

import pandas as pd
from msgspec import Struct

from stepmark_analysis.pair_wins import LABELS
from stepmark_calibration.labels.reference import Evidence
from stepmark_core.errors import UsageError
from stepmark_core.model.criterion import Level
from stepmark_core.store import Store
from stepmark_core.store.queries import exports

JudgedBy = Literal["person", "model", "code"]


class Selection(Struct, frozen=True, kw_only=True):
    run: str | None = None
    criterion: str | None = None
    grader: str | None = None
    judged_by: JudgedBy | None = None


class Judgement(Struct, frozen=True, kw_only=True):
    transcript_id: str
    step: int | None
    other_id: str | None
    criterion: str
    judge: str
    judged_by: JudgedBy
    verdict: str
    """`pass` or `fail`; for a pair, `a` or `b`."""
    explanation: str
    fix: str | None


def by_transcript(
    store: Store, ids: Sequence[str], levels: Sequence[Level], wanted: Selection
) -> Iterator[dict[str, list[Judgement]]]:
    """For each batch of `ids`, the judgements of those that have any."""
    judges = exports.judges(store)
    for column, name in (("criterion", wanted.criterion), ("grader", wanted.grader)):
        if name is not None and name not in (known := sorted({row[column] for row in judges} - {None})):
            raise UsageError(
                f"There is no {column} {name!r} to export. Choose from: {', '.join(known) or 'none'}."
            )
    labelled = defaultdict(list)
    for row in judges:
        if row["grader"] is None and wanted.grader is None and wanted.criterion in (None, row["criterion"]):
            for label in _settled(store, row["criterion"], levels):
                labelled[label.transcript_id].append(label)
    for start in range(0, len(ids), exports.JUDGED_BATCH):
        batch = ids[start : start + exports.JUDGED_BATCH]
        found = {id_: list(labelled.get(id_, ())) for id_ in batch}
        if wanted.judged_by != "person":
            for row in exports.verdicts(
                store, batch, levels, criterion=wanted.criterion, grader=wanted.grader
            ):
                found[row["transcript_id"]].append(Judgement(**row))
        yield {
            id_: kept
            for id_, own in found.items()
            if (kept := [one for one in own if wanted.judged_by in (None, one.judged_by)])
        }


def _settled(store: Store, criterion: str, levels: Sequence[Level]) -> Iterator[Judgement]:
    for row in Evidence(store, criterion).reference.to_dict("records"):
        step, other_id, note = (
            None if pd.isna(row[name]) else row[name] for name in ("step", "other_id", "note")
        )
        level = "pair" if other_id else "outcome" if step is None else "step"
        if level in levels and row["label"] in ("pass", "fail", "a", "b"):
            yield Judgement(
                transcript_id=row["transcript_id"],
                step=None if step is None else int(step),
                other_id=other_id,
                criterion=criterion,
                judge=LABELS[row["kind"]],
                judged_by="model" if row["kind"] == "model-labelled" else "person",
                verdict=row["label"],
                explanation=note or "",
                fix=None,
            )

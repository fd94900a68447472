"""The calibration report, as HTML, Markdown or JSON with the same figures."""

from collections.abc import Collection
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import groupby

import msgspec
from msgspec import Struct

from stepmark_calibration.labels.reference import Against, reference_for
from stepmark_calibration.measure.calibration import calibrate, classes_of
from stepmark_calibration.measure.grader_differences import SideBySide, side_by_side
from stepmark_calibration.measure.result import Calibration, Calibrations
from stepmark_core.errors import UsageError
from stepmark_core.figure_tables import MISSING, Table
from stepmark_core.masking import mask_json, mask_secrets, secrets_of
from stepmark_core.model.criterion import Criterion
from stepmark_core.model.selection import EVERYTHING, Selection
from stepmark_core.model.transcript import Step
from stepmark_core.store import Store
from stepmark_core.store.queries import (
    labels,
    report_data,
    rubrics,
    runs,
    summaries,
    transcripts,
    verdict_counts,
)
from stepmark_core.text import dollars, excerpt, without_escapes
from stepmark_reports.calibration import disputes, presentation
from stepmark_reports.templating import fill

SUFFIXES = (".html", ".md", ".json")
DISAGREEMENTS_SHOWN = 20
STEP_CHARS = 400


class Context(Struct, frozen=True, kw_only=True):
    """What a report says besides its figures. It cannot be recomputed from verdicts and labels."""

    made_at: datetime
    stepmark_version: str
    run: str | None
    conditions: list[str] = []
    against: Against | None = "labels"
    """None lets recorded scores stand in for labels where there are none. Reports before version 0.3 did not."""
    synthetic_runs: list[str]
    warnings: list[str]
    steps: dict[str, dict[int, str]]
    """The start of each step that a shown disagreement is about, by transcript."""


class Report(Struct, frozen=True, kw_only=True):
    conclusion: list[str]
    context: Context
    runs: list[str]
    transcripts: int
    criteria: dict[str, Criterion]
    calibrations: list[Calibration]
    side_by_side: list[SideBySide]
    labellers: list[report_data.Labeller]
    audits: list[labels.AuditProgress]


def build_report(
    store: Store,
    selection: Selection = EVERYTHING,
    *,
    context: Context | None = None,
    found: Calibrations | None = None,
) -> Report:
    """Of every criterion and grader, or of the calibrations that have been `found` already."""
    with store.reading():
        found = found or calibrate(store, selection, against=context.against if context else None)
        calibrations = sorted(found.results, key=presentation.by_importance)
        graded = {calibration.criterion for calibration in calibrations}
        return Report(
            conclusion=presentation.conclusion(calibrations),
            context=context or _context(store, selection, found),
            runs=runs.names(store, selection.with_retried),
            transcripts=summaries.gradable(store, selection.with_retried, "outcome"),
            criteria={id_: criterion for id_, criterion in rubrics.criteria(store).items() if id_ in graded},
            calibrations=calibrations,
            side_by_side=_side_by_side(store, selection, calibrations),
            labellers=report_data.labellers(store, selection),
            audits=labels.audit_progress(store, selection),
        )


def render(report: Report, suffix: str) -> bytes:
    if suffix not in SUFFIXES:
        raise UsageError(f"A report's file name must end in one of: {', '.join(SUFFIXES)}, .zip.")
    if suffix == ".json":
        return msgspec.json.format(msgspec.json.encode(mask_json(msgspec.to_builtins(report)))) + b"\n"
    return fill(f"report{suffix}", report=report, shown=DISAGREEMENTS_SHOWN, method=_method(report))


def _side_by_side(store: Store, selection: Selection, calibrations: list[Calibration]) -> list[SideBySide]:
    present = {(c.criterion, c.grader) for c in calibrations}
    against = {c.criterion: c.against for c in calibrations}
    gradings = [row for row in verdict_counts.gradings(store) if (row.criterion, row.grader) in present]
    tables = []
    for criterion, rows in groupby(gradings, lambda row: row.criterion):
        if len(own := list(rows)) > 1:
            known = reference_for(store, criterion, selection, against[criterion])
            tables.append(side_by_side(known, own, classes_of(known, own)))
    return tables


def _context(store: Store, selection: Selection, found: Calibrations) -> Context:
    wanted = {
        (d.transcript_id, d.step)
        for c in found.results
        for d in disputes.some_of_each_kind(c.disagreements, DISAGREEMENTS_SHOWN)
        if d.step
    }
    steps = {
        t.transcript_id: {
            s.number: step_start(s, known) for s in t.steps if (t.transcript_id, s.number) in wanted
        }
        for t in transcripts.each(store, {id_ for id_, _ in wanted})
        for known in [secrets_of(t)]
    }
    return Context(
        made_at=datetime.now(UTC).replace(microsecond=0),
        stepmark_version=version("stepmark"),
        run=selection.run,
        conditions=selection.conditions,
        against=None,
        synthetic_runs=found.synthetic_runs,
        warnings=found.warnings,
        steps=steps,
    )


def step_start(step: Step, known: Collection[str]) -> str:
    """Masked before it is cut. `known` are its transcript's secrets."""
    calls = [f"{c.tool}({c.arguments}) → {c.result.text if c.result else 'no result'}" for c in step.calls]
    return excerpt(mask_secrets(without_escapes(" ".join([step.text, *calls])), known), STEP_CHARS)


def _method(report: Report) -> dict[str, Table]:
    """The tables that say where the figures came from, by title."""
    graders = [
        [
            c.criterion,
            report.criteria[c.criterion].version if c.criterion in report.criteria else "no rubric",
            c.grader,
            ", ".join(c.models) or MISSING,
            ", ".join(c.modes).replace("_", "-"),
            f"{c.graded:,}",
            MISSING if c.cost_usd is None else dollars(c.cost_usd),
        ]
        for c in report.calibrations
    ]
    labellers = [
        [row.reviewer, row.kind, ", ".join(row.picked)]
        + [f"{count:,}" for count in (row.labels, row.blind, row.implied)]
        for row in report.labellers
    ]
    audits = [
        [
            row.audit_id,
            "Declared random at import" if row.seed is None else f"Drawn with seed {row.seed}",
            "not stated" if row.seed is None and row.population == row.size else f"{row.population:,}",
            *(f"{count:,}" for count in (row.size, row.labelled)),
        ]
        for row in report.audits
    ]
    tables = {
        "Rubric versions and models": Table(
            ["Criterion", "Version", "Grader", "Models", "Mode", "Verdicts", "Cost"], graders, words=5
        ),
        "Who labelled": Table(
            ["Labeller", "Kind", "Items picked by", "Labels", "Known blind", "Implied"], labellers, words=3
        ),
        "Audits": Table(["Audit", "Sampling", "Drawn from", "Sample", "Labelled"], audits, words=2),
    }
    return {title: table for title, table in tables.items() if table.rows}

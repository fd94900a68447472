"""Labels, agreement and the report."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict

import stepmark_services as services
from stepmark.api import notebook
from stepmark.api.base import Base, listed
from stepmark_core.model.basis import Kind
from stepmark_core.model.selection import Where
from stepmark_core.store import Frame
from stepmark_core.store.queries import labels
from stepmark_services import files
from stepmark_services.files import PathLike

if TYPE_CHECKING:
    from stepmark_calibration.gate import GateResult
    from stepmark_calibration.labels.reference import Against
    from stepmark_calibration.measure.result import Calibrations
    from stepmark_core.model.label import Audit
    from stepmark_reports.calibration.bundle import Verification
    from stepmark_services.label_files import ImportResult


class Calibrating(Base):
    def labels(self, *, run: str | None = None, where: Where = None, criterion: str | None = None) -> Frame:
        """The current labels, a row each."""
        return labels.frame(self._store, self._select(run, where), criterion=criterion)

    def import_labels(
        self, path: PathLike, *, labels_only: bool = False, audit: bool = False
    ) -> "ImportResult":
        """Read a CSV, JSONL or xlsx file. If the result has `errors`, nothing was imported."""
        return services.label_files.import_labels(
            self._store, str(path), files.read(path), labels_only=labels_only, audit=audit
        )

    def export_labels(self, path: PathLike) -> int:
        """Write the current labels as .csv or .jsonl, and return how many there are."""
        data, count = services.label_files.export_labels(self._store, files.suffix(path))
        files.write(path, data)
        return count

    def audit(
        self,
        size: int,
        *,
        run: str | None = None,
        where: Where = None,
        seed: int = 0,
        sheet: PathLike | None = None,
        criteria: Sequence[str] = (),
        grader: str | None = None,
    ) -> "Audit":
        """Draw a random sample to label; a larger size extends it. `sheet` is a .csv to fill in for `criteria`.

        With a `grader`, it draws more of that grader's rarer verdict on the first criterion, or on task success.
        """
        selection, criteria = self._select(run, where), listed(criteria)
        checking = services.audits.checked(self._store, selection, criteria, grader) if grader else None
        if sheet is None:
            return services.audits.draw_audit(self._store, size, selection, seed=seed, checking=checking)
        return services.audits.draw_to_sheet(
            self._store, size, selection, seed=seed, checking=checking, sheet=sheet, criteria=criteria
        )

    def audits(self, *, run: str | None = None, where: Where = None) -> Frame:
        """A row an audit, with how much of its sample is labelled."""
        import pandas as pd

        rows = [asdict(one) for one in labels.audit_progress(self._store, self._select(run, where))]
        return pd.DataFrame(rows).assign(seed=pd.array([row["seed"] for row in rows], "Int64"))

    def calibrate(
        self,
        *,
        criterion: str | None = None,
        grader: str | None = None,
        run: str | None = None,
        where: Where = None,
        precision: float | None = None,
        against: "Against | None" = None,
    ) -> Frame:
        """A row for each criterion and grader. A figure `x` has its 95% interval in `x_low` and `x_high`."""
        from stepmark_calibration.measure.result import as_frame

        found = self.calibrations(
            criterion=criterion, grader=grader, run=run, where=where, precision=precision, against=against
        )
        for warning in found.warnings:
            warnings.warn(warning, stacklevel=2)
        return as_frame(found.results)

    def calibrations(
        self,
        *,
        criterion: str | None = None,
        grader: str | None = None,
        run: str | None = None,
        where: Where = None,
        precision: float | None = None,
        against: "Against | None" = None,
    ) -> "Calibrations":
        """The same figures as objects, each with its disagreements."""
        from stepmark_calibration.measure.calibration import calibrate

        selection = self._select(run, where)
        found = calibrate(
            self._store, selection, criterion=criterion, grader=grader, precision=precision, against=against
        )
        return notebook.calibrations(self._store, selection, found)

    def report(self, path: PathLike, *, run: str | None = None, where: Where = None) -> Path:
        """Write the calibration report, in the format that the file's ending names."""
        from stepmark_reports.calibration.bundle import export

        return files.write(path, export(self._store, files.suffix(path), self._select(run, where)))

    @staticmethod
    def verify_report(path: PathLike) -> "Verification":
        """Recompute every figure of a .zip report from the data in it. It opens no workspace."""
        from stepmark_reports.calibration.bundle import verify

        return verify(str(path), files.read(path))

    def gate(
        self,
        *,
        run: str | None = None,
        where: Where = None,
        basis: Kind | None = None,
        criteria: Sequence[str] = (),
        grader: str | None = None,
        junit: PathLike | None = None,
        markdown: PathLike | None = None,
        baseline: str | None = None,
        max_drop: float | None = None,
        max_missing: float | None = None,
        max_fail_rate: float | None = None,
        causes: Sequence[str] = (),
        as_is: bool = False,
        **limits: Any,
    ) -> "GateResult":
        """Check thresholds. Each limit is named as the command's option is, such as `min_pass_rate=0.9`.

        With a `baseline` run, `run` also fails if it has regressed from it, overall or in a slice.
        """
        from stepmark_calibration import gate
        from stepmark_reports import gate_files
        from stepmark_services import gating

        selection = self._select(run, where)
        asked = gating.Asked(
            basis=basis,
            criteria=listed(criteria),
            grader=grader,
            baseline=baseline,
            max_drop=max_drop,
            max_missing=max_missing,
            max_fail_rate=max_fail_rate,
            causes=listed(causes),
            as_is=as_is,
        )
        result = gating.gate(self._store, gate.Limits(**limits), asked, selection)
        self._for_rates(selection)
        for path, render in ((junit, gate_files.junit), (markdown, gate_files.markdown)):
            if path is not None:
                files.require_apart(path, workspace=self.path)
                files.write(path, render(result))
        return result

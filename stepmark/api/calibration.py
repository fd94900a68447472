"""Labels, agreement and the report."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stepmark.api.base import Base
from stepmark_core.errors import UsageError
from stepmark_services import files
from stepmark_services.files import PathLike

if TYPE_CHECKING:
    import pandas as pd

    from stepmark_calibration.reporting.bundle import Verification
    from stepmark_calibration.reporting.gate import GateResult
    from stepmark_core.model.label import Audit
    from stepmark_services.label_files import ImportResult


class Calibrating(Base):
    def labels(self, *, run: str | None = None, criterion: str | None = None) -> "pd.DataFrame":
        from stepmark_core.store.queries import labels, runs

        runs.require(self._store, run)
        return labels.frame(self._store, run=run, criterion=criterion)

    def import_labels(
        self, path: PathLike, *, labels_only: bool = False, audit: bool = False
    ) -> "ImportResult":
        """Read a CSV, JSONL or xlsx file. If the result has `errors`, nothing was imported."""
        from stepmark_services.label_files import import_labels

        return import_labels(self._store, str(path), files.read(path), labels_only=labels_only, audit=audit)

    def export_labels(self, path: PathLike) -> int:
        """Write the current labels as .csv or .jsonl, and return how many there are."""
        from stepmark_services.label_files import export_labels

        data, count = export_labels(self._store, files.suffix(path))
        files.write(path, data)
        return count

    def audit(
        self,
        size: int,
        *,
        run: str | None = None,
        seed: int = 0,
        sheet: PathLike | None = None,
        criteria: Sequence[str] = (),
    ) -> "Audit":
        """Draw a random sample to label; a larger size extends it. `sheet` is a .csv to fill in for `criteria`."""
        from stepmark_services.audits import draw_audit
        from stepmark_services.label_files import audit_sheet

        if sheet is not None and (files.suffix(sheet) != ".csv" or not criteria):
            raise UsageError("A sheet is a .csv file, and needs at least one criterion.")
        if sheet is not None and Path(sheet).expanduser().exists():
            raise UsageError(f"{sheet} exists, and may hold labels. Name another file.")
        with self._store.reading():
            audit = draw_audit(self._store, size, run=run, seed=seed)
        if sheet is not None:
            files.write(sheet, audit_sheet(audit, [criteria] if isinstance(criteria, str) else criteria))
        return audit

    def audits(self, *, run: str | None = None) -> "pd.DataFrame":
        """A row an audit, with how much of its sample is labelled."""
        import pandas as pd

        from stepmark_core.store.queries import report_data, runs

        runs.require(self._store, run)
        return pd.DataFrame(report_data.audit_progress(self._store, run=run))

    def calibrate(
        self,
        *,
        criterion: str | None = None,
        grader: str | None = None,
        run: str | None = None,
        precision: float | None = None,
    ) -> "pd.DataFrame":
        """A row for each criterion and grader. A figure `x` has its 95% interval in `x_low` and `x_high`."""
        from stepmark_calibration.measure.calibration import as_frame, calibrate

        return as_frame(
            calibrate(
                self._store,
                criterion=criterion,
                grader=grader,
                run=run,
                precision=precision,
            )
        )

    def report(self, path: PathLike, *, run: str | None = None) -> Path:
        """Write the calibration report, in the format that the file's ending names."""
        from stepmark_calibration.reporting.bundle import export

        return files.write(path, export(self._store, files.suffix(path), run=run))

    @staticmethod
    def verify_report(path: PathLike) -> "Verification":
        """Recompute every figure of a .zip report from the data in it. It opens no workspace."""
        from stepmark_calibration.reporting.bundle import verify

        return verify(str(path), files.read(path))

    def gate(
        self,
        *,
        run: str | None = None,
        criteria: Sequence[str] = (),
        grader: str | None = None,
        junit: PathLike | None = None,
        markdown: PathLike | None = None,
        **limits: Any,
    ) -> "GateResult":
        """Check thresholds. Each limit is named as the command's option is, such as `min_pass_rate=0.9`."""
        from stepmark_calibration.reporting import gate, gate_files

        chosen = [criteria] if isinstance(criteria, str) else criteria
        result = gate.gate(self._store, gate.Limits(**limits), run=run, criteria=chosen, grader=grader)
        for path, render in ((junit, gate_files.junit), (markdown, gate_files.markdown)):
            if path is not None:
                files.require_apart(path, workspace=self.path)
                files.write(path, render(result))
        return result

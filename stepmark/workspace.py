"""The Python API."""

from collections.abc import Sequence

from stepmark.api.calibration import Calibrating
from stepmark.api.comparing import Comparing
from stepmark.api.diagnosing import Diagnosing
from stepmark.api.grading import Grading
from stepmark.api.transcripts import Transcripts


class Workspace(Transcripts, Grading, Diagnosing, Comparing, Calibrating):
    """One DuckDB file: `path`, else $STEPMARK_DB, else ./stepmark.duckdb. The first write creates it."""

    def load_samples(self) -> None:
        """Add the synthetic samples, with their model-labelled labels and recorded verdicts, and run the checks."""
        from stepmark.demo import load_samples

        load_samples(self._store)

    def serve(
        self,
        *,
        host: str = "127.0.0.1",
        port: int | None = None,
        browser: bool = True,
        allow_hosts: Sequence[str] = (),
        reviewer_header: str | None = None,
    ) -> None:
        """Run the dashboard until interrupted. Without a port, take the first free one from 8501."""
        from stepmark_dashboard.server.serving import serve

        serve(
            self._store,
            host=host,
            port=port,
            browser=browser,
            allow_hosts=allow_hosts,
            reviewer_header=reviewer_header,
        )

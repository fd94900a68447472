"""The Python API."""

from collections.abc import Sequence

from stepmark.api import OTLP_PORT, QUIET_SECONDS
from stepmark.api.aligning import Aligning
from stepmark.api.asking import Asking
from stepmark.api.base import print_notice
from stepmark.api.calibration import Calibrating
from stepmark.api.comparing import Comparing
from stepmark.api.diagnosing import Diagnosing
from stepmark.api.feedback import Rating
from stepmark.api.grading import Grading
from stepmark.api.monitoring import Monitoring
from stepmark.api.reading import Reading
from stepmark.api.reviewing import Reviewing
from stepmark.api.transcripts import Transcripts


class Workspace(
    Transcripts,
    Reading,
    Grading,
    Asking,
    Diagnosing,
    Comparing,
    Reviewing,
    Rating,
    Calibrating,
    Aligning,
    Monitoring,
):
    """One DuckDB file: `path`, else $STEPMARK_DB, else ./stepmark.duckdb. The first write creates it."""

    def load_samples(self) -> None:
        """Add the synthetic samples, with their model-labelled labels and recorded verdicts, and run the checks."""
        from stepmark_services.samples import load_samples

        load_samples(self._store)

    def serve(
        self,
        *,
        host: str = "127.0.0.1",
        port: int | None = None,
        browser: bool = True,
        allow_hosts: Sequence[str] = (),
        reviewer_header: str | None = None,
        quiet_seconds: float = QUIET_SECONDS,
    ) -> None:
        """Run the dashboard until interrupted. Without a port, take the first free one from 8501.

        It also receives traces, and runs the monitors, as `receive` does.
        """
        from stepmark_dashboard.server.serving import serve

        serve(
            self._store,
            host=host,
            port=port,
            browser=browser,
            allow_hosts=allow_hosts,
            reviewer_header=reviewer_header,
            quiet_seconds=quiet_seconds,
            on_notice=print_notice,
        )

    def receive(
        self,
        *,
        host: str = "127.0.0.1",
        port: int = OTLP_PORT,
        allow_hosts: Sequence[str] = (),
        quiet_seconds: float = QUIET_SECONDS,
    ) -> None:
        """Take OpenTelemetry traces at /v1/traces until interrupted, with no dashboard.

        A trace whose root span has not ended counts as running until it has been quiet for `quiet_seconds`.
        """
        from stepmark_dashboard.server.receiving import receive

        receive(
            self._store,
            host=host,
            port=port,
            allow_hosts=allow_hosts,
            quiet_seconds=quiet_seconds,
            on_notice=print_notice,
        )

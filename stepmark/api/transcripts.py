"""Loading, querying and exporting transcripts."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from msgspec.structs import asdict

import stepmark_services as services
from stepmark.api import Export, notebook
from stepmark.api.base import Base, Progress, listed
from stepmark_analysis import totals
from stepmark_core.model.selection import Where
from stepmark_core.store import Frame
from stepmark_core.store.queries import browsing, exports, runs, transcripts
from stepmark_services.files import PathLike

if TYPE_CHECKING:
    from concurrent.futures import Executor

    import pyarrow as pa

    from stepmark_core.model.transcript import Transcript
    from stepmark_ingest.files.session_folders import SessionFolder
    from stepmark_services.exporting.export import Exported
    from stepmark_services.ingesting import IngestResult


class Transcripts(Base):
    def ingest(
        self,
        paths: "PathLike | Iterable[Any] | Mapping[str, Any] | Frame",
        *,
        run: str | None = None,
        format: str | None = None,
        scores: PathLike | None = None,
        pass_at: float | None = None,
        executor: "Executor | None" = None,
        on_progress: Progress | None = None,
    ) -> "IngestResult":
        """Read files, folders, globs and archives, or standard input for "-".

        It also reads what such a file would hold: a list of records or of messages, one record, or a DataFrame.
        What cannot be read is listed in the result's `errors`; the rest goes in. `scores` is a table of scores
        and metadata, keyed by task or id. `pass_at` is the lowest score that passes in the runs that are read into.
        """
        return services.ingesting.ingest(
            self._store,
            paths,
            run=run,
            format=format,
            scores=scores,
            pass_at=pass_at,
            executor=executor,
            on_progress=on_progress,
        )

    def log(
        self,
        messages: Iterable[Any],
        *,
        task: str | int | None = None,
        score: float | bool | None = None,
        metadata: Mapping[str, Any] | None = None,
        run: str | None = None,
        id: str | int | None = None,
        trial: int | None = None,
        model: str | None = None,
        **fields: Any,
    ) -> str:
        """Store one transcript, and return its id. `messages` are dicts or an SDK's own objects.

        Each call is a new attempt, unless it has the `id` or the `task` and `trial` of an earlier one, which it then
        continues. The id that was returned will do as well. `fields` are others of the native format, such as
        `system`, `tools`, `usage` and `reference`.
        """
        named = {"task": task, "score": score, "metadata": metadata, "run": run, "id": id, "trial": trial}
        transcript_id, problems = services.ingesting.log(
            self._store, messages, **named, model=model, **fields
        )
        for problem in problems:
            warnings.warn(problem, stacklevel=2)
        return transcript_id

    def find_sessions(self) -> "list[SessionFolder]":
        """The folders where coding agents keep sessions on this computer. To read one, `ingest` its `glob`."""
        from stepmark_ingest.files.session_folders import find

        return find()

    def watch(
        self,
        paths: PathLike | Sequence[PathLike],
        *,
        run: str | None = None,
        format: str | None = None,
        pass_at: float | None = None,
        interval_seconds: float = 1.0,
    ) -> "Iterator[IngestResult]":
        """Ingest, and then again whenever a file appears or changes. It ends only when the caller stops."""
        return services.ingesting.watch(
            self._store,
            listed(paths),
            run=run,
            format=format,
            pass_at=pass_at,
            interval_seconds=interval_seconds,
        )

    def runs(self) -> Frame:
        """A row a run, with its models and its counts of transcripts, verdicts and labels."""
        import pandas as pd

        self._catch_up()
        return pd.DataFrame(map(asdict, runs.listing(self._store)), columns=list(runs.Run.__struct_fields__))

    def rename_run(self, run: str, new_name: str) -> None:
        """Its transcripts keep their ids, verdicts and labels."""
        self._catch_up()
        services.runs.rename(self._store, run, new_name)

    def set_threshold(self, runs: str | Sequence[str], pass_at: float | None) -> None:
        """Give runs the lowest score that passes. None takes it away. A harness's own verdicts stand either way."""
        self._catch_up()
        for problem in services.runs.set_pass_at(self._store, listed(runs), pass_at):
            warnings.warn(problem, stacklevel=2)

    def delete_run(self, run: str, *, with_labels: bool = False) -> None:
        """Delete a run's transcripts and verdicts. One with labels or notes is refused, unless `with_labels`."""
        self._catch_up()
        services.runs.delete(self._store, run, with_labels=with_labels)

    def stats(self, *, run: str | None = None, where: Where = None) -> dict[str, Any]:
        """Totals of transcripts, calls, errors, tokens, cost and recorded scores."""
        return totals.stats(self._store, self._for_rates(self._select(run, where)))

    def stats_by(self, by: str, *, run: str | None = None, where: Where = None) -> Frame:
        """The totals for each `tool`, `cause` or value of a field. Numbers and dates are put in bins."""
        return totals.stats_by(self._store, by, self._for_rates(self._select(run, where)))

    def transcripts(self, *, run: str | None = None, where: Where = None) -> Frame:
        """A row a transcript, with its totals, and its `metadata` as a dict."""
        selection = self._select(run, where)
        rows = browsing.listing(self._store, selection)
        return rows.assign(
            metadata=rows["transcript_id"].map(transcripts.metadata(self._store, selection).get)
        )

    def transcript(self, transcript_id: str) -> "Transcript":
        """One transcript with all its steps."""
        self._catch_up()
        return notebook.transcript(transcripts.get(self._store, transcript_id))

    def sql(self, query: str) -> Frame:
        """Run one read-only SELECT."""
        import pyarrow as pa

        table = self.sql_arrow(query)
        for number, column in enumerate(table.columns):
            # A sum of integers is a 128-bit decimal, which pandas would hold as objects.
            if pa.types.is_decimal(column.type):
                try:
                    plain = column.cast(pa.float64() if column.type.scale else pa.int64())
                except pa.ArrowInvalid:
                    plain = column.cast(pa.float64())
                table = table.set_column(number, table.column_names[number], plain)
        frame: Frame = table.to_pandas()
        return frame

    def sql_arrow(self, query: str) -> "pa.Table":
        """The same as an Arrow table, which keeps every value's exact type."""
        self._catch_up()
        services.deriving.derive_for(self._store, query)
        return self._store.user_query(query)

    def export(
        self,
        what: Export,
        out: PathLike,
        *,
        format: Literal["parquet", "jsonl"] | None = None,
        run: str | None = None,
        where: Where = None,
        criterion: str | None = None,
        grader: str | None = None,
        judged_by: Literal["person", "model", "code"] | None = None,
        mask_secrets: bool = True,
    ) -> "Exported":
        """Write a .parquet or .jsonl file, or for `tables` a folder of them. `tasks` may be a .txt list of ids.

        `mask_secrets` applies to `steps`, `pairs` and `fixes`. The others are exact copies.
        """
        from stepmark_services.exporting.export import export

        judges = exports.Judges(criterion, grader, judged_by)
        return export(
            self._store, what, out, self._select(run, where), judges, format=format, mask=mask_secrets
        )

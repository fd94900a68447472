"""The account of an ingest: what became of each file and each transcript."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Literal

from msgspec import Struct

from stepmark_core.store.engine.store import Row
from stepmark_core.store.tables.transcript_saving import Outcome
from stepmark_core.text import plural
from stepmark_ingest.files.sources import Source
from stepmark_ingest.pipeline.reading import JSON_SUFFIXES, Piece

_DATA_SUFFIXES = (*JSON_SUFFIXES, ".eval", ".zip", ".csv", ".tsv", ".parquet")


class FileResult(Struct):
    file: str
    status: Literal["read", "already_in", "passed_over", "error"] = "read"
    format: str | None = None
    runs: list[str] = []
    transcripts: int = 0
    problem: str | None = None


class IngestResult(Struct):
    added: int = 0
    updated: int = 0
    unchanged: int = 0
    passed_over: int = 0
    """Files in folders that are not transcripts."""
    attached: int = 0
    """Transcripts that took a row of the side table."""
    warnings: list[str] = []
    errors: list[str] = []
    files: list[FileResult] = []

    def runs(self) -> list[str]:
        return sorted({run for file in self.files for run in file.runs})

    def summary(self) -> str:
        return f"Added {plural(self.added, 'transcript')}, updated {self.updated:,}, left {self.unchanged:,} unchanged."


class Tally:
    """Files are named by their index in `sources`. Progress is in stored bytes."""

    def __init__(self, sources: Sequence[Source], on_progress: Callable[[int, int], None] | None) -> None:
        self.sources = sources
        self.result = IngestResult(files=[FileResult(source.name) for source in sources])
        self.done_bytes, self.all_bytes = 0.0, sum(source.stored_bytes for source in sources)
        self._on_progress = on_progress
        self._warnings: dict[int, list[str]] = defaultdict(list)

    def count(self, rows: Sequence[Row], outcomes: Sequence[Outcome]) -> None:
        counts = Counter(outcomes)
        self.result.added += counts["added"] + counts["second"]
        self.result.updated += counts["updated"]
        self.result.unchanged += counts["unchanged"]
        self.result.warnings += [
            f"{row['source']}: {row['source_id'] or 'record ' + str(row['record'])} differs from the transcript "
            f"that already has that id in run {row['run']!r}. Both are kept."
            for row, outcome in zip(rows, outcomes, strict=True)
            if outcome == "second"
        ]

    def add(self, piece: Piece) -> FileResult | None:
        """Returns the file once it has been read whole."""
        file, warnings = self.result.files[piece.index], self._warnings[piece.index]
        file.format, file.problem = piece.format, file.problem or piece.problem
        file.runs += [run for run in piece.runs if run not in file.runs]
        file.transcripts += sum(piece.runs.values())
        warnings += piece.warnings
        if not piece.last:
            return None
        if file.transcripts:
            self.result.warnings += [f"{file.file} {warning}; skipped" for warning in warnings]
        elif not file.problem:
            piece.foreign = not warnings
            file.problem = warnings[0] if warnings else f"it holds no messages in the {file.format} format"
        if file.problem:
            self.refuse(piece.index, file.problem, foreign=piece.foreign)
            return None
        return file

    def refuse(self, index: int, problem: str, *, foreign: bool) -> None:
        source, file = self.sources[index], self.result.files[index]
        file.problem = problem
        looks_like_data = file.format or source.path.suffix.lower() in _DATA_SUFFIXES
        if not source.named and (foreign or not looks_like_data):
            file.status = "passed_over"
            self.result.passed_over += 1
        else:
            file.status = "error"
            self.result.errors.append(f"{file.file}: {problem}")

    def leave(self, index: int, format: str | None, in_runs: list[str], transcripts: int) -> None:
        self.result.files[index] = FileResult(
            self.sources[index].name, "already_in", format, in_runs, transcripts
        )
        self.result.unchanged += transcripts

    def copy(self, index: int, original: FileResult) -> None:
        """A file with the same bytes as another in this ingest."""
        if original.problem:
            self.refuse(index, original.problem, foreign=original.status == "passed_over")
        else:
            self.leave(index, original.format, original.runs, original.transcripts)

    def advance(self, stored_bytes: float) -> None:
        self.done_bytes += stored_bytes
        if self._on_progress:
            self._on_progress(min(round(self.done_bytes), self.all_bytes), self.all_bytes)

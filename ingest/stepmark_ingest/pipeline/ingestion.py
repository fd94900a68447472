"""Files into a workspace. A file that cannot be read is reported, and the rest goes in."""

import gc
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Executor

from msgspec.structs import replace

from stepmark_core.errors import InputError, UsageError
from stepmark_core.parallel import InOrder
from stepmark_core.prices import Price
from stepmark_core.store import Store
from stepmark_core.store.engine.store import Row
from stepmark_core.store.queries import runs
from stepmark_core.store.tables import transcript_saving
from stepmark_core.store.tables.runs import save_sources
from stepmark_ingest import formats
from stepmark_ingest.files import compression
from stepmark_ingest.files.sources import Opener, Source
from stepmark_ingest.pipeline import planning, reading
from stepmark_ingest.pipeline.reading import Batch, Task
from stepmark_ingest.pipeline.results import IngestResult, Tally

PARALLEL_FROM_BYTES = 100 * 2**20
"""Below this, starting processes takes longer than it saves."""
MAX_TASKS_AHEAD = 32
"""Each one's rows wait in this process for the writer, so this bounds its memory however many cores there are."""


__all__ = ["IngestResult", "ingest"]


def ingest(
    store: Store,
    sources: Sequence[Source],
    *,
    run: str | None = None,
    format: str | None = None,
    prices: Mapping[str, Price] | None = None,
    executor: Executor | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> IngestResult:
    """Progress is in stored bytes. Without an executor, large input is parsed by a process on each core."""
    formats.require(format)
    if run is not None and not run.strip():
        raise UsageError("A run's name cannot be empty.")
    store.create()
    tally = Tally(sources, on_progress)
    try:
        _Ingestion(store, tally, run, format, prices or {}).read(executor)
    except BrokenExecutor as error:
        raise InputError(
            "A parsing process died, perhaps for lack of memory. What was read is saved; run it again for the rest."
        ) from error
    transcript_saving.price_unknown(store, prices or {})
    if tally.result.passed_over == len(sources):
        tally.result.errors.append(f"No transcripts were found. Looked for: {formats.names()}.")
    return tally.result


class _Ingestion:
    def __init__(
        self, store: Store, tally: Tally, run: str | None, format: str | None, prices: Mapping[str, Price]
    ) -> None:
        self.store, self.tally, self.run, self.format, self.prices = store, tally, run, format, prices
        self._hashes: dict[int, str] = {}
        self._copies: list[tuple[int, int]] = []
        self._stored: dict[str, dict[str, Row]] = defaultdict(dict)
        self._read_into: dict[str, list[str]] = defaultdict(list)
        for row in runs.sources(store):
            self._stored[row["sha256"]][row["run"]] = row
            self._read_into[row["source"]].append(row["run"])

    def read(self, executor: Executor | None) -> None:
        cores = os.cpu_count() or 1
        work: InOrder[list[Batch]] = InOrder(executor, ahead=MAX_TASKS_AHEAD)
        group: list[Task] = []
        group_bytes = 0
        with Opener() as opener:
            try:
                for task, size in self._new_files(opener):
                    left = max(size, self.tally.all_bytes - self.tally.done_bytes)
                    if executor is None and cores > 1 and left > PARALLEL_FROM_BYTES:
                        work = InOrder(executor := _processes(), ahead=min(2 * cores, MAX_TASKS_AHEAD))
                    is_long = size > planning.LONG_FILE_BYTES
                    if group and (is_long or group_bytes >= planning.TASK_BYTES):
                        self._save(work.submit(reading.read_all, group, self.prices))
                        group, group_bytes = [], 0
                    if is_long:
                        self._read_long(task, size, opener, work)
                    else:
                        group.append(task)
                        group_bytes += size
                if group:
                    self._save(work.submit(reading.read_all, group, self.prices))
                self._save(work.drain())
            finally:
                work.cancel()
        for index, original in self._copies:
            self.tally.copy(index, self.tally.result.files[original])

    def _read_long(self, task: Task, size: int, opener: Opener, work: InOrder[list[Batch]]) -> None:
        """Another process would hand back all of a file at once, so it is sliced, or else streamed here."""
        if format := planning.divisible_format(task, opener):
            for part in planning.slices(replace(task, format=format), opener, size=size):
                self._save(work.submit(reading.read_all, [part], self.prices))
        else:
            self._save(work.drain())
            self._save([batch] for batch in reading.stream([task], self.prices))

    def _new_files(self, opener: Opener) -> Iterator[tuple[Task, int]]:
        """Each file whose bytes are not yet in the workspace, with its size once decompressed."""
        first_with: dict[str, int] = {}
        names = planning.file_run_names(self.tally.sources)
        for index, source in enumerate(self.tally.sources):
            try:
                with opener.open(source) as file:
                    sha256, size = compression.measure(file, stored_bytes=source.stored_bytes)
            except (InputError, OSError) as error:
                self.tally.refuse(index, reading.describe(error), foreign=False)
            else:
                if stored := [row for run, row in self._stored[sha256].items() if self.run in (None, run)]:
                    self.tally.leave(
                        index, stored[0]["format"], [r["run"] for r in stored], stored[0]["transcripts"]
                    )
                elif first_with.setdefault(sha256, index) != index:
                    self._copies.append((index, first_with[sha256]))
                else:
                    self._hashes[index] = sha256
                    yield self._task(index, names[index]), size
                    continue
            self.tally.advance(source.stored_bytes)

    def _task(self, index: int, name: str) -> Task:
        source = self.tally.sources[index]
        # A file that grows stays in the run that its name or its folder first gave it.
        earlier = self._read_into[source.name] if source.content is None else []
        kept = [run for run in earlier if run == source.folder or run.rpartition("/")[2] == source.path.stem]
        many, one = (kept[-1], kept[-1]) if kept else (name, source.folder)
        return Task(
            index=index, source=source, format=self.format, run=self.run, run_if_many=many, run_if_one=one
        )

    def _save(self, results: Iterable[list[Batch]]) -> None:
        """A file's hash is committed with its last transcripts, so an interrupted file is read again."""
        for batch in (batch for batches in results for batch in batches):
            with self.store.transaction():
                outcomes = transcript_saving.save(self.store, batch.packed)
                read = [
                    {"source": file.file, "sha256": self._hashes[piece.index], "format": file.format}
                    | {"run": run, "transcripts": file.transcripts}
                    for piece in batch.finished
                    if (file := self.tally.add(piece))
                    for run in file.runs
                ]
                save_sources(self.store, read)
            self.tally.count(batch.packed.rows, outcomes)
            # Not inside the transaction: the user's callback may query the workspace.
            for piece in batch.finished:
                self.tally.advance(piece.share * self.tally.sources[piece.index].stored_bytes)


def _processes() -> Executor:
    """Unlike the standard pool, loky's is safe beside threads and does not run the user's script again.

    Parsed JSON has no cycles, so the workers look for them less often.
    """
    import loky

    executor: Executor = loky.get_reusable_executor(
        timeout=5, initializer=gc.set_threshold, initargs=(100_000,)
    )
    return executor

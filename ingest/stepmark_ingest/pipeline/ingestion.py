"""Files into a workspace. A file that cannot be read is reported, and the rest goes in."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Executor
from contextlib import contextmanager
from pathlib import PurePath

from msgspec import Struct
from msgspec.structs import replace

from stepmark_core.errors import InputError, UsageError
from stepmark_core.model.harness import ResultSet
from stepmark_core.parallel import InOrder, cores, processes
from stepmark_core.prices import Price
from stepmark_core.store import Store
from stepmark_core.store.tables import harness_results, transcript_facts
from stepmark_ingest import formats
from stepmark_ingest.files import compression, trial_folders
from stepmark_ingest.files.sources import Opener, Source
from stepmark_ingest.files.watching import Tails
from stepmark_ingest.formats import openhands, swe_agent, tau2
from stepmark_ingest.identity.placing import Saved
from stepmark_ingest.pipeline import planning, reading, result_attaching, trial_reading
from stepmark_ingest.pipeline.batch_saving import BatchSaver, FilePlan
from stepmark_ingest.pipeline.file_history import FileHistory, Repair
from stepmark_ingest.pipeline.reading import Batch, Task
from stepmark_ingest.pipeline.results import IngestResult, Tally
from stepmark_ingest.pipeline.trial_history import TrialHistory

PARALLEL_FROM_BYTES = 100 * 2**20
"""Below this, starting processes takes longer than it saves."""
MAX_TASKS_AHEAD = 32
"""Each one's rows wait in this process for the writer, so this bounds its memory however many cores there are."""
# Every model's folder of one of these names once fed the same run.
_MISNAMED = {
    ("swe_agent", swe_agent.TRAJECTORIES),
    ("mini_swe_agent", swe_agent.TRAJECTORIES),
    ("tau2", tau2.SIMULATIONS),
}


class IngestOptions(Struct, frozen=True, kw_only=True):
    run: str | None = None
    file_runs: Mapping[int, str] = {}
    """Runs for single files, by their place among the sources. They outrank `run`."""
    format: str | None = None
    prices: Mapping[str, Price] = {}
    executor: Executor | None = None
    """Without one, large input is parsed by a process on each core."""
    on_progress: Callable[[int, int], None] | None = None
    """Progress is in stored bytes."""
    results: Sequence[ResultSet] = ()
    """Results that the user gives for these transcripts."""
    tails: Tails | None = None
    """With these, a long file that has only grown since the last ingest is read from where that one stopped."""


def ingest(store: Store, sources: Sequence[Source], options: IngestOptions = IngestOptions()) -> IngestResult:  # noqa: B008
    with _failures_explained(), Opener() as opener:
        ingestion = _Ingestion(store, sources, options, opener)
        return ingestion.save(ingestion.batches())


@contextmanager
def tried(
    store: Store, sources: Sequence[Source], options: IngestOptions
) -> Iterator[tuple[IngestResult, Mapping[int, Sequence[Saved]]]]:
    """A real ingest that is undone on leaving, so that a preview cannot differ from it. Gives what it saved."""
    with _failures_explained(), Opener() as opener:
        ingestion = _Ingestion(store, sources, options, opener)
        batches = list(ingestion.batches())
        with store.rehearsal():
            result = ingestion.save(batches)
            yield result, ingestion.tally.saved


@contextmanager
def _failures_explained() -> Iterator[None]:
    try:
        yield
    except BrokenExecutor as error:
        raise InputError(
            "A parsing process died, perhaps for lack of memory. What was read is saved; run it again for the rest."
        ) from error
    except MemoryError as error:
        raise InputError(
            "There is not enough memory to go on. What was read is saved; run it again with more for the rest."
        ) from error


class _Ingestion:
    def __init__(
        self, store: Store, sources: Sequence[Source], options: IngestOptions, opener: Opener
    ) -> None:
        formats.require(options.format)
        if any(run is not None and not run.strip() for run in (options.run, *options.file_runs.values())):
            raise UsageError("A run's name cannot be empty.")
        store.create()
        self.store, self.options, self.history = store, options, FileHistory(store, opener)
        self._trials = TrialHistory(store, self.history)
        self.tally = Tally(sources, options.on_progress)
        self._names = planning.file_run_names(sources)
        self._saver = BatchSaver(store, self.tally, self.history, options.prices)
        self._first_with: dict[tuple[str, str | None], int] = {}
        self._copies: list[tuple[Task, str, int]] = []
        self._of_job: dict[PurePath, list[int]] = defaultdict(list)

    def batches(self) -> Iterator[Batch]:
        executor, prices = self.options.executor, self.options.prices
        work: InOrder[list[Batch]] = InOrder(executor, ahead=MAX_TASKS_AHEAD)
        group: list[Task] = []
        group_bytes, names = 0, set[str]()
        with Opener() as opener:
            try:
                for task in self._tasks(opener):
                    left = max(task.size, self.tally.all_bytes - self.tally.done_bytes)
                    if executor is None and cores() > 1 and left > PARALLEL_FROM_BYTES:
                        work = InOrder(executor := processes(), ahead=min(2 * cores(), MAX_TASKS_AHEAD))
                    is_long = task.size > planning.LONG_FILE_BYTES
                    # Of two uploads of one name, the first must be stored before the second is given its run.
                    has_same_name = task.source.name in names
                    if group and (is_long or has_same_name or group_bytes >= planning.TASK_BYTES):
                        yield from _flat(work.submit(reading.read_all, group, prices))
                        group, group_bytes, names = [], 0, set()
                    if is_long:
                        yield from self._read_long(task, opener, work)
                    else:
                        group.append(task)
                        names.add(task.source.name)
                        group_bytes += task.size
                if group:
                    yield from _flat(work.submit(reading.read_all, group, prices))
                yield from _flat(work.drain())
            finally:
                work.cancel()

    def save(self, batches: Iterable[Batch]) -> IngestResult:
        for batch in batches:
            self._saver.save(batch)
        copies = []
        for task, sha256, original in self._copies:
            # Two instances' reports can be alike in every byte.
            if original in self.tally.beside or self.history.has_other_neighbours(
                task.source, self._saver.neighbours.get(original, {})
            ):
                self._saver.plans[task.index] = FilePlan(task, sha256, run_is_named=task.run is not None)
                for batch in reading.stream([task], self.options.prices):
                    self._saver.save(batch)
            else:
                copies.append((task.index, original))
        self._saver.assemble_traces()
        result = self.tally.result
        for index, original in copies:
            self.tally.copy(index, result.files[original])
        self._saver.total()
        self._attach_results()
        self._save_job_figures()
        for job, indexes in self._of_job.items():
            arrived = [one.transcript_id for index in indexes for one in self.tally.saved.get(index, ())]
            result.warnings += self._trials.set_aside_retried(job, arrived)
        self._note_lone_parts()
        transcript_facts.price_unknown(self.store, self.options.prices)
        if result.passed_over == len(result.files):
            result.errors.append(f"No transcripts were found. Looked for: {formats.titles()}.")
        return result

    def _attach_results(self) -> None:
        tally, options = self.tally, self.options
        runs = tally.result.runs()
        result_sets = {index: piece.results for index, piece in tally.beside.items() if piece.results}
        arrivals = [
            result_attaching.Arrival(
                found,
                run := options.file_runs.get(index, options.run),
                is_named=tally.sources[index].named,
                is_given=run is not None and not runs,
            )
            for index, found in result_sets.items()
        ]
        arrivals += [result_attaching.Arrival(one, options.run, is_given=True) for one in options.results]
        copies = {stored: tally.sources[index].name for index, stored in tally.stored_as.items()}
        attached = result_attaching.attach(self.store, arrivals, runs=runs, copies=copies)
        tally.result.attached = attached.changed
        tally.result.warnings += attached.warnings
        for index, found in result_sets.items():
            tally.result.files[index].runs = attached.runs.get(found.source, [])

    def _save_job_figures(self) -> None:
        for index, piece in self.tally.beside.items():
            if piece.figures:
                source, named = self.tally.sources[index], self.options.file_runs.get(index, self.options.run)
                job = PurePath(source.name).parent
                runs = (
                    ({named} if named else self._runs_of(self._of_job[job]))
                    or self._trials.runs_of_job(job, still_there=True)
                    or self._trials.runs_of_job(job)
                    or {self._trials.run_for_new(job, source.folder, held=(), is_whole=False)}
                )
                for run in runs:
                    harness_results.save_figures(self.store, run, source.name, piece.figures)
                self.tally.result.files[index].runs = sorted(runs.intersection(self.tally.result.runs()))

    def _note_lone_parts(self) -> None:
        files = self.tally.result.files
        for index, piece in self.tally.beside.items():
            if piece.stands_beside == "part":
                folder = str(PurePath(files[index].file).with_name(tau2.SIMULATIONS))
                if not any(file.runs and file.file.startswith(folder) for file in files):
                    files[index].status = "passed_over"
                    self.tally.result.warnings.append(
                        f"{files[index].file} holds no simulations. Add it together with its `simulations` folder."
                    )

    def _read_long(self, task: Task, opener: Opener, work: InOrder[list[Batch]]) -> Iterator[Batch]:
        """Another process would hand back all of a file at once, so it is sliced, or else streamed here."""
        if task.raws is None and not task.trial and (format := planning.divisible_format(task, opener)):
            for part in planning.slices(replace(task, format=format), opener):
                yield from _flat(work.submit(reading.read_all, [part], self.options.prices))
        else:
            yield from _flat(work.drain())
            yield from reading.stream([task], self.options.prices)

    def _tasks(self, opener: Opener) -> Iterator[Task]:
        """One for each file whose bytes are not yet in the workspace, or could now be read better."""
        for neighbour, waiting in list(self.history.waiting_for(self.tally.sources)):
            # It is no transcript itself, but it was not named in vain.
            self.tally.sources[neighbour] = replace(self.tally.sources[neighbour], named=False)
            self.tally.another(waiting)
            self._names.append(waiting.path.stem)
        trials, parts = self._find_trials(opener)
        parts |= self._call_logs()
        for index in parts:
            self.tally.result.files[index].status = "part"
        sources = list(self.tally.sources)
        trial_plans = self._trial_plans(trials, opener)
        for index, source in enumerate(sources):
            try:
                if index in trials:
                    plans = trial_plans[index]
                else:
                    plans = [] if index in parts else self._plans(index, source, opener)
            except (InputError, OSError) as error:
                self.tally.refuse(index, reading.describe(error), foreign=False)
                plans = []
            if not plans:
                self.tally.advance(source.stored_bytes)
            for plan in plans:
                self._saver.plans[plan.task.index] = plan
                yield plan.task

    def _find_trials(self, opener: Opener) -> tuple[dict[int, trial_folders.Trial], set[int]]:
        """Harbor's, by the index of the file that stands for each, and the indexes of their other files."""
        trials, parts, tally = {}, set(), self.tally
        if self.options.format in (None, trial_reading.FORMAT):
            for trial, places in list(trial_folders.find(tally.sources, opener)):
                lead = next(
                    (place for place in places if tally.sources[place].name == trial.source.name), None
                )
                trials[tally.another(replace(trial.source, stored_bytes=0)) if lead is None else lead] = trial
                parts |= {*places} - {lead}
        return trials, parts

    def _call_logs(self) -> set[int]:
        """The indexes of the files in which OpenHands repeats each model call of an output that is here."""
        sources = self.tally.sources
        known = {*(one.name for one in sources), *(row.source for row in self.history.rows())}
        return {index for index, one in enumerate(sources) if openhands.output_repeated_by(one) in known}

    def _trial_plans(
        self, trials: Mapping[int, trial_folders.Trial], opener: Opener
    ) -> dict[int, list[FilePlan]]:
        plans = {index: self._plans_of_trial(index, trial, opener) for index, trial in trials.items()}
        for index, trial in trials.items():
            self._of_job[trial.folder.parent].append(index)
        names = {source.name for source in self.tally.sources}
        for job, indexes in self._of_job.items():
            own = [plan for index in indexes for plan in plans[index]]
            held = self._runs_of(indexes) | {plan.task.run for plan in own if plan.task.run}
            is_whole = str(job / trial_folders.RESULT) in names
            run = self._trials.run_for_new(job, trials[indexes[0]].job, held=held, is_whole=is_whole)
            for plan in own:
                plan.task = replace(plan.task, run_if_one=run)
        return plans

    def _runs_of(self, indexes: Iterable[int]) -> set[str]:
        return {run for index in indexes for run in self.tally.result.files[index].runs}

    def _plans_of_trial(self, index: int, trial: trial_folders.Trial, opener: Opener) -> list[FilePlan]:
        named = self.options.file_runs.get(index, self.options.run)
        hashes, sha256, size = trial.hashes(opener)
        task = Task(index=index, source=trial.source, size=size, run=named, trial=trial)
        version = formats.version(trial_reading.FORMAT)
        if not (earlier := self._trials.readings(trial, hashes | {"": sha256}, named)):
            return [FilePlan(task, sha256, run_is_named=named is not None)]
        plans: list[FilePlan] = []
        for run, rows in earlier.items():
            if any((row.sha256, row.reader_version) != (sha256, version) for row in rows):
                whole, repair = self._trials.repair(trial, rows)
                own = self.tally.another(replace(trial.source, stored_bytes=0)) if plans else index
                plans.append(
                    FilePlan(replace(task, index=own, run=run, trial=whole), sha256, True, repair=repair)
                )
        if not plans:
            first = next(iter(earlier.values()))[0]
            self.tally.leave(index, first.source, first, [*earlier])
        return plans

    def _plans(self, index: int, source: Source, opener: Opener) -> list[FilePlan]:
        run, kept = self.options.file_runs.get(index, self.options.run), self.history.kept_run(source)
        task = Task(
            index=index,
            source=source,
            format=self.options.format,
            run=run,
            run_if_many=kept or self._names[index],
            run_if_one=kept or source.folder,
        )
        tails, latest = self.options.tails, self.history.latest(source)
        if tails is not None and latest and (growth := tails.growth(source)):
            task = replace(task, format=latest.format, raws=growth.raws, first_number=growth.first_number)
            return [
                FilePlan(
                    task,
                    growth.sha256,
                    run_is_named=run is not None,
                    appends_to=latest if growth.first_number > 1 else None,
                )
            ]
        with opener.open(source) as file:
            measured = compression.measure(file, stored_bytes=source.stored_bytes)
        task = replace(task, source=replace(source, cut_at=measured.cut_at), size=measured.size)
        if tails is not None:
            tails.follow(source, lambda: planning.divisible_format(task, opener) is not None)
        if (original := self._first_with.get((measured.sha256, run))) is not None:
            self._copies.append((task, measured.sha256, original))
            return []
        if not (rows := self.history.readings(source, measured.sha256, run)):
            self._first_with[measured.sha256, run] = index
            return [
                FilePlan(task, measured.sha256, run_is_named=run is not None, has_kept_run=kept is not None)
            ]
        if not (repairs := list(self.history.repairs(source, rows, self.options.format))):
            runs = [*dict.fromkeys(row.run for row in rows)]
            self.tally.leave(index, rows[0].source, rows[0], runs)
            return []
        self._first_with[measured.sha256, run] = index
        indexes = [index, *(self.tally.another(replace(source, stored_bytes=0)) for _ in repairs[1:])]
        return [
            self._repair_plan(replace(task, index=own), repair)
            for own, repair in zip(indexes, repairs, strict=True)
        ]

    def _repair_plan(self, task: Task, repair: Repair) -> FilePlan:
        first, runs = repair.rows[0], [*dict.fromkeys(row.run for row in repair.rows)]
        is_named = task.run is not None or repair.run_was_named or len(runs) > 1
        is_misnamed = not is_named and (first.format, first.run) in _MISNAMED
        task = replace(
            task,
            format=task.format or (first.format if first.format_given else None),
            run=task.run if is_misnamed else runs[0] if len(runs) == 1 else None,
            renamed={self.history.first_names.get(run, run).rstrip("'"): run for run in runs},
        )
        return FilePlan(task, first.sha256, run_is_named=is_named, repair=repair)


def _flat(results: Iterable[list[Batch]]) -> Iterator[Batch]:
    return (batch for batches in results for batch in batches)

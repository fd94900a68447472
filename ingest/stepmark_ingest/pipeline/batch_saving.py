"""Writing what was read, a batch to a transaction. A file's hash goes in last, so an interrupted one is read again."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from msgspec import Struct

from stepmark_core.prices import Price
from stepmark_core.store import Store
from stepmark_core.store.tables import feedback, harness_results, sources, spans
from stepmark_core.store.tables.run_choice import run_among_rivals
from stepmark_core.store.tables.sources import SourceFile
from stepmark_core.store.tables.spans import Trace
from stepmark_core.store.tables.transcript_writing import under_parents
from stepmark_core.text import plural
from stepmark_ingest import formats
from stepmark_ingest.identity.placing import Reading
from stepmark_ingest.identity.saving import Saver
from stepmark_ingest.pipeline import trace_assembly
from stepmark_ingest.pipeline.file_history import FileHistory, Repair
from stepmark_ingest.pipeline.reading import Batch, Task
from stepmark_ingest.pipeline.results import Tally


class FilePlan(Struct):
    task: Task
    sha256: str
    run_is_named: bool
    has_kept_run: bool = True
    """Its run is settled already, so a file of the same name is no reason to choose another."""
    repair: Repair | None = None
    appends_to: SourceFile | None = None


class BatchSaver:
    def __init__(self, store: Store, tally: Tally, history: FileHistory, prices: Mapping[str, Price]) -> None:
        self.plans: dict[int, FilePlan] = {}
        self.neighbours: dict[int, dict[str, str | None]] = {}
        self._store, self._tally, self._history, self._prices = store, tally, history, prices
        self._saver = Saver(store)
        self._readings: dict[int, Reading] = {}
        self._runs: dict[int, str] = {}
        self._traces: dict[int, set[Trace]] = defaultdict(set)

    def save(self, batch: Batch) -> None:
        with self._store.transaction():
            self._choose_runs(batch)
            saved = self._saver.save(batch.packed, [self._reading(index) for index in batch.files])
            for index, one in zip(batch.files, saved, strict=True):
                self._tally.saved[index].append(one)
            feedback.restore(self._store, ((saved[slot].transcript_id, one) for slot, one in batch.feedback))
            if batch.spans:
                files = [(own, self.plans[index].run_is_named) for index, own in batch.spans.items()]
                for index, traces in zip(batch.spans, spans.save_spans(self._store, files), strict=True):
                    self._traces[index] |= traces
            for piece in batch.finished:
                self._tally.add(piece)
            self._close(
                {
                    piece.index: None
                    for piece in batch.finished
                    if piece.last and piece.index not in self._traces
                }
            )
        # Not in the transaction, since the caller's function may itself use the workspace.
        for piece in batch.finished:
            self._tally.advance(piece.share * self._tally.sources[piece.index].stored_bytes)

    def assemble_traces(self) -> None:
        """After every file, so that a trace in many is put together once."""
        arrived: dict[Trace, trace_assembly.Arrived] = {}
        for index, traces in self._traces.items():
            own = self._reading(index)
            for trace in traces:
                before = arrived[trace].replaces if trace in arrived else ()
                arrived[trace] = trace_assembly.Arrived(
                    own.run_is_named, own.replaces.union(before) if before else own.replaces
                )
        (assembly := trace_assembly.Assembly(self._saver, arrived, self._prices)).run()
        waiting: dict[int, str | None] = {}
        for index, traces in self._traces.items():
            traces.update([scored for trace in traces for scored in assembly.scored.get(trace, ())])
            made = {
                one.transcript_id: one for trace in sorted(traces) for one in assembly.saved.get(trace, [])
            }
            self._tally.saved[index] += made.values()
            waiting[index] = (
                None if made else "holds no model, agent or tool span; it is kept for the rest of its trace"
            )
            for trace in sorted(assembly.failed.keys() & traces):
                self._tally.fail(index, assembly.failed[trace])
            if traces <= assembly.plumbing:
                self._tally.fail(index, "it holds no model, agent or tool spans")
        with self._store.transaction():
            self._close(waiting)

    def total(self) -> None:
        children = [
            one.transcript_id for saved in self._tally.saved.values() for one in saved if one.has_parent
        ]
        orphans = sources.orphans(self._store) if self._tally.stored_as else {}
        self._tally.total(under_parents(self._store, children), orphans)
        self._tally.result.warnings += self._saver.warnings
        if merged := self._saver.merged:
            self._tally.result.warnings.append(
                f"Merged {plural(merged, 'stored transcript')} into the Harbor trials that they were part of. "
                "Their labels went with them."
            )

    def _reading(self, index: int) -> Reading:
        if index not in self._readings:
            plan = self.plans[index]
            self._readings[index] = Reading(
                run_is_named=plan.run_is_named,
                replaces=plan.repair.transcript_ids if plan.repair else frozenset(),
                is_all=bool(plan.repair and plan.repair.is_all),
                is_one_attempt=bool(plan.repair and plan.repair.is_one_attempt),
                is_appended=plan.appends_to is not None,
            )
        return self._readings[index]

    def _choose_runs(self, batch: Batch) -> None:
        """A run that is named after a file is for that file, and for its later versions, alone."""
        named_after = defaultdict(list)
        for index, row in zip(batch.files, batch.packed.rows, strict=True):
            plan = self.plans[index]
            if (
                not (plan.run_is_named or plan.has_kept_run)
                and row["run"] == plan.task.run_if_many != plan.task.run_if_one
            ):
                named_after[index].append(row)
        for index, rows in named_after.items():
            source, name = self.plans[index].task.source, rows[0]["run"]
            if index not in self._runs and (rivals := self._history.rivals(source, name)):
                model = Counter(row["model"] for row in rows).most_common(1)[0][0]
                others = [
                    source.above(1) and f"{source.above(1)}/{source.path.stem}",
                    model and f"{name}-{model}",
                ]
                name = run_among_rivals(self._store, rows, rivals, [name, *filter(None, others)])
            for row in rows:
                row["run"] = self._runs.setdefault(index, name)

    def _close(self, waiting: Mapping[int, str | None]) -> None:
        read, superseded = [], []
        for index, why in waiting.items():
            plan = self.plans.pop(index)
            if (piece := self._tally.close(index, waiting=why)) is None or piece.format is None:
                continue
            self.neighbours[index] = piece.neighbours
            file, before = self._tally.result.files[index], plan.appends_to
            for run in file.runs:
                harness_results.save_figures(self._store, run, file.file, piece.figures)
            if plan.repair:
                superseded += plan.repair.rows
                self._saver.finish(
                    self._reading(index), {one.transcript_id for one in self._tally.saved[index]}
                )
            read += [
                SourceFile(
                    source=file.file,
                    sha256=plan.sha256,
                    run=run,
                    format=piece.format,
                    transcripts=file.transcripts + (before.transcripts if before else 0),
                    subagents=file.subagents + (before.subagents if before else 0),
                    reader_version=formats.version(piece.format),
                    format_given=before.format_given if before else plan.task.format is not None,
                    neighbours=piece.neighbours,
                )
                for run in file.runs
            ]
        sources.save_sources(self._store, read, superseded=superseded)
        for row in read:
            self._history.add(row)

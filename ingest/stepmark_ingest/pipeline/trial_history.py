"""What the workspace has of each Harbor trial, under whichever of its files that was stored."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path, PurePath

from msgspec.structs import replace

from stepmark_core.store import Store
from stepmark_core.store.queries import transcripts
from stepmark_core.store.tables.run_choice import is_default_name
from stepmark_core.store.tables.runs import set_aside_retried
from stepmark_core.store.tables.sources import SourceFile
from stepmark_core.text import plural
from stepmark_ingest.files.trial_folders import Trial, possible_folders
from stepmark_ingest.pipeline.file_history import FileHistory, Repair
from stepmark_ingest.pipeline.trial_reading import FORMAT, is_placeholder


class TrialHistory:
    def __init__(self, store: Store, files: FileHistory) -> None:
        self._store, self._files = store, files
        self._by_folder: dict[PurePath, list[SourceFile]] = defaultdict(list)
        self._trials: dict[PurePath, set[tuple[PurePath, str]]] = defaultdict(set)
        """By job folder, each trial's folder and run."""
        self._jobs: dict[str, set[PurePath]] = defaultdict(set)
        """By run."""
        for row in files.rows():
            for folder in possible_folders(row.source):
                self._by_folder[folder].append(row)
                if row.format == FORMAT and not self._is_stray(row, folder):
                    self._trials[folder.parent].add((folder, row.run))
                    self._jobs[row.run].add(folder.parent)

    def readings(
        self, trial: Trial, hashes: Mapping[str, str], run: str | None
    ) -> dict[str, list[SourceFile]]:
        """The files that were read from its folder, or from a copy of that, by the run that they now belong in."""
        copies = (
            folder
            for sha256 in hashes.values()
            for row in self._files.with_hash(sha256)
            for folder in possible_folders(row.source)
            if trial.name and folder.name == trial.folder.name
        )
        found, strays = defaultdict(list), []
        for folder in dict.fromkeys((trial.folder, *copies)):
            for row in self._by_folder[folder]:
                if run is None and row.run != trial.job and self._is_stray(row, folder):
                    strays.append(row)
                elif run in (None, row.run):
                    found[row.run].append(row)
        if strays:
            found[next(iter(found), trial.job)] += strays
        return found

    def repair(self, trial: Trial, rows: list[SourceFile]) -> tuple[Trial, Repair]:
        stored = [
            one.inheriting(()) for one in transcripts.load(self._store, sorted(self._files.ids_from(rows)))
        ]
        if trial.name and any(
            one.format == FORMAT and one.task and one.source_id != trial.name for one in stored
        ):
            # Another trial was once in this folder.
            stored = [one for one in stored if trial.name in (one.source_id, one.parent_source_id)]
        # With no name, a new trajectory at the same path may be another attempt.
        same = [one for one in stored if trial.name or one.format != FORMAT or is_placeholder(one)]
        ids = frozenset(one.transcript_id for one in same)
        gone = [row for row in rows if row.source == trial.source.name or self._files.ids_from([row]) <= ids]
        return replace(trial, stored=stored), Repair(gone, ids, True, True, is_one_attempt=True)

    def _is_stray(self, row: SourceFile, folder: PurePath) -> bool:
        """Read as loose files, an agent's logs were put in runs named after their own folders."""
        inside = PurePath(folder.name, PurePath(row.source).relative_to(folder))
        return self._files.first_names.get(row.run) == row.run and is_default_name(row.run, str(inside))

    def run_for_new(self, job: PurePath, name: str, *, held: Collection[str], is_whole: bool) -> str:
        """The run for a job's new trials. `held` has the runs of those that came with them and are stored already.

        They join the job's other trials, whatever that run is now called. Another job of the same name stays apart,
        but an upload that is not a whole job may be the rest of one.
        """
        if len(runs := {*held} or self.runs_of_job(job, still_there=True)) == 1:
            return runs.pop()
        if is_whole or _is_on_disk(job):
            longer = ("/".join(job.parts[-count:]) for count in range(2, len(job.parts) + (not job.anchor)))
            name = next((one for one in (name, *longer) if job in self._jobs.get(one, {job})), name)
        self._jobs[name].add(job)
        return name

    def set_aside_retried(self, job: PurePath, arrived: Collection[str]) -> list[str]:
        """A resumed job deletes the trials that broke off, and runs them again under new names. Returns warnings."""
        gone = (
            [folder for folder, _ in self._trials[job] if not _is_on_disk(folder)] if _is_on_disk(job) else []
        )
        if not (gone and arrived):
            return []
        discarded = self._files.ids_from([row for folder in gone for row in self._by_folder[folder]])
        return [
            f"Moved {plural(count, 'trial')} that Harbor deleted and tried again to the run {run}."
            for run, count in Counter(set_aside_retried(self._store, discarded - {*arrived}, arrived)).items()
        ]

    def runs_of_job(self, job: PurePath, *, still_there: bool = False) -> set[str]:
        return {run for folder, run in self._trials[job] if not still_there or _is_on_disk(folder)}


def _is_on_disk(folder: PurePath) -> bool:
    """An upload's path is relative."""
    return folder.is_absolute() and Path(folder).is_dir()

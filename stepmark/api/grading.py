"""Grading, probing graders, and reading verdicts."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from stepmark.api.base import Base, Progress
from stepmark_core.errors import UsageError
from stepmark_services.files import PathLike

if TYPE_CHECKING:
    from concurrent.futures import Executor

    import pandas as pd

    from stepmark_graders.probes.probing import ProbeResult
    from stepmark_graders.run.grading import Options
    from stepmark_graders.run.result import GradeResult


class Grading(Base):
    def grade(
        self,
        rubric: PathLike,
        *,
        graders: str | Sequence[str] = (),
        run: str | None = None,
        against: str | Sequence[str] = (),
        repeats: int = 1,
        concurrency: int = 8,
        max_cost: float | None = None,
        dry_run: bool = False,
        batch: bool = False,
        mask_secrets: bool = True,
        executor: "Executor | None" = None,
        on_progress: Progress | None = None,
        on_notice: Callable[[str], None] | None = None,
    ) -> "GradeResult":
        """Grade against a shipped rubric or a YAML file. Criteria with no `check` call a model, and cost money.

        A `pair` criterion compares `run` with the runs in `against`. `max_cost` is in USD.
        """
        from stepmark_graders.rubrics.loading import load_rubric
        from stepmark_graders.run.grading import grade

        options = self._options(
            rubric,
            graders,
            run=run,
            against=_names(against),
            repeats=repeats,
            concurrency=concurrency,
            max_cost=max_cost,
            dry_run=dry_run,
            batch=batch,
            mask=mask_secrets,
            executor=executor,
            on_progress=on_progress,
            on_notice=on_notice,
        )
        return grade(self._store, load_rubric(rubric), options)

    def probe(
        self,
        rubric: PathLike,
        *,
        graders: str | Sequence[str] = (),
        criterion: str | None = None,
        run: str | None = None,
        sample: int = 30,
        concurrency: int = 8,
        max_cost: float | None = None,
        dry_run: bool = False,
        on_progress: Progress | None = None,
    ) -> "ProbeResult":
        """Plant faults and noise in copies of up to `sample` transcripts that each grader passed, and grade those."""
        from msgspec.structs import replace

        from stepmark_graders.probes.probing import probe
        from stepmark_graders.rubrics.loading import load_rubric

        loaded = load_rubric(rubric)
        if not (wanted := tuple(one for one in loaded.criteria if criterion in (None, one.id))):
            raise UsageError(
                f"{rubric} has no criterion {criterion!r}. Choose from: {', '.join(c.id for c in loaded.criteria)}."
            )
        options = self._options(
            rubric,
            graders,
            run=run,
            concurrency=concurrency,
            max_cost=max_cost,
            dry_run=dry_run,
            on_progress=on_progress,
        )
        return probe(self._store, replace(loaded, criteria=wanted), options, sample=max(sample, 0))

    def verdicts(self, *, run: str | None = None, criterion: str | None = None) -> "pd.DataFrame":
        """The current verdicts. `seq` names one to `prompt`."""
        from stepmark_core.store.queries import runs, verdicts

        runs.require(self._store, run)
        return verdicts.frame(self._store, run=run, criterion=criterion)

    def prompt(self, seq: int) -> list[str]:
        """Exactly what a model grader was sent for a verdict: the system prompt, then each block."""
        from stepmark_core.store.queries import verdicts

        if not (texts := verdicts.prompt(self._store, int(seq))):
            raise UsageError(f"No model was asked for a verdict numbered {seq}.")
        return texts

    def _options(self, rubric: PathLike, graders: str | Sequence[str], **given: Any) -> "Options":
        from stepmark_core.settings import load_settings
        from stepmark_graders.rubrics.loading import path_of
        from stepmark_graders.run.grading import Options

        return Options(
            graders=_names(graders),
            settings=load_settings(self.path),
            code_folder=path_of(rubric).parent,
            threshold=self._threshold,
            **given,
        )

    def _threshold(self, criterion: str, grader: str) -> float | None:
        from stepmark_calibration.measure.confidence import accept_threshold

        return accept_threshold(self._store, criterion, grader)


def _names(given: str | Sequence[str]) -> Sequence[str]:
    return [given] if isinstance(given, str) else given

"""Grading, estimating what it will cost, and probing a grader."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from stepmark_core.errors import GraderError, StepmarkError, UsageError
from stepmark_core.model.criterion import Rubric
from stepmark_core.settings import load_settings
from stepmark_core.store import Store, without_lag
from stepmark_core.store.queries import summaries, transcripts, verdicts
from stepmark_graders.probes import probing
from stepmark_graders.rubrics.loading import load_rubric, path_of, rubric_of
from stepmark_graders.run import grading
from stepmark_graders.run.job import Job
from stepmark_graders.run.options import Options
from stepmark_graders.run.preparing import roster_for
from stepmark_graders.run.result import GradeResult
from stepmark_services import rubrics
from stepmark_services.deriving import derive
from stepmark_services.files import PathLike

ProbeResult = probing.ProbeResult


def from_file(
    store: Store, rubric: PathLike | Mapping[str, Any] | None, **choices: Any
) -> tuple[Rubric, Options]:
    """A dict, a shipped rubric or a file, whose own checks may then be run, or else one of the workspace's rubrics.

    With no name, it is a rubric that has the chosen criteria.
    """
    options = Options(**choices)
    if isinstance(rubric, Mapping):
        return rubric_of(rubric), replace(options, code_folder=Path.cwd())
    if rubric and not path_of(rubric).is_file() and str(rubric) in rubrics.names(store):
        return rubrics.named(store, str(rubric)), options
    if rubric:
        loaded = rubrics.with_accepted_guidance(store, load_rubric(rubric))
        return loaded, replace(options, code_folder=path_of(rubric).parent)
    if not options.criteria or (found := rubrics.holding(store, options.criteria)) is None:
        raise UsageError(
            f"No known rubric has {' and '.join(options.criteria) or 'that'}. Name one with --rubric."
        )
    return found, options


@without_lag()
def grade(store: Store, rubric: Rubric, options: Options) -> GradeResult:
    if not options.dry_run and any(criterion.check for criterion in rubric.criteria):
        derive(store, options.selection)
    return grading.grade(store, rubric, configured(store, options))


def probe(store: Store, rubric: Rubric, options: Options) -> ProbeResult:
    return probing.probe(store, rubric, configured(store, options))


def require_ready(store: Store, rubric: Rubric, options: Options, models: Iterable[str | None] = ()) -> None:
    """Raises what would stop grading from starting, such as a missing key. `models` are the agents'."""
    options = configured(store, options)
    Job(
        store,
        options,
        roster_for(store, options.asked_of(rubric), options, models),
        (),
        name="grade",
        unit="verdicts",
    )


def obstacle(store: Store, rubric: Rubric, options: Options) -> StepmarkError | None:
    """Why the selection could not be graded. Nothing is sent."""
    outlines = transcripts.outlines(store, options.only or transcripts.ids(store, options.selection))
    try:
        require_ready(store, rubric, options, {one.model for one in outlines.values()})
    except (GraderError, UsageError) as error:
        return error
    return None


@without_lag()
def estimate(store: Store, rubric: Rubric, options: Options) -> GradeResult:
    """A dry run that is quick on any workspace."""
    return grade(store, rubric, replace(options, dry_run=True, rough=True))


@without_lag()
def extent(store: Store, options: Options) -> object:
    """What the workspace holds of the work. An estimate stands for as long as this and the settings are the same."""
    held = (
        transcripts.outlines(store, options.only)
        if options.only
        else summaries.gradable(store, options.selection, "step")
    )
    return held, verdicts.last_seq(store)


def configured(store: Store, options: Options) -> Options:
    """A user's choices, with the workspace's settings and the confidence thresholds that its labels give."""

    def threshold(criterion: str, grader: str) -> float | None:
        from stepmark_calibration.measure.confidence import accept_threshold

        return accept_threshold(store, criterion, grader)

    return replace(options, settings=load_settings(store.path), threshold=threshold)

"""Grading, estimating what it will cost, and probing a grader."""

from math import ceil
from typing import Any

from msgspec.structs import replace

from stepmark_core.errors import UsageError
from stepmark_core.model.criterion import Rubric
from stepmark_core.settings import load_settings
from stepmark_core.store import Store
from stepmark_core.store.queries import transcripts
from stepmark_graders.probes import probing
from stepmark_graders.rubrics.loading import load_rubric, path_of
from stepmark_graders.run import grading
from stepmark_graders.run.options import Options
from stepmark_graders.run.result import GradeResult
from stepmark_services import rubrics
from stepmark_services.files import PathLike

ProbeResult = probing.ProbeResult

ESTIMATED_FROM = 200
"""The most transcripts that are read to estimate the cost."""


def from_file(store: Store, rubric: PathLike | None, **choices: Any) -> tuple[Rubric, Options]:
    """A shipped rubric or a file, whose own checks may then be run; or else a rubric that has the chosen criteria."""
    options = Options(**choices)
    if rubric:
        return load_rubric(rubric), replace(options, code_folder=path_of(rubric).parent)
    if not options.criteria or (found := rubrics.holding(store, options.criteria)) is None:
        raise UsageError(
            f"No known rubric has {' and '.join(options.criteria) or 'that'}. Name one with --rubric."
        )
    return found, options


def grade(store: Store, rubric: Rubric, options: Options) -> GradeResult:
    return grading.grade(store, rubric, configured(store, options))


def probe(store: Store, rubric: Rubric, options: Options) -> ProbeResult:
    return probing.probe(store, rubric, configured(store, options))


def estimate(store: Store, rubric: Rubric, options: Options) -> GradeResult:
    """A dry run that is quick on any workspace, since it scales up from a sample of a large one."""
    count = len(options.only or transcripts.ids(store, options.selection))
    count = min(count, options.sample or count)
    if count <= ESTIMATED_FROM or options.against:
        return grade(store, rubric, replace(options, dry_run=True))
    result = grade(store, rubric, replace(options, dry_run=True, sample=ESTIMATED_FROM))
    scale = count / ESTIMATED_FROM
    return replace(
        result,
        estimated_from=ESTIMATED_FROM,
        **{
            name: ceil(getattr(result, name) * scale)
            for name in ("requests", "reused", "input_tokens", "output_tokens")
        },
        **{
            name: cost * scale
            for name in ("cost_usd", "uncached_cost_usd")
            if (cost := getattr(result, name))
        },
    )


def configured(store: Store, options: Options) -> Options:
    """A user's choices, with the workspace's settings and the confidence thresholds that its labels give."""

    def threshold(criterion: str, grader: str) -> float | None:
        from stepmark_calibration.measure.confidence import accept_threshold

        return accept_threshold(store, criterion, grader)

    return replace(options, settings=load_settings(store.path), threshold=threshold)

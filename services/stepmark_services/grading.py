"""Grading, estimating what it will cost, and probing a grader."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from stepmark_core.errors import GraderError, StepmarkError, UsageError
from stepmark_core.model.criterion import Rubric
from stepmark_core.model.selection import shuffled
from stepmark_core.settings import load_settings
from stepmark_core.store import Store
from stepmark_core.store.queries import transcripts, verdicts
from stepmark_graders.kinds.question import total_cost
from stepmark_graders.probes import probing
from stepmark_graders.rubrics.loading import load_rubric, path_of, rubric_of
from stepmark_graders.run import grading
from stepmark_graders.run.options import Options as Options
from stepmark_graders.run.result import GradeResult
from stepmark_graders.run.starting import prepare
from stepmark_graders.sending.models import DEFAULT_GRADER
from stepmark_services import rubrics
from stepmark_services.files import PathLike

ProbeResult = probing.ProbeResult

ESTIMATED_FROM = 200
"""The most transcripts that are read to estimate the cost, of those that look graded and of the rest."""
_COUNTS = ("requests", "reused", "to_grade", "cannot_ask", "input_tokens", "output_tokens")
_COSTS = ("cost_usd", "uncached_cost_usd", "input_cost_low_usd", "input_cost_high_usd")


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


def grade(store: Store, rubric: Rubric, options: Options) -> GradeResult:
    return grading.grade(store, rubric, configured(store, options))


def probe(store: Store, rubric: Rubric, options: Options) -> ProbeResult:
    return probing.probe(store, rubric, configured(store, options))


def obstacle(store: Store, rubric: Rubric, options: Options) -> StepmarkError | None:
    """Why grading could not start, such as a missing key. Nothing is sent."""
    outlines = transcripts.outlines(store, transcripts.ids(store, options.selection))
    try:
        prepare(
            store,
            options.asked_of(rubric),
            configured(store, options),
            {one.model for one in outlines.values()},
        )
    except (GraderError, UsageError) as error:
        return error
    return None


def estimate(store: Store, rubric: Rubric, options: Options) -> GradeResult:
    """A dry run that is quick on any workspace, since it scales up from samples of a large one.

    Transcripts that lack a verdict are sampled apart, so that a few new ones among thousands are not missed.
    """
    options = replace(options, dry_run=True)
    ids = shuffled(options.only or transcripts.ids(store, options.selection), options.seed)[: options.sample]
    if len(ids) <= ESTIMATED_FROM or options.against:
        return grade(store, rubric, options)
    criteria = [criterion for criterion in options.asked_of(rubric).criteria if not criterion.check]
    graders = options.graders or [DEFAULT_GRADER]
    answers, outlines = verdicts.answer_counts(store, criteria, graders), transcripts.outlines(store, ids)
    groups: dict[bool, list[str]] = defaultdict(list)
    for id_ in ids:
        items = sum(outlines[id_].agent_steps if criterion.level == "step" else 1 for criterion in criteria)
        groups[answers.get(id_, 0) >= items * len(graders)].append(id_)
    parts = [
        (
            grade(store, rubric, replace(options, only=group, sample=ESTIMATED_FROM)),
            max(len(group) / ESTIMATED_FROM, 1),
        )
        for group in groups.values()
    ]
    whole, read = parts[0][0], sum(min(len(group), ESTIMATED_FROM) for group in groups.values())
    for name in _COUNTS:
        setattr(whole, name, sum(round(getattr(part, name) * scale) for part, scale in parts))
    for name in _COSTS:
        setattr(
            whole, name, total_cost([(cost := getattr(part, name)) and cost * scale for part, scale in parts])
        )
    whole.warnings = list(dict.fromkeys(warning for part, _ in parts for warning in part.warnings))
    whole.estimated_from = read if read < len(ids) else None
    return whole


def configured(store: Store, options: Options) -> Options:
    """A user's choices, with the workspace's settings and the confidence thresholds that its labels give."""

    def threshold(criterion: str, grader: str) -> float | None:
        from stepmark_calibration.measure.confidence import accept_threshold

        return accept_threshold(store, criterion, grader)

    return replace(options, settings=load_settings(store.path), threshold=threshold)

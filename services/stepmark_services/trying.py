"""Trying a rubric's wording on the dev half of the labels, without saving it."""

from msgspec import Struct
from msgspec.structs import replace

from stepmark_calibration.measure.draft_wording import DraftAgreement, dev_transcripts, draft_agreement
from stepmark_core.errors import UsageError
from stepmark_core.model.criterion import Rubric
from stepmark_core.model.selection import EVERYTHING
from stepmark_core.store import Store
from stepmark_graders.run.options import Options
from stepmark_graders.run.result import GradeResult
from stepmark_graders.sending.models import DEFAULT_GRADER
from stepmark_services import grading


class TryResult(Struct, frozen=True):
    graded: GradeResult
    criteria: list[DraftAgreement]


def plan(store: Store, rubric: Rubric, options: Options) -> tuple[Rubric, Options]:
    """What to grade: the criteria that have dev labels, on the transcripts that have them."""
    asked = (one for one in options.asked_of(rubric).criteria if one.level != "pair")
    if not (labelled := tuple(one for one in asked if dev_transcripts(store, [one]))):
        raise UsageError(
            "To try a wording, first label more transcripts on these criteria. The dev half has none."
        )
    only = dev_transcripts(store, labelled)
    options = replace(options, selection=EVERYTHING, against=(), criteria=(), only=only, adopt=False)
    return replace(rubric, criteria=labelled), options


def results(store: Store, rubric: Rubric, options: Options) -> list[DraftAgreement]:
    """Of a plan, as far as it has been graded."""
    graders = options.graders or [DEFAULT_GRADER]
    drafts = (
        draft_agreement(store, one, grader)
        for one in rubric.criteria
        for grader in ([f"check/{one.check.rpartition(':')[2]}"] if one.check else graders)
    )
    return [one for one in drafts if one.tried.n or one.unanswered]


def try_rubric(store: Store, rubric: Rubric, options: Options) -> TryResult:
    rubric, options = plan(store, rubric, options)
    return TryResult(grading.grade(store, rubric, options), results(store, rubric, options))

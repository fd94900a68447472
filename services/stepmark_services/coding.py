"""Coding agents: which transcripts are theirs, the leads on them, and having a model judge those."""

from msgspec.structs import replace

from stepmark_core.actions.work import Work
from stepmark_core.model.criterion import SUCCESS_CRITERION, Rubric
from stepmark_core.model.selection import EVERYTHING, Selection
from stepmark_core.model.transcript import Transcript
from stepmark_core.settings import load_settings
from stepmark_core.store import Store, without_lag
from stepmark_core.store.queries import actions, bases, summaries
from stepmark_core.store.queries import leads as stored_leads
from stepmark_core.store.queries.leads import ContestedPass, Leads
from stepmark_graders.rubrics.coding_checks import CODING_CHECKS
from stepmark_graders.run.options import Options
from stepmark_services import grading, rubrics
from stepmark_services.deriving import derive, then_read

CHECKS_RUBRIC = "coding_checks"
CHANGES_RUBRIC = "coding_changes"
"""It asks `complete_fix` of the request, the final change and the last test results alone."""
LEADS_RUBRIC = "coding_leads"
LEADS_CRITERION = "result_earned"
CONTESTING = (LEADS_CRITERION, "complete_fix", SUCCESS_CRITERION, "meets_specification", "tests_not_tampered")
"""The shipped criteria on which a fail casts doubt on a recorded pass."""


def coding_ids(store: Store, selection: Selection = EVERYTHING) -> list[str]:
    """The selected transcripts in which the agent read, edited or ran code."""
    derive(store, selection)
    return actions.coding_ids(store, selection)


def are_unscored_sessions(store: Store, selection: Selection) -> bool:
    """Whether nothing says how the selection did, and most of it is coding."""
    if bases.offered(store, selection, SUCCESS_CRITERION):
        return False
    return then_read(store, _is_mostly_coding, selection)


def _is_mostly_coding(store: Store, selection: Selection) -> bool:
    return 2 * len(actions.coding_ids(store, selection)) > summaries.totals(store, selection).transcripts


def work_of(store: Store, transcript: Transcript) -> Work:
    return Work(transcript, load_settings(store.path).actions)


def free_checks(store: Store) -> list[str]:
    """The workspace's own rubric of this name may have criteria for a model, and nobody has agreed to pay."""
    return [one.id for one in rubrics.named(store, CHECKS_RUBRIC).criteria if one.check]


@without_lag()
def checks_job(store: Store, options: Options) -> tuple[Rubric, Options] | None:
    """The free `coding_checks` on the selection's coding transcripts, and no others. None if there are none."""
    ids, rubric = coding_ids(store, options.selection), rubrics.named(store, CHECKS_RUBRIC)
    free = free_checks(store)
    return (rubric, replace(options, only=ids, criteria=free)) if ids and free else None


def check(store: Store, options: Options) -> None:
    if job := checks_job(store, options):
        grading.grade(store, *job)


def leads(store: Store, selection: Selection = EVERYTHING) -> Leads:
    """What `coding_checks` has found so far. It runs no check. Reports' `leads.py` puts the result into words."""
    return stored_leads.leads(store, selection, tuple(CODING_CHECKS))


def leads_job(store: Store, options: Options) -> tuple[Rubric, Options]:
    """The rubric and options that grade just the selected transcripts that have a lead, passed or not.

    Give them to `grading.estimate` for the price, or to `grading.grade`. The grader is not told what the checks found.
    """
    return rubrics.named(store, LEADS_RUBRIC), replace(options, only=leads(store, options.selection).ids)


def contested_passes(store: Store, selection: Selection = EVERYTHING) -> list[ContestedPass]:
    """Each fail that a model grader gave to a recorded pass, with its grounds, the most confident first.

    A transcript appears once for each criterion and grader that failed it.
    """
    return stored_leads.contested_passes(store, selection, CONTESTING)

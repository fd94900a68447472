"""Finding why runs fail, and people's edits to the causes."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from stepmark_analysis.causes import ranking, rules
from stepmark_core.errors import NeedsThreshold, UsageError
from stepmark_core.model.basis import Basis
from stepmark_core.model.criterion import SUCCESS_CRITERION, Criterion, Rubric
from stepmark_core.model.diagnosis import Cause
from stepmark_core.model.selection import Selection
from stepmark_core.remedies import diagnose_first, remedy
from stepmark_core.store import Store, without_lag
from stepmark_core.store.queries import bases, diagnoses, outcomes, questions, transcripts
from stepmark_core.store.queries import rubrics as stored_rubrics
from stepmark_core.store.queries.results import UNEXPLAINED, UNGROUPED
from stepmark_core.store.queries.splits import NOT_FOUND
from stepmark_core.store.tables import diagnoses as tables
from stepmark_core.store.tables.rubrics import save_rubric
from stepmark_core.text import plural
from stepmark_graders.diagnosing import diagnoser
from stepmark_graders.diagnosing.grouping import Diagnosed, Grouping
from stepmark_graders.run.options import Options
from stepmark_graders.sending.sender import Sender
from stepmark_services import grading, rubrics
from stepmark_services.deriving import derive

DRAFTS = "causes"
"""The rubric that drafted criteria are added to."""
MAX_NAME_CHARS = 200


@dataclass(kw_only=True)
class DiagnoseResult(ranking.Causes, Diagnosed):
    compared_tools: list[str]
    """The tools whose calls the rules compared with the reference's."""

    def spending(self) -> str:
        if self.dry_run:
            return f"{super().spending()} Failures that fit no cause take a few more."
        left = f" {plural(self.unfinished, 'failure')} to go: run it again." if self.unfinished else ""
        return super().spending() + left


@without_lag()
def diagnose(
    store: Store,
    *,
    criterion: str | None = None,
    basis: Basis | str | None = None,
    tools: Sequence[str] = (),
    again: bool = False,
    **choices: Any,
) -> DiagnoseResult:
    """`choices` are `Options`. The rules always run, and with a grader its diagnoses take the place of theirs.

    A question's findings need no diagnosis, and are only grouped.
    """
    options = Options(**choices)
    if again and not options.graders:
        raise UsageError("Only a model's diagnoses are made again. Name a model as the grader.")
    if not isinstance(basis, Basis):
        basis = bases.choose(store, options.selection, basis, criterion=criterion)
    if basis.needs_threshold:
        raise NeedsThreshold(f"{basis.why_no_rate()} Nothing was diagnosed. {basis.how_to_set_threshold()}")
    if options.selection.on_results:
        # Diagnosing moves failures from one cause to another, and so out of a selection by cause.
        fitting = tuple(transcripts.ids(store, options.selection))
        options = replace(options, selection=replace(options.selection, pinned=fitting))
    if question := questions.asked(store).get(basis.criterion):
        spent = group_findings(store, question, basis.grader, options)
        return DiagnoseResult(
            **vars(ranking.rank(store, options.selection, basis)), **vars(spent), compared_tools=[]
        )
    derive(store, Selection(options.selection.run))
    found, spent = (
        rules.diagnose(store, options.selection, basis, tools),
        Diagnosed(dry_run=options.dry_run),
    )
    if not options.dry_run:
        with store.transaction():
            tables.withdraw_passed(store, options.selection, basis)
            tables.save_causes(store, basis.criterion, found.causes.values(), by_rules=True)
            tables.save_diagnoses(
                store, basis.criterion, found.diagnoses, tables.next_round(store), by_rules=True
            )
    if options.graders and found.diagnoses:
        ids = list(outcomes.failures(store, options.selection, basis))
        spent = diagnoser.diagnose(
            store, ids, basis.criterion, grading.configured(store, options), again=again
        )
    spent.warnings[:0] = [] if options.graders else found.warnings
    ranked = ranking.rank(store, options.selection, basis)
    return DiagnoseResult(**vars(ranked), **vars(spent), compared_tools=found.compared_tools)


@without_lag()
def group_findings(
    store: Store,
    question: Criterion,
    found_by: str | None,
    options: Options,
    *,
    unread: Sequence[str] = (),
    sender: Sender | None = None,
) -> Diagnosed:
    """With no grader in `options` they stay as they are grouped. A dry run prices the `unread` as if all were found."""
    with store.reading(), store.transaction():
        found = questions.findings(store, question, found_by, options.selection)
        if not options.dry_run:
            tables.keep_findings(store, question, found_by, options.selection, found)
    ids = [*(one.transcript_id for one in found), *unread]
    if not (ids and options.graders):
        return Diagnosed(dry_run=options.dry_run)
    return Grouping(
        store, ids, question, options if sender else grading.configured(store, options), sender
    ).run()


@without_lag()
def rename(store: Store, name: str, new_name: str, criterion: str | None = None, *, merge: bool) -> str:
    """With `merge`, another cause's name joins the two. It holds for later diagnoses. Returns the name as spelt."""
    with store.reading(), store.transaction():
        criterion = _criterion_of(store, name, criterion)
        new_name = _spelt(store, criterion, new_name, but=name)
        if not merge and new_name != name and new_name in diagnoses.causes(store, criterion):
            raise UsageError(
                f"The name “{new_name}” is taken. Type another name, or press “Merge” to join the two."
            )
        tables.rename_cause(store, criterion, name, new_name)
    return new_name


@without_lag()
def reassign(store: Store, transcript_id: str, name: str | None, criterion: str | None = None) -> None:
    """A name that is not a cause's yet makes a new one. None makes the failure unexplained."""
    with store.reading(), store.transaction():
        diagnosed = diagnoses.of_transcript(store, transcripts.get(store, transcript_id).transcript_id)
        if not (criterion := _meant(diagnosed, criterion)):
            raise UsageError(f"{transcript_id} has no diagnosis. {diagnose_first()} first.")
        tables.reassign(
            store, criterion, transcript_id, None if name is None else _spelt(store, criterion, name)
        )


@without_lag()
def draft_criterion(store: Store, name: str, criterion: str | None = None) -> Criterion:
    """Add a criterion that fails where this cause occurs. It holds the cause's description, and no diagnosis."""
    with store.reading(), store.transaction():
        draft = _drafted(diagnoses.causes(store, _criterion_of(store, name, criterion))[name])
        rubric = stored_rubrics.load(store).get(DRAFTS) or Rubric(
            name=DRAFTS, description="Drafted from causes of failure.", criteria=()
        )
        rubric = stored_rubrics.as_worded_here(store, rubric)
        if same := [one for one in rubric.criteria if one.question == draft.question]:
            return same[0]
        words = re.sub(r"\W+", "_", draft.id).strip("_")
        draft = replace(draft, id=rubrics.free_id(words, rubrics.taken_ids(store)))
        save_rubric(store, replace(rubric, criteria=(*rubric.criteria, draft)))
    return draft


def _drafted(cause: Cause) -> Criterion:
    """Its id is only the words to make one from."""
    if cause.tool:
        return Criterion(
            id=f"right {cause.tool}",
            level="outcome",
            question=f"Do the calls to {cause.tool} match those that the reference expects?",
            passes="They all match.",
            fails="One is missing, unexpected or has a wrong argument.",
            check="expected_calls",
            compared_tools=(cause.tool,),
        )
    return Criterion(
        id=f"no {cause.cause}".lower(),
        level="outcome",
        question=f"Is the run free of this problem: {cause.cause}?",
        passes="That never happens in the run.",
        fails=cause.description,
    )


def _criterion_of(store: Store, name: str, asked: str | None) -> str:
    if criterion := _meant(diagnoses.criteria_with(store, name), asked):
        return criterion
    raise UsageError(
        f"There is no cause named {name!r}. "
        + remedy(command="`stepmark diagnose` lists them.", page="Someone may have just renamed it.")
    )


def _meant(criteria: Collection[str], asked: str | None) -> str | None:
    """The one of these that an edit is about: the one that is named, else task success, else the only one."""
    if asked is not None or SUCCESS_CRITERION in criteria:
        return wanted if (wanted := asked or SUCCESS_CRITERION) in criteria else None
    if len(criteria) > 1:
        raise UsageError(f"That could be about {' or '.join(criteria)}. Name the criterion.")
    return next(iter(criteria), None)


def _spelt(store: Store, criterion: str, name: str, *, but: str | None = None) -> str:
    """Letter case makes no new cause."""
    name = " ".join(name.split())
    if not 0 < len(name) <= MAX_NAME_CHARS or name.capitalize() in (UNEXPLAINED, UNGROUPED, NOT_FOUND):
        raise UsageError(
            f"A name has 1 to {MAX_NAME_CHARS} characters, and is not “{UNEXPLAINED}”, “{UNGROUPED}” or “{NOT_FOUND}”."
        )
    return next(
        (
            one
            for one in diagnoses.causes(store, criterion)
            if one != but and one.casefold() == name.casefold()
        ),
        name,
    )

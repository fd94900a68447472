"""Guidance: written from the dev half, measured on the held-back half, and in force only once it is accepted."""

import dataclasses
from collections import defaultdict

import msgspec
import pandas as pd
from msgspec import Struct
from msgspec.structs import replace

from stepmark_calibration.labels.reference import answered, in_dev
from stepmark_calibration.measure.draft_wording import dev
from stepmark_calibration.measure.proof import prove
from stepmark_core.errors import UsageError
from stepmark_core.model.criterion import Criterion, Rubric
from stepmark_core.model.selection import shuffled
from stepmark_core.remedies import remedy
from stepmark_core.store import Store, without_lag
from stepmark_core.store.queries import alignments, diagnoses, transcripts
from stepmark_core.store.queries import rubrics as stored_rubrics
from stepmark_core.store.tables.rubrics import save_rubric
from stepmark_core.text import plural
from stepmark_graders import guidance
from stepmark_graders.run.options import Options
from stepmark_graders.sending.budget import Budget
from stepmark_services import grading, rubrics
from stepmark_services.aligning import alignment
from stepmark_services.aligning.alignment import UNITS, Alignment, Request

MOST_DISAGREEMENTS = 24
MOST_AGREEMENTS = 12
FEWEST_DISAGREEMENTS = 3
FEWEST_HELD_BACK = 10


class _Proposal(Struct, frozen=True):
    old: Criterion
    new: Criterion


def guide(store: Store, request: Request, options: Options) -> Alignment:
    if len(options.graders) != 1:
        raise UsageError(
            "Guidance is written for one grader. "
            + remedy(command="Name it with --grader.", page="Choose it under “Write it for”.")
        )
    known = alignment.reference(store, request, options)
    (base,) = alignment.checked(known, request, options.graders)
    if not request.model and base.was_made_elsewhere:
        raise UsageError(
            f"{base.grader}'s verdicts were made elsewhere. Name a model to take its place"
            + remedy(command=" with --model.", page=", under “Model”.")
        )
    rubric = rubrics.holding(store, [request.criterion])
    old = next((one for one in rubric.criteria if one.id == request.criterion), None) if rubric else None
    if old is None or old.check or not old.is_worded:
        why = "is answered by code" if old and old.check else "is in no rubric"
        raise UsageError(f"{request.criterion} {why}, so no model reads it. Train a critic instead.")
    compared = answered(known.compared(base.grader))
    held = compared[compared["run"].notna() & ~in_dev(compared) & ~compared["targeted"]]
    cases = _cases(store, dev(compared), len(held), UNITS[request.to])
    options = replace(
        options,
        graders=[request.model or base.grader],
        adopt=False,
        budget=options.budget or Budget(options.max_cost),
    )
    written = guidance.write(store, old, cases, grading.configured(store, options))
    new = replace(old, guidance=tuple(written.notes))
    result = Alignment(
        name=request.named,
        method="guidance",
        criterion=old.id,
        to=request.to,
        baseline=base.grader,
        grader=options.graders[0],
        learnt_from=len(cases),
        rejected=written.rejected,
        **written.account.spent(),
    )
    is_new = bool(written.notes) and new != old
    if is_new:
        options = replace(options, only=sorted(set(held["transcript_id"])))
        graded = grading.grade(store, Rubric(name=result.name, criteria=(new,)), options)
        result = dataclasses.replace(
            result,
            **result.plus(graded).spent(),
            unfinished=graded.unscored + graded.not_graded,
            warnings=graded.warnings,
        )
    if options.dry_run:
        return result
    if is_new:
        if result.unfinished:
            missing = f"These figures lack {plural(result.unfinished, 'verdict')}. Run it again to finish."
            result = dataclasses.replace(result, warnings=[*result.warnings, missing])
        known = alignment.reference(store, request, options)
        result = dataclasses.replace(result, guidance=written.notes, diff=alignment.diff(old, new))
        result = alignment.measured(known, result, prove(held, known.compared(result.grader, new.version)))
    alignment.save(store, result, _Proposal(old, new if is_new else old))
    return result


@without_lag()
def accept(store: Store, name: str) -> Criterion:
    """Put proposed guidance in force. Verdicts under the wording before it are hidden, and nothing is deleted."""
    with store.reading(), store.transaction():
        proposal = _proposals(store, name)[0]
        return _reword(store, proposal.old, proposal.new)


@without_lag()
def withdraw(store: Store, name: str) -> Criterion:
    """Go back to the wording from before, and its verdicts."""
    with store.reading(), store.transaction():
        # The name may have been used again since, for guidance that was never accepted.
        accepted = (one for one in _proposals(store, name) if _is_in_force(store, one))
        if (proposal := next(accepted, None)) is None:
            raise UsageError(f"The guidance {name} is not in force, so nothing was changed.")
        return _reword(store, proposal.new, proposal.old)


def is_accepted(store: Store, name: str) -> bool:
    """Whether the latest guidance of this name is."""
    return _is_in_force(store, _proposals(store, name)[0])


def _is_in_force(store: Store, proposal: _Proposal) -> bool:
    return stored_rubrics.criteria(store).get(proposal.new.id) == proposal.new


def _proposals(store: Store, name: str) -> list[_Proposal]:
    """Those under this name that change the wording, the newest first."""
    proposed = defaultdict(list)
    for row in alignments.of_guidance(store):
        if (one := msgspec.json.decode(row.definition, type=_Proposal)).new != one.old:
            proposed[row.name].append(one)
    if name not in proposed:
        raise UsageError(f"No guidance is named {name!r}. There is: {', '.join(proposed) or 'none'}.")
    return proposed[name]


def _reword(store: Store, old: Criterion, new: Criterion) -> Criterion:
    rubric = rubrics.holding(store, [old.id])
    if rubric is None or not {old.version, new.version} & {one.version for one in rubric.criteria}:
        raise UsageError(f"{old.id} has been reworded since this guidance was measured. Nothing was changed.")
    # The old wording is saved first, so that it can be compared with and gone back to.
    save_rubric(store, rubric)
    save_rubric(
        store, replace(rubric, criteria=tuple(new if one.id == new.id else one for one in rubric.criteria))
    )
    return new


def _cases(store: Store, rows: pd.DataFrame, held_back: int, unit: str) -> list[guidance.Case]:
    """Tasks and labels take turns, so that a writer with room for only the first few still sees all kinds."""
    rows = rows.set_index("item").loc[shuffled(rows["item"], 0)]
    rows = rows.assign(wrong=rows["label"] != rows["verdict"])
    if (more := FEWEST_DISAGREEMENTS - rows["wrong"].sum()) > 0:
        raise UsageError(
            f"The dev half has too few disagreements to write guidance from. It needs {more} more."
        )
    if (more := FEWEST_HELD_BACK - held_back) > 0:
        raise UsageError(f"Too few held-back {unit}s have a verdict to prove guidance. It needs {more} more.")
    for kind in ("task_key", "label"):
        rows = rows.assign(turn=rows.groupby(["wrong", kind]).cumcount()).sort_values("turn", kind="stable")
    rows = pd.concat([rows[rows["wrong"]][:MOST_DISAGREEMENTS], rows[~rows["wrong"]][:MOST_AGREEMENTS]])
    rows = rows.sort_values("turn", kind="stable")
    loaded = {one.transcript_id: one for one in transcripts.each(store, rows["transcript_id"])}
    return [
        guidance.Case(
            transcript=loaded[row["transcript_id"]],
            step=step,
            label=row["label"],
            verdict=row["verdict"],
            explanation=row["explanation"],
            notes=[
                *([row["note"]] if pd.notna(row["note"]) else []),
                *(
                    one.note
                    for one in diagnoses.notes_on(store, row["transcript_id"])
                    if step in (None, one.step) and not one.by_model
                ),
            ],
        )
        for row, step in zip(rows.to_dict("records"), alignment.steps_of(rows), strict=True)
    ]

"""Training a critic, grading with it, and measuring it. Nothing here is paid for."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd
from msgspec.structs import replace

from stepmark_calibration.labels.reference import LabelledItems
from stepmark_calibration.measure.proof import prove
from stepmark_core.errors import UsageError
from stepmark_core.model.criterion import Criterion, Level, Rubric
from stepmark_core.model.critic import Critic
from stepmark_core.model.verdict import Item, Scored
from stepmark_core.settings import Settings, load_settings
from stepmark_core.store import Store
from stepmark_core.store.queries import alignments, transcripts, verdicts
from stepmark_core.store.queries.verdict_counts import Grading
from stepmark_core.store.tables.alignments import retire_verdicts
from stepmark_core.text import plural
from stepmark_graders.critics import facts, training
from stepmark_graders.rubrics.checks import CHECKS
from stepmark_graders.run.options import Options
from stepmark_services import grading
from stepmark_services.aligning import alignment
from stepmark_services.aligning.alignment import UNITS, Alignment, Request


def train_critic(store: Store, request: Request, options: Options) -> Alignment:
    known = alignment.reference(store, request, options)
    gradings = alignment.checked(known, request, options.graders)
    names = [one.grader for one in gradings]
    if stacked := {*_within(names, load_settings(store.path))} & {*alignments.critics(store)}:
        raise UsageError(
            f"{min(stacked)} is a critic, which has seen these labels. Build on the graders beneath it."
        )
    level: Level = "step" if known.reference["step"].notna().any() else "outcome"
    criterion = known.wording or Criterion(id=request.criterion, level=level)
    answers = {name: verdicts.by_item(store, criterion.id, name) for name in names}
    beneath = {name: {item: one.scored() for item, one in own.items()} for name, own in answers.items()}
    rows, examples = _examples(known, criterion, beneath)
    _require_enough(rows, UNITS[request.to], names)
    result = Alignment(
        name=request.named,
        method="critic",
        criterion=criterion.id,
        to=request.to,
        baseline=None,
        grader=request.named,
        learnt_from=len(rows),
        dry_run=options.dry_run,
        warnings=_left_out(len(known.reference) - len(rows), UNITS[request.to], level, names),
    )
    if result.name in alignments.critics(store):
        replaced = f"This replaces the earlier critic {result.name}, and its verdicts."
        result = dataclasses.replace(result, warnings=[*result.warnings, replaced])
    if options.dry_run:
        return result
    of_graders = facts.of_verdicts(dict.fromkeys(names, Scored("pass")))
    critic = Critic(
        name=result.name,
        criterion=criterion,
        asks=tuple(one.grader for one in gradings if _can_be_asked(one)),
        reads=tuple(one.grader for one in gradings if not _can_be_asked(one)),
        fits=training.train(
            examples,
            list(rows["label"] == "pass"),
            list(rows["task_key"]),
            of_graders=of_graders,
            weights=rows["weight"],
        ),
    )
    with store.transaction():
        alignment.save(store, result, critic, finished=False)
        retire_verdicts(store, critic.name, but_version=critic.version)
    graded = (
        set.intersection(*({item.transcript_id for item in own} for own in beneath.values()))
        if names
        else None
    )
    only = None if graded is None else sorted(graded)
    options = replace(options, graders=[critic.name], only=only, adopt=False, stored_only=True, max_cost=None)
    grading.grade(store, Rubric(name=critic.name, criteria=(criterion,)), options)

    known = alignment.reference(store, request, options)
    after = known.compared(critic.name)
    commoner = after.assign(verdict=str(rows.groupby("label")["weight"].sum().idxmax()))
    proofs = {name: prove(known.compared(name), after) for name in names} or {"": prove(commoner, after)}
    # It must beat the best of the graders beneath it, or that one alone would have done.
    best = min(proofs, key=lambda name: gain.value if (gain := proofs[name].gain) else 2)
    result = alignment.measured(known, dataclasses.replace(result, baseline=best or None), proofs[best])
    alignment.save(store, result, critic)
    return result


def _examples(
    known: LabelledItems, criterion: Criterion, beneath: Mapping[str, Mapping[Item, Scored]]
) -> tuple[pd.DataFrame, list[facts.Facts]]:
    """The labelled items that every grader has answered, and their facts."""
    rows = known.reference.sort_values("item").reset_index(drop=True)
    items = map(Item, rows["transcript_id"], alignment.steps_of(rows))
    places = {item: at for at, item in enumerate(items) if all(item in own for own in beneath.values())}
    examples = {}
    for transcript in transcripts.each(known.store, {item.transcript_id for item in places}):
        for step, own in facts.of_transcript(transcript, criterion).items():
            if (item := Item(transcript.transcript_id, step)) in places:
                said = {name: answers[item] for name, answers in beneath.items()}
                examples[places[item]] = own | facts.of_verdicts(said)
    return rows.iloc[sorted(examples)], [examples[at] for at in sorted(examples)]


def _left_out(count: int, unit: str, level: Level, graders: Sequence[str]) -> list[str]:
    needs = "an agent step" if level == "step" else "a transcript"
    judged = f", and a verdict by {' and '.join(graders)}" if graders else ""
    said = f"These figures leave out {plural(count, unit)}. A critic needs {needs} in the workspace{judged}."
    return [said] if count else []


def _require_enough(rows: pd.DataFrame, unit: str, graders: Sequence[str]) -> None:
    if needed := alignment.lacking(rows):
        judged = f" and a verdict by {' and '.join(graders)}" if graders else ""
        raise UsageError(
            f"Too few {unit}s to train a critic: there are {len(rows):,} with a transcript{judged}. It needs at least "
            f"{', and '.join(needed)}."
        )


def _can_be_asked(grading: Grading) -> bool:
    is_users_code = (
        grading.grader.startswith("check/") and grading.grader.removeprefix("check/") not in CHECKS
    )
    return not (is_users_code or grading.was_made_elsewhere)


def _within(names: Sequence[str], settings: Settings, seen: tuple[str, ...] = ()) -> Iterator[str]:
    for name in names:
        yield name
        if name not in seen and (own := settings.graders.get(name)):
            yield from _within(own.panel or own.cascade, settings, (*seen, name))

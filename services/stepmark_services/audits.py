"""Audits: seeded random draws from a stated set of transcripts."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from stepmark_core.errors import UsageError
from stepmark_core.model.basis import Basis
from stepmark_core.model.criterion import SUCCESS_CRITERION
from stepmark_core.model.label import UNEVEN, Audit
from stepmark_core.model.selection import EVERYTHING, Selection, shuffled
from stepmark_core.spreadsheets import to_csv
from stepmark_core.stats.uneven_draw import NEITHER, uneven_order
from stepmark_core.store import Store
from stepmark_core.store.queries import bases, labels, outcomes, received, transcripts
from stepmark_core.store.tables.labels import save_audit
from stepmark_core.text import digest
from stepmark_services import files


def draw_audit(
    store: Store,
    size: int,
    selection: Selection = EVERYTHING,
    *,
    seed: int = 0,
    checking: Basis | None = None,
) -> Audit:
    """Drawing again with a larger size extends the audit.

    It draws more of the rarer verdict of a grader that it is `checking`.
    """
    selection.refuse_results("an audit")
    if size < 1:
        raise UsageError("An audit needs a size of 1 or more.")
    with store.reading(), store.transaction():
        if not (population := tuple(shuffled(transcripts.ids(store, selection), seed))):
            why = received.left_out(store, selection) or "Ingest some first, or select more."
            raise UsageError(f"There are no transcripts to draw from. {why}")
        audit_id, conditions = f"audit-{digest(population)[:6]}", tuple(selection.conditions)
        if conditions and len(population) == len(transcripts.ids(store, Selection(selection.run))):
            conditions = ()
        new = Audit(
            audit_id=audit_id,
            population=population,
            size=0,
            run=selection.run,
            conditions=conditions,
            seed=seed,
        )
        if checking:
            new = uneven(new, verdicts(store, selection, checking), checking, seed)
        audit = next((stored for stored in labels.audits(store) if stored.audit_id == new.audit_id), new)
        return extend(store, audit, size)


def extend(store: Store, audit: Audit, size: int) -> Audit:
    audit = replace(audit, size=max(audit.size, min(size, len(audit.population))))
    save_audit(store, audit)
    return audit


def checked(store: Store, selection: Selection, criteria: Sequence[str], grader: str) -> Basis:
    """The verdicts that an audit goes by: the grader's on the first criterion, or on task success."""
    criterion = criteria[0] if criteria else SUCCESS_CRITERION
    return bases.choose(store, selection, criterion=criterion, grader=grader)


def verdicts(store: Store, selection: Selection, grader: Basis) -> dict[str, str]:
    """Of each transcript that a check of this grader draws from."""
    found = outcomes.verdicts_in_graded_runs(store, selection, grader)
    if not found:
        raise UsageError(
            f"{grader.grader} has passed or failed none of these transcripts on {grader.criterion}, "
            "as it is worded now. Grade them first."
        )
    return {id_: {True: "fail", False: "pass", None: NEITHER}[failed] for id_, failed in found.items()}


def uneven(audit: Audit, said: Mapping[str, str], grader: Basis, seed: int) -> Audit:
    population = tuple(uneven_order(said, seed))
    drawn_by = tuple(said[id_] for id_ in population)
    return replace(
        audit,
        audit_id=UNEVEN + digest(population, drawn_by, grader.criterion)[:6],
        population=population,
        criterion=grader.criterion,
        grader=grader.grader,
        verdicts=drawn_by,
    )


def draw_to_sheet(
    store: Store,
    size: int,
    selection: Selection,
    *,
    seed: int,
    checking: Basis | None,
    sheet: files.PathLike,
    criteria: Sequence[str],
) -> Audit:
    """The sheet is a CSV to fill in elsewhere and import. It holds no verdict or score, so it is labelled blind."""
    if files.suffix(sheet) != ".csv" or not criteria:
        raise UsageError("A sheet is a .csv file, and needs at least one criterion.")
    if Path(sheet).expanduser().exists():
        raise UsageError(f"{sheet} exists, and may hold labels. Name another file.")
    audit = draw_audit(store, size, selection, seed=seed, checking=checking)
    rows = ([id_, name, "", "human", "", "", audit.audit_id] for id_ in audit.sample for name in criteria)
    files.write(sheet, to_csv(("transcript", "criterion", "rater", "kind", "verdict", "note", "audit"), rows))
    return audit

"""Whether each transcript has one fault: a failed criterion, or one cause of its failures."""

from collections.abc import Iterable

from msgspec import Struct

from stepmark_core.model.basis import Basis
from stepmark_core.model.criterion import SUCCESS_CRITERION
from stepmark_core.model.selection import Condition, Selection
from stepmark_core.store import Frame, Store
from stepmark_core.store.queries.monitor_results import weighed
from stepmark_core.store.queries.outcomes import diagnosed, outcomes
from stepmark_core.store.queries.results import ANY_CRITERION, UNEXPLAINED, answer_of


class Fault(Struct, frozen=True):
    criterion: str
    cause: str | None = None

    def __str__(self) -> str:
        return f"“{self.cause}”" if self.cause else f"A fail on {self.criterion}"


def named_by(store: Store, conditions: Iterable[Condition]) -> Fault | None:
    """The first that these conditions select by."""
    for one in conditions:
        kind, _, criterion = one.field.partition(".")
        if one.operator != "=" or one.is_blank or criterion == ANY_CRITERION:
            continue
        if kind == "cause":
            return of_cause(store, one.value, criterion or None)
        if kind == "verdict" and answer_of(one)[0] == "fail":
            return Fault(criterion)
    return None


def of_cause(store: Store, name: str, criterion: str | None = None) -> Fault | None:
    """In any letter case, and under the name that it has now. Task success comes before any other criterion."""
    if name.lower() == UNEXPLAINED.lower():
        return Fault(criterion or SUCCESS_CRITERION, UNEXPLAINED)
    sql = """
    SELECT criterion, name AS cause FROM causes
    WHERE lower($name) IN (lower(name), lower(causes.cause)) AND criterion = coalesce($criterion, criterion)
    ORDER BY lower(name) <> lower($name), criterion <> $success, criterion
    """
    found = store.structs(Fault, sql, name=name, criterion=criterion, success=SUCCESS_CRITERION)
    return next(iter(found), None)


def occurrences(store: Store, selection: Selection, basis: Basis, cause: str | None) -> Frame:
    """Each `transcript_id`, `cluster` and `weight`, whether it `failed`, and whether it `has` the fault: 1, 0 or NaN.

    The rules never name a model's cause, nor a model theirs. So a failure that only the other has read is unknown.
    """
    sql = f"""
    SELECT transcript_id, cluster, weight, failed::DOUBLE AS failed, (CASE
        WHEN $cause IS NULL OR failed IS NOT TRUE THEN failed
        WHEN coalesce(d.cause, '{UNEXPLAINED}') = $cause AND diagnosed_by IS NOT NULL THEN true
        WHEN $cause = '{UNEXPLAINED}' AND diagnosed_by IS NOT NULL THEN false
        WHEN (diagnosed_by = 'rules' OR NOT is_sorted) IN (
            SELECT by_rules FROM causes WHERE criterion = $criterion AND name = $cause
        ) THEN false
    END)::DOUBLE AS has
    FROM {weighed(outcomes(selection, basis, for_rate=True), selection, basis)}
    LEFT JOIN {diagnosed(basis)} d USING (transcript_id)
    """
    return store.frame(sql, cause=cause, criterion=basis.criterion)

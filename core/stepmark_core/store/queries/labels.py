"""Labels and audits."""

from collections.abc import Sequence
from datetime import datetime
from typing import cast

import msgspec
from msgspec import Struct

from stepmark_core.model.criterion import Level
from stepmark_core.model.label import Audit, Label
from stepmark_core.model.selection import EVERYTHING, Selection
from stepmark_core.model.verdict import Item
from stepmark_core.store import Frame, Row, Store
from stepmark_core.store.engine.remembering import remembered
from stepmark_core.store.queries import labelled_items
from stepmark_core.store.queries.selections import selected
from stepmark_core.store.queries.terms import LEVEL


class AuditProgress(Struct, frozen=True):
    audit_id: str
    run: str | None
    seed: int | None
    size: int
    population: int
    labelled: int
    conditions: list[str] = []
    criterion: str | None = None
    grader: str | None = None
    """It draws more of this grader's rarer verdict on the criterion."""


class CriterionInUse(Struct, frozen=True):
    criterion: str
    level: Level
    answers: list[str]


def current(
    store: Store,
    *,
    reviewer: str | None = None,
    transcript_id: str | None = None,
    criterion: str | None = None,
) -> list[Label]:
    """Labels that stand, and deferrals, oldest first."""
    sql = """
    SELECT * FROM current_labels
    WHERE ($reviewer IS NULL OR reviewer = $reviewer) AND ($id IS NULL OR transcript_id = $id)
        AND ($criterion IS NULL OR criterion = $criterion)
    ORDER BY seq
    """
    return [_label(row) for row in store.rows(sql, reviewer=reviewer, id=transcript_id, criterion=criterion)]


def frame(store: Store, selection: Selection = EVERYTHING, *, criterion: str | None = None) -> Frame:
    """The columns of `current_labels`, with each transcript's `run`, `task` and `source_id`."""
    sql = f"""
    SELECT l.*, t.run, t.task, t.source_id FROM current_labels l LEFT JOIN transcripts t USING (transcript_id)
    WHERE {selected(selection.with_retried, running=True)}
        AND ($criterion IS NULL OR l.criterion = $criterion) ORDER BY l.seq
    """
    return store.frame(sql, criterion=criterion)


def audits(store: Store) -> list[Audit]:
    rows = store.rows("SELECT * EXCLUDE (created_at) FROM audits ORDER BY created_at")
    return [msgspec.convert(row, Audit) for row in rows]


def drawn_at(store: Store, audit_id: str) -> datetime:
    sql = "SELECT created_at FROM audits WHERE audit_id = $id"
    return cast(datetime, store.column(sql, id=audit_id)[0])


def audit_progress(
    store: Store, selection: Selection = EVERYTHING, *, criterion: str | None = None
) -> list[AuditProgress]:
    """Each audit that was drawn from any of a selection, with how many of its sample have a label."""
    sql = f"""
    SELECT * EXCLUDE (verdicts) REPLACE (len(population) AS population, coalesce(labelled, 0) AS labelled)
    FROM audits LEFT JOIN (
        SELECT audit_id, count(*) AS labelled
        FROM (SELECT audit_id, unnest(population[:size]) AS transcript_id FROM audits)
        SEMI JOIN (FROM current_labels WHERE NOT deferred AND coalesce(criterion = $criterion, true))
            USING (transcript_id) GROUP BY audit_id
    ) USING (audit_id)
    WHERE {selection == EVERYTHING} OR audit_id IN (
        SELECT audit_id FROM (SELECT audit_id, unnest(population) AS transcript_id FROM audits)
        WHERE {selected(selection.with_retried)}
    ) ORDER BY audit_id
    """
    return store.structs(AuditProgress, sql, criterion=criterion)


def origins(store: Store) -> dict[tuple[Item, str], tuple[str, str | None, int | None]]:
    """For each item and criterion: how it was first picked, its last audit, and how many that was drawn from.

    That number is None where it is not known, as for a sample of items that have no transcript here.
    """
    sql = f"""
    FROM ({labelled_items.origins(EVERYTHING)}) LEFT JOIN (
        SELECT audit_id, CASE WHEN seed IS NOT NULL OR len(population) > size THEN len(population) END AS n FROM audits
    ) USING (audit_id)
    """
    return {(_item(r), r["criterion"]): (r["first_picked"], r["audit_id"], r["n"]) for r in store.rows(sql)}


def in_same_runs(store: Store, transcript_ids: Sequence[str]) -> list[str]:
    sql = """
    SELECT transcript_id FROM transcripts WHERE parent_id IS NULL AND run IN (
        SELECT run FROM transcripts WHERE transcript_id IN (SELECT unnest($ids::TEXT[]))
    ) ORDER BY transcript_id
    """
    return store.column(sql, ids=transcript_ids)


@remembered
def criteria_in_use(store: Store) -> list[CriterionInUse]:
    """Each criterion that has stored answers."""
    sql = f"""
    SELECT criterion, list(DISTINCT verdict) AS answers, max({LEVEL}) AS level FROM (
        SELECT criterion, step, other_id, verdict FROM verdicts WHERE NOT stale
        UNION ALL SELECT criterion, step, other_id, verdict FROM current_labels
    ) WHERE verdict <> 'unknown' GROUP BY criterion
    """
    return store.structs(CriterionInUse, sql)


@remembered
def labelled_criteria(store: Store) -> dict[str, bool]:
    """Each criterion that has labels, and whether they pass and fail whole transcripts."""
    sql = f"""
    SELECT criterion, max({LEVEL}) = 'outcome' AND bool_or(verdict IN ('pass', 'fail')) AS has_pass_rate
    FROM current_labels WHERE NOT deferred GROUP BY criterion ORDER BY criterion
    """
    return store.mapping(sql)


def raters(store: Store) -> list[str]:
    return store.column("SELECT reviewer FROM labels UNION SELECT grader FROM verdicts ORDER BY 1")


def unattached(store: Store) -> list[str]:
    """The names of the labelled or judged items that are no transcript's id."""
    sql = """
    SELECT DISTINCT transcript_id FROM (
        SELECT transcript_id FROM current_labels
        UNION ALL SELECT transcript_id FROM verdicts WHERE criterion_version IS NULL AND NOT stale
    ) ANTI JOIN transcripts USING (transcript_id) ORDER BY transcript_id
    """
    return store.column(sql)


def _item(row: Row) -> Item:
    return Item(row["transcript_id"], row["step"], row["other_id"])


def _label(row: Row) -> Label:
    row |= {"item": _item(row), "tags": tuple(row["tags"])}
    return Label(**{name: row[name] for name in Label.__struct_fields__})

"""Diagnoses, the causes that group them, and reviewers' notes."""

from collections.abc import Sequence

import msgspec

from stepmark_core.model.basis import Basis
from stepmark_core.model.criterion import SUCCESS_CRITERION
from stepmark_core.model.diagnosis import Cause, Diagnosis, Note
from stepmark_core.model.selection import EVERYTHING, Selection
from stepmark_core.store import Frame, Store
from stepmark_core.store.engine.remembering import remembered
from stepmark_core.store.queries.monitor_results import weighed
from stepmark_core.store.queries.outcomes import diagnosed, outcomes
from stepmark_core.store.queries.selections import selected
from stepmark_core.store.queries.terms import NAME, tag_key


def of_failures(store: Store, selection: Selection, basis: Basis) -> Frame:
    """Each failure's `transcript_id`, `cluster`, `weight`, `cause`, `blame`, `diagnosed_by` and `is_sorted`.

    `diagnosed_by` is missing until it is diagnosed.
    """
    sql = f"""
    SELECT transcript_id, cluster, weight, cause, blame, diagnosed_by, is_sorted
    FROM {weighed(outcomes(selection, basis), selection, basis)} LEFT JOIN {diagnosed(basis)} USING (transcript_id)
    WHERE failed ORDER BY transcript_id
    """
    return store.frame(sql)


def beside_first_bad_steps(store: Store, selection: Selection, basis: Basis) -> Frame:
    """For each diagnosed failure with a step that reviewers failed: its `cluster`, and if the diagnosis `agrees`.

    It does if its origin, or else its one step, is the earliest of those.
    """
    sql = (
        "SELECT transcript_id, min(step) FROM settled_labels WHERE verdict = 'fail' AND step > 0 GROUP BY ALL"
    )
    marked = store.mapping(sql)
    sql = f"""
    SELECT cluster, coalesce(origin, d.step) IS NOT DISTINCT FROM first_bad AS agrees
    FROM ({outcomes(selection, basis)}) JOIN {diagnosed(basis)} d USING (transcript_id)
    JOIN (SELECT unnest($ids::TEXT[]) AS transcript_id, unnest($steps::INTEGER[]) AS first_bad) USING (transcript_id)
    WHERE failed AND {bool(marked)} ORDER BY transcript_id
    """
    return store.frame(sql, ids=[*marked], steps=[*marked.values()])


@remembered
def under(store: Store, selection: Selection, basis: Basis, cause: str | None) -> list[str]:
    """The diagnosed failures of one cause, or of none. Each task comes once before any comes twice."""
    sql = f"""
    SELECT transcript_id FROM ({outcomes(selection, basis)}) JOIN {diagnosed(basis)} USING (transcript_id)
    WHERE failed AND cause IS NOT DISTINCT FROM $cause
    ORDER BY row_number() OVER (PARTITION BY cluster ORDER BY transcript_id), transcript_id
    """
    return store.column(sql, cause=cause)


def frame(
    store: Store,
    selection: Selection = EVERYTHING,
    ids: Sequence[str] | None = None,
    *,
    criterion: str | None = None,
) -> Frame:
    """The columns of `current_diagnoses`, with each transcript's `run`, `task` and `name`."""
    sql = f"""
    SELECT d.*, t.run, t.task, {NAME} AS name FROM current_diagnoses d JOIN transcripts t USING (transcript_id)
    WHERE {selected(selection.with_retried)}
        AND ($ids IS NULL OR transcript_id IN (SELECT unnest($ids::TEXT[])))
        AND ($criterion IS NULL OR criterion = $criterion)
    ORDER BY run, source, record, criterion
    """
    return store.frame(sql, ids=ids, criterion=criterion)


def of_transcript(store: Store, transcript_id: str) -> dict[str, Diagnosis]:
    """By criterion, with task success first."""
    sql = "FROM current_diagnoses WHERE transcript_id = $id ORDER BY criterion <> $success, criterion"
    rows = store.rows(sql, id=transcript_id, success=SUCCESS_CRITERION)
    return {row["criterion"]: msgspec.convert(row, Diagnosis) for row in rows}


def by_models(store: Store, criterion: str, ids: Sequence[str]) -> dict[str, Diagnosis]:
    """Those on the transcripts as they are now, under the causes that they were first sorted into."""
    sql = """
    FROM diagnoses d SEMI JOIN transcripts USING (transcript_id, content_hash)
    WHERE diagnosed_by <> 'rules' AND criterion = $criterion AND transcript_id IN (SELECT unnest($ids::TEXT[]))
    """
    return {
        row["transcript_id"]: msgspec.convert(row, Diagnosis)
        for row in store.rows(sql, ids=ids, criterion=criterion)
    }


def outdated(store: Store, selection: Selection, basis: Basis, grader: str, version: str) -> int:
    """How many of the failures this model diagnosed under another version of the prompt."""
    sql = f"""
    SELECT count(*) FROM ({outcomes(selection, basis)}) JOIN diagnoses d USING (transcript_id, content_hash)
    WHERE failed AND criterion = $criterion AND diagnosed_by = $grader AND version IS DISTINCT FROM $version
    """
    return int(store.column(sql, criterion=basis.criterion, grader=grader, version=version)[0])


def causes(store: Store, criterion: str, *, with_rules: bool = True) -> dict[str, Cause]:
    """By the names that they have now. A merged cause keeps the description of the one that it joined."""
    sql = """
    SELECT name AS cause, first(description ORDER BY cause <> name, rowid) AS description,
        CASE WHEN count(DISTINCT coalesce(tool, '')) = 1 THEN any_value(tool) END AS tool
    FROM causes WHERE criterion = $criterion AND ($with_rules OR NOT by_rules) GROUP BY name ORDER BY min(rowid)
    """
    return {one.cause: one for one in store.structs(Cause, sql, criterion=criterion, with_rules=with_rules)}


def criteria_with(store: Store, name: str) -> list[str]:
    """Those that have a cause of this name."""
    return store.column("SELECT DISTINCT criterion FROM causes WHERE name = $name ORDER BY 1", name=name)


def found_under(store: Store, criterion: str) -> set[str]:
    """The names that causes were found under, whatever they are called now."""
    return set(store.column("SELECT cause FROM causes WHERE criterion = $criterion", criterion=criterion))


def tools_of_causes(store: Store) -> set[str]:
    return set(store.column("SELECT DISTINCT tool FROM causes WHERE tool IS NOT NULL"))


@remembered
def new_causes(store: Store, criterion: str) -> list[str]:
    """Those found only in the runs that were the last to be diagnosed, if another was diagnosed before them."""
    sql = """
    WITH runs AS (
        SELECT run, diagnosed_by = 'rules' AS by_rules, min(round) AS began
        FROM diagnoses JOIN transcripts USING (transcript_id) WHERE criterion = $criterion GROUP BY ALL
    ), later AS (
        SELECT run, by_rules, began = max(began) OVER kind AND began > min(began) OVER kind AS is_later
        FROM runs WINDOW kind AS (PARTITION BY by_rules)
    )
    SELECT cause FROM current_diagnoses JOIN transcripts t USING (transcript_id)
    JOIN later ON later.run = t.run AND by_rules = (diagnosed_by = 'rules')
    WHERE cause IS NOT NULL AND criterion = $criterion GROUP BY cause HAVING bool_and(is_later)
    """
    return store.column(sql, criterion=criterion)


def notes_on(store: Store, transcript_id: str) -> list[Note]:
    """Without those on labels, which are shown with their labels."""
    return store.structs(
        Note, "FROM notes WHERE transcript_id = $id ORDER BY step NULLS FIRST, seq", id=transcript_id
    )


def notes(store: Store, selection: Selection = EVERYTHING, *, words: str = "") -> Frame:
    """The columns of `all_notes`, with each transcript's `run` and `name`. The latest come first."""
    sql = f"""
    SELECT n.*, t.run, {NAME} AS name FROM all_notes n LEFT JOIN transcripts t USING (transcript_id)
    WHERE {selected(selection.with_retried)}
        AND contains(lower(concat_ws(' ', note, array_to_string(tags, ' '), reviewer)), lower($words))
    ORDER BY n.created_at DESC, transcript_id, step
    """
    return store.frame(sql, words=words)


def tags(store: Store, selection: Selection = EVERYTHING.with_retried) -> Frame:
    """Each `tag` in its commonest spelling, with how many `transcripts` have it. Most first."""
    sql = f"""
    SELECT mode(tag ORDER BY tag DESC) AS tag, count(DISTINCT transcript_id) AS transcripts
    FROM (SELECT transcript_id, unnest(tags) AS tag FROM all_notes) SEMI JOIN transcripts USING (transcript_id)
    WHERE {selected(selection)} GROUP BY {tag_key("tag")} ORDER BY transcripts DESC, 1
    """
    return store.frame(sql)

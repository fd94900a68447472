"""Labelled items in full. `cluster` stands for an item's task, the unit that intervals resample."""

from collections.abc import Sequence

from stepmark_core.model.selection import Selection
from stepmark_core.store import Frame, Store, remembered
from stepmark_core.store.queries.selections import literals, narrower_audits, selected
from stepmark_core.store.queries.terms import ITEM, ITEM_TASK, NAME, QUOTES, literal

LABELLED = "EXISTS (FROM labels l WHERE l.criterion = v.criterion AND l.transcript_id = v.transcript_id)"
"""Whether a row of `v` has a transcript with a label on its criterion."""
_STRATUM = "bit_xor(hash(concat(audit_id, verdict))) AS stratum"
MOST_SCORES = 5000
"""A critic gains little from more. Ids are hashes, so the first ones are a random sample."""


def origins(selection: Selection) -> str:
    """A query for how each item and criterion was `first_picked`, and the last audit that it was labelled in."""
    narrower = f"coalesce(audit_id IN ({narrower_audits(selection)}), false)"
    return f"""
    SELECT transcript_id, step, other_id, criterion, arg_max(audit_id, seq) FILTER (NOT {narrower}) AS audit_id,
        arg_min(CASE WHEN {narrower} THEN 'filter' ELSE picked END, seq) AS first_picked
    FROM labels GROUP BY transcript_id, step, other_id, criterion
    """


def labels(store: Store, criteria: Sequence[str], selection: Selection) -> Frame:
    """Current labels, oldest first, each with its `item` and its transcript's run, model, task and name.

    One label of an item is `settled`, and stands for it; that one is `blind` only if all that agree are. An item is
    `disputed` if the labels that have a say differ, or if it is the earliest of two first bad steps.
    `first_picked` and `audited` outlive the label that set them.
    """
    own = on_criteria(criteria)
    sql = f"""
    WITH deciding AS MATERIALIZED (
        SELECT criterion, {ITEM} AS item, transcript_id, step, verdict, first_bad FROM deciding_labels WHERE {own}
    ), disputes AS (
        SELECT criterion, item, true AS is_disputed FROM deciding GROUP BY ALL HAVING count(DISTINCT verdict) > 1
        UNION SELECT criterion, arg_min(item, step) FILTER (verdict = 'fail'), true FROM deciding
        GROUP BY criterion, transcript_id HAVING count(DISTINCT first_bad) > 1
    )
    SELECT criterion, item, transcript_id, step, other_id, {ITEM_TASK} AS task_key, hash(task_key) AS cluster,
        t.run, t.model, t.task, {NAME} AS name, reviewer, kind, verdict AS label, deferred, note,
        criterion_version, first_picked, audited, coalesce(s.blind, l.blind) AS blind, s.seq IS NOT NULL AS settled,
        is_disputed IS TRUE AS disputed
    FROM (SELECT *, {ITEM} AS item FROM current_labels WHERE {own}) l
    JOIN (
        SELECT criterion, {ITEM} AS item, first_picked, audit_id IS NOT NULL AS audited
        FROM ({origins(selection)}) WHERE {own}
    ) USING (criterion, item)
    LEFT JOIN disputes USING (criterion, item)
    LEFT JOIN (SELECT seq, blind FROM settled_labels WHERE {own}) s ON s.seq = l.seq
    LEFT JOIN transcripts t USING (transcript_id) WHERE {selected(selection.with_retried)} ORDER BY l.seq
    """
    return store.frame(sql)


def on_criteria(criteria: Sequence[str]) -> str:
    return f"criterion IN ({', '.join(map(literal, criteria))})"


def sampling_audits(criteria: Sequence[str], selection: Selection) -> str:
    """A query for each criterion with the audits that have labels on it, and that sample the selection."""
    return f"""
    SELECT DISTINCT criterion, audit_id FROM labels ANTI JOIN ({narrower_audits(selection)}) USING (audit_id)
    WHERE {on_criteria(criteria)} AND verdict IS NOT NULL AND audit_id IS NOT NULL
    """


def sampling_audit_ids(store: Store, criterion: str, selection: Selection) -> tuple[str, ...]:
    return tuple(store.column(f"SELECT audit_id FROM ({sampling_audits([criterion], selection)}) ORDER BY 1"))


def strata(audits: str) -> str:
    """A query for the transcripts that a list of audits drew from.

    Those that the same audits could draw, each with the same chance, share a `stratum`.
    """
    return f"""
    SELECT transcript_id, {_STRATUM} FROM audit_items WHERE list_contains({audits}, audit_id) GROUP BY transcript_id
    """


def strata_by_criterion(audits: str, condition: str = "true") -> str:
    """The same, given a query for each criterion's audits."""
    return f"""
    SELECT criterion, transcript_id, {_STRATUM} FROM audit_items JOIN ({audits}) USING (audit_id)
    WHERE {condition} GROUP BY criterion, transcript_id
    """


def labelled_strata(store: Store, criteria: Sequence[str], selection: Selection) -> Frame:
    """The `strata` of the labelled transcripts that an audit drew from, and their `size` in the selection.

    An uneven audit counts even if its labels came back in a file that did not name it.
    """
    named = f"SELECT criterion, audit_id FROM audits WHERE {on_criteria(criteria)}"
    found = store.frame(f"{named} UNION {sampling_audits(criteria, selection)} ORDER BY ALL")
    audits = "SELECT " + ", ".join(f"unnest({literals(found[name])}) AS {name}" for name in found.columns)
    is_labelled = f"transcript_id IN (SELECT transcript_id FROM labels WHERE {on_criteria(criteria)})"
    labelled = store.frame(f"{_selected_strata(audits, selection, is_labelled)} AND {LABELLED}")
    return labelled.merge(_sizes(store, audits, selection))


def _selected_strata(audits: str, selection: Selection, condition: str = "true") -> str:
    return f"""
    FROM ({strata_by_criterion(audits, condition)}) v SEMI JOIN transcripts USING (transcript_id)
    WHERE {selected(selection.with_retried)}
    """


@remembered
def _sizes(store: Store, audits: str, selection: Selection) -> Frame:
    sql = f"SELECT criterion, stratum, count(*) AS size {_selected_strata(audits, selection)} GROUP BY ALL"
    return store.frame(sql)


def audited(criterion: str, audits: Sequence[str]) -> str:
    """A query for the transcripts whose labels belong to these audits."""
    return f"""
    SELECT transcript_id FROM labels
    WHERE criterion = {literal(criterion)} AND list_contains({literals(audits)}, audit_id)
    UNION SELECT transcript_id FROM ({_reached(criterion, audits)})
    """


def reached(store: Store, criterion: str, selection: Selection) -> dict[str, tuple[str, int]]:
    """Each transcript that a drawn audit has got to, with that audit's id and the size of its population.

    An audit skips what its reviewer has already labelled in another queue. Leaving those out would
    drop the grader's likeliest mistakes, so they count once the audit has gone past them.
    """
    if not (audits := sampling_audit_ids(store, criterion, selection)):
        return {}
    return store.mapping(
        f"SELECT transcript_id, (audit_id, drawn_from) FROM ({_reached(criterion, audits)}) ORDER BY audit_id"
    )


def _reached(criterion: str, audits: Sequence[str]) -> str:
    own = f"criterion = {literal(criterion)}"
    return f"""
    SELECT transcript_id, audit_id, drawn_from FROM (
        SELECT audit_id, len(population) AS drawn_from, unnest(population[:size]) AS transcript_id,
            generate_subscripts(population[:size], 1) AS place
        FROM audits WHERE seed IS NOT NULL AND list_contains({literals(audits)}, audit_id)
    ) LEFT JOIN (
        SELECT DISTINCT audit_id, transcript_id, true AS is_answered FROM labels WHERE {own} AND verdict IS NOT NULL
    ) USING (audit_id, transcript_id) LEFT JOIN (
        SELECT DISTINCT transcript_id, true AS is_labelled FROM current_labels WHERE {own} AND NOT deferred
    ) USING (transcript_id)
    WINDOW audit AS (PARTITION BY audit_id)
    QUALIFY place <= max(place) FILTER (is_answered) OVER audit OR count(is_labelled) OVER audit = count(*) OVER audit
    """


def census_runs(store: Store, criterion: str, selection: Selection) -> list[str]:
    """The runs in which every graded item has a label, so that it does not matter how each was picked."""
    sql = f"""
    SELECT run FROM (SELECT transcript_id, {ITEM} AS item FROM current_verdicts WHERE criterion = $criterion)
    JOIN transcripts USING (transcript_id) WHERE {selected(selection.with_retried)} GROUP BY run
    HAVING bool_and(item IN (SELECT {ITEM} FROM current_labels WHERE criterion = $criterion AND NOT deferred))
    """
    return store.column(sql, criterion=criterion)


def scores(store: Store, selection: Selection) -> Frame:
    """Recorded scores in the form of settled labels on outcomes."""
    sql = f"""
    SELECT {ITEM} AS item, transcript_id, step, other_id, {ITEM_TASK} AS task_key, hash(task_key) AS cluster,
        run, model, task, {NAME} AS name, 'recorded score' AS reviewer, 'score' AS kind, NULL::TEXT AS note,
        CASE WHEN passed THEN 'pass' ELSE 'fail' END AS label, NULL::TEXT AS criterion_version, true AS settled,
        false AS targeted, false AS audited, false AS blind, false AS deferred, false AS disputed, 1::DOUBLE AS weight
    FROM (SELECT *, NULL::INTEGER AS step, NULL::TEXT AS other_id FROM transcripts WHERE {_scored(selection)}) t
    ORDER BY transcript_id
    """
    return store.frame(sql)


def _scored(selection: Selection) -> str:
    return f"""transcript_id IN (
        SELECT transcript_id FROM transcripts
        WHERE passed IS NOT NULL AND parent_id IS NULL AND {selected(selection.with_retried)}
        ORDER BY transcript_id LIMIT {MOST_SCORES}
    )"""


def verdicts(store: Store, criteria: Sequence[str], selection: Selection, *, scored: bool = False) -> Frame:
    """Every grader's verdicts on labelled or `scored` transcripts, under each `version`, `current` or not."""
    wanted = _scored(selection) if scored else LABELLED
    sql = f"""
    SELECT criterion, {ITEM} AS item, transcript_id, step, grader, shown_order, verdict, confidence, v.cost_usd,
        explanation, {QUOTES} AS quotes, coalesce(v.criterion_version, c.criterion_version) AS version,
        v.criterion_version IS NULL AS made_elsewhere,
        version IS NOT DISTINCT FROM c.criterion_version AS current
    FROM verdicts v LEFT JOIN current_criteria c USING (criterion)
    WHERE {on_criteria(criteria)} AND NOT stale AND repeat = 1 AND {wanted} AND {selected(selection.with_retried)}
    QUALIFY row_number() OVER (
        PARTITION BY criterion, item, grader, shown_order, version ORDER BY verdict IS NOT NULL DESC, v.seq DESC
    ) = 1
    ORDER BY v.seq
    """
    return store.frame(sql)

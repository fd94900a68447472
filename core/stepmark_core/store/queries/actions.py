"""What coding agents did, as the action pass stored it."""

from stepmark_core.actions.meanings import Meanings
from stepmark_core.actions.work import DIFF, VERSION
from stepmark_core.model.basis import Basis
from stepmark_core.model.selection import Selection
from stepmark_core.store import Frame, Store
from stepmark_core.store.engine.remembering import remembered
from stepmark_core.store.queries.outcomes import outcomes
from stepmark_core.store.queries.selections import selected
from stepmark_core.store.queries.terms import IS_CODING, ROOTS
from stepmark_core.text import digest


def outdated(store: Store, selection: Selection, meanings: Meanings) -> dict[str, str]:
    """The transcripts that the pass has yet to read as they are now, each with the stamp that will say it has."""
    sql = f"""
    SELECT transcript_id, concat_ws(
        ' ', $rules, content_hash, hash(metadata),
        tool_errors_marked, tool_errors_inferred, inherited_steps, cost_usd
    ) AS wanted
    FROM transcripts LEFT JOIN action_passes USING (transcript_id)
    WHERE {selected(selection.with_retried, running=True)} AND stamp IS DISTINCT FROM wanted AND (
        stamp IS NOT NULL OR contains(metadata, '"{DIFF}"')
        OR serial IN (SELECT serial FROM tool_calls WHERE lower(tool) IN (SELECT unnest($tools::TEXT[])))
    ) ORDER BY serial
    """
    return store.mapping(sql, rules=digest(VERSION, meanings), tools=meanings.tool_names())


@remembered
def coding_ids(store: Store, selection: Selection) -> list[str]:
    sql = f"SELECT transcript_id FROM {ROOTS} WHERE {IS_CODING} AND {selected(selection)} ORDER BY serial"
    return store.column(sql)


def habits(store: Store, selection: Selection, basis: Basis) -> Frame:
    """Each coding transcript that passed or `failed`, with its `run`, `cluster`, and whether it has each habit.

    A sub-agent's deeds are its root's.
    """
    rooted = "JOIN (SELECT transcript_id, root_id, serial FROM transcripts) USING (transcript_id)"
    sql = f"""
    SELECT run, cluster, failed, coalesce(COLUMNS(['new_files', 'several_files', 'edits_tests']), false),
        f.root_id IS NULL AS no_change, a.root_id IS NULL AS never_tests, last_passed IS FALSE AS last_test_failed,
        t.transcript_id IN (SELECT root_id FROM frictions {rooted} WHERE kind = 'failed_edit') AS failed_edit,
        t.transcript_id IN (SELECT root_id FROM frictions {rooted} WHERE kind = 'rejected_turn') AS rejected_turn
    FROM (FROM ({outcomes(selection, basis)}) WHERE failed IS NOT NULL AND {IS_CODING}) t LEFT JOIN (
        SELECT root_id, bool_or(is_new) AS new_files, bool_or(is_test AND NOT is_new) AS edits_tests,
            count(DISTINCT path) FILTER (NOT is_test AND NOT is_new) > 1 AS several_files
        FROM changed_files {rooted} GROUP BY root_id
    ) f ON f.root_id = t.transcript_id LEFT JOIN (
        SELECT root_id, last(passed ORDER BY transcript_id = root_id, serial, step, call) AS last_passed
        FROM actions {rooted} WHERE kind = 'test' GROUP BY root_id
    ) a ON a.root_id = t.transcript_id ORDER BY t.serial
    """
    return store.frame(sql)

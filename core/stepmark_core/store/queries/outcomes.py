"""Whether each transcript passed, and what sets the failures apart from the passes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from stepmark_core.actions.work import DIFF
from stepmark_core.model.basis import Basis
from stepmark_core.model.expected_calls import Made, Mismatch, expected_calls, mismatches, tools_that_matter
from stepmark_core.model.finding import FEWEST_DRAWN
from stepmark_core.model.selection import EVERYTHING, Selection
from stepmark_core.store import Frame, Store
from stepmark_core.store.engine.remembering import remembered
from stepmark_core.store.engine.store import among
from stepmark_core.store.queries.labelled_items import audited, strata
from stepmark_core.store.queries.selections import literals, selected
from stepmark_core.store.queries.terms import (
    BY_LABELS,
    ERRORS_KNOWN,
    HAS_RESULTS,
    IS_CODING,
    ROOTS,
    TASK,
    UNANSWERED,
    UNGRADED,
    UNKNOWN,
    literal,
)
from stepmark_core.store.queries.transcripts import in_loads

LOOP_CALLS = 3
MOST_OTHER_PASSES = 20_000
"""Of other runs, to learn from. Ids are hashes, so the first ones are a random sample."""
NEARLY_ALL = 0.95
_DIFF = f"""CASE WHEN contains(metadata, '"{DIFF}"') THEN metadata ->> '{DIFF}' END"""


class Compared(Struct, frozen=True):
    """A transcript whose reference lists calls."""

    transcript_id: str
    failed: bool | None
    tools: set[str]
    """Those that it was expected to call, or did call."""
    mismatches: list[Mismatch]
    last_tools: set[str]
    """That of the last call that it was expected to make, and that of the last that it did make."""


class Ending(Struct, frozen=True):
    """What a harness recorded of some failures."""

    transcript_ids: list[str]
    ended: str | None
    verifier_output: str | None
    is_patch_empty: bool


def outcomes(selection: Selection, basis: Basis, rows: str = ROOTS, *, for_rate: bool = False) -> str:
    """A query for the selected `rows`, each with its task's `cluster` and whether it `failed`, if that is known.

    Every command and page takes passes and fails from here. An estimate also reads the grader's `side`, the
    audits' `stratum` and the `label`, which is 1, 0 or null. With `for_rate`, only a question's `in_sample`
    verdicts count.
    """
    joins, failed, side, stratum, label = [], [], "0", "0", "NULL"
    if basis.kind == "score":
        failed.append(
            f"CASE WHEN NOT list_contains({literals(basis.needs_threshold)}, run) THEN NOT passed END"
        )
    if basis.kind in ("labels", "corrected"):
        drawn = f"WHERE transcript_id IN ({audited(basis.criterion, basis.audits)})" if basis.audits else ""
        joins.append(f"(FROM ({by_labels(basis.criterion)}) {drawn}) l")
        failed.append("l.failed")
        label = "NOT l.failed"
    if basis.kind in ("grader", "corrected"):
        own = f"FROM ({by_graders(basis.criterion)}) WHERE grader = {literal(basis.grader or '')}"
        is_sampled = for_rate and basis.is_question and basis.kind == "grader"
        joins.append(f"({in_sample(own, selection, basis.criterion, per='grader') if is_sampled else own}) v")
        failed.append("v.failed")
        side = f"CASE WHEN v.grader IS NULL THEN {UNGRADED} ELSE coalesce((NOT v.failed)::INTEGER, {UNKNOWN}) END"
    if basis.audits:
        joins.append(f"({strata(literals(basis.audits))}) s")
        stratum = "coalesce(s.stratum, 0)"
    return f"""
    SELECT t.*, hash({TASK}) AS cluster, coalesce({", ".join(failed)}) AS failed,
        {side} AS side, {stratum} AS stratum, ({label})::DOUBLE AS label
    FROM {rows} t {" ".join(f"LEFT JOIN {one} USING (transcript_id)" for one in joins)} WHERE {selected(selection)}
    """


def in_sample(read: str, selection: Selection, criterion: str, *, per: str) -> str:
    """The rows of a question's readings, `per` reader, that are a random sample.

    The others were read for a reason, as failures or marked findings are. A question's sample is the transcripts with
    the first ids, in a run or in all, if there are enough to rule out luck. A monitor draws its own.
    """
    return f"""
    SELECT * EXCLUDE (run, place, overall, size, is_first, is_first_overall) FROM (
        SELECT *, place = row_number() OVER (PARTITION BY run, {per} ORDER BY place) AS is_first,
            overall = row_number() OVER (PARTITION BY {per} ORDER BY overall) AS is_first_overall
        FROM ({read}) JOIN (
            SELECT transcript_id, run, row_number() OVER (PARTITION BY run ORDER BY transcript_id) AS place,
                row_number() OVER (ORDER BY transcript_id) AS overall, count(*) OVER (PARTITION BY run) AS size
            FROM {ROOTS} WHERE {selected(selection)}
        ) USING (transcript_id)
    ) WINDOW own AS (PARTITION BY run, {per})
    QUALIFY count(*) OVER own >= {NEARLY_ALL} * size
        OR is_first AND count(*) FILTER (is_first) OVER own >= least(count(*) OVER own, {FEWEST_DRAWN})
        OR is_first_overall AND count(*) FILTER (is_first_overall) OVER (PARTITION BY {per}) >= {FEWEST_DRAWN}
        OR transcript_id IN (SELECT transcript_id FROM monitor_results WHERE criterion = {literal(criterion)})
    """


def diagnosed(basis: Basis) -> str:
    """The diagnoses that explain this basis's failures, to join on `transcript_id`."""
    return f"(FROM current_diagnoses WHERE criterion = {literal(basis.criterion)})"


def by_labels(criterion: str) -> str:
    return f"SELECT * EXCLUDE (criterion) FROM ({BY_LABELS}) WHERE criterion = {literal(criterion)}"


def by_graders(criterion: str) -> str:
    """A failed step fails its transcript. `failed` is null where the grader was asked and gave no pass or fail."""
    return f"""
    SELECT transcript_id, grader, bool_or(verdict = 'fail') FILTER (verdict IN ('pass', 'fail')) AS failed,
        min(seq) AS seq
    FROM independent_verdicts WHERE criterion = {literal(criterion)} AND other_id IS NULL GROUP BY ALL
    """


def verdicts_in_graded_runs(store: Store, selection: Selection, basis: Basis) -> dict[str, bool | None]:
    """Whether the grader failed each selected transcript, in the runs where it passed or failed any."""
    sql = f"""
    SELECT transcript_id, failed FROM ({outcomes(selection, basis)}) QUALIFY count(failed) OVER (PARTITION BY run) > 0
    """
    return store.mapping(sql)


def of_each(store: Store, selection: Selection, basis: Basis, ids: Sequence[str]) -> dict[str, bool | None]:
    """Whether each of these failed."""
    sql = f"""
    SELECT transcript_id, failed FROM ({outcomes(selection, basis)})
    WHERE transcript_id IN (SELECT unnest($ids::TEXT[]))
    """
    return store.mapping(sql, ids=ids)


def failures(store: Store, selection: Selection, basis: Basis) -> dict[str, int | None]:
    """Each failed transcript, in a stable order, with the agent's last step, else the last step of all.

    That was its last chance to make a call. The transcript itself often ends with a user's goodbye.
    """
    sql = f"""
    SELECT transcript_id, coalesce(last_by_agent, nullif(steps + inherited_steps, 0))
    FROM ({outcomes(selection, basis)}) LEFT JOIN (
        SELECT serial, max(step) AS last_by_agent FROM steps WHERE role = 'agent' AND NOT inherited GROUP BY serial
    ) USING (serial)
    WHERE failed ORDER BY run, source, record
    """
    return store.mapping(sql)


def endings(store: Store, selection: Selection, basis: Basis) -> list[Ending]:
    """Of the failures that are coding runs or have a verifier's output. One with a recorded pass is left out."""
    sql = f"""
    SELECT list(transcript_id) AS transcript_ids, ended, verifier_output,
        coalesce({_DIFF} = '', false) AS is_patch_empty
    FROM ({outcomes(selection, basis)})
    WHERE failed AND passed IS NOT TRUE AND (verifier_output IS NOT NULL OR {IS_CODING} OR {_DIFF} IS NOT NULL)
        AND (ended IS NOT NULL OR verifier_output IS NOT NULL OR is_patch_empty) GROUP BY ALL
    """
    return store.structs(Ending, sql)


def any_verified(store: Store, ids: Sequence[str]) -> bool:
    """Whether any of these has a verifier's output."""
    sql = """
    SELECT 1 FROM transcripts WHERE transcript_id IN (SELECT unnest($ids::TEXT[])) AND verifier_output <> '' LIMIT 1
    """
    return bool(store.column(sql, ids=ids))


@remembered
def counts(store: Store, selection: Selection, basis: Basis) -> dict[bool | None, int]:
    """How many transcripts failed, passed, and have no result."""
    return store.mapping(f"SELECT failed, count(*) FROM ({outcomes(selection, basis)}) GROUP BY failed")


def counts_by_run(store: Store, selection: Selection, basis: Basis) -> Frame:
    """Each `run`'s numbers of `failures` and `passes`."""
    sql = f"""
    SELECT run, count(*) FILTER (failed) AS failures, count(*) FILTER (NOT failed) AS passes
    FROM ({outcomes(selection, basis)}) GROUP BY run
    """
    return store.frame(sql)


def signs(store: Store, selection: Selection, basis: Basis) -> Frame:
    """What is notable in each transcript that passed or `failed`: a `kind`, its `tool` and `text`, `step` and `run`.

    The kinds are an `error` that was never put right, a `loop` of one call, a call left `unanswered`, and an `ending`.
    `is_coding` is its transcript's.
    """
    sql = f"""
    WITH known AS (SELECT transcript_id, failed, run FROM ({outcomes(selection, basis)}) WHERE failed IS NOT NULL),
    calls AS (FROM tool_calls SEMI JOIN known USING (transcript_id) WHERE NOT inherited)
    SELECT transcript_id, run, failed, kind, tool, text, min(step) AS step,
        {IS_CODING} AS is_coding FROM (
        SELECT transcript_id, 'error' AS kind, tool, error_message AS text, step FROM calls
        WHERE error_fate IN ('unrecovered', 'claimed_success')
        UNION ALL SELECT transcript_id, 'loop', tool, '', min(step) FROM calls
        WHERE is_repeat AND excuse IS NULL AND {ERRORS_KNOWN}
        GROUP BY transcript_id, tool, arguments HAVING count(*) >= {LOOP_CALLS - 1}
        UNION ALL SELECT transcript_id, 'unanswered', tool, '', step FROM calls WHERE {UNANSWERED}
        UNION ALL SELECT transcript_id, 'ending', '', ended[:80], steps + inherited_steps
        FROM transcripts WHERE ended IS NOT NULL
    ) JOIN known USING (transcript_id) GROUP BY transcript_id, run, failed, kind, tool, text
    """
    return store.frame(sql)


def compared(store: Store, selection: Selection, basis: Basis) -> Iterator[Compared]:
    """The selected transcripts, and the passes of every run, since all of those show which tools matter."""
    sql = f"""
    SELECT serial, (transcript_id, failed) FROM (
        SELECT *, {selected(selection)} AS is_selected FROM ({outcomes(EVERYTHING.with_retried, basis)})
        WHERE regexp_matches(reference, '"(actions|expected_calls|reward_basis)"') AND {HAS_RESULTS}
    ) WHERE is_selected OR NOT failed
    QUALIFY is_selected OR row_number() OVER (PARTITION BY is_selected ORDER BY transcript_id) <= {MOST_OTHER_PASSES}
    ORDER BY serial
    """
    known = store.mapping(sql)
    for serials in in_loads(store, known, lambda serial: [known[serial][0]]):
        made, rows = defaultdict(list), among("serial", serials)
        calls = (
            "(serial, step, tool, arguments, result_chars IS NOT NULL AND error IS NULL, excuse IS NOT NULL)"
        )
        for serial, *call in store.column(f"SELECT {calls} FROM tool_calls WHERE {rows} ORDER BY step, call"):
            made[serial].append(Made(*call))
        for serial, reference in store.mapping(
            f"SELECT serial, reference FROM transcripts WHERE {rows}"
        ).items():
            if (expected := expected_calls(reference)) is not None:
                asked = [one.tool for one in expected]
                done = [one.tool for one in made[serial] if one.succeeded and not one.excused]
                differences = mismatches(expected, made[serial])
                transcript_id, failed = known[serial]
                yield Compared(transcript_id, failed, {*asked, *done}, differences, {*asked[-1:], *done[-1:]})


def listing_calls(store: Store, selection: Selection) -> set[str]:
    """The transcripts whose reference has the field `expected_calls`, whatever that holds."""
    sql = f"""
    SELECT transcript_id FROM transcripts WHERE {selected(selection)} AND {HAS_RESULTS}
        AND CASE WHEN reference LIKE '%"expected_calls"%' AND json_valid(reference)
            THEN reference ->> 'expected_calls' IS NOT NULL END
    """
    return set(store.column(sql))


def learnt_tools(every: list[Compared]) -> set[str]:
    """With no pass to learn from, the tools that matter are those that some reference expects."""
    passes = [(one.tools, {m.tool for m in one.mismatches}) for one in every if one.failed is False]
    if not passes:
        return {m.tool for one in every for m in one.mismatches if m.expected}
    return tools_that_matter(passes, set().union(*(one.tools for one in every)))

"""Which transcripts failed, and what sets them apart from those that passed."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from stepmark_core.model.criterion import SUCCESS_CRITERION
from stepmark_core.model.expected_calls import Made, Mismatch, expected_calls, mismatches, tools_that_matter
from stepmark_core.model.selection import EVERYTHING, Selection
from stepmark_core.parallel import batched
from stepmark_core.store import Frame, Store
from stepmark_core.store.engine.store import among
from stepmark_core.store.queries.selections import selected
from stepmark_core.store.queries.terms import HAS_RESULTS, TASK, UNANSWERED

COMPARED_BATCH = 5000
LOOP_CALLS = 3


class Compared(Struct, frozen=True):
    """A transcript whose reference lists calls."""

    transcript_id: str
    failed: bool | None
    tools: set[str]
    """Those that it was expected to call, or did call."""
    mismatches: list[Mismatch]


def outcomes(selection: Selection) -> str:
    """A query for each transcript, whether it `failed` and the `basis` for saying so. It takes `$criterion`.

    A settled label decides, else the recorded score, else the latest grader. A failed step fails its transcript,
    and labels on steps pass it only if every agent step has one.
    """
    passes = "criterion = $criterion AND verdict IN ('pass', 'fail')"
    return f"""
    SELECT t.transcript_id, hash({TASK}) AS cluster, coalesce(l.failed, score <> 1, v.failed) AS failed,
        CASE WHEN l.failed IS NOT NULL THEN 'label' WHEN score IS NOT NULL THEN 'score'
            WHEN v.failed IS NOT NULL THEN 'grader' END AS basis
    FROM transcripts t LEFT JOIN (
        SELECT transcript_id, bool_or(verdict = 'fail') AS failed
        FROM settled_labels JOIN transcripts USING (transcript_id) WHERE {passes} GROUP BY transcript_id, agent_steps
        HAVING failed OR bool_or(step IS NULL) OR count(*) >= agent_steps
    ) l USING (transcript_id) LEFT JOIN (
        SELECT transcript_id, arg_max(failed, seq) AS failed FROM (
            SELECT transcript_id, grader, bool_or(verdict = 'fail') AS failed, max(seq) AS seq
            FROM independent_verdicts WHERE {passes} GROUP BY ALL
        ) GROUP BY ALL
    ) v USING (transcript_id)
    WHERE parent_id IS NULL AND {selected(selection)}
    """


def failures(store: Store, selection: Selection, criterion: str) -> dict[str, int | None]:
    """Each failed transcript, in a stable order, with the agent's last step, else the last step of all.

    That was its last chance to make a call. The transcript itself often ends with a user's goodbye.
    """
    sql = f"""
    SELECT transcript_id, coalesce(last_by_agent, nullif(steps + inherited_steps, 0))
    FROM ({outcomes(selection)}) JOIN transcripts USING (transcript_id) LEFT JOIN (
        SELECT serial, max(step) AS last_by_agent FROM steps WHERE role = 'agent' AND NOT inherited GROUP BY serial
    ) USING (serial)
    WHERE failed ORDER BY run, source, record
    """
    return store.mapping(sql, criterion=criterion)


def counts(store: Store, selection: Selection, criterion: str) -> dict[tuple[str | None, bool | None], int]:
    """How many transcripts there are of each basis and outcome. Both are None where nothing says."""
    sql = f"SELECT (basis, failed), count(*) FROM ({outcomes(selection)}) GROUP BY basis, failed"
    return store.mapping(sql, criterion=criterion)


def counts_by_run(store: Store, selection: Selection, criterion: str) -> Frame:
    """Each `run`'s numbers of `failures` and `passes`."""
    sql = f"""
    SELECT run, count(*) FILTER (failed) AS failures, count(*) FILTER (NOT failed) AS passes
    FROM ({outcomes(selection)}) JOIN transcripts USING (transcript_id) GROUP BY run
    """
    return store.frame(sql, criterion=criterion)


def signs(store: Store, selection: Selection, criterion: str) -> Frame:
    """What is notable in each transcript that passed or `failed`: a `kind`, its `tool` and `text`, `step` and `run`.

    The kinds are an `error` that was never put right, a `loop` of one call, a call left `unanswered`, and an `ending`.
    """
    sql = f"""
    WITH known AS (
        SELECT transcript_id, failed, run FROM ({outcomes(selection)}) JOIN transcripts USING (transcript_id)
        WHERE failed IS NOT NULL
    ),
    calls AS (FROM tool_calls SEMI JOIN known USING (transcript_id) WHERE NOT inherited)
    SELECT transcript_id, run, failed, kind, tool, text, min(step) AS step FROM (
        SELECT transcript_id, 'error' AS kind, tool, error_message AS text, step FROM calls
        WHERE error_fate IN ('unrecovered', 'claimed_success')
        UNION ALL SELECT transcript_id, 'loop', tool, '', min(step) FROM calls
        WHERE is_repeat GROUP BY transcript_id, tool, arguments HAVING count(*) >= {LOOP_CALLS - 1}
        UNION ALL SELECT transcript_id, 'unanswered', tool, '', step FROM calls WHERE {UNANSWERED}
        UNION ALL SELECT transcript_id, 'ending', '', ended[:80], steps + inherited_steps
        FROM transcripts WHERE ended IS NOT NULL
    ) JOIN known USING (transcript_id) GROUP BY ALL
    """
    return store.frame(sql, criterion=criterion)


def compared(store: Store, selection: Selection, criterion: str = SUCCESS_CRITERION) -> Iterator[Compared]:
    """The selected transcripts, and the passes of every run, since all of those show which tools matter."""
    sql = f"""
    SELECT serial, (transcript_id, failed) FROM ({outcomes(EVERYTHING)}) JOIN transcripts USING (transcript_id)
    WHERE (reference LIKE '%"actions"%' OR reference LIKE '%"expected_calls"%') AND {HAS_RESULTS}
        AND (NOT failed OR {selected(selection)}) ORDER BY serial
    """
    known = store.mapping(sql, criterion=criterion)
    for serials in batched(known, COMPARED_BATCH):
        made, rows = defaultdict(list), among("serial", serials)
        calls = "(serial, step, tool, arguments, result_chars IS NOT NULL AND error IS NULL)"
        for serial, *call in store.column(f"SELECT {calls} FROM tool_calls WHERE {rows} ORDER BY step, call"):
            made[serial].append(Made(*call))
        for serial, reference in store.mapping(
            f"SELECT serial, reference FROM transcripts WHERE {rows}"
        ).items():
            if (expected := expected_calls(reference)) is not None:
                tools = {one.tool for one in expected} | {one.tool for one in made[serial] if one.succeeded}
                transcript_id, failed = known[serial]
                yield Compared(transcript_id, failed, tools, mismatches(expected, made[serial]))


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

"""What a monitor's grader said of the transcripts that were drawn, each weighing the inverse of its chance."""

from datetime import datetime

from stepmark_core.model.basis import Basis
from stepmark_core.model.monitor import Baseline
from stepmark_core.model.selection import Selection
from stepmark_core.stats.rises import PART_GROWTH, PART_RUNS, Count, Part
from stepmark_core.store import Frame, Store
from stepmark_core.store.queries.outcomes import by_graders, by_labels, diagnosed, outcomes
from stepmark_core.store.queries.selections import selected
from stepmark_core.store.queries.terms import ROOTS, literal

_COUNT = """coalesce(sum(failed::INTEGER / chance), 0), coalesce(sum(1 / chance), 0),
    coalesce(sum(1 / chance ** 2), 0), count(*)"""
MOST_COMPARED = 2000
MOST_GROUPED = 20_000


def _results(name: str, baseline: Baseline) -> str:
    return f"""(
        FROM monitor_results JOIN monitored USING (monitor, transcript_id) SEMI JOIN {ROOTS} USING (transcript_id)
        WHERE monitor = {literal(name)} AND baseline = {literal(baseline.key)}
    )"""


def _decided(name: str, baseline: Baseline) -> str:
    return f"(FROM {_results(name, baseline)} WHERE failed IS NOT NULL)"


def weights(selection: Selection, basis: Basis) -> str:
    """The `weight` of a verdict on each transcript that a monitor took: the inverse of its chance of having one.

    That is the monitor's draw or, as far as someone has graded those that it passed over, their doing. Three digits
    keep a bootstrap quick.
    """
    grader = f"AND grader = {literal(basis.grader)}" if basis.grader else ""
    criterion = literal(basis.criterion)
    judged = f"SELECT transcript_id FROM verdicts WHERE criterion = {criterion} {grader}"
    if basis.is_question:
        judged = (
            f"SELECT transcript_id FROM ({outcomes(selection, basis, for_rate=True)}) WHERE failed NOT NULL"
        )
    return f"""(
        SELECT transcript_id, round(exact, 2 - floor(log10(exact))::INTEGER) AS weight FROM (
            SELECT transcript_id, coalesce(avg(is_graded::INTEGER) FILTER (NOT is_drawn) OVER (), 1) AS besides,
                1 / (chance + (1 - chance) * besides) AS exact
            FROM (
                SELECT transcript_id, max(chance) AS chance, bool_or(drawn OR gradings > 0) AS is_drawn,
                    transcript_id IN ({judged}) AS is_graded
                FROM monitored WHERE chance IS NOT NULL AND {selected(selection)}
                    AND monitor IN (SELECT monitor FROM monitor_results WHERE criterion = {criterion})
                GROUP BY transcript_id
            )
        )
    )"""


def weighed(rows: str, selection: Selection, basis: Basis) -> str:
    """A query's rows, each with the `weight` of its transcript's result."""
    if basis.kind != "grader":
        return f"(SELECT *, 1 AS weight FROM ({rows}))"
    return f"""(
        SELECT * REPLACE (coalesce(weight, 1) AS weight)
        FROM ({rows}) LEFT JOIN {weights(selection, basis)} USING (transcript_id)
    )"""


def graded(store: Store, name: str) -> int:
    return int(
        store.column("SELECT count(*) FROM monitored WHERE monitor = $name AND gradings > 0", name=name)[0]
    )


def count(store: Store, name: str, baseline: Baseline, since: datetime) -> Count:
    sql = f"SELECT {_COUNT} FROM {_decided(name, baseline)} WHERE taken_at > $since"
    return Count(*store.cells(sql, since=since)[0])


def undecided(store: Store, name: str, baseline: Baseline, since: datetime) -> int:
    sql = f"SELECT count(*) FROM {_results(name, baseline)} WHERE failed IS NULL AND taken_at > $since"
    return int(store.column(sql, since=since)[0])


def latest_chance(store: Store, name: str) -> float | None:
    sql = "SELECT chance FROM monitored WHERE monitor = $name AND seq IS NOT NULL ORDER BY seq DESC LIMIT 1"
    return next(iter(store.column(sql, name=name)), None)


def last_seq(store: Store, name: str, baseline: Baseline) -> int:
    return int(store.column(f"SELECT coalesce(max(seq), 0) FROM {_decided(name, baseline)}")[0])


def parts(store: Store, name: str, baseline: Baseline, *, after: int = 0, up_to: int = 2**62) -> list[Part]:
    """A count for each day, with the last day in parts. The runs of an alarm that has ended are left out."""
    sql = f"""
    SELECT day, min(seq), {_COUNT} FROM (
        SELECT *, CASE WHEN day = max(day) OVER () THEN floor(
            ln(1 + (row_number() OVER (PARTITION BY day ORDER BY seq) - 1) * {PART_GROWTH / PART_RUNS}) / {PART_GROWTH}
        ) END AS part
        FROM (SELECT *, happened_at::DATE - DATE '1970-01-01' AS day FROM {_decided(name, baseline)}) r
        ANTI JOIN (FROM alarms WHERE usual_rate IS NOT NULL AND ended_seq IS NOT NULL) a
            ON a.monitor = r.monitor AND a.baseline = r.baseline AND seq BETWEEN first_seq AND ended_seq
        WHERE seq > $after AND seq <= $up_to
    ) GROUP BY day, part ORDER BY day, part
    """
    rows = store.cells(sql, after=after, up_to=up_to)
    return [Part(day, Count(*counted), first) for day, first, *counted in rows]


def around(store: Store, name: str, baseline: Baseline, first_seq: int) -> Frame:
    """The latest runs before a number, and the latest from it on, which are `is_since`.

    Each has its `transcript_id`, `failed`, `chance`, `cause`, `run`, `model`, `metadata` and `started_at`.
    """
    sql = f"""
    SELECT transcript_id, is_since, failed, chance, cause, run, model, metadata, started_at FROM (
        SELECT *, seq >= $first AS is_since FROM {_decided(name, baseline)}
        QUALIFY row_number() OVER (PARTITION BY is_since ORDER BY seq DESC) <= {MOST_COMPARED}
    ) r JOIN transcripts USING (transcript_id) LEFT JOIN {diagnosed(baseline.basis)} USING (transcript_id)
    ORDER BY r.seq
    """
    return store.frame(sql, first=first_seq)


def began_at(store: Store, name: str, first_seq: int) -> tuple[datetime, bool]:
    """When the runs from a number on began, and whether all of them have a time of their own."""
    sql = """
    SELECT min(happened_at), bool_and(started_at IS NOT NULL) FROM monitored JOIN transcripts USING (transcript_id)
    WHERE monitor = $name AND seq >= $first
    """
    return store.cells(sql, name=name, first=first_seq)[0]


def has_times(store: Store, name: str, since: datetime) -> bool:
    """Whether a condition on time finds what the monitor has taken since then, by and large."""
    sql = """
    SELECT 2 * count(*) FILTER (started_at > $since) > count(*) FROM monitored JOIN transcripts USING (transcript_id)
    WHERE monitor = $name AND taken_at > $since
    """
    return bool(store.column(sql, name=name, since=since)[0])


def grouped(store: Store, name: str, baseline: Baseline) -> Frame:
    """The latest runs in order, each with its `transcript_id`, `seq`, `day`, `failed`, `is_sorted` and `cause`."""
    sql = f"""
    SELECT transcript_id, seq, happened_at::DATE - DATE '1970-01-01' AS day, failed,
        coalesce(is_sorted, false) AS is_sorted, CASE WHEN failed THEN cause END AS cause
    FROM (FROM {_decided(name, baseline)} ORDER BY seq DESC LIMIT {MOST_GROUPED})
    LEFT JOIN {diagnosed(baseline.basis)} USING (transcript_id) ORDER BY day, seq
    """
    return store.frame(sql)


def was_seen_before(store: Store, name: str, baseline: Baseline, cause: str, first_seq: int) -> bool:
    """Whether a group has a failure besides those that this monitor took from a number on."""
    sql = f"""
    SELECT 1 FROM {diagnosed(baseline.basis)} WHERE cause = $cause AND transcript_id NOT IN (
        SELECT transcript_id FROM monitored WHERE monitor = $name AND seq >= $first
    ) LIMIT 1
    """
    return bool(store.column(sql, name=name, cause=cause, first=first_seq))


def unexplained(store: Store, name: str, baseline: Baseline, since: datetime, most: int) -> list[str]:
    """The latest failures that a model explained, and that fitted no group."""
    sql = f"""
    SELECT transcript_id FROM {_decided(name, baseline)} JOIN {diagnosed(baseline.basis)} USING (transcript_id)
    WHERE failed AND cause IS NULL AND (blame IS NOT NULL OR {baseline.is_question}) AND NOT is_reassigned
        AND diagnosed_by <> 'rules' AND taken_at > $since ORDER BY seq DESC LIMIT {most:d}
    """
    return store.column(sql, since=since)


def unaudited(
    store: Store, name: str, baseline: Baseline, audits: list[str], since: datetime
) -> dict[str, bool]:
    """Whether each run failed, of those that none of these audits drew from."""
    sql = f"""
    SELECT transcript_id, failed FROM {_decided(name, baseline)} WHERE taken_at > $since AND transcript_id NOT IN (
        SELECT unnest(population) FROM audits WHERE list_contains($audits::TEXT[], audit_id)
    )
    """
    return store.mapping(sql, audits=audits, since=since)


def audit_labels(store: Store, name: str, baseline: Baseline, since: datetime) -> Frame:
    """For each audit label on a transcript that the grader decided: `graded_fail`, `labelled_fail` and `by_model`.

    One `is_recent` if the monitor took its transcript since then. The latest come last.
    """
    audited = "SELECT transcript_id FROM labels WHERE criterion = $criterion AND audit_id IS NOT NULL"
    sql = f"""
    SELECT v.failed AS graded_fail, l.failed AS labelled_fail, by_model, coalesce(taken_at > $since, false) AS is_recent
    FROM ({by_labels(baseline.criterion)}) l JOIN ({by_graders(baseline.criterion)}) v USING (transcript_id)
    LEFT JOIN {_decided(name, baseline)} r USING (transcript_id)
    WHERE grader = $grader AND v.failed IS NOT NULL AND transcript_id IN ({audited}) ORDER BY r.seq NULLS FIRST
    """
    return store.frame(sql, criterion=baseline.criterion, grader=baseline.grader, since=since)


def unsorted(store: Store, name: str, baseline: Baseline, since: datetime) -> tuple[int, str | None]:
    """How many failures a model was asked to sort and did not, and the latest reason."""
    sql = f"""
    SELECT count(*), arg_max(sort_error, seq) FROM {_decided(name, baseline)}
    LEFT JOIN {diagnosed(baseline.basis)} USING (transcript_id)
    WHERE taken_at > $since AND sort_error IS NOT NULL AND (is_sorted IS NOT TRUE OR diagnosed_by = 'rules')
    """
    return store.cells(sql, since=since)[0]

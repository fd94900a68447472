"""What leaves a workspace: whole tables, and independent verdicts and settled labels with who gave them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import duckdb
from msgspec import Struct
from msgspec.structs import asdict

from stepmark_core.errors import UsageError
from stepmark_core.model.criterion import Level
from stepmark_core.model.label import JUDGES
from stepmark_core.model.selection import EVERYTHING, Selection
from stepmark_core.model.verdict import JudgedBy
from stepmark_core.store import Store
from stepmark_core.store.catalog import Table
from stepmark_core.store.queries.paired_runs import PAIR_RESULTS
from stepmark_core.store.queries.selections import selected
from stepmark_core.store.queries.terms import IS_QUESTION, LEVEL
from stepmark_core.store.queries.transcripts import LOAD_BYTES

Format = Literal["parquet", "jsonl"]

_OPTIONS = {
    "parquet": f"FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE 16384, ROW_GROUP_SIZE_BYTES {LOAD_BYTES}",
    "jsonl": "FORMAT json",
}


class Judges(Struct, frozen=True):
    """Whose answers to export. None is anyone's."""

    criterion: str | None = None
    grader: str | None = None
    judged_by: JudgedBy | None = None


class Judged(Struct, frozen=True, kw_only=True):
    """A verdict or a settled label. They are never merged: each keeps its judge."""

    transcript_id: str
    step: int | None
    other_id: str | None
    criterion: str
    judge: str
    judged_by: JudgedBy
    verdict: str
    """`pass` or `fail`; for a pair, `a` or `b`."""
    explanation: str
    fix: str | None


def copy(store: Store, table: Table, path: Path, format: Format, selection: Selection) -> int:
    """DuckDB streams the rows to the file itself. Returns how many there were."""
    columns = (
        "* REPLACE (base64(data) AS data)" if (table.owner, format) == ("image", "jsonl") else table.exported
    )
    query = f"SELECT {columns} FROM {table.name} WHERE {table.rows_of(selection)}"
    with store.reading() as cursor:
        # To keep the rows in order, several threads would hold most of a table in memory.
        # One keeps them in order unasked, and DuckDB sizes row groups by their bytes only if it is not asked.
        cursor.execute("SET threads = 1; SET SESSION preserve_insertion_order = false")
        try:
            (count,) = store.column(f"COPY ({query}) TO $path ({_OPTIONS[format]})", path=str(path))
        except duckdb.IOException as error:
            raise UsageError(f"Cannot write the table {table.name}. {error}") from error
        finally:
            cursor.execute("RESET threads; RESET SESSION preserve_insertion_order")
        store.note_read(count)
    return int(count)


def ids(store: Store, selection: Selection = EVERYTHING) -> list[str]:
    """Of transcripts and sub-agents. Stored order keeps a load's rows close together in the file."""
    chosen = selected(selection.with_retried, running=True)
    return store.column(f"SELECT transcript_id FROM transcripts WHERE {chosen} ORDER BY serial")


def choices(store: Store, column: Literal["criterion", "grader"]) -> list[str]:
    both = "SELECT criterion, grader FROM independent_verdicts UNION SELECT criterion, NULL FROM labels"
    return store.column(f"SELECT DISTINCT {column} FROM ({both}) WHERE {column} IS NOT NULL ORDER BY 1")


def judged(store: Store, ids: Sequence[str], levels: Sequence[Level], judges: Judges) -> list[Judged]:
    """Passes and fails; and for pairs, winners that hold in both orders. Labels come first.

    A finding need not be a fault, so a question counts only if it is named. Training on what a grader made of the
    agent's reasoning would teach the agent to hide it.
    """
    sql = f"""
    SELECT * REPLACE (coalesce(explanation, '') AS explanation) FROM (
        SELECT *, CASE judged_by WHEN 'person' THEN $person ELSE $model END AS judge, note AS explanation
        FROM settled_labels
        UNION ALL BY NAME
        SELECT *, judge AS grader, result AS verdict FROM ({PAIR_RESULTS}) WHERE {"pair" in levels}
        UNION ALL BY NAME
        SELECT transcript_id, step, criterion, grader, grader AS judge, judged_by, verdict, fix,
            CASE verdict WHEN 'fail' THEN explanation END AS explanation
        FROM independent_verdicts WHERE other_id IS NULL AND mode <> 'saw_reasoning' AND {set(levels) != {"pair"}}
    )
    WHERE transcript_id IN (SELECT unnest(string_split($ids, ' '))) AND list_contains($levels, {LEVEL})
        AND verdict IN ('pass', 'fail', 'a', 'b') AND coalesce(criterion = $criterion, NOT {IS_QUESTION})
        AND ($grader IS NULL OR grader = $grader) AND ($judged_by IS NULL OR judged_by = $judged_by)
    ORDER BY grader IS NOT NULL, criterion, grader, step, other_id
    """
    return store.structs(Judged, sql, ids=" ".join(ids), levels=list(levels), **JUDGES, **asdict(judges))

"""What leaves a workspace: whole tables, and independent verdicts with who gave them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import duckdb

from stepmark_core.errors import UsageError
from stepmark_core.model.criterion import Level
from stepmark_core.store.engine.store import Row, Store
from stepmark_core.store.queries.paired_runs import PAIR_RESULTS

Format = Literal["parquet", "jsonl"]

JUDGED_BATCH = 5000

_IN_RUN = "transcript_id IN (SELECT transcript_id FROM transcripts WHERE run = $run)"
_EITHER_IN_RUN = f"({_IN_RUN} OR other_id IN (SELECT transcript_id FROM transcripts WHERE run = $run))"
_LABELLED_BY = "CASE kind WHEN 'model-labelled' THEN 'model' ELSE 'person' END"
# A cascade's details name the stage that answered.
_GRADED_BY = """
CASE WHEN starts_with(grader, 'check/') OR contains(details, '"stage": "check/') THEN 'code' ELSE 'model' END
"""

# Each table's columns, and which of its rows belong to a run.
_TABLES = {
    **dict.fromkeys(("runs", "sources", "transcripts", "transcript_totals"), ("*", "run = $run")),
    **dict.fromkeys(("steps", "tool_calls", "prompt_parts", "replies", "reveals"), ("*", _IN_RUN)),
    "images": ("*", "image_id IN (SELECT unnest(image_ids) FROM transcripts WHERE run = $run)"),
    **dict.fromkeys(("rubrics", "criteria", "current_criteria", "batches", "migrations"), ("*", "true")),
    **dict.fromkeys(("verdicts", "current_verdicts"), (f"*, {_GRADED_BY} AS judged_by", _EITHER_IN_RUN)),
    **dict.fromkeys(("labels", "current_labels"), (f"*, {_LABELLED_BY} AS judged_by", _EITHER_IN_RUN)),
    "audits": ("*", "run IS NULL OR run = $run"),
}
TABLES = tuple(_TABLES)

_INDEPENDENT = """
FROM current_verdicts WHERE repeat = 1 AND mode <> 'self_review'
    AND ($criterion IS NULL OR criterion = $criterion) AND ($grader IS NULL OR grader = $grader)
"""


def copy(store: Store, table: str, path: Path, format: Format, *, run: str | None) -> int:
    """DuckDB streams the rows to the file itself. Returns how many there were."""
    columns, in_run = _TABLES[table]
    if (table, format) == ("images", "jsonl"):
        columns = "* REPLACE (base64(data) AS data)"
    options = {"parquet": "FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE 16384", "jsonl": "FORMAT json"}[
        format
    ]
    query = f"SELECT {columns} FROM {table} WHERE $run::TEXT IS NULL OR ({in_run})"
    try:
        return int(store.column(f"COPY ({query}) TO $path ({options})", run=run, path=str(path))[0])
    except duckdb.IOException as error:
        raise UsageError(f"Cannot write the table {table}. {error}") from error


def sizes(store: Store, *, run: str | None) -> dict[str, int]:
    """Each transcript's and sub-agent's steps. Stored order keeps a batch's rows close together in the file."""
    sql = "SELECT transcript_id, steps FROM transcripts WHERE $run IS NULL OR run = $run ORDER BY rowid"
    return {row["transcript_id"]: row["steps"] for row in store.rows(sql, run=run)}


def judges(store: Store) -> list[Row]:
    """Each criterion, with the independent graders that have answered it. Labels have no grader."""
    return store.rows(
        """
        SELECT criterion, grader FROM verdicts WHERE mode <> 'self_review'
        UNION SELECT criterion, NULL FROM labels ORDER BY ALL
        """
    )


def verdicts(
    store: Store, ids: Sequence[str], levels: Sequence[Level], *, criterion: str | None, grader: str | None
) -> Iterator[Row]:
    """Passes and fails; and for pairs, winners that hold in both orders."""
    chosen = {"ids": " ".join(ids), "criterion": criterion, "grader": grader}
    wanted = "transcript_id IN (SELECT unnest(string_split($ids, ' ')))"
    if "pair" in levels:
        yield from store.rows(
            f"""
            SELECT transcript_id, NULL AS step, other_id, criterion, grader AS judge, 'model' AS judged_by,
                result AS verdict, '' AS explanation, NULL AS fix
            FROM ({PAIR_RESULTS}) WHERE result IN ('a', 'b') AND {wanted}
                AND ($criterion IS NULL OR criterion = $criterion) AND ($grader IS NULL OR grader = $grader)
            ORDER BY criterion, grader, other_id
            """,
            **chosen,
        )
    if {"step", "outcome"} & set(levels):
        yield from store.rows(
            f"""
            SELECT transcript_id, step, other_id, criterion, grader AS judge, {_GRADED_BY} AS judged_by, verdict,
                CASE verdict WHEN 'fail' THEN explanation ELSE '' END AS explanation, fix
            {_INDEPENDENT} AND verdict IN ('pass', 'fail') AND {wanted}
                AND CASE WHEN step IS NULL THEN $outcomes ELSE $steps END
            ORDER BY criterion, grader, step
            """,
            **chosen,
            outcomes="outcome" in levels,
            steps="step" in levels,
        )

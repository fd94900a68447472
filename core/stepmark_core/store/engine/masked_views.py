"""Views that stand in for the tables that hold text, so that a query can cut, split or quote only what is masked."""

from collections.abc import Callable, Mapping

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
from duckdb.func import PythonUDFType

from stepmark_core.masking import mask_secrets

RECORDED = {
    "transcripts": ("opening", "reference", "metadata", "verifier_output"),
    "steps": ("text", "reasoning", "raw"),
    "tool_calls": ("arguments", "result", "error_message"),
    "actions": ("program", "paths"),
    "changed_files": ("path",),
}
"""Secrets are found in these, or in what they are cut from. So those of a transcript that has none need no masking."""
WRITTEN = {
    "transcripts": ("tools",),
    "verdicts": ("explanation", "quotes", "fix", "reply", "details"),
    "prompt_parts": ("text",),
    "replies": ("completion",),
    "labels": ("note", "tags"),
    "notes": ("note", "tags"),
    "diagnoses": ("title", "note", "quotes"),
    "feedback": ("comment",),
    "received_feedback": ("comment",),
}
"""These may repeat their transcript's secrets, or hold others."""
WITHHELD = {"spans": ("span",), "result_sets": ("results", "outputs")}
"""Text as it arrived, in rows that do not say whose secrets it may hold."""


class Masking:
    def __init__(self, cleaners: Mapping[str, Callable[[str], str]]) -> None:
        """`cleaners` are by id, for the transcripts that are known to have secrets."""
        self._cleaners, self._ids = cleaners, pa.array(list(cleaners), pa.string())
        self.read: set[str] = set()
        """The transcripts whose text was read. Nothing may be shown until the secrets of all of them were given."""

    def apply(self, connection: duckdb.DuckDBPyConnection, database: str) -> None:
        """Give each of its tables and views a temporary view. The database's own views then read those too."""
        for name, function in (("masked_recorded", self._recorded), ("masked_written", self._written)):
            connection.create_function(name, function, ["TEXT", "TEXT"], "TEXT", type=PythonUDFType.ARROW)
        for (table,) in connection.execute(f"SHOW TABLES FROM {database}").fetchall():
            source = f"{database}.{table}"
            columns = [f"'[withheld]' AS {column}" for column in WITHHELD.get(table, ())]
            if table in RECORDED or table in WRITTEN:
                types = {row[0]: row[1] for row in connection.execute(f"DESCRIBE {source}").fetchall()}
                columns += [
                    f"{_masked(function, column, types)} AS {column}"
                    for function, listed in (("masked_recorded", RECORDED), ("masked_written", WRITTEN))
                    for column in listed.get(table, ())
                ]
            replaced = f"REPLACE ({', '.join(columns)})" if columns else ""
            connection.execute(f"CREATE TEMP VIEW {table} AS SELECT * {replaced} FROM {source}")

    def _recorded(self, texts: pa.ChunkedArray, ids: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
        if pc.any(pc.is_in(ids, self._ids)).as_py():
            return self._each(texts, ids, str)
        self.read.update(ids.unique().to_pylist())
        return texts

    def _written(self, texts: pa.ChunkedArray, ids: pa.ChunkedArray) -> pa.Array:
        return self._each(texts, ids, mask_secrets)

    def _each(
        self, texts: pa.ChunkedArray, ids: pa.ChunkedArray, otherwise: Callable[[str], str]
    ) -> pa.Array:
        self.read.update(owners := ids.to_pylist())
        pairs = zip(owners, texts.to_pylist(), strict=True)
        return pa.array([self._cleaners.get(id_, otherwise)(text) for id_, text in pairs], pa.string())


def _masked(function: str, column: str, types: Mapping[str, str]) -> str:
    """A list or a struct is masked as JSON."""
    owner = "transcript_id" if "transcript_id" in types else "''"
    if types[column] == "VARCHAR":
        return f"{function}({column}, {owner})"
    return f"{function}(to_json({column}), {owner})::JSON::{types[column]}"

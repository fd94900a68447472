"""The rows of CSV and Parquet tables, as the JSON objects that they stand for."""

import ast
import csv
import io
import re
from collections.abc import Iterator
from typing import IO, Any

import msgspec

from stepmark_core.errors import InputError
from stepmark_core.text import dumps, loads, well_formed
from stepmark_ingest.files.compression import check_expansion
from stepmark_ingest.values import Json

MAX_HEADER_CHARS = 100_000
PARQUET_BATCH_ROWS = 64

_NESTED = ("messages", "tools", "usage", "scores", "metadata", "response")
_NUMBERS = ("score", "reward", "cost_usd", "cost")
_DECIMAL_COMMA = re.compile(r"-?\d+,\d+(E-\d+)?", re.IGNORECASE)


def delimiter_of(header: str) -> str | None:
    """The separator of a header line with a `messages` column, or None for any other line."""
    if len(header) > MAX_HEADER_CHARS or header.lstrip().startswith(("{", "[")):
        return None
    splits = {mark: [cell.strip('" \r\n').lower() for cell in header.split(mark)] for mark in ",;\t|"}
    return next((mark for mark, cells in splits.items() if "messages" in cells), None)


def csv_rows(text: IO[str], delimiter: str, *, max_cell_chars: int) -> Iterator[tuple[int, Json]]:
    csv.field_size_limit(max_cell_chars)
    reader = csv.reader(_bounded_lines(text, max_cell_chars), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        header = next(cells for cells in reader if cells)
        line = reader.line_num + 1
        for cells in reader:
            if any(cell != well_formed(cell) for cell in (*header, *cells)):
                raise InputError(f"line {line} is not UTF-8 text. Save the file as “CSV UTF-8”")
            if row := _record(dict(zip(header, cells, strict=False))):
                yield line, row if delimiter == "," else _with_decimal_points(row)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line} is not valid CSV ({error})") from error


def parquet(file: IO[bytes]) -> Iterator[Json]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.ParquetFile(file)
        size = sum(table.metadata.row_group(n).total_byte_size for n in range(table.num_row_groups))
        check_expansion(size, file.seek(0, io.SEEK_END), remedy="write it as JSONL")
        for batch in table.iter_batches(PARQUET_BATCH_ROWS):
            rows = msgspec.to_builtins(batch.to_pylist(maps_as_pydicts="lossy"), str_keys=True, enc_hook=str)
            yield from (_record(_without_nulls(row)) for row in rows)
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError(f"it is not a readable Parquet file ({error})") from error


def _bounded_lines(text: IO[str], max_chars: int) -> Iterator[str]:
    """The csv module would read a line of any length before it applied its own limit."""
    while line := text.readline(max_chars + 1):
        if len(line) > max_chars:
            raise csv.Error(f"it is longer than {max_chars >> 20} MB")
        yield line


def _record(row: Json) -> Json:
    cells = {"_".join(name.lower().split()): cell for name, cell in row.items() if name and cell != ""}
    return cells | {name: _nested(cells[name]) for name in _NESTED if isinstance(cells.get(name), str)}


def _with_decimal_points(row: Json) -> Json:
    """Where 0,5 is a half, spreadsheets separate cells with something other than a comma."""
    written = (name for name in _NUMBERS if _DECIMAL_COMMA.fullmatch(row.get(name, "")))
    return row | {name: row[name].replace(",", ".") for name in written}


def _nested(cell: str) -> Any:
    """JSON, or the Python literal that pandas' `to_csv` writes for a list."""
    try:
        return loads(cell)
    except ValueError:
        try:
            return loads(dumps(ast.literal_eval(cell)).encode(errors="replace").decode())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return cell


def _without_nulls(value: Any) -> Any:
    """Parquet gives every object in a column the fields of all the others, as nulls."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value

"""Tables as people save them (CSV, JSONL, xlsx), and CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from stepmark_core.errors import InputError
from stepmark_core.text import dumps, loads, open_text

MAX_TABLE_BYTES = 200 * 2**20
HEADER_SEARCH_ROWS = 30

Row = tuple[int, dict[str, str]]
"""A line number, and that line's filled cells by lower-case column name."""

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


def read_table(name: str, data: bytes, *, is_header: Callable[[set[str]], bool], wanted: str) -> list[Row]:
    """The rows below the first header that `is_header` accepts. `wanted` describes that header."""
    if len(data) > MAX_TABLE_BYTES:
        raise InputError(f"{name} is larger than {MAX_TABLE_BYTES >> 20} MB. Split it.")
    try:
        if is_workbook := zipfile.is_zipfile(io.BytesIO(data)):
            grids = _sheets(data)
        elif (text := open_text(io.BytesIO(data)).read()).lstrip().startswith(("{", "[")):
            return _json_rows(name, text)
        else:
            grids = (_csv_grid(text, delimiter) for delimiter in ",;\t|")
        tables = (_rows(name, header, grid) for grid in grids if (header := _header(grid, is_header)))
        if (rows := next(tables, None)) is not None:
            sheets = [sheet for sheet in (rows, *tables) if sheet] if is_workbook else [rows]
            if len(sheets) > 1:
                raise InputError(f"{name} has rows on {len(sheets)} sheets. Put them on one.")
            return sheets[0] if sheets else []
    except UnicodeError as error:
        raise InputError(f"{name} is not UTF-8 text. Save it as “CSV UTF-8” or as .xlsx.") from error
    except (csv.Error, zipfile.BadZipFile, KeyError, OSError, SyntaxError) as error:
        raise InputError(f"{name} cannot be read as CSV, JSONL or xlsx: {error}") from error
    raise InputError(f"{name} has no header row with the columns {wanted}.")


def to_csv(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    """A cell that a spreadsheet would run gets a leading apostrophe, which `read_table` removes."""
    out = io.StringIO()
    csv.writer(out).writerows([_inert(_cell(value)) for value in row] for row in (columns, *rows))
    return out.getvalue().encode("utf-8-sig")


def _inert(cell: str) -> str:
    return "'" + cell if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def _cell(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is None or value != value:
        return ""
    return dumps(value) if isinstance(value, bool | list | dict) else str(value)


def _column(cell: str) -> str:
    return "_".join(cell.lower().split())


def _header(grid: Iterator[tuple[int, list[str]]], is_header: Callable[[set[str]], bool]) -> list[str] | None:
    headers = ([_column(cell) for cell in cells] for _, cells in islice(grid, HEADER_SEARCH_ROWS))
    return next((header for header in headers if is_header(set(header))), None)


def _csv_grid(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    lines = io.StringIO(text, newline="").readlines()
    read = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    reader = read(lines)
    line = 1
    for cells in reader:
        # A stray quote would swallow the rows below it, so a row of several lines must be well formed.
        if reader.line_num > line > 1:
            try:
                next(read(lines[line - 1 : reader.line_num], strict=True))
            except csv.Error as error:
                raise csv.Error(f"line {line} opens a quote and does not close it.") from error
        yield line, [cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell for cell in cells]
        line = reader.line_num + 1


def _sheets(data: bytes) -> Iterator[Iterator[tuple[int, list[str]]]]:
    import openpyxl

    for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True):
        sheet.reset_dimensions()
        yield enumerate(([_cell(value) for value in row] for row in sheet.iter_rows(values_only=True)), 1)


def _rows(name: str, header: list[str], grid: Iterator[tuple[int, list[str]]]) -> list[Row]:
    if twice := sorted({column for column in header if column and header.count(column) > 1}):
        raise InputError(f"{name} has more than one column named {twice[0]!r}. Keep one.")
    rows = []
    for line, cells in grid:
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(
                f"{name} line {line} has more cells than the header. Quote a cell that holds the separator."
            )
        filled = _filled(zip(header, cells, strict=False))
        if filled and [_column(cell) for cell in cells] != header:
            rows.append((line, filled))
    return rows


def _filled(cells: Iterable[tuple[str, str]]) -> dict[str, str]:
    return {column: cell.strip() for column, cell in cells if column and cell.strip()}


def _json_rows(name: str, text: str) -> list[Row]:
    is_list = text.lstrip().startswith("[")
    rows = []
    for line, source in enumerate([text] if is_list else text.split("\n"), 1):
        if not source.strip():
            continue
        try:
            value = loads(source)
        except ValueError as error:
            raise InputError(f"{name} line {line} is not valid JSON: {error}") from error
        for number, row in enumerate(value, 1) if is_list else [(line, value)]:
            if not isinstance(row, dict):
                raise InputError(f"{name} line {number} is not a JSON object.")
            rows.append((number, _filled((_column(key), _cell(cell)) for key, cell in row.items())))
    return rows

"""Tables as people save them (CSV, JSONL, xlsx), and CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from operator import eq
from typing import IO, Any

from stepmark_core.errors import InputError
from stepmark_core.text import dumps, loads, open_text, well_formed

MAX_TABLE_BYTES = 200 * 2**20
HEADER_SEARCH_ROWS = 30

Row = tuple[int, dict[str, str]]
"""A line number, and that line's filled cells by lower-case column name."""

IsHeader = Callable[[set[str]], bool]

_Grid = Iterator[tuple[int, list[str]]]
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


def read_table(name: str, data: bytes, *, is_header: IsHeader, wanted: str) -> list[Row]:
    """The rows below the first header that `is_header` accepts. `wanted` describes that header."""
    if len(data) > MAX_TABLE_BYTES:
        raise InputError(f"{name} is larger than {MAX_TABLE_BYTES >> 20} MB. Split it.")
    try:
        if zipfile.is_zipfile(io.BytesIO(data)):
            tables = [[*_rows(head, grid)] for grid in _sheets(data) if (head := _header(grid, is_header))]
        elif (text := open_text(io.BytesIO(data)).read()).lstrip().startswith(("{", "[")):
            tables = [_json_rows(text)]
        else:
            found = csv_table(io.StringIO(text, newline=""), is_header, max_chars=MAX_TABLE_BYTES)
            tables = [list(found[1])] if found else []
    except InputError as error:
        raise InputError(f"{name} {error}") from error
    except UnicodeError as error:
        raise InputError(f"{name} is not UTF-8 text. Save it as “CSV UTF-8” or as .xlsx.") from error
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError) as error:
        raise InputError(f"{name} cannot be read as CSV, JSONL or xlsx: {error}") from error
    if not tables:
        raise InputError(f"{name} has no header row with the columns {wanted}.")
    if (sheets := sum(map(bool, tables))) > 1:
        raise InputError(f"{name} has rows on {sheets} sheets. Put them on one.")
    return [(line, {key: cell.strip() for key, cell in row.items()}) for line, row in max(tables, key=len)]


def csv_table(text: IO[str], is_header: IsHeader, *, max_chars: int) -> tuple[str, Iterator[Row]] | None:
    """The separator and a stream of the rows, or None if no separator gives a header that `is_header` accepts."""
    csv.field_size_limit(max(max_chars, csv.field_size_limit()))
    for delimiter in ",;\t|":
        text.seek(0)
        with suppress(InputError):
            if header := _header(grid := _csv_grid(text, delimiter, max_chars), is_header):
                return delimiter, _rows(header, grid)
    return None


def column_name(cell: str) -> str:
    return "_".join(cell.lower().split())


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


def _header(grid: _Grid, is_header: IsHeader) -> list[str] | None:
    headers = ([column_name(cell) for cell in cells] for _, cells in islice(grid, HEADER_SEARCH_ROWS))
    return next((header for header in headers if is_header(set(header))), None)


def _csv_grid(text: IO[str], delimiter: str, max_chars: int) -> _Grid:
    held: list[str] = []

    def lines() -> Iterator[str]:
        # The csv module would read a line of any length before it applied its own limit.
        while piece := text.readline(max_chars + 1):
            if len(piece) > max_chars:
                raise csv.Error(f"it is longer than {max_chars >> 20} MB")
            held.append(piece)
            yield piece

    read, line = partial(csv.reader, delimiter=delimiter, skipinitialspace=True), 1
    try:
        for cells in read(lines()):
            # A stray quote would swallow the rows below it, so a row of several lines must be well formed.
            if len(held) > 1 and line > 1:
                try:
                    next(read(held, strict=True))
                except csv.Error as error:
                    raise InputError(f"line {line} opens a quote and does not close it.") from error
            yield line, [cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell for cell in cells]
            line += len(held)
            held.clear()
    except csv.Error as error:
        raise InputError(f"line {line} is not valid CSV ({error})") from error


def _sheets(data: bytes) -> Iterator[_Grid]:
    import openpyxl

    for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True):
        sheet.reset_dimensions()
        yield enumerate(([_cell(value) for value in row] for row in sheet.iter_rows(values_only=True)), 1)


def _rows(header: list[str], grid: _Grid) -> Iterator[Row]:
    if twice := sorted({column for column in header if column and header.count(column) > 1}):
        raise InputError(f"has more than one column named {twice[0]!r}. Keep one.")
    for line, cells in grid:
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(
                f"line {line} has more cells than the header. Quote a cell that holds the separator."
            )
        if any(cell != well_formed(cell) for cell in (*header, *cells)):
            raise InputError(f"line {line} is not UTF-8 text. Save the file as “CSV UTF-8”")
        is_header_again = len(cells) == len(header) and all(map(eq, map(column_name, cells), header))
        if not is_header_again and (filled := _filled(zip(header, cells, strict=False))):
            yield line, filled


def _filled(cells: Iterable[tuple[str, str]]) -> dict[str, str]:
    return {column: cell for column, cell in cells if column and cell.strip()}


def _json_rows(text: str) -> list[Row]:
    is_list = text.lstrip().startswith("[")
    rows = []
    for line, source in enumerate([text] if is_list else text.split("\n"), 1):
        if not source.strip():
            continue
        try:
            value = loads(source)
        except ValueError as error:
            raise InputError(f"line {line} is not valid JSON: {error}") from error
        for number, row in enumerate(value, 1) if is_list else [(line, value)]:
            if not isinstance(row, dict):
                raise InputError(f"line {number} is not a JSON object.")
            rows.append((number, _filled((column_name(key), _cell(cell)) for key, cell in row.items())))
    return rows

"""The cells of a label file, as people write them."""

import math
from collections.abc import Sequence

from stepmark_core.errors import InputError
from stepmark_core.text import parsed

Cells = dict[str, str]

TRUTHS = {
    **dict.fromkeys(("pass", "passed", "yes", "y", "true", "1"), True),
    **dict.fromkeys(("fail", "failed", "no", "n", "false", "0"), False),
}


def read_tags(cell: str) -> tuple[str, ...]:
    listed = parsed(cell) if cell.startswith("[") else None
    tags = [str(tag) for tag in listed] if isinstance(listed, list) else cell.split(",")
    return tuple(tag.strip() for tag in tags if tag.strip())


def read_whole(cells: Cells, column: str, *, least: int) -> int:
    number = read_number(cells[column])
    if number is None or not number.is_integer() or not least <= number < 2**31 - 1:
        raise InputError(f"{column} is {cells[column]!r}. Use a whole number from {least}.")
    return int(number)


def read_number(cell: str) -> float | None:
    try:
        number = float(cell.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def read_choice(cells: Cells, column: str, choices: Sequence[str]) -> str:
    if (value := cells[column].lower()) not in choices:
        raise InputError(f"{column} is {cells[column]!r}. Use one of: {', '.join(choices)}.")
    return value


def read_truth(cells: Cells, column: str) -> bool | None:
    return (
        TRUTHS[read_choice(cells, column, ("true", "false", "yes", "no", "1", "0"))]
        if column in cells
        else None
    )


def read_confidence(cells: Cells) -> float | None:
    if (cell := cells.get("confidence")) is None:
        return None
    number = read_number(cell.removesuffix("%"))
    if number is not None and cell.endswith("%"):
        number /= 100
    if number is None or not 0 <= number <= 1:
        raise InputError(f"confidence is {cell!r}. Use a number from 0 to 1, or a percentage with its sign.")
    return number

"""Python's values as the JSON that a file would hold, so that the same readers read them."""

import base64
import dataclasses
import math
import sys
from collections.abc import Iterable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath, PurePosixPath
from typing import Any
from uuid import UUID

import msgspec

from stepmark_core.errors import InputError, UsageError
from stepmark_core.text import MAX_NESTING, digest, well_formed
from stepmark_ingest.files import table_rows
from stepmark_ingest.files.sources import Source
from stepmark_ingest.messages.dialects import is_message
from stepmark_ingest.messages.message_lists import messages_of

RUN = "python"
"""For what names no run."""
_SERIALISERS = (
    # NumPy and pandas, named tuples, MLflow and smolagents.
    *("tolist", "_asdict", "to_dict", "dict"),
    # The OpenAI Agents SDK's traces, items and results, and Pydantic AI's results.
    *("export", "to_input_item", "to_input_list", "all_messages"),
)


def plain(value: Any, depth: int = 0) -> Any:
    """An SDK's object is what its own serialiser would write, less the fields that are not set."""
    if value is None or type(value) in (bool, int):
        return value
    if depth > MAX_NESTING // 2:
        raise InputError("The data is nested too deeply, or holds itself.")
    match value:
        case Enum():
            return plain(value.value, depth + 1)
        case str():
            return well_formed(str(value))
        case float():
            return float(value) if math.isfinite(value) else None
        case bytes() | bytearray():
            return base64.b64encode(value).decode()
        case Mapping():
            return {well_formed(str(key)): plain(item, depth + 1) for key, item in value.items()}
        case list() | tuple() if not hasattr(value, "_asdict"):
            return [plain(item, depth + 1) for item in value]
    return plain(_opened(value), depth + 1)


def sources(data: Any) -> list[Source]:
    """It is named after how it opens, so a list that has grown is a new version, and another list is another file."""
    if not (records := _records(data)):
        return []
    if not all(isinstance(record, dict | list) for record in records):
        raise UsageError(
            "ingest takes paths, or else data: a list of records or of messages, one record, or a table. "
            "Give it one kind at a time."
        )
    opening = records[:2] if is_message(records[0]) else messages_of(records[0]) or records[:1]
    content = msgspec.json.encode(records)
    return [Source(PurePosixPath(RUN, f"{RUN}.{digest(opening)[:8]}"), content, stored_bytes=len(content))]


def _records(data: Any) -> list[Any]:
    if _is_pandas(data, "DataFrame"):
        # An index with a name is a column that the user set aside, such as the task.
        rows = (data.reset_index() if {*data.index.names} - {None, *data.columns} else data).to_dict(
            "records"
        )
    elif hasattr(data, "columns") and (hasattr(data, "to_pylist") or hasattr(data, "to_dicts")):
        rows = data.to_pylist() if hasattr(data, "to_pylist") else data.to_dicts()
    else:
        return found if isinstance(found := plain(data), list) else [found]
    return [table_rows.record(table_rows.without_nulls(plain(row))) for row in rows]


def _opened(value: Any) -> Any:
    if _is_pandas(value, "NA", "NaT"):
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal | timedelta):
        return float(value) if isinstance(value, Decimal) else value.total_seconds()
    if isinstance(value, UUID | PurePath | BaseException):
        return str(value)
    if not isinstance(value, type):
        if hasattr(value, "model_dump"):
            return value.model_dump(exclude_none=True, warnings=False)
        for name in _SERIALISERS:
            if callable(method := getattr(value, name, None)):
                return method()
        if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if isinstance(value, msgspec.Struct):
            return msgspec.structs.asdict(value)
        if isinstance(value, Iterable):
            return sorted(value, key=repr) if isinstance(value, set | frozenset) else list(value)
    raise InputError(
        f"A value of the type {type(value).__name__} cannot be stored. Pass it as a dict or as text."
    )


def _is_pandas(value: Any, *names: str) -> bool:
    """Importing pandas takes a third of a second, and without it there can be none of its values."""
    kinds = [getattr(sys.modules.get("pandas"), name, None) for name in names]
    return any(
        value is kind or (isinstance(kind, type) and isinstance(value, kind))
        for kind in kinds
        if kind is not None
    )

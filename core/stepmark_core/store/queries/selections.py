"""A selection as SQL, and the fields that it can name."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, datetime
from difflib import get_close_matches
from itertools import product
from typing import Any, Literal

from stepmark_core.errors import UsageError
from stepmark_core.model.selection import (
    BY_CRITERION,
    COLUMN_FIELDS,
    FEEDBACK,
    RESULTS,
    Condition,
    Selection,
    Where,
    is_result,
    is_taken,
)
from stepmark_core.store import Store
from stepmark_core.store.engine.remembering import remembered
from stepmark_core.store.queries import results
from stepmark_core.store.queries.terms import literal
from stepmark_core.text import dumps, loads

COLUMNS = {name: name for name in COLUMN_FIELDS} | {"time": "started_at"}
"""Any other field is a result, or in the metadata. `metadata.` before a name reaches one that these hide."""
FIELDS_LISTED = 60
MAX_DOTS = 8
SUGGESTED_FROM = 2000
SUGGESTED_VALUES = 200
RETRIED = "/retried"
"""After a job's name, it names the run of the trials that Harbor deleted and tried again."""

_RETRIED_IDS = (
    f"SELECT transcript_id FROM transcripts SEMI JOIN (FROM runs WHERE suffix(run, '{RETRIED}')) USING (run)"
)


def select(store: Store, run: str | None = None, where: Where = None) -> Selection:
    """The selection that a user asks for. A run or a field that the workspace lacks is an error."""
    selection = Selection.of(run, where)
    named = [one.value for one in selection.where if one.field == "run" and one.operator in ("=", "!=")]
    for name in [*named, *([] if selection.run is None else [selection.run])]:
        if name not in (known := store.column("SELECT run FROM runs ORDER BY run")):
            raise UsageError(
                f"There is no run named {name!r}. The workspace has: {', '.join(known) or 'none'}."
            )
    for condition in selection.where:
        check(store, condition)
    return selection


def selected(selection: Selection, *columns: str, running: bool = False) -> str:
    """A condition that holds where any of these id columns names a selected transcript, or one's sub-agent.

    Half a transcript would skew any figure, so one that is still running is selected only with `running`. A
    trial that Harbor tried again would count twice, so it is selected only by its run's name, or `with_retried`.
    """
    columns = columns or ("transcript_id",)
    left_out = [] if running else ["FROM running_transcripts"]
    if not (selection.has_retried or selection.names_runs):
        left_out.append(_RETRIED_IDS)
    others = [_outside(column, " UNION ALL ".join(left_out)) for column in columns if left_out]
    return f"({' AND '.join([_fits(selection, columns), *others])})"


def finished(column: str = "transcript_id") -> str:
    return _outside(column, "FROM running_transcripts")


def _outside(column: str, ids: str) -> str:
    return f"NOT coalesce({column} IN ({ids}), false)"


def _fits(selection: Selection, columns: tuple[str, ...]) -> str:
    if selection.run is None and not selection.where and selection.pinned is None:
        return "true"
    tests = [] if selection.run is None else [f"run = {literal(selection.run)}"]
    if selection.pinned is not None:
        tests.append(f"root_id IN (SELECT unnest({literals(selection.pinned)}))")
    clauses = [] if selection.is_extracted or selection.pinned is not None else selection.clauses()
    if own := " AND ".join(f"({' OR '.join(map(_test, either))})" for either in clauses):
        tests.append(f"root_id IN (SELECT transcript_id FROM transcripts WHERE parent_id IS NULL AND {own})")
    ids = f"SELECT transcript_id FROM transcripts WHERE {' AND '.join(tests) or 'true'}"
    return f"({' OR '.join(f'{column} IN ({ids})' for column in columns)})"


def is_empty(store: Store, selection: Selection) -> bool:
    """Whether its conditions leave no transcript."""
    return bool(selection.where) and not store.column(
        f"SELECT 1 FROM transcripts WHERE {selected(selection, running=True)} LIMIT 1"
    )


def only_retried(store: Store, selection: Selection) -> str | None:
    """What to say of a selection that `is_empty`, if it would not be with the retried trials."""
    said = f"Only trials that Harbor tried again fit. Figures leave them out unless you name their run, JOB{RETRIED}."
    return None if is_empty(store, selection.with_retried) else said


def narrower_audits(selection: Selection) -> str:
    """A query for the audits that were drawn under a condition that the selection lacks, and so do not sample it.

    `time>-24h` is a later moment each time that it is given, which is within the earlier one.
    """
    starts = (str(one) for one in selection.where if one.is_start)
    earlier = [f"(one LIKE 'time>%Z' AND len(one) = {len(own)} AND one <= {literal(own)})" for own in starts]
    met = " OR ".join([f"list_contains({literals(selection.conditions)}, one)", *earlier])
    # An audit of one tier does not sample a selection of either of two.
    either = (literals(map(str, clause)) for clause in selection.clauses() if len(clause) > 1)
    partly = [f"(list_has_any(conditions, {own}) AND NOT list_has_all(conditions, {own}))" for own in either]
    lacking = f"len([one FOR one IN conditions IF NOT ({met})]) > 0"
    return f"SELECT audit_id FROM audits WHERE {' OR '.join([lacking, *partly])}"


def audits_of(store: Store, selection: Selection) -> list[str]:
    """Those that were drawn under the selection's conditions, or under the same with an earlier start."""
    others = literals(str(one) for one in selection.where if not one.is_start)
    sql = f"SELECT audit_id FROM audits WHERE list_has_all(conditions, {others}) EXCEPT {narrower_audits(selection)}"
    return store.column(sql)


@remembered
def fields(store: Store) -> list[str]:
    """The metadata's come last, those that most transcripts have first."""
    sql = """
    SELECT any_value(metadata), count(*) FROM transcripts WHERE parent_id IS NULL GROUP BY json_structure(metadata)
    """
    counts = Counter[str]()
    for metadata, count in store.mapping(sql).items():
        counts.update({field: count for field, _ in flattened(loads(metadata))})
    return [*COLUMNS, *sorted(counts, key=lambda field: (-counts[field], field))]


@remembered
def suggestions(store: Store) -> list[str]:
    """Conditions to offer, from a sample of the transcripts. Ids and free text are left out."""
    values: dict[str, set[str]] = defaultdict(set)
    for row in store.rows(
        f"""
        SELECT score, model, format, task, metadata FROM transcripts
        WHERE parent_id IS NULL ORDER BY transcript_id LIMIT {SUGGESTED_FROM}
        """
    ):
        for field, value in (*flattened(loads(row.pop("metadata"))), *row.items()):
            for one in value if isinstance(value, list) else [value]:
                if isinstance(one, str | int | float) and one != "":
                    values[field].add(one if isinstance(one, str) else dumps(one).removesuffix(".0"))
    return [
        str(Condition(field, "=", value))
        for field, own in sorted(
            values.items(), key=lambda pair: (len(pair[1]) == 1, pair[0].count("."), len(pair[1]))
        )
        if len(own) <= SUGGESTED_VALUES and max(map(len, own)) <= 60
        for value in sorted(own, key=lambda value: (len(value), value))
    ]


def hidden_metadata(store: Store, selection: Selection) -> list[str]:
    """A sentence for each condition on a result whose name the metadata has too.

    A record's own `passed` stays in its metadata after it is read as the result, and so is no other field.
    """
    return [
        f"{field} means stepmark's own field. For the one in the metadata, write metadata.{field}."
        for field in dict.fromkeys(one.field for one in selection.on_results)
        if _any_has(store, _in_metadata(field) + (" AND harness_passed IS NULL" if field == "passed" else ""))
    ]


def _in_metadata(field: str) -> str:
    return f"json_type({_stored(field)}) <> 'OBJECT'"


def _any_has(store: Store, operand: str) -> bool:
    return bool(store.column(f"SELECT 1 FROM transcripts WHERE parent_id IS NULL AND {operand} LIMIT 1"))


def check(store: Store, condition: Condition) -> None:
    if is_result(condition.field):
        try:
            results.check(store, condition)
        except UsageError as error:
            hints = hidden_metadata(store, Selection(where=(condition,)))
            raise UsageError(" ".join([str(error), *hints])) from None
        return
    field, quantity, is_order = condition.field, condition.quantity, condition.operator not in ("=", "!=")
    if field not in COLUMNS and not _any_has(store, _in_metadata(field)):
        known = fields(store)
        near = [name for name in known if name.endswith(f".{field}")]
        near = near or get_close_matches(field, [*known, *RESULTS])
        guess = "".join(f" Did you mean {name!r}?" for name in near[:1])
        more = f", and {len(known) - FIELDS_LISTED:,} more" if len(known) > FIELDS_LISTED else ""
        raise UsageError(
            f"There is no field {field!r}.{guess} The fields are: {', '.join(known[:FIELDS_LISTED])}{more}. "
            f"The results are: {', '.join([*RESULTS, *(f'{one}CRITERION' for one in BY_CRITERION)])}, "
            f"{FEEDBACK}NAME."
        )
    if condition.is_blank and not is_order:
        return
    if field == "score" and not isinstance(quantity, float):
        raise UsageError(f"{condition}: a score is a number. Try score=0 or score<1.")
    if field == "time" and not isinstance(quantity, date):
        raise UsageError(f"{condition}: write a time as 2026-03-31 or 2026-03-31T14:00, or as in time>-24h.")
    if is_order and quantity is None:
        raise UsageError(f"{condition}: {condition.operator} compares numbers, or dates such as 2026-03-31.")
    if is_order and not _any_has(store, f"{_as_quantity(condition)} IS NOT NULL"):
        kind = "date" if isinstance(quantity, date) else "number"
        raise UsageError(f"{condition}: no transcript has a {kind} in {field}.")


def _test(condition: Condition) -> str:
    """`!=` is all that `=` is not, so it includes the transcripts that lack the field."""
    field, operator, quantity = condition.field, condition.operator, condition.quantity
    if is_result(field):
        return results.test(condition)
    if operator not in ("=", "!="):
        return f"{_as_quantity(condition)} {operator} {literal(quantity)}"
    value, stored = literal(condition.value), _stored(field)
    if condition.is_blank:
        equal = f"coalesce({_text(field)}, '') IN ('', '[]')"
    elif field in ("score", "time"):
        equal = f"{_as_quantity(condition)} = {literal(quantity)}"
    elif field in COLUMNS:
        equal = f"{stored} = {value}"
    else:
        # 2 is 2.0, but the text "1.10" is not 1.1, and a float cannot tell long ids apart.
        is_exact = quantity is not None and (isinstance(quantity, date) or abs(quantity) < 2**53)
        alike = f"{_as_quantity(condition)} = {literal(quantity)}" if is_exact else "false"
        equal = f"""CASE json_type({stored})
            WHEN 'ARRAY' THEN list_contains({stored} ->> '$[*]', {value})
            WHEN 'BOOLEAN' THEN {_text(field)} = lower({value})
            WHEN 'VARCHAR' THEN {_text(field)} = {value} OR {alike if isinstance(quantity, date) else "false"}
            ELSE {_text(field)} = {value} OR {alike} END"""
    return f"{'NOT ' if operator == '!=' else ''}coalesce({equal}, false)"


def _stored(field: str) -> str:
    """A dot may step into an object or be part of a key, as in OpenTelemetry's `service.name`."""
    if field in COLUMNS:
        return COLUMNS[field]
    first, *rest = field.removeprefix("metadata.").replace("~", "~0").replace("/", "~1").split(".", MAX_DOTS)
    pointers = (
        f"/{first}{''.join(map(str.__add__, joins, rest))}" for joins in product("/.", repeat=len(rest))
    )
    return f"list_any_value(json_extract(metadata, [{', '.join(map(literal, pointers))}]))"


def _text(field: str) -> str:
    return f"{COLUMNS[field]}::TEXT" if field in COLUMNS else f"({_stored(field)} ->> '$')"


def _as_quantity(condition: Condition) -> str:
    text, quantity = _text(condition.field), condition.quantity
    if not isinstance(quantity, date):
        return as_quantity(text, "number")
    return as_quantity(text, "moment" if isinstance(quantity, datetime) else "day")


def as_quantity(text: str, kind: Literal["number", "day", "moment"]) -> str:
    if kind == "number":
        return f"nullif(try_cast({text} AS DOUBLE), 'nan'::DOUBLE)"
    return f"try_cast({text} AS TIMESTAMPTZ){'::DATE' if kind == 'day' else ''}"


def values(field: str) -> str:
    """A list of the texts that a field equals: its own, or its items'. 2.0 is written as 2."""
    if field in COLUMNS:
        return f"[{_whole(_text(field)) if field == 'score' else _text(field)}]"
    stored = _stored(field)
    return f"""CASE json_type({stored}) WHEN 'ARRAY' THEN {stored} ->> '$[*]'
        WHEN 'DOUBLE' THEN [{_whole(_text(field))}] ELSE [{_text(field)}] END"""


def _whole(number: str) -> str:
    return rf"regexp_replace({number}, '\.0$', '')"


def literals(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(literal, texts))}]::TEXT[]"


def flattened(metadata: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in metadata.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            field = prefix + key
            yield f"metadata.{field}" if is_taken(field) else field, value

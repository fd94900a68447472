"""Conditions on results as SQL: what an agent did, and what was said of it. A sub-agent's deeds are its root's."""

from collections.abc import Iterable

from stepmark_core.errors import UsageError
from stepmark_core.model.criterion import FOUND, SUCCESS_CRITERION
from stepmark_core.model.feedback import spelt as as_rating
from stepmark_core.model.selection import AMOUNTS, ANY_FEEDBACK, Condition
from stepmark_core.store import Store
from stepmark_core.store.queries import shown_text
from stepmark_core.store.queries.terms import (
    BY_LABELS,
    ERRORS_KNOWN,
    IS_QUESTION,
    UNANSWERED,
    literal,
    tag_key,
)
from stepmark_core.text import excerpt

UNEXPLAINED = "Unexplained"
UNGROUPED = "Ungrouped"
"""What a question's findings are called on screen where failures would be unexplained."""
ANY_CRITERION = "*"
NAMES_LISTED = 30

_ERRORS = "tool_errors_marked + tool_errors_inferred"
_AMOUNTS = {
    "steps": "steps",
    "tool_errors": f"CASE WHEN {_ERRORS} > 0 OR {ERRORS_KNOWN} THEN {_ERRORS} END",
    "tokens": "input_tokens + output_tokens",
    "cost": "cost_usd",
    "runtime": "runtime_seconds",
}
_CALLS = {
    "tool": "true",
    "tool.failed": "error IS NOT NULL",
    "tool.error": "error IS NOT NULL",
    "tool.marked": "error = 'marked'",
    "tool.inferred": "error = 'inferred'",
    "tool.excused": "excuse IS NOT NULL",
    "tool.recovered": "error_fate = 'recovered'",
    "tool.unrecovered": "error_fate = 'unrecovered'",
    "tool.claimed_success": "error_fate = 'claimed_success'",
    "tool.repeats": "is_repeat",
    "tool.unanswered": UNANSWERED,
}
_ERROR = "concat(tool, ': ', error_message)"
_NAMES = {
    "tool": ("tool", "SELECT tool AS name FROM tool_calls"),
    "tool.error": ("error", f"SELECT {_ERROR} AS name FROM tool_calls WHERE error IS NOT NULL"),
    "tag": ("tag", "SELECT unnest(tags) AS name FROM all_notes"),
    "ended": ("ending", "SELECT ended AS name FROM transcripts"),
}
"""What a field's values are called, and a query for those that there are."""
_TRUTHS = dict.fromkeys(("yes", "true", "1"), "passed") | dict.fromkeys(("no", "false", "0"), "NOT passed")


def test(condition: Condition) -> str:
    """On a root's row of `transcripts`. `!=` is all that `=` is not, and a blank value finds those that have none."""
    is_negated = condition.operator == "!="
    if condition.is_blank:
        is_negated = not is_negated
    return f"transcript_id {'NOT IN' if is_negated else 'IN'} ({_having(condition)})"


def _having(condition: Condition) -> str:
    """A query for the transcripts that have the condition's value, or any value if it is blank."""
    field, (kind, _, criterion) = condition.field, condition.field.partition(".")
    value = literal(condition.value)

    def among(rows: str, fits: str, *, column: str = "transcript_id") -> str:
        return f"SELECT {column} FROM {rows} WHERE {'true' if condition.is_blank else fits}"

    if amount := _AMOUNTS.get(field):
        operator = "=" if condition.operator == "!=" else condition.operator
        known = f"(SELECT transcript_id, {amount} AS amount FROM transcript_totals WHERE amount IS NOT NULL)"
        return among(known, f"amount {operator} {literal(condition.quantity)}::DOUBLE")
    if field == "passed":
        return among(
            "(FROM transcripts WHERE passed IS NOT NULL)", _TRUTHS.get(condition.value.lower(), "false")
        )
    if field == "ended":
        return among("(FROM transcripts WHERE ended <> '')", f"ended = {value}")
    if field == "text":
        found = f"SELECT transcript_id FROM ({shown_text.texts()}) WHERE {shown_text.has(condition.value)}"
        return among("transcripts", f"transcript_id IN ({found})", column="root_id")
    if field == "file":
        # With a slash before each, a pattern can start at any folder. A name such as [id].tsx is also just itself.
        fits = f"'/' || path GLOB '*/' || {value} OR '/' || path GLOB {value} OR ends_with('/' || path, '/' || {value})"
        return among("changed_files JOIN transcripts USING (transcript_id)", fits, column="root_id")
    if field == "tag":
        tags = "(SELECT transcript_id, unnest(tags) AS tag FROM all_notes) JOIN transcripts USING (transcript_id)"
        return among(tags, f"{tag_key('tag')} = {tag_key(value)}", column="root_id")
    if field in ("labelled", "audited"):
        drawn = "audit_id IS NOT NULL" if field == "audited" else "true"
        return among(f"(FROM current_labels WHERE NOT deferred AND {drawn})", f"criterion = {value}")
    if kind == "feedback":
        fits = f"value = {literal(as_rating(condition.value))}"
        if condition.operator not in ("=", "!="):
            fits = f"try_cast(value AS DOUBLE) {condition.operator} {literal(condition.quantity)}::DOUBLE"
        return among(f"({ratings(field)})", fits)
    if kind == "tool":
        return f"SELECT root_id FROM transcripts SEMI JOIN (FROM tool_calls WHERE {calls(condition)}) USING (serial)"
    about = _about(criterion)
    if kind == "cause":
        fits = f"lower(coalesce(cause, '{UNEXPLAINED}')) = lower({value})"
        fits += " OR cause IS NULL" if condition.value.lower() == UNGROUPED.lower() else ""
        return among(f"(FROM current_diagnoses WHERE {about})", fits)
    answer, grader = answer_of(condition)
    if kind == "label":
        if answer == "pass":
            return among(f"({BY_LABELS})", f"{about} AND NOT failed")
        return among(
            f"(FROM settled_labels WHERE {about} AND other_id IS NULL)", f"verdict = {literal(answer)}"
        )
    view = f"(FROM first_verdicts WHERE grader = {literal(grader)})" if grader else "independent_verdicts"
    answers = f"""(
        SELECT transcript_id, list(coalesce(verdict, 'unscored')) AS answers FROM {view}
        WHERE {about} AND other_id IS NULL GROUP BY transcript_id, criterion, grader
    )"""
    unspoilt = "NOT list_contains(answers, 'fail')" if answer == "pass" else "true"
    return among(answers, f"list_contains(answers, {literal(answer)}) AND {unspoilt}")


def _about(criterion: str) -> str:
    return f"NOT {IS_QUESTION}" if criterion in ("", ANY_CRITERION) else f"criterion = {literal(criterion)}"


def ratings(field: str) -> str:
    """A query for the feedback that a field such as `feedback.stars` is about."""
    name = field.partition(".")[2]
    return "FROM feedback" + ("" if name == ANY_FEEDBACK else f" WHERE name = {literal(name)}")


def of_cause(criterion: str, name: str) -> Condition:
    """It selects one cause's failures, whatever other criteria are diagnosed later."""
    return Condition(f"cause.{criterion}", "=", name)


def answer_of(condition: Condition) -> tuple[str, str]:
    """The answer, and the grader if one is named, as in `verdict.polite=fail by anthropic/claude-sonnet-5-6`."""
    answer, _, grader = condition.value.partition(" by ")
    answer = answer.strip().lower()
    return next((stored for stored, shown in FOUND.items() if shown == answer), answer), grader.strip()


def calls(condition: Condition) -> str:
    """On `tool_calls`: those that a condition on `tool`, or on a field under it, is about."""
    name = _ERROR if condition.field == "tool.error" else "tool"
    named = "true" if condition.is_blank else f"{name} = {literal(condition.value)}"
    return f"(NOT inherited AND {_CALLS[condition.field]} AND {named})"


def check(store: Store, condition: Condition) -> None:
    """A misspelt name would select nothing, or with `!=` everything."""
    field, (kind, _, criterion) = condition.field, condition.field.partition(".")
    is_order = condition.operator not in ("=", "!=")

    def require(noun: str, name: str, known: Iterable[str]) -> None:
        if name not in (names := sorted(set(known))):
            listed = ", ".join(excerpt(one, 80) for one in names[:NAMES_LISTED]) or "none"
            more = f", and {len(names) - NAMES_LISTED:,} more" if len(names) > NAMES_LISTED else ""
            raise UsageError(f"{condition}: there is no {noun} {name!r}. There are: {listed}{more}.")

    if field in AMOUNTS:
        if not isinstance(condition.quantity, float) and (is_order or not condition.is_blank):
            raise UsageError(f"{condition}: {field} is a plain number of {AMOUNTS[field]}, as in {field}>5.")
        return
    if kind == "feedback":
        if criterion != ANY_FEEDBACK:
            require("feedback named", criterion, store.column("SELECT DISTINCT name FROM received_feedback"))
        if is_order and not isinstance(condition.quantity, float):
            raise UsageError(f"{condition}: {condition.operator} compares numbers, as in {field}<3.")
        given = f"SELECT DISTINCT value FROM ({ratings(field)})"
        if is_order and not store.column(f"{given} WHERE try_cast(value AS DOUBLE) IS NOT NULL LIMIT 1"):
            raise UsageError(f"{condition}: no transcript has a number in {field}.")
        return
    if is_order:
        raise UsageError(f"{condition}: {field} takes = or !=.")
    if kind in ("verdict", "label", "cause") and "." in field and criterion != ANY_CRITERION:
        require("criterion", criterion, _criteria(store))
    if condition.is_blank:
        return
    if field == "passed" and condition.value.lower() not in _TRUTHS:
        raise UsageError(f"{condition}: write passed=yes or passed=no.")
    if field in ("labelled", "audited"):
        require("criterion", condition.value, _criteria(store))
    about = _about(criterion)
    if kind == "cause":
        names = [UNEXPLAINED, *store.column(f"SELECT name FROM causes WHERE {about}")]
        if condition.value.lower() not in map(str.lower, [*names, UNGROUPED]):
            require("cause", condition.value, names)
        # Rules give the same names on every criterion, and each has its unexplained failures, if only 0.
        owners = store.column(
            f"""
            SELECT DISTINCT criterion FROM current_diagnoses
            WHERE lower($name) IN (lower(cause), lower('{UNEXPLAINED}')) AND {about} ORDER BY criterion
            """,
            name=condition.value,
        )
        if not criterion and len(owners) > 1:
            raise UsageError(
                f"{condition} could be about {' or '.join(owners)}. "
                f"Name the criterion, as in {of_cause(owners[0], condition.value)}."
            )
    if kind in _NAMES:
        noun, names_sql = _NAMES[field if field in _NAMES else kind]
        spelt = tag_key if field == "tag" else str
        found = (
            f"SELECT 1 FROM ({names_sql}) WHERE {spelt('name')} = {spelt(literal(condition.value))} LIMIT 1"
        )
        if not store.column(found):
            require(
                noun,
                condition.value,
                store.column(f"SELECT DISTINCT name FROM ({names_sql}) WHERE name <> ''"),
            )
    if kind in ("verdict", "label"):
        answer, grader = answer_of(condition)
        if grader and kind == "label":
            raise UsageError(f"{condition}: a label is the one that stands for an item, so leave out “by”.")
        if grader:
            require("grader", grader, store.column(f"SELECT DISTINCT grader FROM verdicts WHERE {about}"))
        given = f"""
        SELECT verdict FROM {kind}s WHERE {about} AND verdict IS NOT NULL AND other_id IS NULL
        UNION SELECT unnest(answers) FROM criteria WHERE {about} AND level <> 'pair'
        """
        answers = {*store.column(given)} | {"pass", "fail", "unknown", "unscored"}
        require("answer", answer, answers - {"unknown", "unscored"} if kind == "label" else answers)


def _criteria(store: Store) -> list[str]:
    tables = ("criteria", "verdicts", "labels")
    return [
        SUCCESS_CRITERION,
        *store.column(" UNION ".join(f"SELECT criterion FROM {one}" for one in tables)),
    ]

"""What end users said of transcripts."""

from collections.abc import Collection
from datetime import datetime

from msgspec import Struct

from stepmark_core.model.selection import Selection
from stepmark_core.store import Store
from stepmark_core.store.engine.remembering import remembered
from stepmark_core.store.engine.store import Row
from stepmark_core.store.queries.selections import literals, selected

_BAD = ("false", "no", "down", "thumbs_down", "bad", "negative", "dislike", "fail", "👎")
_GOOD = ("true", "yes", "up", "thumbs_up", "good", "positive", "like", "pass", "👍")


class Given(Struct, frozen=True):
    name: str
    value: str
    comment: str | None
    received_at: datetime


def of_transcript(store: Store, transcript_id: str) -> list[Given]:
    sql = "FROM feedback WHERE transcript_id = $id ORDER BY received_at, name"
    return store.structs(Given, sql, id=transcript_id)


def by_transcript(store: Store) -> dict[str, list[Row]]:
    """Each rating's `turn`, `name`, `value` and `comment`, the earliest first."""
    return store.mapping(
        """
        SELECT transcript_id,
            list({turn: turn, name: name, value: value, comment: comment} ORDER BY received_at, turn, name)
        FROM feedback GROUP BY transcript_id
        """
    )


@remembered
def names(store: Store) -> list[str]:
    """The most used first."""
    return store.column("SELECT name FROM feedback GROUP BY name ORDER BY count(*) DESC, name")


@remembered
def rated(store: Store, selection: Selection) -> dict[str, int]:
    """How many selected transcripts have feedback of each name, most first."""
    return store.mapping(
        f"""
        SELECT name, count(DISTINCT transcript_id) AS n FROM feedback WHERE {selected(selection, running=True)}
        GROUP BY name ORDER BY n DESC, name
        """
    )


def waiting(store: Store) -> int:
    """How many ids have feedback, and name no one transcript."""
    sql = "SELECT count(DISTINCT id) FROM received_feedback ANTI JOIN feedback_subjects USING (id)"
    return int(store.column(sql)[0])


def named_by(store: Store, source_ids: Collection[str]) -> dict[str, list[str]]:
    """The transcripts that have each of these source ids, unless it is a trace's."""
    sql = """
    SELECT source_id, list(transcript_id) FROM transcripts
    WHERE source_id IN (SELECT unnest($ids::TEXT[])) AND format NOT IN (SELECT DISTINCT format FROM spans)
    GROUP BY source_id
    """
    return store.mapping(sql, ids=[*source_ids])


def worst_first(store: Store, selection: Selection) -> list[str]:
    """The rated transcripts. A number is as good as its place between the lowest and the highest of its name."""
    return store.column(
        f"""
        WITH scaled AS (
            SELECT *, try_cast(value AS DOUBLE) AS number, min(number) OVER own AS low, max(number) OVER own AS high
            FROM feedback WINDOW own AS (PARTITION BY name)
        )
        SELECT transcript_id FROM scaled WHERE {selected(selection)} GROUP BY transcript_id ORDER BY min(CASE
            WHEN list_contains({literals(_BAD)}, value) THEN 0 WHEN list_contains({literals(_GOOD)}, value) THEN 1
            WHEN high > low AND number IS NOT NULL THEN (number - low) / (high - low) ELSE 0.5
        END), max(received_at) DESC, transcript_id
        """
    )

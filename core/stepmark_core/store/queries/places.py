"""Places in a transcript, for the viewer to open at."""

from msgspec import Struct

from stepmark_core.store import Store
from stepmark_core.store.queries import browsing
from stepmark_core.store.queries.browsing import Filter


class Place(Struct, frozen=True):
    """Each field is a query parameter of the Transcripts page."""

    step: int
    call: int | None = None
    """Its number within the step, from 1."""
    agent: str | None = None
    """The id of the sub-agent whose step it is."""


def matching_calls(store: Store, transcript_id: str, where: Filter) -> list[Place]:
    """The first call of the transcript, and of each sub-agent below it, that a filter on calls is about."""
    if not (where.tool or where.error or where.only == "tool_errors"):
        return []
    sql = f"""
    SELECT step, call, nullif(transcript_id, $id) AS agent FROM tool_calls
    WHERE serial IN (SELECT serial FROM transcripts WHERE $id IN (root_id, transcript_id)) AND {browsing.calls(where)}
    QUALIFY row_number() OVER (PARTITION BY transcript_id ORDER BY step, call) = 1
    """
    return store.structs(Place, sql, id=transcript_id, tool=where.tool, error=where.error)

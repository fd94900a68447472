"""Which verdicts stand. It is kept in `verdicts.stands`, so whatever could change it must call `settle`."""

from typing import Any

from stepmark_core.store.engine.store import Store


def settle(store: Store, condition: str = "true", **params: Any) -> None:
    """Work out again which verdicts stand. The condition takes all of an item's on a criterion, or none.

    Of those that are neither stale nor under another wording, it is the latest, and an answer before any unscored one.
    """
    sql = f"""
    UPDATE verdicts SET stands = now_stands FROM (
        SELECT v.rowid AS row, stands,
            NOT stale AND coalesce(v.criterion_version = c.version, v.criterion_version IS NULL) AS counts,
            counts AND row_number() OVER (
                PARTITION BY transcript_id, step, other_id, criterion, grader, shown_order, repeat
                ORDER BY counts DESC, verdict IS NOT NULL DESC, seq DESC
            ) = 1 AS now_stands
        FROM verdicts v
        LEFT JOIN (SELECT criterion, criterion_version AS version FROM current_criteria) c USING (criterion)
        WHERE {condition}
    ) own WHERE verdicts.rowid = own.row AND own.stands <> now_stands
    """
    store.execute(sql, **params)

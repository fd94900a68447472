"""The rows that a report's figures rest on, out of one workspace and into an empty one."""

from collections.abc import Mapping, Sequence

from stepmark_core.store.engine.store import Row, Store

_IN_RUN = "($run IS NULL OR transcript_id IN (SELECT transcript_id FROM transcripts WHERE run = $run))"

# No transcript text, prompt or raw reply leaves. Labels of every run do, since they show how far an audit got.
_QUERIES = {
    "runs": "SELECT run, first_name FROM runs WHERE $run IS NULL OR run = $run ORDER BY run",
    "transcripts": f"""
        SELECT transcript_id, run, source_id, task, trial, model, score, steps, agent_steps, output_tokens,
            parent_id, root_id, content_hash
        FROM transcripts WHERE {_IN_RUN} ORDER BY run, transcript_id
        """,
    "rubrics": "SELECT * EXCLUDE (created_at) FROM rubrics ORDER BY seq",
    "criteria": "SELECT * EXCLUDE (created_at) FROM criteria ORDER BY seq",
    "verdicts": f"""
        SELECT * EXCLUDE (created_at, prompt_id, reply, details, key, stale) FROM verdicts
        WHERE NOT stale AND {_IN_RUN} ORDER BY seq
        """,
    "labels": f"""
        SELECT * EXCLUDE (created_at) REPLACE (CASE WHEN {_IN_RUN} THEN note END AS note) FROM labels ORDER BY seq
        """,
    "audits": "SELECT * EXCLUDE (created_at) FROM audits ORDER BY audit_id",
}
_LEFT_OUT: dict[str, Row] = {
    "transcripts": {
        **dict.fromkeys(
            ("tool_calls", "tool_results", "tool_errors_marked", "tool_errors_inferred", "record"), 0
        ),
        **dict.fromkeys(("scores", "tools", "metadata", "format", "source", "identity"), ""),
        "image_ids": [],
        "serial": 0,
    },
    "verdicts": {"details": "{}", "key": "", "stale": False},
}
TABLES = tuple(_QUERIES)


def extract(store: Store, table: str, *, run: str | None) -> list[Row]:
    query = _QUERIES[table]
    return store.rows(query, run=run) if "$run" in query else store.rows(query)


def restore(store: Store, tables: Mapping[str, Sequence[Row]]) -> None:
    with store.transaction():
        for table in TABLES:
            store.insert(table, [row | _LEFT_OUT.get(table, {}) for row in tables[table]])


def labellers(store: Store, *, run: str | None) -> list[Row]:
    """Who labelled, and how."""
    return store.rows(
        f"""
        SELECT reviewer, kind, count(*) AS labels, count(*) FILTER (blind) AS blind,
            count(*) FILTER (implied) AS implied, list(DISTINCT picked ORDER BY picked) AS picked
        FROM current_labels WHERE NOT deferred AND {_IN_RUN} GROUP BY reviewer, kind ORDER BY reviewer, kind
        """,
        run=run,
    )


def audit_progress(store: Store, *, run: str | None = None) -> list[Row]:
    """Each audit, with how many of its sample have a label."""
    return store.rows(
        """
        SELECT audit_id, run, seed, size, len(population) AS population, coalesce(labelled, 0) AS labelled
        FROM audits LEFT JOIN (
            SELECT audit_id, count(*) AS labelled
            FROM (SELECT audit_id, unnest(population[:size]) AS transcript_id FROM audits)
            SEMI JOIN (SELECT * FROM current_labels WHERE NOT deferred) USING (transcript_id) GROUP BY audit_id
        ) USING (audit_id)
        WHERE $run IS NULL OR run IS NULL OR run = $run ORDER BY audit_id
        """,
        run=run,
    )

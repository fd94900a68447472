"""The rows that a report's figures rest on, and who labelled them."""

from collections.abc import Iterator

from msgspec import Struct

from stepmark_core.model.selection import Selection
from stepmark_core.store import Row, Store
from stepmark_core.store.catalog import Table
from stepmark_core.store.queries.selections import selected

BATCH_ROWS = 20_000


class Labeller(Struct, frozen=True):
    reviewer: str
    kind: str
    labels: int
    blind: int
    implied: int
    picked: list[str]


def extract(store: Store, table: Table, selection: Selection) -> Iterator[list[Row]]:
    """Every label leaves, since those outside the selection show how far an audit got. Their notes do not."""
    columns, rows = table.bundled, table.rows_of(selection, running=False)
    if table.name == "labels":
        columns, rows = f"{columns} REPLACE (CASE WHEN {rows} THEN note END AS note)", "true"
    current = "AND NOT stale" if "stale" in table.unbundled else ""
    return store.batches(
        f"SELECT {columns} FROM {table.name} WHERE {rows} {current} ORDER BY rowid", BATCH_ROWS
    )


def labellers(store: Store, selection: Selection) -> list[Labeller]:
    sql = f"""
    SELECT reviewer, kind, count(*) AS labels, count(*) FILTER (blind) AS blind,
        count(*) FILTER (implied) AS implied, list(DISTINCT picked ORDER BY picked) AS picked
    FROM current_labels WHERE NOT deferred AND {selected(selection.with_retried)}
    GROUP BY reviewer, kind ORDER BY reviewer, kind
    """
    return store.structs(Labeller, sql)

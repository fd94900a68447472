"""The workspace's DuckDB file. All SQL lives in this package."""

from stepmark_core.store.engine.remembering import remembered, without_lag
from stepmark_core.store.engine.store import Frame, Row, Store

__all__ = ["Frame", "Row", "Store", "remembered", "without_lag"]

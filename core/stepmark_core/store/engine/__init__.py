"""Holding the DuckDB file, and running SQL on it."""

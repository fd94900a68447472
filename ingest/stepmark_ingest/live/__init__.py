"""Spans that are sent while an agent runs."""

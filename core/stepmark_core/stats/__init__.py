"""Intervals, and pass rates over repeated trials."""

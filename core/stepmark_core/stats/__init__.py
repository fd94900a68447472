"""Intervals, paired changes, series, and pass rates over repeated trials."""

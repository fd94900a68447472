"""The Grade page."""

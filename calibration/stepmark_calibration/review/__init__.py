"""Audits, queues, and one reviewer's way through a queue."""

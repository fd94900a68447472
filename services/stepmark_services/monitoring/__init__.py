"""Monitors: grading a sample of what arrives within a daily budget, and raising alarms."""

"""Asking a model why runs failed, and sorting its notes into causes. Nothing here makes a verdict."""

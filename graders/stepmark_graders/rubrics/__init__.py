"""Rubric files, and the code checks that they can name."""

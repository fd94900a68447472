"""One grading run: what to ask, what to reuse, and what to save."""

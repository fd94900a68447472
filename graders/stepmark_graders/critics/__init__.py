"""Small models that are trained on labels, and grade from facts and other graders' verdicts."""

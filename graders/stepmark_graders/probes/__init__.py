"""Testing a grader with no labels."""

"""The kinds of grader, a file each. Each is a `grader.Grader`, and `roster.KINDS` lists them."""

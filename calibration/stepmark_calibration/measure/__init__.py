"""How far a grader agrees with the labels, and what follows from that."""

"""Why an agent fails: diagnoses that need no model, and causes ranked by their share."""

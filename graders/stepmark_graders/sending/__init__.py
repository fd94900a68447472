"""Getting a prompt to a model: now, in a batch or as a dry run, within a budget."""

"""Messages in any dialect to the steps of a transcript."""

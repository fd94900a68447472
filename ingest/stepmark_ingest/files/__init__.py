"""Finding files, and cutting them into JSON records."""

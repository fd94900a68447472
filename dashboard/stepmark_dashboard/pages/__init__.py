"""A module or a folder for each page. A page queries, then draws."""

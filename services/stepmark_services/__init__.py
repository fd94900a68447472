"""What a user does, written once for the API, the commands and the pages."""

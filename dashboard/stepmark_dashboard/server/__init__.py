"""The web server, its guard, and what all sessions share."""

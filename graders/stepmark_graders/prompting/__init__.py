"""A transcript to a prompt, and a reply to an answer."""

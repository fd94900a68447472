"""Files to stored transcripts: planning the work, reading, and saving."""

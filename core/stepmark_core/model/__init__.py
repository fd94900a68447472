"""Transcripts, criteria, verdicts and labels, as typed values."""

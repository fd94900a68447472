-- An evaluation may name only the model's response that it scores. Its score is then copied to that call's trace.
ALTER TABLE spans ADD COLUMN response_id TEXT;
ALTER TABLE spans ADD COLUMN scored_response TEXT;

UPDATE spans SET response_id = span ->> '$[0].response_id' WHERE call_name IS NOT NULL OR logged_for IS NOT NULL;

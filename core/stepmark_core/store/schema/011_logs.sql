-- A log record is kept among the spans, with the id of the span whose messages it holds.
ALTER TABLE spans ADD COLUMN logged_for TEXT;

ALTER TABLE received_traces ADD COLUMN has_logs BOOLEAN DEFAULT false;
ALTER TABLE received_traces ADD COLUMN logs_due TIMESTAMPTZ;

CREATE OR REPLACE VIEW running_transcripts AS
SELECT DISTINCT unnest(transcript_ids) AS transcript_id FROM received_traces
WHERE is_pending OR running_until > now() OR logs_due > now();

-- What ties a trace to the other turns of its conversation, as of its span numbered `last_seq`: hashes of the replies
-- that it gave, and of those that it was sent as history.
CREATE TABLE trace_links (
    run TEXT NOT NULL,
    trace_id TEXT NOT NULL,
    last_seq BIGINT NOT NULL,
    session TEXT,
    replies BIGINT[] NOT NULL,
    history BIGINT[] NOT NULL
);

-- An end user's rating. `id` is a trace's or a transcript's, which may have yet to arrive.
CREATE TABLE received_feedback (
    seq BIGINT NOT NULL,
    id TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    comment TEXT,
    received_at TIMESTAMPTZ NOT NULL DEFAULT now()
);

-- A conversation's transcript is named after its first trace.
CREATE TABLE later_turns (run TEXT NOT NULL, trace_id TEXT NOT NULL, first_trace_id TEXT NOT NULL);

INSERT INTO later_turns
SELECT DISTINCT sent.run, trace_id, source_id
FROM (SELECT run, trace_id, unnest(transcript_ids) AS transcript_id FROM received_traces) sent
JOIN transcripts USING (transcript_id) WHERE parent_id IS NULL AND source_id <> trace_id AND source_id NOT LIKE '%/%';

-- The transcripts that each id names, and which `turn` of them. Several runs may hold a copy of one trace, but any
-- other source id that several transcripts share, such as a task's, names none of them.
CREATE VIEW feedback_subjects AS
WITH given AS (SELECT DISTINCT id FROM received_feedback)
SELECT id, root_id AS transcript_id, coalesce(source_id, id) AS turn FROM given JOIN transcripts ON id = transcript_id
UNION
SELECT id, root_id, id FROM given JOIN transcripts ON id = source_id
QUALIFY count(*) OVER (PARTITION BY id) = 1 OR format IN (SELECT DISTINCT format FROM spans)
UNION
SELECT id, root_id, id FROM given JOIN later_turns ON id = trace_id
JOIN transcripts ON transcripts.run = later_turns.run AND source_id = first_trace_id;

CREATE VIEW feedback AS
SELECT transcript_id, turn, name, value, comment, received_at FROM received_feedback JOIN feedback_subjects USING (id)
QUALIFY row_number() OVER (PARTITION BY transcript_id, turn, name ORDER BY seq DESC) = 1;

-- In an audit's conditions, these names meant fields of the metadata.
UPDATE audits SET conditions = [regexp_replace(one, '^(and )?feedback\.', '\1metadata.feedback.') FOR one IN conditions];

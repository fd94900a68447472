ALTER TABLE audits ADD COLUMN conditions TEXT[] DEFAULT [];

ALTER TABLE verdicts ADD COLUMN judged_by TEXT DEFAULT 'model';
UPDATE verdicts SET judged_by = 'code'
WHERE starts_with(grader, 'check/') OR starts_with(details ->> 'stage', 'check/');

ALTER TABLE criteria ADD COLUMN answers TEXT[];
UPDATE criteria SET answers = ['unknown']
    || CASE level WHEN 'pair' THEN ['a', 'b', 'tie'] ELSE coalesce(json_keys(definition, '$.scale'), ['pass', 'fail']) END;

-- Asking again measures a grader's consistency. Every other figure counts its first answer alone.
CREATE VIEW first_verdicts AS FROM current_verdicts WHERE repeat = 1;

CREATE VIEW independent_verdicts AS FROM first_verdicts WHERE mode <> 'self_review';

-- The labels that have a say on an item: the latest adjudicated one, else people's, else models'.
-- An answer that the criterion no longer takes has none.
CREATE VIEW deciding_labels AS
FROM (
    SELECT l.* FROM current_labels l LEFT JOIN current_criteria c USING (criterion)
    WHERE verdict IS NOT NULL AND coalesce(list_contains(c.answers, verdict), true)
    QUALIFY rank() OVER (
        PARTITION BY transcript_id, step, other_id, criterion
        ORDER BY kind <> 'adjudicated', kind <> 'human', CASE kind WHEN 'adjudicated' THEN -l.seq END
    ) = 1
) WHERE verdict <> 'unknown';

-- Their majority. A tie waits for adjudication. Of the labels that agree, `seq` names one with a note.
CREATE VIEW settled_labels AS
SELECT transcript_id, step, other_id, criterion, verdict, kind, count(*) AS votes,
    bool_and(coalesce(blind, false)) AS blind, min(note) AS note, first(seq ORDER BY note, seq) AS seq,
    CASE kind WHEN 'model-labelled' THEN 'model' ELSE 'person' END AS judged_by
FROM deciding_labels GROUP BY transcript_id, step, other_id, criterion, verdict, kind
QUALIFY count(*) OVER (PARTITION BY transcript_id, step, other_id, criterion ORDER BY votes DESC) = 1;

-- A batch is recorded before it is submitted, and confirmed once the server's id for it is known.
ALTER TABLE batches ADD COLUMN confirmed BOOLEAN DEFAULT true;
ALTER TABLE batches ADD COLUMN request_ids TEXT[];

-- The paid work that each grading run has taken on. A row counts only while its owner holds its lock file.
CREATE TABLE claims (
    claim_id TEXT NOT NULL,
    process BIGINT NOT NULL,
    work TEXT[] NOT NULL,
    transcript_ids TEXT[] NOT NULL,
    batched TEXT[] NOT NULL
);

ALTER TABLE sources ADD COLUMN subagents INTEGER DEFAULT 0;
ALTER TABLE sources ADD COLUMN reader_version INTEGER DEFAULT 1;
ALTER TABLE sources ADD COLUMN format_given BOOLEAN DEFAULT false;
ALTER TABLE sources ADD COLUMN neighbours TEXT DEFAULT '{}';

ALTER TABLE transcripts ADD COLUMN inherited_steps INTEGER DEFAULT 0;
ALTER TABLE transcripts ADD COLUMN reader_version INTEGER DEFAULT 1;

ALTER TABLE steps ADD COLUMN cache_write_1h_tokens BIGINT;
ALTER TABLE steps ADD COLUMN cost_usd DOUBLE;
ALTER TABLE steps ADD COLUMN event_id BIGINT;
ALTER TABLE steps ADD COLUMN origin TEXT;
ALTER TABLE steps ADD COLUMN inherited BOOLEAN DEFAULT false;
ALTER TABLE tool_calls ADD COLUMN inherited BOOLEAN DEFAULT false;

-- A trace may arrive in parts, so its transcript is made again from these whenever more of it comes.
CREATE TABLE spans (
    seq BIGINT NOT NULL,
    run TEXT NOT NULL,
    trace_id TEXT NOT NULL,
    span_id TEXT NOT NULL,
    is_half BOOLEAN NOT NULL,
    started_at TIMESTAMPTZ,
    reader TEXT NOT NULL,
    content_hash TEXT,
    session TEXT,
    format TEXT NOT NULL,
    source TEXT NOT NULL,
    span TEXT NOT NULL USING COMPRESSION zstd
);

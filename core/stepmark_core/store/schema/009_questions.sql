-- `version` is that of a model's prompt, or for a finding, of its question.
ALTER TABLE diagnoses ADD COLUMN origin INTEGER;
ALTER TABLE diagnoses ADD COLUMN title TEXT;
ALTER TABLE diagnoses ADD COLUMN version TEXT;

CREATE TABLE tracked (criterion TEXT NOT NULL);

CREATE VIEW questions AS
SELECT criterion, definition ->> 'question' AS question, criterion_version, seq,
    criterion IN (FROM tracked) AS is_tracked
FROM current_criteria WHERE (definition ->> 'ask') = 'true';

-- Every failure has a diagnosis by the rules. A model's is kept without one, since it was paid for, but is not shown.
-- A finding stands for as long as its question's wording does.
CREATE OR REPLACE VIEW current_diagnoses AS
SELECT d.transcript_id, step, c.name AS cause, note, blame, diagnosed_by, quotes, is_sorted, round,
    r.transcript_id IS NOT NULL AS is_reassigned, d.criterion, origin, title
FROM diagnoses d SEMI JOIN transcripts t ON t.transcript_id = d.transcript_id AND t.content_hash = d.content_hash
LEFT JOIN reassignments r ON r.transcript_id = d.transcript_id AND r.criterion = d.criterion
LEFT JOIN causes c
    ON c.criterion = d.criterion AND c.cause = CASE WHEN r.transcript_id IS NULL THEN d.cause ELSE r.cause END
LEFT JOIN questions q ON q.criterion = d.criterion
WINDOW own AS (PARTITION BY d.transcript_id, d.criterion)
QUALIFY row_number() OVER (own ORDER BY diagnosed_by = 'rules', d.round DESC) = 1
    AND CASE WHEN q.criterion IS NULL THEN bool_or(diagnosed_by = 'rules') OVER own
        ELSE d.version = q.criterion_version END;

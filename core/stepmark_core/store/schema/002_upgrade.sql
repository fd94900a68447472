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

-- Letter case makes no second reviewer. The first spelling stands.
UPDATE labels SET reviewer = first.spelling
FROM (SELECT arg_min(reviewer, seq) AS spelling FROM labels GROUP BY lower(reviewer)) first
WHERE lower(reviewer) = lower(first.spelling) AND reviewer <> first.spelling;

-- A browser sends what a reviewer did until it hears back. With these, nothing is done twice.
CREATE TABLE receipts (event_id TEXT NOT NULL);

-- The labels that have a say on an item: the latest adjudicated one, else people's, else models'.
-- An answer that the criterion no longer takes has none.
--
-- A first-bad-step answer is one judgement, stored as implied passes from the agent's first step up to one fail. Its
-- labels carry that step as `first_bad`, which is 0 for no bad step and -1 for a lone unknown. They lose their say
-- together: to such an answer of higher standing, or when a label of higher standing contradicts any of them.
CREATE VIEW deciding_labels AS
WITH usable AS (
    SELECT l.*, CASE kind WHEN 'adjudicated' THEN l.seq WHEN 'human' THEN 0 ELSE -1 END AS standing
    FROM current_labels l LEFT JOIN current_criteria c USING (criterion)
    WHERE verdict IS NOT NULL AND coalesce(list_contains(c.answers, verdict), true)
), answers AS (
    SELECT *,
        CASE
            WHEN count(*) OVER answer = 1 AND verdict = 'unknown' THEN -1
            WHEN count(*) FILTER (NOT implied) OVER answer <= 1 AND bool_and(implied OR verdict = 'fail') OVER answer
                AND min(step) OVER answer <= min(step) FILTER (implied) OVER (PARTITION BY transcript_id, criterion)
            THEN coalesce(max(step) FILTER (NOT implied) OVER answer, 0)
        END AS first_bad,
        standing < max(standing) OVER item AND verdict <> arg_max(verdict, (standing, seq)) OVER item AS contradicted
    FROM usable
    WINDOW answer AS (PARTITION BY transcript_id, other_id, criterion, reviewer, kind),
        item AS (PARTITION BY transcript_id, step, other_id, criterion)
), upheld AS (
    FROM answers WINDOW answer AS (PARTITION BY transcript_id, other_id, criterion, reviewer, kind)
    QUALIFY first_bad IS NULL OR (
        NOT bool_or(contradicted) OVER answer AND max(standing) OVER answer
            = max(standing) FILTER (first_bad IS NOT NULL) OVER (PARTITION BY transcript_id, other_id, criterion)
    )
)
FROM (
    SELECT * EXCLUDE (standing, contradicted) FROM upheld
    QUALIFY standing = max(standing) OVER (PARTITION BY transcript_id, step, other_id, criterion)
) WHERE verdict <> 'unknown';

-- Their majority, in which first-bad-step answers win or lose whole. A tie waits for adjudication.
-- Of the labels that agree, `seq` names one with a note.
CREATE VIEW settled_labels AS
SELECT transcript_id, step, other_id, criterion, verdict, kind, count(*) AS votes,
    bool_and(coalesce(blind, false)) AS blind, min(note) AS note, first(seq ORDER BY note, seq) AS seq,
    CASE kind WHEN 'model-labelled' THEN 'model' ELSE 'person' END AS judged_by
FROM (
    FROM (
        SELECT *, count(DISTINCT reviewer) OVER (PARTITION BY transcript_id, criterion, first_bad) AS backers
        FROM deciding_labels
    )
    QUALIFY first_bad IS NULL
        OR count(DISTINCT first_bad) OVER (PARTITION BY transcript_id, criterion ORDER BY backers DESC) = 1
) GROUP BY transcript_id, step, other_id, criterion, verdict, kind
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

CREATE TABLE notes (
    seq BIGINT NOT NULL,
    transcript_id TEXT NOT NULL,
    step INTEGER,
    reviewer TEXT NOT NULL,
    note TEXT NOT NULL,
    tags TEXT[] NOT NULL,
    created_at TIMESTAMPTZ NOT NULL DEFAULT now()
);

CREATE VIEW all_notes AS
SELECT transcript_id, step, reviewer, note, tags, NULL::TEXT AS criterion, created_at, seq FROM notes
UNION ALL
SELECT transcript_id, step, reviewer, coalesce(note, ''), tags, criterion, created_at, NULL FROM current_labels
WHERE (note IS NOT NULL OR tags <> []) AND NOT deferred;

-- A transcript has at most two: the rules', and a model's. `round` rises with each `diagnose` that meets new failures.
CREATE TABLE diagnoses (
    transcript_id TEXT NOT NULL,
    step INTEGER,
    cause TEXT,
    note TEXT NOT NULL,
    blame TEXT,
    diagnosed_by TEXT NOT NULL,
    quotes STRUCT(step INTEGER, text TEXT, found BOOLEAN)[] NOT NULL,
    is_sorted BOOLEAN NOT NULL,
    round INTEGER NOT NULL,
    content_hash TEXT NOT NULL,
    criterion TEXT
);

-- `cause` is the name that it was found under. Renaming and merging change only `name`.
CREATE TABLE causes (
    cause TEXT NOT NULL,
    name TEXT NOT NULL,
    description TEXT NOT NULL,
    tool TEXT,
    by_rules BOOLEAN NOT NULL
);

CREATE TABLE reassignments (transcript_id TEXT NOT NULL, cause TEXT);

-- Every failure has a diagnosis by the rules. A model's is kept without one, since it was paid for, but is not shown.
CREATE VIEW current_diagnoses AS
SELECT d.transcript_id, step, c.name AS cause, note, blame, diagnosed_by, quotes, is_sorted, round,
    r.transcript_id IS NOT NULL AS is_reassigned
FROM diagnoses d SEMI JOIN transcripts t ON t.transcript_id = d.transcript_id AND t.content_hash = d.content_hash
LEFT JOIN reassignments r ON r.transcript_id = d.transcript_id
LEFT JOIN causes c ON c.cause = CASE WHEN r.transcript_id IS NULL THEN d.cause ELSE r.cause END
QUALIFY row_number() OVER (PARTITION BY d.transcript_id ORDER BY diagnosed_by = 'rules', d.round DESC) = 1
    AND bool_or(diagnosed_by = 'rules') OVER (PARTITION BY d.transcript_id);

-- The traces that were sent to the receiver. One is pending from when its spans are stored until they are assembled.
CREATE TABLE received_traces (
    run TEXT NOT NULL,
    trace_id TEXT NOT NULL,
    given_name TEXT NOT NULL,
    name_rank INTEGER NOT NULL,
    deliveries INTEGER NOT NULL,
    is_pending BOOLEAN NOT NULL,
    received_at TIMESTAMPTZ NOT NULL,
    running_until TIMESTAMPTZ,
    transcript_ids TEXT[] NOT NULL,
    has_content BOOLEAN,
    is_cut BOOLEAN NOT NULL,
    failure TEXT
);

CREATE VIEW running_transcripts AS
SELECT DISTINCT unnest(transcript_ids) AS transcript_id FROM received_traces WHERE is_pending OR running_until > now();

-- A wording is tuned if it was first saved after some wording of its criterion had been tried on the labels.
ALTER TABLE criteria ADD COLUMN tuned BOOLEAN DEFAULT false;
UPDATE criteria SET tuned = true FROM (
    SELECT criterion, criterion_version, min(created_at) AS saved_at FROM criteria GROUP BY ALL
) own JOIN (
    SELECT criterion, min(v.created_at) AS tried_at FROM verdicts v ANTI JOIN criteria c
        ON c.criterion_version = v.criterion_version AND c.created_at <= v.created_at
    WHERE v.criterion_version IS NOT NULL GROUP BY ALL
) tried USING (criterion)
WHERE criteria.criterion_version = own.criterion_version AND tried_at <= saved_at;

-- `definition` is a critic, or a criterion with guidance. The latest row of a name is the one in use.
CREATE TABLE alignments (
    seq BIGINT NOT NULL,
    name TEXT NOT NULL,
    criterion TEXT NOT NULL,
    method TEXT NOT NULL,
    definition TEXT NOT NULL,
    result TEXT,
    created_at TIMESTAMPTZ NOT NULL DEFAULT now()
);

-- Someone was shown a grader's disagreements with held-back labels.
CREATE TABLE held_back_looks (
    criterion TEXT NOT NULL,
    criterion_version TEXT,
    grader TEXT NOT NULL,
    created_at TIMESTAMPTZ NOT NULL DEFAULT now()
);

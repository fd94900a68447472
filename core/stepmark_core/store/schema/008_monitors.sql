-- A monitor as it last ran. `baselines` is JSON: each criterion's grader, and the hash that its results are kept under.
CREATE TABLE monitors (
    monitor TEXT NOT NULL,
    conditions TEXT[] NOT NULL,
    baselines TEXT NOT NULL,
    sample DOUBLE NOT NULL,
    daily_usd DOUBLE,
    max_fail_rate DOUBLE,
    started_at TIMESTAMPTZ NOT NULL,
    checked_at TIMESTAMPTZ NOT NULL,
    reserve_usd DOUBLE NOT NULL,
    problem TEXT
);

-- What was here before a monitor began has a row with no `seq`, since a repair makes a transcript look newly ingested.
-- The hashes are of the content that was last checked and graded.
CREATE TABLE monitored (
    monitor TEXT NOT NULL,
    transcript_id TEXT NOT NULL,
    seq BIGINT,
    taken_at TIMESTAMPTZ,
    happened_at TIMESTAMPTZ,
    chance DOUBLE,
    drawn BOOLEAN NOT NULL DEFAULT false,
    checked_hash TEXT,
    graded_hash TEXT,
    gradings INTEGER NOT NULL DEFAULT 0,
    tries INTEGER NOT NULL DEFAULT 0
);

-- `failed` is null if the grader gave neither a pass nor a fail. A failure is sorted into a group from `sort_at` on.
CREATE TABLE monitor_results (
    monitor TEXT NOT NULL,
    transcript_id TEXT NOT NULL,
    criterion TEXT NOT NULL,
    baseline TEXT NOT NULL,
    failed BOOLEAN,
    sort_at TIMESTAMPTZ,
    sortings INTEGER NOT NULL DEFAULT 0,
    sort_error TEXT
);

-- The `seq` columns are those of `monitored`. `facts` is JSON, as it is sent.
CREATE TABLE alarms (
    alarm_id TEXT NOT NULL,
    monitor TEXT NOT NULL,
    kind TEXT NOT NULL,
    criterion TEXT,
    baseline TEXT,
    message TEXT NOT NULL,
    facts TEXT NOT NULL,
    usual_rate DOUBLE,
    first_seq BIGINT NOT NULL,
    raised_seq BIGINT NOT NULL,
    ended_seq BIGINT,
    raised_at TIMESTAMPTZ NOT NULL,
    ended_at TIMESTAMPTZ,
    sent_at TIMESTAMPTZ,
    tries INTEGER NOT NULL,
    tried_at TIMESTAMPTZ,
    send_error TEXT
);

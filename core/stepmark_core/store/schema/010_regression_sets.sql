-- Tasks that were exported to be run again. A set has a row for each run that it was chosen from.
-- `used` holds the transcripts whose results decided the choice, and which a comparison must therefore leave out.
CREATE TABLE regression_sets (
    run TEXT NOT NULL,
    conditions TEXT[] NOT NULL,
    chosen TEXT[] NOT NULL,
    controls TEXT[] NOT NULL,
    used TEXT[] NOT NULL,
    created_at TIMESTAMPTZ NOT NULL DEFAULT now()
);

-- The latest dashboard that was started on this file, so that other processes can link to it.
CREATE TABLE dashboards (workspace TEXT NOT NULL, host TEXT NOT NULL, pid BIGINT NOT NULL, started DOUBLE NOT NULL);

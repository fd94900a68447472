-- Whether a model wrote a note, which its name alone cannot say.
ALTER TABLE notes ADD COLUMN by_model BOOLEAN DEFAULT false;

-- The dashboards that were started on this file, so that other processes can link to one while its process lives.
DROP TABLE dashboards;
CREATE TABLE dashboards (workspace TEXT NOT NULL, address TEXT NOT NULL, pid BIGINT NOT NULL, started DOUBLE NOT NULL);

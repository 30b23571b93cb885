-- Access

-- 1 until defaults from before credential_hosts have been checked against the feeds that inherited their credentials.
ALTER TABLE meta ADD COLUMN open_credentials INTEGER NOT NULL DEFAULT 0;
UPDATE meta SET open_credentials = 1;

-- The tokens of the API. Only a SHA-256 hash of each is kept. feed_id is set for the role upload.
CREATE TABLE tokens (
    no INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    hash BLOB NOT NULL UNIQUE,
    role TEXT NOT NULL,
    feed_id TEXT,
    created_at INTEGER NOT NULL
) STRICT;

-- Who changed or decided what. Rows are in the order of their times, so the oldest are pruned without an index on at.
CREATE TABLE audit (
    no INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    actor TEXT,
    via TEXT NOT NULL,
    op TEXT NOT NULL,
    feed_id TEXT,
    old TEXT,
    new TEXT
) STRICT;
CREATE INDEX audit_feed ON audit (feed_id, no) WHERE feed_id IS NOT NULL;

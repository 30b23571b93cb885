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

-- Holds, and a feed's end

-- The keys that an approve or a reject is about, as a JSON list. NULL means all.
ALTER TABLE requests ADD COLUMN keys TEXT;
-- 1 once the feed's rekey setting has allowed its one change of identity.
ALTER TABLE feeds ADD COLUMN rekey_used INTEGER NOT NULL DEFAULT 0;
-- The time before this does not count towards expire_after.
ALTER TABLE feeds ADD COLUMN resumed_at INTEGER;
-- Why the app has been told to hide the feed's records, as bits: 1 for feed.unlisted, and 2 for feed.gone.
ALTER TABLE feeds ADD COLUMN hidden INTEGER NOT NULL DEFAULT 0;
UPDATE feeds SET hidden = 2 WHERE paused = 1 AND failure_code = 'gone';

-- The config file's profiles, as a JSON object of settings by name.
ALTER TABLE meta ADD COLUMN profiles TEXT NOT NULL DEFAULT '{}';

-- A copy from state, for filters and totals.
ALTER TABLE feeds ADD COLUMN stale INTEGER NOT NULL DEFAULT 0;
CREATE INDEX feeds_stale ON feeds (id) WHERE stale > 0;

-- The problems of each feed's last reading, as compressed JSON. They are too many for state, which every poll reads.
CREATE TABLE problems (
    feed INTEGER PRIMARY KEY,
    data BLOB NOT NULL
) STRICT;

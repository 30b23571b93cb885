-- Feeds

-- Why Feedmill itself cannot work on the feed, such as a damaged row or a commit that failed.
ALTER TABLE feeds ADD COLUMN error TEXT;
-- Which share of the download slots the feed may use: 0 is small, 1 large or unknown, and 2 slow.
ALTER TABLE feeds ADD COLUMN download_class INTEGER NOT NULL DEFAULT 0;
-- 1 while a leased feed has been waiting long for a core or for memory, which counts as late.
ALTER TABLE feeds ADD COLUMN waiting INTEGER NOT NULL DEFAULT 0;
-- 1 if a command has set due_at since the feed was claimed, so that the commit must keep it.
ALTER TABLE feeds ADD COLUMN rescheduled INTEGER NOT NULL DEFAULT 0;
-- The newest request that the current lease has taken.
ALTER TABLE feeds ADD COLUMN claimed_request INTEGER;

-- Copies from state and error, for filters and totals.
ALTER TABLE feeds ADD COLUMN stale INTEGER NOT NULL DEFAULT 0;
ALTER TABLE feeds ADD COLUMN failure_code TEXT NOT NULL DEFAULT '';
CREATE INDEX feeds_stale ON feeds (id) WHERE stale > 0;
CREATE INDEX feeds_failures ON feeds (failure_code, host, id, paused, due_at) WHERE failing > 0;

-- Hashes of the feed's address and of its adopted move. url_hash is NULL until a daemon has filled in both of them,
-- failure_code and the feed's search text.
ALTER TABLE feeds ADD COLUMN url_hash INTEGER;
ALTER TABLE feeds ADD COLUMN moved_hash INTEGER;
CREATE INDEX feeds_url ON feeds (url_hash);
CREATE INDEX feeds_moved ON feeds (moved_hash) WHERE moved_hash IS NOT NULL;

-- Each feed's id and host without letter case. A search reads all of this table, so it is narrow and no poll writes it.
CREATE TABLE search (
    id TEXT PRIMARY KEY,
    text TEXT NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO search SELECT id, lower(id || ' ' || host) FROM feeds;

-- The problems of each feed's last reading, as compressed JSON. They are too many for state, which every poll reads.
CREATE TABLE problems (
    feed INTEGER PRIMARY KEY,
    data BLOB NOT NULL
) STRICT;

-- The config file's profiles, as a JSON object of settings by name.
ALTER TABLE meta ADD COLUMN profiles TEXT NOT NULL DEFAULT '{}';

-- Requests

ALTER TABLE requests ADD COLUMN traceparent TEXT;
-- With the narrower condition, a planner cannot choose this index for a search by feed.
DROP INDEX requests_window_pending;
CREATE INDEX requests_window_pending ON requests (window_no) WHERE result IS NULL AND window_no IS NOT NULL;
-- With a condition, a planner cannot read all of the index to find a row by its second column.
DROP INDEX requests_window;
CREATE INDEX requests_window ON requests (window_no, no) WHERE window_no IS NOT NULL;

-- Delivery

-- The routes by which the waiting rows of the outbox have been given their queues, or '' for none.
ALTER TABLE meta ADD COLUMN routes TEXT NOT NULL DEFAULT '';

-- The queues of routes. Each numbers its own messages, as meta.last_seq does for the sink's queue.
CREATE TABLE queues (
    name TEXT PRIMARY KEY,
    last_seq INTEGER NOT NULL
) STRICT;

-- Rows with the same feed_id are delivered in order. It is NULL in a row that follows all earlier ones,
-- and '' in a row from before this column.
ALTER TABLE outbox ADD COLUMN feed_id TEXT DEFAULT '';
-- How many sequence numbers before this row belonged to the damaged messages that it replaces.
ALTER TABLE outbox ADD COLUMN skipped INTEGER NOT NULL DEFAULT 0;
-- Before a row has a seq, this is the queue that it waits for, or '' if no route has been applied to it.
-- After that it is a name from queues, or '' for the sink's queue.
ALTER TABLE outbox ADD COLUMN queue TEXT NOT NULL DEFAULT '';
-- The job and retries of the row's route as JSON, or NULL for the sink's.
ALTER TABLE outbox ADD COLUMN job TEXT;
ALTER TABLE outbox ADD COLUMN profile TEXT;
-- 1 if the row may come from a scan window, whose window.finished must then follow it in any queue.
ALTER TABLE outbox ADD COLUMN in_window INTEGER NOT NULL DEFAULT 1;

CREATE INDEX outbox_unsent_by_feed ON outbox (feed_id, no) WHERE sent_at IS NULL;
DROP INDEX outbox_unsent;
CREATE INDEX outbox_unsent ON outbox (sink, queue, no, messages) WHERE sent_at IS NULL;
DROP INDEX outbox_seq;
CREATE UNIQUE INDEX outbox_seq ON outbox (queue, seq) WHERE seq IS NOT NULL;
-- It has a condition for the same reason as requests_window.
DROP INDEX outbox_feed;
CREATE INDEX outbox_feed ON outbox (feed, no) WHERE feed IS NOT NULL;

-- Copies of the rows that could not be read. kind is feed, message or command.
CREATE TABLE quarantine (
    no INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    feed_id TEXT,
    created_at INTEGER NOT NULL,
    resolved INTEGER NOT NULL DEFAULT 0,
    error TEXT NOT NULL,
    data TEXT NOT NULL,
    payload BLOB
) STRICT;
CREATE INDEX quarantine_open ON quarantine (feed_id) WHERE resolved = 0;

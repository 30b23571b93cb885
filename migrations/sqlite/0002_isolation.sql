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

-- Rows with the same feed_id are delivered in order. It is NULL in a row that follows all earlier ones,
-- and '' in a row from before this column.
ALTER TABLE outbox ADD COLUMN feed_id TEXT DEFAULT '';
-- How many sequence numbers before this row belonged to the damaged messages that it replaces.
ALTER TABLE outbox ADD COLUMN skipped INTEGER NOT NULL DEFAULT 0;
CREATE INDEX outbox_unsent_by_feed ON outbox (feed_id, no) WHERE sent_at IS NULL;

-- With the narrower condition, a planner cannot choose this index for a search by feed.
DROP INDEX requests_window_pending;
CREATE INDEX requests_window_pending ON requests (window_no) WHERE result IS NULL AND window_no IS NOT NULL;
-- With a condition, a planner cannot read all of these indexes to find a row by their second column.
DROP INDEX requests_window;
CREATE INDEX requests_window ON requests (window_no, no) WHERE window_no IS NOT NULL;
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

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

-- Feeds, apart from what every poll changes

ALTER TABLE feeds RENAME TO old_feeds;
CREATE TABLE feeds (
    no INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    origin TEXT NOT NULL,
    host TEXT NOT NULL,
    paused INTEGER NOT NULL DEFAULT 0,
    -- The time before this does not count towards expire_after.
    resumed_at INTEGER,
    -- Why the app has been told to hide the feed's records, as bits: 1 for feed.unlisted, and 2 for feed.gone.
    hidden INTEGER NOT NULL DEFAULT 0,
    -- 1 once the feed's rekey setting has allowed its one change of identity.
    rekey_used INTEGER NOT NULL DEFAULT 0,
    -- Rises with each write of a scan, which needs the revision that the scan has read.
    revision INTEGER NOT NULL DEFAULT 0,
    -- Blocks and payloads from this id up are staged and not committed.
    staged INTEGER,
    version INTEGER NOT NULL,
    sink TEXT,
    -- Copies from state and error, for filters and totals.
    failing INTEGER NOT NULL DEFAULT 0,
    failure_code TEXT NOT NULL DEFAULT '',
    held INTEGER NOT NULL DEFAULT 0,
    stale INTEGER NOT NULL DEFAULT 0,
    -- Hashes of the feed's address and of its adopted move.
    url_hash INTEGER,
    moved_hash INTEGER,
    -- Why Feedmill itself cannot work on the feed, such as a damaged row or a commit that failed.
    error TEXT,
    settings TEXT NOT NULL,
    -- The part of the state that every scanned feed has, in binary, and then the part that few have.
    summary BLOB,
    state TEXT NOT NULL DEFAULT '{}',
    -- What only a scan with a body needs: the identity with the problems, and the snapshot's head.
    reading TEXT NOT NULL DEFAULT '{}',
    head BLOB
) STRICT;
INSERT INTO sqlite_sequence SELECT 'feeds', seq FROM sqlite_sequence WHERE name = 'old_feeds';
INSERT INTO feeds (no, id, origin, host, paused, revision, staged, version, sink, failing, failure_code, held, stale,
                   url_hash, moved_hash, error, settings, state, head)
SELECT no, id, origin, substr(host, 1, 253), paused, revision, staged, version, sink, failing, failure_code, held,
       stale, url_hash, moved_hash, error, settings, state, head
FROM old_feeds;

-- What a poll changes even if it finds nothing. It has no index, so that a checkpoint writes little.
CREATE TABLE checks (
    feed INTEGER PRIMARY KEY,
    -- Rises when a commit or a command writes the row, which voids the checks that wait for a checkpoint.
    stamp INTEGER NOT NULL DEFAULT 0,
    due_at INTEGER,
    -- A copy from feeds.
    is_paused INTEGER NOT NULL DEFAULT 0,
    -- Which share of the download slots the feed may use: 0 is small, 1 large or unknown, and 2 slow.
    download_class INTEGER NOT NULL DEFAULT 0,
    scanned_at INTEGER NOT NULL DEFAULT 0,
    -- The result of the last poll, if that was a quiet one since the feed's last commit.
    quiet BLOB
) STRICT;
INSERT INTO checks (feed, due_at, is_paused, download_class, scanned_at)
SELECT no, due_at, paused, download_class, scanned_at FROM old_feeds;

DROP TABLE old_feeds;
CREATE INDEX feeds_paused ON feeds (id) WHERE paused > 0;
CREATE INDEX feeds_failing ON feeds (id) WHERE failing > 0;
CREATE INDEX feeds_failures ON feeds (failure_code, host, id) WHERE failing > 0;
CREATE INDEX feeds_held ON feeds (id) WHERE held > 0;
CREATE INDEX feeds_stale ON feeds (id) WHERE stale > 0;
CREATE INDEX feeds_url ON feeds (url_hash);
CREATE INDEX feeds_moved ON feeds (moved_hash) WHERE moved_hash IS NOT NULL;

-- Rises when the defaults, the profiles or the sink change, so that a process can keep them in memory.
ALTER TABLE meta ADD COLUMN generation INTEGER NOT NULL DEFAULT 0;

-- Nodes

-- Rises each time that a node registers again after it has counted as dead. What it began before cannot commit.
ALTER TABLE nodes ADD COLUMN term INTEGER NOT NULL DEFAULT 0;
ALTER TABLE nodes ADD COLUMN beat_at INTEGER;
-- 1 if the node keeps feeds on their schedule.
ALTER TABLE nodes ADD COLUMN takes_shards INTEGER NOT NULL DEFAULT 0;

ALTER TABLE duties RENAME TO roles;

-- The owner of the feeds whose number, modulo 256, is no. abandoned_at is the last heartbeat of an owner that died.
CREATE TABLE shards (
    no INTEGER PRIMARY KEY,
    node INTEGER,
    abandoned_at INTEGER
) STRICT;

-- The feeds that a node is working on and that others should leave alone. A short poll gets no row.
CREATE TABLE claims (
    feed INTEGER PRIMARY KEY,
    node INTEGER NOT NULL
) STRICT;

-- The feeds that their owner is late for. With is_declined it cannot scan the feed, which others may then try.
CREATE TABLE waiting (
    feed INTEGER PRIMARY KEY,
    node INTEGER NOT NULL,
    is_declined INTEGER NOT NULL
) STRICT;
CREATE INDEX waiting_declined ON waiting (feed) WHERE is_declined = 1;

-- The feeds that are due soon by a write that was not their owner's. The owner takes the rows out.
CREATE TABLE rescheduled (
    feed INTEGER PRIMARY KEY
) STRICT;

-- Delivery

ALTER TABLE bodies RENAME TO payloads;
ALTER TABLE outbox RENAME COLUMN body TO payload;
-- A small payload, which then has no row in payloads.
ALTER TABLE outbox ADD COLUMN data BLOB;

-- A row that is handed to the relay in memory gets its sent_at in its commit. It is unsent while its seq is above this.
ALTER TABLE queues ADD COLUMN sent_through INTEGER NOT NULL DEFAULT 0;
INSERT INTO queues (name, last_seq) SELECT '', last_seq FROM meta;
UPDATE queues SET sent_through = COALESCE(
    (SELECT MIN(seq) - 1 FROM outbox WHERE sent_at IS NULL AND sink = 'redis' AND queue = name), last_seq);
ALTER TABLE meta DROP COLUMN last_seq;

-- Supplements and overrides

-- The head of the snapshot that holds what is merged into a primary's records.
ALTER TABLE feeds ADD COLUMN merge_head BLOB;

CREATE TABLE supplements (
    feed INTEGER PRIMARY KEY,
    primary_feed INTEGER NOT NULL,
    join_field TEXT
) STRICT;
CREATE INDEX supplements_primary ON supplements (primary_feed);

-- What waits for the next merge of feed. An input's payloads belong to the supplement, which an override lacks.
CREATE TABLE merge_inputs (
    no INTEGER PRIMARY KEY AUTOINCREMENT,
    feed INTEGER NOT NULL,
    supplement INTEGER,
    input TEXT NOT NULL
) STRICT;
CREATE INDEX merge_inputs_feed ON merge_inputs (feed);

CREATE TABLE overrides (
    feed INTEGER NOT NULL,
    record_key TEXT NOT NULL,
    correction TEXT NOT NULL,
    ends_at INTEGER,
    at INTEGER NOT NULL,
    actor TEXT,
    PRIMARY KEY (feed, record_key)
) STRICT;
CREATE INDEX overrides_ending ON overrides (ends_at) WHERE ends_at IS NOT NULL;

-- The past of records

-- One version of a feed with keep_history. A first scan has no payloads, since its records follow from the later ones.
CREATE TABLE past_versions (
    feed INTEGER NOT NULL,
    version INTEGER NOT NULL,
    at INTEGER NOT NULL,
    reason TEXT NOT NULL,
    cause TEXT,
    payloads TEXT NOT NULL,
    PRIMARY KEY (feed, version)
) STRICT;

-- The feeds that have had such versions, and the time of the last one that was deleted.
CREATE TABLE pasts (
    feed INTEGER PRIMARY KEY,
    prune_at INTEGER NOT NULL,
    pruned_through INTEGER
) STRICT;
CREATE INDEX pasts_pruning ON pasts (prune_at);

-- Uploads

-- position is NULL while an upload is being received, and then orders those of its feed.
CREATE TABLE uploads (
    no INTEGER PRIMARY KEY AUTOINCREMENT,
    feed INTEGER NOT NULL,
    position INTEGER,
    -- From when it can be deleted. The feed's latest has none.
    obsolete_at INTEGER,
    bytes INTEGER NOT NULL DEFAULT 0,
    content_type TEXT,
    content_encoding TEXT
) STRICT;
CREATE INDEX uploads_feed ON uploads (feed, position);
CREATE INDEX uploads_obsolete ON uploads (obsolete_at) WHERE obsolete_at IS NOT NULL;

-- The body of an upload from the offset start on, as a zstd frame.
CREATE TABLE upload_chunks (
    upload INTEGER NOT NULL,
    start INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (upload, start)
) STRICT;

-- The upload that a scan is for.
ALTER TABLE requests ADD COLUMN upload INTEGER;

-- WebSub, and shows under two addresses

-- token ends the callback's URL. feed is NULL once the subscription only has to be ended.
CREATE TABLE subscriptions (
    token TEXT PRIMARY KEY,
    feed INTEGER UNIQUE,
    hub TEXT NOT NULL,
    topic TEXT NOT NULL,
    secret TEXT NOT NULL,
    -- When to ask the hub next, and how often it has been asked since it last verified.
    due_at INTEGER NOT NULL DEFAULT 0,
    attempts INTEGER NOT NULL DEFAULT 0,
    expires_at INTEGER,
    -- When the scan for the latest notice is due, and when the notices so far stop counting against the next.
    scan_at INTEGER NOT NULL DEFAULT 0,
    calm_at INTEGER NOT NULL DEFAULT 0,
    error TEXT
) STRICT;
CREATE INDEX subscriptions_due ON subscriptions (due_at);

-- Copies of expires_at and scan_at, so that a poll needs no further table.
ALTER TABLE checks ADD COLUMN subscribed_until INTEGER;
ALTER TABLE checks ADD COLUMN noticed_at INTEGER;

-- The hash of the address in the feed's self link.
ALTER TABLE feeds ADD COLUMN self_hash INTEGER;
CREATE INDEX feeds_self ON feeds (self_hash) WHERE self_hash IS NOT NULL;

-- The feed that had a podcast:guid first, by its hash.
CREATE TABLE shows (
    guid_hash INTEGER PRIMARY KEY,
    feed INTEGER NOT NULL
) STRICT;
CREATE INDEX shows_feed ON shows (feed);

-- How many changes of single records a feed holds. It is a copy from its state, for the list of all that do.
ALTER TABLE feeds ADD COLUMN held_records INTEGER NOT NULL DEFAULT 0;
CREATE INDEX feeds_held_records ON feeds (id, held_records) WHERE held_records > 0;

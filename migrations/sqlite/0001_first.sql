-- Times are Unix milliseconds. Text columns named after a structure hold it as JSON.

-- One row.
CREATE TABLE meta (
    one INTEGER PRIMARY KEY CHECK (one = 1),
    -- Names the sequence marker in Redis, so that a new database never inherits an old marker.
    database_id TEXT NOT NULL,
    seed INTEGER NOT NULL,
    -- Stored, so that every process reads a feed with the same settings.
    defaults TEXT NOT NULL,
    -- Where listed feeds deliver, so that no process prints what the app is owed.
    sink TEXT,
    last_seq INTEGER NOT NULL,
    -- Counts up, to give a durable write something to write.
    syncs INTEGER NOT NULL,
    -- The highest version of any removed feed, where a new feed's versions start.
    version_floor INTEGER NOT NULL
) STRICT;

CREATE TABLE nodes (
    no INTEGER PRIMARY KEY,
    expires_at INTEGER NOT NULL
) STRICT;

CREATE TABLE duties (
    name TEXT PRIMARY KEY,
    node INTEGER NOT NULL
) STRICT;

CREATE TABLE feeds (
    no INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    origin TEXT NOT NULL,
    host TEXT NOT NULL,
    paused INTEGER NOT NULL DEFAULT 0,
    due_at INTEGER,
    scanned_at INTEGER NOT NULL DEFAULT 0,
    lease INTEGER,
    revision INTEGER NOT NULL DEFAULT 0,
    -- Blocks and bodies from this id up are staged and not committed.
    staged INTEGER,
    version INTEGER NOT NULL,
    sink TEXT,
    -- Copies from state, for filters and totals.
    failing INTEGER NOT NULL DEFAULT 0,
    held INTEGER NOT NULL DEFAULT 0,
    settings TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT '{}',
    head BLOB
) STRICT;
CREATE INDEX feeds_due ON feeds (due_at, no) WHERE due_at IS NOT NULL AND paused = 0;
CREATE INDEX feeds_leased ON feeds (lease) WHERE lease IS NOT NULL;
CREATE INDEX feeds_paused ON feeds (id) WHERE paused > 0;
CREATE INDEX feeds_failing ON feeds (id) WHERE failing > 0;
CREATE INDEX feeds_held ON feeds (id) WHERE held > 0;

-- The pieces of each feed's snapshot, which its head lists.
CREATE TABLE blocks (
    feed INTEGER NOT NULL,
    id INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (feed, id)
) STRICT;

-- The changes of outbox rows. They sit apart so that numbering a row does not rewrite them.
CREATE TABLE bodies (
    feed INTEGER NOT NULL,
    id INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (feed, id)
) STRICT;

-- A row is one message, or a run of `changes` messages that share a body.
CREATE TABLE outbox (
    no INTEGER PRIMARY KEY AUTOINCREMENT,
    sink TEXT NOT NULL,
    feed INTEGER,
    body INTEGER,
    messages INTEGER NOT NULL,
    -- The size of the body once unpacked.
    bytes INTEGER NOT NULL,
    -- The sequence number of the row's last message.
    seq INTEGER,
    created_at INTEGER NOT NULL,
    sent_at INTEGER,
    message TEXT NOT NULL
) STRICT;
CREATE INDEX outbox_unsent ON outbox (sink, no, messages) WHERE sent_at IS NULL;
CREATE UNIQUE INDEX outbox_seq ON outbox (seq) WHERE seq IS NOT NULL;
CREATE INDEX outbox_sent ON outbox (sent_at) WHERE sent_at IS NOT NULL;
CREATE INDEX outbox_feed ON outbox (feed, no);

-- A ring of slots for each feed, so history never needs pruning.
CREATE TABLE history (
    feed INTEGER NOT NULL,
    slot INTEGER NOT NULL,
    number INTEGER NOT NULL,
    scan TEXT NOT NULL,
    PRIMARY KEY (feed, slot)
) STRICT, WITHOUT ROWID;

CREATE TABLE windows (
    no INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    request TEXT,
    deadline INTEGER,
    finished_at INTEGER
) STRICT;
CREATE INDEX windows_finished ON windows (finished_at);

-- Work that was asked for. A window's rows stay, with their results, until it ends.
CREATE TABLE requests (
    no INTEGER PRIMARY KEY AUTOINCREMENT,
    feed INTEGER NOT NULL,
    feed_id TEXT NOT NULL,
    task TEXT NOT NULL,
    request TEXT,
    window_no INTEGER,
    result TEXT
) STRICT;
CREATE INDEX requests_pending ON requests (feed, no) WHERE result IS NULL;
CREATE INDEX requests_window ON requests (window_no, no);
CREATE INDEX requests_window_pending ON requests (window_no) WHERE result IS NULL;

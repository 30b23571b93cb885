-- The tables that the example workers write, and the view that an app reads.
-- They work in PostgreSQL and SQLite.

-- A removed record keeps its row, with a null record, so that an older job cannot bring it back.
-- `record` is TEXT because PostgreSQL's jsonb refuses the escape \u0000, which would fail the whole batch.
CREATE TABLE feed_records (
    feed TEXT NOT NULL,
    key TEXT NOT NULL,
    version BIGINT NOT NULL,
    record TEXT,
    PRIMARY KEY (feed, key)
);

-- A `first` or `resync` sends a whole feed in parts. This table records which parts have been applied.
CREATE TABLE feed_parts (
    feed TEXT NOT NULL,
    version BIGINT NOT NULL,
    part BIGINT NOT NULL,
    parts BIGINT NOT NULL,
    PRIMARY KEY (feed, version, part)
);

-- The versions at which a feed was removed, gone or unlisted.
CREATE TABLE feed_ends (
    feed TEXT NOT NULL,
    version BIGINT NOT NULL,
    PRIMARY KEY (feed, version)
);

-- The latest version of each feed that carried the whole feed, and all of whose parts are applied.
CREATE VIEW whole_versions AS
SELECT feed, MAX(version) AS version
FROM (SELECT feed, version FROM feed_parts GROUP BY feed, version HAVING COUNT(*) = MAX(parts)) AS complete
GROUP BY feed;

-- The feeds that have ended, and have not been sent whole since.
CREATE VIEW ended_feeds AS
SELECT DISTINCT feed_ends.feed
FROM feed_ends
LEFT JOIN whole_versions AS whole ON whole.feed = feed_ends.feed
WHERE feed_ends.version >= COALESCE(whole.version, 0);

-- For rolling or partial feeds, whose records stay when a later whole version lacks them.
CREATE VIEW known_records AS
SELECT * FROM feed_records
WHERE record IS NOT NULL AND feed NOT IN (SELECT feed FROM ended_feeds);

-- For full feeds. A row that is older than a whole version is no longer in the feed, so the view hides it.
CREATE VIEW current_records AS
SELECT known_records.feed, key, record
FROM known_records
LEFT JOIN whole_versions AS whole ON whole.feed = known_records.feed
WHERE known_records.version >= COALESCE(whole.version, 0);

-- For products.py and product_changes_job.rb, which need PostgreSQL. As above, a removed product
-- keeps its row, and the view hides a shop that has ended and what a later whole feed lacks.
CREATE TABLE products (
    shop TEXT NOT NULL,
    id TEXT NOT NULL,
    version BIGINT NOT NULL,
    is_removed BOOLEAN NOT NULL,
    item_group_id TEXT,
    title TEXT,
    link TEXT,
    image_link TEXT,
    brand TEXT,
    gtin TEXT,
    mpn TEXT,
    price NUMERIC,
    sale_price NUMERIC,
    sale_starts TIMESTAMPTZ,
    sale_ends TIMESTAMPTZ,
    currency TEXT,
    availability TEXT,
    shipping JSONB,
    attributes JSONB,
    PRIMARY KEY (shop, id)
);

CREATE VIEW listed_products AS
SELECT products.*
FROM products
LEFT JOIN whole_versions AS whole ON whole.feed = products.shop
WHERE NOT is_removed
    AND products.version >= COALESCE(whole.version, 0)
    AND NOT EXISTS (SELECT 1 FROM ended_feeds WHERE ended_feeds.feed = products.shop);

-- For podcasts.py. A withdrawn episode keeps its row, so that a late message cannot bring it back.
CREATE TABLE episodes (
    feed TEXT NOT NULL,
    key TEXT NOT NULL,
    version BIGINT NOT NULL,
    is_removed BOOLEAN NOT NULL,
    entry TEXT NOT NULL,
    PRIMARY KEY (feed, key)
);

CREATE VIEW listed_episodes AS
SELECT * FROM episodes
WHERE NOT is_removed AND feed NOT IN (SELECT feed FROM ended_feeds);

-- The feeds that are another address of a show. A show goes by the id of its first feed.
CREATE TABLE duplicates (
    feed TEXT PRIMARY KEY,
    show TEXT NOT NULL
);

-- The app's sender pushes each row that has no `sent_at` to the subscribers of `show` and of its duplicates.
-- `feed` had the episode first. The row stays, so that neither a repeated message nor a duplicate adds another.
CREATE TABLE notifications (
    feed TEXT NOT NULL,
    key TEXT NOT NULL,
    show TEXT NOT NULL,
    sent_at TIMESTAMP,
    PRIMARY KEY (feed, key),
    UNIQUE (show, key)
);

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

-- Once every part is applied, a row with a lower version is no longer in the feed, so the view hides it.
-- For rolling or partial feeds, which send no removals, read feed_records instead.
CREATE VIEW current_records AS
SELECT feed_records.feed, key, record
FROM feed_records
LEFT JOIN (
    SELECT feed, MAX(version) AS version
    FROM (SELECT feed, version FROM feed_parts GROUP BY feed, version HAVING COUNT(*) = MAX(parts)) AS complete
    GROUP BY feed
) AS whole ON whole.feed = feed_records.feed
WHERE record IS NOT NULL AND feed_records.version >= COALESCE(whole.version, 0);

-- For products.py. As above, a removed product keeps its row, and the view hides what a later whole feed lacks.
CREATE TABLE products (
    shop TEXT NOT NULL,
    id TEXT NOT NULL,
    version BIGINT NOT NULL,
    is_removed BOOLEAN NOT NULL,
    item_group_id TEXT,
    title TEXT,
    link TEXT,
    image_link TEXT,
    price NUMERIC,
    sale_price NUMERIC,
    currency TEXT,
    availability TEXT,
    PRIMARY KEY (shop, id)
);

CREATE VIEW listed_products AS
SELECT * FROM products
WHERE NOT is_removed AND version >= (
    SELECT COALESCE(MAX(version), 0)
    FROM (
        SELECT version FROM feed_parts WHERE feed = products.shop GROUP BY version HAVING COUNT(*) = MAX(parts)
    ) AS complete
);

-- For podcasts.py. A withdrawn episode keeps its row, so that a late message cannot bring it back.
CREATE TABLE episodes (
    feed TEXT NOT NULL,
    key TEXT NOT NULL,
    version BIGINT NOT NULL,
    is_removed BOOLEAN NOT NULL,
    entry TEXT NOT NULL,
    PRIMARY KEY (feed, key)
);

-- The app's sender pushes each row that has no `sent_at`. The row stays, so that a repeated message adds no other.
CREATE TABLE notifications (
    feed TEXT NOT NULL,
    key TEXT NOT NULL,
    sent_at TIMESTAMP,
    PRIMARY KEY (feed, key)
);

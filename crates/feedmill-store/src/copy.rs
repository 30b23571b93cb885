//! Copying a whole database into an empty one, which is how a node moves from SQLite to PostgreSQL.

use feedmill_model::{Code, Error};

use crate::error::Result;
use crate::sql::{TransactionMode, sql, tuple};
use crate::{Store, node, sequence};

type Integer = Option<i64>;
type Text = Option<String>;
type Bytes = Option<Vec<u8>>;

/// Copies a table page by page, in the order of its integer key columns.
macro_rules! copy {
    ($from:ident, $to:ident, $table:ident($first:ident, $second:ident), $page:literal: $($column:ident $type:ty),*) => {
        let mut after = (-1_i64, -1_i64);
        loop {
            let select = sql(concat!(
                "SELECT * FROM ", stringify!($table WHERE ($first, $second) > (?, ?) ORDER BY $first, $second LIMIT $page)
            ));
            let rows = $from.all(select.bind(after.0).bind(after.1)).await?;
            let Some(last) = rows.last() else { break };
            after = (last.get(stringify!($first))?, last.get(stringify!($second))?);
            let rows = rows.iter().map(|row| Ok(tuple![$(row.get::<$type>(stringify!($column))?),*]));
            let insert = sql(concat!("INSERT INTO ", stringify!($table ($($column),*)), " VALUES {rows}"));
            $to.run_batched(insert, rows.collect::<Result<_>>()?).await?;
        }
    };
}

impl Store {
    /// Copies the whole database to the empty `target` in one transaction, and returns the number of feeds.
    /// Fails if a node is using the source.
    ///
    /// The copy keeps the hash seed and the database's id, so the next scans report no false changes and
    /// delivery continues from the same sequence marker in Redis.
    pub async fn copy_to(&self, target: &Store) -> Result<u64> {
        let mut from = self.0.pools.begin(TransactionMode::Read).await?;
        if !node::live_nodes(&mut from, &self.0.location).await?.is_empty() {
            return Err(Error::new(Code::Busy, "another Feedmill is using the database")
                .hint("stop it first, or what it does from now on would be missing from the copy"));
        }
        let mut to = target.write_durably().await?;
        let used = "SELECT one FROM meta WHERE last_seq > 0 OR EXISTS (SELECT 1 FROM feeds)
                      OR EXISTS (SELECT 1 FROM outbox) OR EXISTS (SELECT 1 FROM nodes) OR EXISTS (SELECT 1 FROM audit)";
        if to.optional(sql(used)).await?.is_some() {
            return Err(Error::new(Code::NotAllowed, "the target database is already in use")
                .hint("copy into an empty database"));
        }
        to.run(sql("DELETE FROM meta")).await?;
        copy!(from, to, meta(one, one), 1: one Integer, database_id Text, seed Integer, defaults Text, profiles Text, sink Text,
            last_seq Integer, syncs Integer, version_floor Integer, routes Text, open_credentials Integer);
        for queue in from.all(sql("SELECT name, last_seq FROM queues")).await? {
            sequence::raise(&mut to, queue.get("name")?, queue.count("last_seq")?).await?;
        }
        copy!(from, to, feeds(no, no), 512: no Integer, id Text, origin Text, host Text, paused Integer,
            due_at Integer, scanned_at Integer, revision Integer, staged Integer, version Integer, sink Text,
            failing Integer, held Integer, settings Text, state Text, head Bytes, error Text,
            download_class Integer, stale Integer, failure_code Text, rekey_used Integer, resumed_at Integer,
            hidden Integer);
        to.run(sql("INSERT INTO search SELECT id, lower(id || ' ' || host) FROM feeds")).await?;
        copy!(from, to, problems(feed, feed), 16: feed Integer, data Bytes);
        copy!(from, to, blocks(feed, id), 64: feed Integer, id Integer, data Bytes);
        copy!(from, to, bodies(feed, id), 64: feed Integer, id Integer, data Bytes);
        copy!(from, to, outbox(no, no), 512: no Integer, sink Text, feed Integer, body Integer, messages Integer,
            bytes Integer, seq Integer, created_at Integer, sent_at Integer, message Text, feed_id Text,
            skipped Integer, queue Text, job Text, profile Text, in_window Integer);
        copy!(from, to, history(feed, slot), 512: feed Integer, slot Integer, number Integer, scan Text);
        copy!(from, to, windows(no, no), 512: no Integer, id Text, request Text, deadline Integer,
            finished_at Integer);
        copy!(from, to, requests(no, no), 512: no Integer, feed Integer, feed_id Text, task Text, request Text,
            window_no Integer, result Text, traceparent Text, keys Text);
        copy!(from, to, quarantine(no, no), 64: no Integer, kind Text, feed_id Text, created_at Integer,
            resolved Integer, error Text, data Text, payload Bytes);
        copy!(from, to, tokens(no, no), 512: no Integer, name Text, hash Bytes, role Text, feed_id Text,
            created_at Integer);
        copy!(from, to, audit(no, no), 512: no Integer, at Integer, actor Text, via Text, op Text, feed_id Text,
            old Text, new Text);

        // Outbox rows can still refer to a removed feed, so its number must not be given to a new feed.
        let highest =
            "SELECT MAX(no) AS no FROM (SELECT no FROM feeds UNION ALL SELECT feed FROM outbox) AS used";
        let feeds = to.one(sql(highest)).await?.count("no")?;
        if to.is_postgres() {
            let advance = sql("SELECT setval('feeds_no_seq', ? + 1),
                                 setval('outbox_no_seq', (SELECT COALESCE(MAX(no), 1) FROM outbox)),
                                 setval('windows_no_seq', (SELECT COALESCE(MAX(no), 1) FROM windows)),
                                 setval('tokens_no_seq', (SELECT COALESCE(MAX(no), 1) FROM tokens)),
                                 setval('audit_no_seq', (SELECT COALESCE(MAX(no), 1) FROM audit)),
                                 setval('quarantine_no_seq', (SELECT COALESCE(MAX(no), 1) FROM quarantine)),
                                 setval('requests_no_seq', (SELECT COALESCE(MAX(no), 1) FROM requests))");
            to.run(advance.bind(feeds)).await?;
        } else {
            to.run(sql("DELETE FROM sqlite_sequence WHERE name = 'feeds'")).await?;
            to.run(sql("INSERT INTO sqlite_sequence VALUES ('feeds', ?)").bind(feeds)).await?;
        }
        let count = to.one(sql("SELECT COUNT(*) AS feeds FROM feeds")).await?.count("feeds")?;
        to.commit().await?;
        Ok(count)
    }
}

//! Changing the set of feeds, and asking for work on them, in one durable transaction.

use feedmill_model::{Message, Settings, Time};
use serde_json::Value;

use crate::error::{Result, stale_lease};
use crate::feed::GlobalSettings;
use crate::outbox::{insert_outbox_rows, outbox_tuple};
use crate::sql::{Connection, json, sql, tuple};
use crate::{Feed, FeedNo, LeaderRole, Node, Origin, Sink, Store, Task, feed};

/// An open, durable transaction that changes feeds or requests work on them. Dropping it rolls it back.
pub struct Transaction {
    pub(crate) db: Connection,
    global: GlobalSettings,
}

/// A feed to add, or new settings for one.
pub struct Put {
    /// The feed's own settings, without the defaults. They include its id.
    pub settings: Settings,
    /// How the feed is being added.
    pub origin: Origin,
    /// The host that the scheduler counts this feed's downloads against.
    pub host: String,
    /// When the next scan is due, or `None` to schedule none.
    pub due_at: Option<Time>,
}

impl Store {
    /// Begins a transaction, after waiting for any other [`Transaction`] to end.
    pub async fn transaction(&self) -> Result<Transaction> {
        let mut db = self.write_durably().await?;
        // Locking the `meta` row serialises these transactions, so two cannot deadlock or add the same feed.
        let global = GlobalSettings::from_row(&db.one(sql("SELECT defaults, sink FROM meta {lock}")).await?)?;
        Ok(Transaction { db, global })
    }
}

impl Node {
    /// Begins a transaction, or fails if this node does not hold the leader role. The node keeps the role
    /// until the transaction ends.
    pub async fn transaction_as_leader(&self, role: LeaderRole) -> Result<Transaction> {
        let mut transaction = self.store.transaction().await?;
        if self.holds(&mut transaction.db, role).await? { Ok(transaction) } else { Err(stale_lease()) }
    }
}

impl Transaction {
    /// Makes the transaction's changes visible and durable.
    pub async fn commit(self) -> Result<()> {
        self.db.commit().await
    }

    /// The default settings of every feed.
    pub fn defaults(&self) -> &Settings {
        &self.global.defaults
    }

    /// Where the messages of listed feeds go, or `None` if no daemon has set that.
    pub fn sink(&self) -> Option<Sink> {
        self.global.sink
    }

    /// Makes every listed feed deliver to Redis, including the outbox rows that have not been printed yet.
    pub async fn deliver_to_redis(&mut self) -> Result<()> {
        self.global.sink = Some(Sink::Redis);
        self.db.run(sql("UPDATE meta SET sink = 'redis'")).await?;
        let redirect = "UPDATE outbox SET sink = 'redis' WHERE sent_at IS NULL AND sink = 'stdout'
                        AND NOT EXISTS (SELECT 1 FROM feeds WHERE no = outbox.feed AND origin = 'unlisted')";
        self.db.run(sql(redirect)).await
    }

    /// Replaces the default settings of every feed.
    pub async fn set_defaults(&mut self, defaults: &Settings) -> Result<()> {
        self.global.defaults = defaults.clone();
        self.db.run(sql("UPDATE meta SET defaults = ?").bind(json(defaults))).await
    }

    /// Finds the feeds with these ids, in no particular order. Unknown ids are skipped.
    pub async fn feeds(&mut self, ids: &[&str]) -> Result<Vec<Feed>> {
        let select = sql("SELECT * FROM feeds WHERE id IN ({rows})");
        // No feed id contains a NUL, and PostgreSQL rejects a parameter that does.
        let ids = ids.iter().filter(|id| !id.contains('\0'));
        let rows = self.db.run_batched(select, ids.map(|id| tuple![*id]).collect()).await?;
        rows.iter().map(|row| Feed::from_row(row, &self.global)).collect()
    }

    /// Finds the feed with this id.
    pub async fn feed(&mut self, id: &str) -> Result<Option<Feed>> {
        Ok(self.feeds(&[id]).await?.pop())
    }

    /// A page of the feeds of one origin, in the order of their numbers.
    pub async fn feeds_from(&mut self, origin: Origin, after: FeedNo) -> Result<Vec<Feed>> {
        let select = sql("SELECT * FROM feeds WHERE no > ? AND origin = ? ORDER BY no LIMIT 512");
        let rows = self.db.all(select.bind(after).bind(origin.as_str())).await?;
        feed::from_rows(&mut self.db, &rows).await
    }

    /// Adds or replaces feeds, whose ids must be distinct. A running scan of a replaced feed can no longer
    /// commit.
    pub async fn put(&mut self, puts: Vec<Put>) -> Result<()> {
        if puts.is_empty() {
            return Ok(());
        }
        let floor: i64 = self.db.one(sql("SELECT version_floor FROM meta")).await?.get("version_floor")?;
        let upsert = sql("INSERT INTO feeds (id, origin, host, due_at, version, settings) VALUES {rows}
                          ON CONFLICT (id) DO UPDATE SET origin = excluded.origin, host = excluded.host,
                            due_at = excluded.due_at, settings = excluded.settings, revision = feeds.revision + 1");
        let row = |put: Put| {
            tuple![put.settings.id(), put.origin.as_str(), put.host, put.due_at, floor, json(&put.settings)]
        };
        self.db.run_batched(upsert, puts.into_iter().map(row).collect()).await.map(drop)
    }

    /// Deletes a feed with its snapshot and history, and returns the version for the message that announces
    /// the removal. The feed's messages stay in the outbox.
    pub async fn remove(&mut self, feed: FeedNo, now: Time) -> Result<i64> {
        let version = self.take_version(feed, now).await?;
        let row = self.db.one(sql("DELETE FROM feeds WHERE no = ? RETURNING staged").bind(feed)).await?;
        let staged: Option<i64> = row.get("staged")?;
        self.db.run(sql("DELETE FROM bodies WHERE feed = ? AND id >= ?").bind(feed).bind(staged)).await?;
        for delete in [
            "DELETE FROM blocks WHERE feed = ?",
            "DELETE FROM history WHERE feed = ?",
            "DELETE FROM requests WHERE feed = ? AND result IS NULL",
        ] {
            self.db.run(sql(delete).bind(feed)).await?;
        }
        self.db
            .run(sql("UPDATE meta SET version_floor = ? WHERE version_floor < ?").bind(version).bind(version))
            .await?;
        Ok(version)
    }

    /// Raises a feed's version and returns it, for a message that does not come from a scan.
    pub async fn take_version(&mut self, feed: FeedNo, now: Time) -> Result<i64> {
        let bump = sql("UPDATE feeds SET version = CASE WHEN version < ? THEN ? ELSE version + 1 END
                        WHERE no = ? RETURNING version");
        self.db.one(bump.bind(now).bind(now).bind(feed)).await?.get("version")
    }

    /// Suspends a feed's scheduled scans.
    pub async fn pause(&mut self, feed: FeedNo) -> Result<()> {
        self.db.run(sql("UPDATE feeds SET paused = 1 WHERE no = ?").bind(feed)).await
    }

    /// Resumes a paused feed. A scheduled feed becomes due at `now`, so the pause does not count as lateness.
    pub async fn resume(&mut self, feed: FeedNo, now: Time) -> Result<()> {
        let resume =
            sql("UPDATE feeds SET paused = 0, due_at = CASE WHEN due_at IS NULL THEN NULL ELSE ? END
                          WHERE no = ? AND paused = 1");
        self.db.run(resume.bind(now).bind(feed)).await
    }

    /// Asks for work on a feed, and returns the request's number.
    pub async fn request(&mut self, feed: &Feed, task: Task, request: Option<&Value>) -> Result<i64> {
        let insert =
            sql("INSERT INTO requests (feed, feed_id, task, request) VALUES (?, ?, ?, ?) RETURNING no");
        self.db
            .one(insert.bind(feed.no).bind(feed.id()).bind(json(&task)).bind(request.map(json)))
            .await?
            .get("no")
    }

    /// Recovers from a restored backup whose sequence numbers are behind `marker`, the last one that Redis
    /// received.
    ///
    /// Numbering continues from the marker, and a scan and a resync are requested for every feed that has a
    /// snapshot and delivers to Redis. Returns the number of those feeds.
    pub async fn recover(&mut self, marker: u64) -> Result<usize> {
        self.db.run(sql("UPDATE meta SET last_seq = ? WHERE last_seq < ?").bind(marker).bind(marker)).await?;
        let mut feeds = 0;
        for task in [Task::Scan, Task::Resync] {
            let ask = sql("INSERT INTO requests (feed, feed_id, task)
                           SELECT no, id, ? FROM feeds WHERE head IS NOT NULL AND sink = 'redis' ORDER BY no
                           RETURNING no");
            feeds = self.db.all(ask.bind(json(&task))).await?.len();
        }
        Ok(feeds)
    }

    /// Adds an outbox row for one message without a payload.
    pub async fn post(&mut self, sink: Sink, feed: Option<FeedNo>, message: Message) -> Result<()> {
        let at = message.at;
        insert_outbox_rows(&mut self.db, vec![outbox_tuple(sink, feed, &message.into(), at)]).await
    }
}

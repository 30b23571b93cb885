//! Taking committed messages out of the outbox, in order, and pruning the sent ones.

use std::collections::HashMap;

use feedmill_model::Time;

use crate::sql::{Connection, Row, Statement, corrupt, sql, tuple};
use crate::{FeedNo, Result, Sink, Store};

/// The most rows read at once, and the most bytes of bodies, unless one alone is larger.
const MAX_ROWS: u64 = 512;
const MAX_BYTES: u64 = 4 << 20;

/// A committed outbox row.
#[derive(Debug)]
pub struct OutboxRow {
    pub no: i64,
    /// The sequence number of its last message, once it has one.
    pub seq: u64,
    pub messages: u64,
    /// The size of the body once unpacked.
    pub bytes: u64,
    /// The JSON of its first message, without `changes`.
    pub message: String,
    pub body: Option<Vec<u8>>,
}

/// What waits to be sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Backlog {
    pub messages: u64,
    pub oldest: Option<Time>,
}

impl Store {
    /// The highest sequence number given out.
    pub async fn last_seq(&self) -> Result<u64> {
        self.read().await?.one(sql("SELECT last_seq FROM meta")).await?.count("last_seq")
    }

    /// Numbers the oldest waiting rows for Redis, and says whether there were any.
    ///
    /// Rows cannot be numbered as they are written, since on PostgreSQL a later row may commit first.
    /// The write is durable, so Redis never hears of anything that a power cut could undo here.
    pub async fn number(&self) -> Result<bool> {
        let waiting = |limit: u64| {
            sql("SELECT no, messages FROM outbox WHERE sent_at IS NULL AND sink = 'redis' AND seq IS NULL
                 ORDER BY no LIMIT ?")
            .bind(limit)
        };
        if self.read().await?.optional(waiting(1)).await?.is_none() {
            return Ok(false);
        }
        let mut db = self.write_durably().await?;
        let mut seq = db.one(sql("SELECT last_seq FROM meta {lock}")).await?.count("last_seq")?;
        let mut numbers = Vec::new();
        for row in db.all(waiting(MAX_ROWS)).await? {
            seq += row.count("messages")?;
            numbers.push(tuple![row.get::<i64>("no")?, seq]);
        }
        db.over(
            sql("UPDATE outbox SET seq = v.column2 FROM (VALUES {rows}) AS v WHERE no = v.column1"),
            numbers,
        )
        .await?;
        db.run(sql("UPDATE meta SET last_seq = ?").bind(seq)).await?;
        db.commit().await?;
        Ok(true)
    }

    /// The next rows that hold a message numbered above `seq`, whether sent before or not.
    pub async fn numbered_after(&self, seq: u64) -> Result<Vec<OutboxRow>> {
        let select = sql("SELECT * FROM outbox WHERE seq > ? ORDER BY seq LIMIT ?");
        self.posted(select.bind(seq).bind(MAX_ROWS)).await
    }

    /// Notes that Redis has every message up to `seq`.
    pub async fn mark_sent_through(&self, seq: u64, now: Time) -> Result<()> {
        let mut db = self.write().await?;
        // Numbered rows are the oldest unsent ones, which bounds the search however long the backlog.
        let mark = sql("UPDATE outbox SET sent_at = ? WHERE no IN (
                          SELECT no FROM outbox WHERE sent_at IS NULL AND sink = 'redis' ORDER BY no LIMIT ?)
                        AND seq + 0 <= ?");
        db.run(mark.bind(now).bind(4 * MAX_ROWS).bind(seq)).await?;
        db.commit().await
    }

    /// The next rows for standard output: one feed's, or all but those of unlisted feeds, which belong to
    /// whoever scans them. They are on disk before they are returned.
    pub async fn unprinted(&self, feed: Option<FeedNo>) -> Result<Vec<OutboxRow>> {
        let select = match feed {
            Some(feed) => sql("SELECT * FROM outbox WHERE sent_at IS NULL AND sink = 'stdout' AND feed = ?
                               ORDER BY no LIMIT ?")
            .bind(feed),
            None => sql("SELECT * FROM outbox WHERE sent_at IS NULL AND sink = 'stdout'
                           AND NOT EXISTS (SELECT 1 FROM feeds WHERE no = outbox.feed AND origin = 'unlisted')
                         ORDER BY no LIMIT ?"),
        };
        let posted = self.posted(select.bind(MAX_ROWS)).await?;
        if !posted.is_empty() {
            // A durable write puts all earlier ones on disk too.
            let mut db = self.write_durably().await?;
            db.run(sql("UPDATE meta SET syncs = syncs + 1")).await?;
            db.commit().await?;
        }
        Ok(posted)
    }

    pub async fn mark_printed(&self, rows: &[i64], now: Time) -> Result<()> {
        let mut db = self.write().await?;
        let mark = sql("UPDATE outbox SET sent_at = ? WHERE no IN ({rows}) AND sink = 'stdout'").bind(now);
        db.over(mark, rows.iter().map(|no| tuple![*no]).collect()).await?;
        db.commit().await
    }

    /// Sends to Redis what a feed has not printed yet.
    pub async fn redirect_to_redis(&self, feed: FeedNo) -> Result<()> {
        let mut db = self.write().await?;
        db.run(
            sql("UPDATE outbox SET sink = 'redis' WHERE feed = ? AND sent_at IS NULL AND sink = 'stdout'")
                .bind(feed),
        )
        .await?;
        db.commit().await
    }

    /// Lets the next pruning delete what a feed printed before its last `commits` commits.
    pub async fn expire_printed(&self, feed: FeedNo, commits: u64) -> Result<()> {
        let mut db = self.write().await?;
        let expire =
            sql("UPDATE outbox SET sent_at = 0 WHERE feed = ? AND sink = 'stdout' AND sent_at IS NOT NULL
                          AND created_at <= (SELECT DISTINCT created_at FROM outbox WHERE feed = ?
                                             ORDER BY created_at DESC LIMIT 1 OFFSET ?)");
        db.run(expire.bind(feed).bind(feed).bind(commits)).await?;
        db.commit().await
    }

    /// A feed's retained `changes` rows below the row `before`, newest first.
    pub async fn retained_changes(&self, feed: FeedNo, before: i64) -> Result<Vec<OutboxRow>> {
        let select = sql(
            "SELECT * FROM outbox WHERE feed = ? AND body IS NOT NULL AND no < ? ORDER BY no DESC LIMIT 32",
        );
        self.posted(select.bind(feed).bind(before)).await
    }

    pub async fn backlog(&self, sink: Sink) -> Result<Backlog> {
        let select = sql("SELECT CAST(SUM(messages) AS BIGINT) AS messages,
                                 (SELECT created_at FROM outbox WHERE sent_at IS NULL AND sink = ?
                                  ORDER BY no LIMIT 1) AS oldest
                          FROM outbox WHERE sent_at IS NULL AND sink = ?");
        let row = self.read().await?.one(select.bind(sink.as_str()).bind(sink.as_str())).await?;
        Ok(Backlog { messages: row.count("messages")?, oldest: row.time("oldest")? })
    }

    /// Deletes what was sent before `before`, in small transactions.
    pub async fn prune(&self, before: Time) -> Result<()> {
        loop {
            let old =
                sql("SELECT no, feed, body FROM outbox WHERE sent_at < ? ORDER BY sent_at, no LIMIT 128");
            let rows = self.read().await?.all(old.bind(before)).await?;
            if rows.is_empty() {
                return Ok(());
            }
            let numbers = rows.iter().map(|row| Ok(tuple![row.get::<i64>("no")?])).collect::<Result<_>>()?;
            let bodies = body_keys(&rows)?.into_iter().flatten().map(|(feed, id)| tuple![feed, id]).collect();
            let mut db = self.write().await?;
            db.over(sql("DELETE FROM outbox WHERE no IN ({rows})"), numbers).await?;
            let delete =
                "DELETE FROM bodies WHERE (feed, id) IN (SELECT column1, column2 FROM (VALUES {rows}) AS v)";
            db.over(sql(delete), bodies).await?;
            db.commit().await?;
        }
    }

    async fn posted(&self, select: Statement) -> Result<Vec<OutboxRow>> {
        let mut db = self.read().await?;
        let mut rows = db.all(select).await?;
        let mut bytes = 0;
        for (index, row) in rows.iter().enumerate() {
            bytes += row.count("bytes")?;
            if bytes > MAX_BYTES && index > 0 {
                rows.truncate(index);
                break;
            }
        }
        let bodies = bodies(&mut db, &rows).await?;
        let posted = |(row, body): (&Row, _)| {
            let (seq, messages, bytes) = (row.count("seq")?, row.count("messages")?, row.count("bytes")?);
            Ok(OutboxRow { no: row.get("no")?, seq, messages, bytes, message: row.get("message")?, body })
        };
        rows.iter().zip(bodies).map(posted).collect()
    }
}

fn body_keys(rows: &[Row]) -> Result<Vec<Option<(FeedNo, i64)>>> {
    rows.iter().map(|row| Ok(row.get::<Option<i64>>("feed")?.zip(row.get::<Option<i64>>("body")?))).collect()
}

async fn bodies(db: &mut Connection, rows: &[Row]) -> Result<Vec<Option<Vec<u8>>>> {
    let keys = body_keys(rows)?;
    let select = "SELECT feed, id, data FROM bodies
                  WHERE (feed, id) IN (SELECT column1, column2 FROM (VALUES {rows}) AS v)";
    let mut found = HashMap::new();
    for row in
        db.among(sql(select), keys.iter().flatten().map(|(feed, id)| tuple![*feed, *id]).collect()).await?
    {
        found.insert((row.get::<i64>("feed")?, row.get::<i64>("id")?), row.get::<Vec<u8>>("data")?);
    }
    let mut take = |key| found.remove(&key).ok_or_else(|| corrupt("the body of a message is missing"));
    keys.into_iter().map(|key| key.map(&mut take).transpose()).collect()
}

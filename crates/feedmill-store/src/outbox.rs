//! The outbox: adding rows, reading them in order for delivery, and pruning those that were sent.

use std::collections::HashMap;

use feedmill_model::{Message, Time};

use crate::error::{Result, corrupt_state};
use crate::sql::{Connection, Row, Statement, Value, json, sql, tuple};
use crate::{FeedNo, Sink, Store};

/// The most outbox rows that are read or numbered at once.
const MAX_ROWS: u64 = 512;
/// The most uncompressed payload bytes in one read. The first row is returned even if it is larger.
const MAX_BYTES: u64 = 4 << 20;

/// An outbox row to insert. It holds one message, or consecutive `changes` messages that share a payload.
#[derive(Debug)]
pub struct NewOutboxRow {
    /// The row's first message, without its `changes`.
    pub message: Message,
    /// The id of the [`Blob`](crate::Blob) that holds the row's payload, if it has one.
    pub body: Option<u64>,
    /// The number of messages in the row.
    pub messages: u64,
    /// The uncompressed size of the payload.
    pub bytes: u64,
}

impl From<Message> for NewOutboxRow {
    fn from(message: Message) -> NewOutboxRow {
        NewOutboxRow { message, body: None, messages: 1, bytes: 0 }
    }
}

/// A committed outbox row.
#[derive(Debug)]
pub struct OutboxRow {
    /// The row's number, which rises in the order of insertion.
    pub no: i64,
    /// The sequence number of the row's last message, or 0 if [`Store::number`] has not assigned one.
    pub seq: u64,
    /// The number of messages in the row.
    pub messages: u64,
    /// The uncompressed size of the payload.
    pub bytes: u64,
    /// The JSON of the row's first message, without its `changes`.
    pub message: String,
    /// The row's payload, which only `changes` messages have.
    pub body: Option<Vec<u8>>,
}

/// A summary of the messages in the outbox that have not been sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Backlog {
    /// The number of unsent messages.
    pub messages: u64,
    /// When the oldest unsent message was committed.
    pub oldest: Option<Time>,
}

impl Store {
    /// The highest sequence number that has been assigned.
    pub async fn last_seq(&self) -> Result<u64> {
        self.read().await?.one(sql("SELECT last_seq FROM meta")).await?.count("last_seq")
    }

    /// Assigns sequence numbers to the oldest unnumbered rows for Redis, and returns whether there were any.
    ///
    /// Rows cannot be numbered as they are inserted, because on PostgreSQL a later row may commit first. The
    /// write is durable, so Redis never receives a message that a power cut could undo in the database.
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
        db.run_batched(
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
        self.read_outbox_rows(select.bind(seq).bind(MAX_ROWS)).await
    }

    /// Records that Redis has confirmed every message up to and including `seq`.
    pub async fn mark_sent_through(&self, seq: u64, now: Time) -> Result<()> {
        let mut db = self.write().await?;
        // Numbered rows are always the oldest unsent ones, so the search can stop early in a long backlog.
        let mark = sql("UPDATE outbox SET sent_at = ? WHERE no IN (
                          SELECT no FROM outbox WHERE sent_at IS NULL AND sink = 'redis' ORDER BY no LIMIT ?)
                        AND seq + 0 <= ?");
        db.run(mark.bind(now).bind(4 * MAX_ROWS).bind(seq)).await?;
        db.commit().await
    }

    /// The next rows to print on standard output. They are synced to disk before they are returned.
    ///
    /// With no `feed`, the rows of unlisted feeds are left out, because the process that scans them prints
    /// them.
    pub async fn unprinted(&self, feed: Option<FeedNo>) -> Result<Vec<OutboxRow>> {
        let select = match feed {
            Some(feed) => sql("SELECT * FROM outbox WHERE sent_at IS NULL AND sink = 'stdout' AND feed = ?
                               ORDER BY no LIMIT ?")
            .bind(feed),
            None => sql("SELECT * FROM outbox WHERE sent_at IS NULL AND sink = 'stdout'
                           AND NOT EXISTS (SELECT 1 FROM feeds WHERE no = outbox.feed AND origin = 'unlisted')
                         ORDER BY no LIMIT ?"),
        };
        let rows = self.read_outbox_rows(select.bind(MAX_ROWS)).await?;
        if !rows.is_empty() {
            // A durable write also syncs every earlier write, including the commits that added these rows.
            let mut db = self.write_durably().await?;
            db.run(sql("UPDATE meta SET syncs = syncs + 1")).await?;
            db.commit().await?;
        }
        Ok(rows)
    }

    /// Records that the outbox rows with these numbers have been printed.
    pub async fn mark_printed(&self, rows: &[i64], now: Time) -> Result<()> {
        let mut db = self.write().await?;
        let mark = sql("UPDATE outbox SET sent_at = ? WHERE no IN ({rows}) AND sink = 'stdout'").bind(now);
        db.run_batched(mark, rows.iter().map(|no| tuple![*no]).collect()).await?;
        db.commit().await
    }

    /// Redirects a feed's unprinted outbox rows to Redis.
    pub async fn redirect_to_redis(&self, feed: FeedNo) -> Result<()> {
        let mut db = self.write().await?;
        db.run(
            sql("UPDATE outbox SET sink = 'redis' WHERE feed = ? AND sent_at IS NULL AND sink = 'stdout'")
                .bind(feed),
        )
        .await?;
        db.commit().await
    }

    /// Marks a feed's printed rows for the next [`prune`](Self::prune), except those of its last `commits`
    /// commits.
    pub async fn expire_printed(&self, feed: FeedNo, commits: u64) -> Result<()> {
        let mut db = self.write().await?;
        let expire =
            sql("UPDATE outbox SET sent_at = 0 WHERE feed = ? AND sink = 'stdout' AND sent_at IS NOT NULL
                          AND created_at <= (SELECT DISTINCT created_at FROM outbox WHERE feed = ?
                                             ORDER BY created_at DESC LIMIT 1 OFFSET ?)");
        db.run(expire.bind(feed).bind(feed).bind(commits)).await?;
        db.commit().await
    }

    /// A page of a feed's outbox rows that have a payload and a row number below `before`, newest first.
    pub async fn retained_changes(&self, feed: FeedNo, before: i64) -> Result<Vec<OutboxRow>> {
        let select = sql(
            "SELECT * FROM outbox WHERE feed = ? AND body IS NOT NULL AND no < ? ORDER BY no DESC LIMIT 32",
        );
        self.read_outbox_rows(select.bind(feed).bind(before)).await
    }

    /// Summarises the messages that are waiting to be sent to `sink`.
    pub async fn backlog(&self, sink: Sink) -> Result<Backlog> {
        let select = sql("SELECT CAST(SUM(messages) AS BIGINT) AS messages,
                                 (SELECT created_at FROM outbox WHERE sent_at IS NULL AND sink = ?
                                  ORDER BY no LIMIT 1) AS oldest
                          FROM outbox WHERE sent_at IS NULL AND sink = ?");
        let row = self.read().await?.one(select.bind(sink.as_str()).bind(sink.as_str())).await?;
        Ok(Backlog { messages: row.count("messages")?, oldest: row.time("oldest")? })
    }

    /// Deletes the rows sent before `before`, with their payloads. It uses small transactions so that other
    /// writers are not held up.
    pub async fn prune(&self, before: Time) -> Result<()> {
        loop {
            let old =
                sql("SELECT no, feed, body FROM outbox WHERE sent_at < ? ORDER BY sent_at, no LIMIT 128");
            let rows = self.read().await?.all(old.bind(before)).await?;
            if rows.is_empty() {
                return Ok(());
            }
            let numbers = rows.iter().map(|row| Ok(tuple![row.get::<i64>("no")?])).collect::<Result<_>>()?;
            let payloads =
                payload_keys(&rows)?.into_iter().flatten().map(|(feed, id)| tuple![feed, id]).collect();
            let mut db = self.write().await?;
            db.run_batched(sql("DELETE FROM outbox WHERE no IN ({rows})"), numbers).await?;
            let delete =
                "DELETE FROM bodies WHERE (feed, id) IN (SELECT column1, column2 FROM (VALUES {rows}) AS v)";
            db.run_batched(sql(delete), payloads).await?;
            db.commit().await?;
        }
    }

    /// Reads the rows that `select` finds, with their payloads, up to [`MAX_BYTES`].
    async fn read_outbox_rows(&self, select: Statement) -> Result<Vec<OutboxRow>> {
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
        let payloads = read_payloads(&mut db, &rows).await?;
        let outbox_row = |(row, body): (&Row, _)| {
            let (seq, messages, bytes) = (row.count("seq")?, row.count("messages")?, row.count("bytes")?);
            Ok(OutboxRow { no: row.get("no")?, seq, messages, bytes, message: row.get("message")?, body })
        };
        rows.iter().zip(payloads).map(outbox_row).collect()
    }
}

pub(crate) fn outbox_tuple(sink: Sink, feed: Option<FeedNo>, row: &NewOutboxRow, now: Time) -> [Value; 7] {
    tuple![sink.as_str(), feed, row.body, row.messages, row.bytes, now, json(&row.message)]
}

pub(crate) async fn insert_outbox_rows(db: &mut Connection, rows: Vec<[Value; 7]>) -> Result<()> {
    let insert = "INSERT INTO outbox (sink, feed, body, messages, bytes, created_at, message) VALUES {rows}";
    db.run_batched(sql(insert), rows).await.map(drop)
}

fn payload_keys(rows: &[Row]) -> Result<Vec<Option<(FeedNo, i64)>>> {
    rows.iter().map(|row| Ok(row.get::<Option<i64>>("feed")?.zip(row.get::<Option<i64>>("body")?))).collect()
}

async fn read_payloads(db: &mut Connection, rows: &[Row]) -> Result<Vec<Option<Vec<u8>>>> {
    let keys = payload_keys(rows)?;
    let select = "SELECT feed, id, data FROM bodies
                  WHERE (feed, id) IN (SELECT column1, column2 FROM (VALUES {rows}) AS v)";
    let mut found = HashMap::new();
    for row in db
        .run_for_keys(sql(select), keys.iter().flatten().map(|(feed, id)| tuple![*feed, *id]).collect())
        .await?
    {
        found.insert((row.get::<i64>("feed")?, row.get::<i64>("id")?), row.get::<Vec<u8>>("data")?);
    }
    let mut take = |key| found.remove(&key).ok_or_else(|| corrupt_state("the body of a message is missing"));
    keys.into_iter().map(|key| key.map(&mut take).transpose()).collect()
}

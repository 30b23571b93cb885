//! The outbox: adding rows, reading them in order for delivery, and pruning those that were sent.

use std::collections::HashMap;

use feedmill_model::{Message, Time};

use crate::error::Result;
use crate::sql::{Connection, Row, Statement, Value, json, sql, tuple};
use crate::{FeedNo, Sink, Store};

/// The most outbox rows that are read or numbered at once.
pub(crate) const MAX_ROWS: u64 = 512;
/// The most uncompressed payload bytes in one read. The first row is returned even if it is larger.
pub(crate) const MAX_BYTES: u64 = 4 << 20;

/// An outbox row to insert. It holds one message, or consecutive `changes` messages that share a payload.
#[derive(Debug)]
pub struct NewOutboxRow {
    /// The row's first message, without its `changes`.
    pub message: Message,
    /// The id of the [`Blob`](crate::Blob) that holds the row's payload, if it has one.
    pub payload: Option<u64>,
    /// The number of messages in the row.
    pub messages: u64,
    /// The uncompressed size of the payload.
    pub bytes: u64,
}

impl From<Message> for NewOutboxRow {
    fn from(message: Message) -> NewOutboxRow {
        NewOutboxRow { message, payload: None, messages: 1, bytes: 0 }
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
    pub payload: Option<Vec<u8>>,
    /// How many sequence numbers before the row belonged to the damaged messages that it replaces.
    pub skipped: u64,
    /// The JSON of its route's job, unless that is the sink's.
    pub job: Option<String>,
}

/// A summary of the messages in the outbox that have not been sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Backlog {
    /// The number of unsent messages.
    pub messages: u64,
    /// When the oldest unsent message was committed.
    pub oldest: Option<Time>,
}

impl std::iter::Sum for Backlog {
    fn sum<I: Iterator<Item = Backlog>>(backlogs: I) -> Backlog {
        backlogs.fold(Backlog::default(), |all, one| Backlog {
            messages: all.messages + one.messages,
            oldest: all.oldest.into_iter().chain(one.oldest).min(),
        })
    }
}

impl Store {
    /// A queue's next rows that hold a message numbered above `seq`, whether sent before or not.
    pub async fn numbered_after(&self, queue: &str, seq: u64) -> Result<Vec<OutboxRow>> {
        let select = sql("SELECT * FROM outbox WHERE queue = ? AND seq > ? ORDER BY queue, seq LIMIT ?");
        self.read_outbox_rows(select.bind(queue).bind(seq).bind(MAX_ROWS)).await
    }

    /// Records that Redis has confirmed every message up to and including `seq`. The rows up to `marked` are known to
    /// be marked already, and 0 says that nothing is known.
    pub async fn mark_sent_through(&self, queue: &str, marked: u64, seq: u64, now: Time) -> Result<()> {
        let mut db = self.write().await?;
        // Without a lower bound, the unsent rows are fewer than the numbered ones. `+ 0` chooses the index.
        let mark = match marked {
            0 => {
                "UPDATE outbox SET sent_at = ? WHERE sent_at IS NULL AND sink = 'redis' AND queue = ? AND seq + 0 > ? AND seq + 0 <= ?"
            }
            _ => {
                "UPDATE outbox SET sent_at = ? WHERE COALESCE(sent_at, -1) = -1 AND queue = ? AND seq > ? AND seq <= ?"
            }
        };
        db.run(sql(mark).bind(now).bind(queue).bind(marked).bind(seq)).await?;
        db.commit().await
    }

    /// Those of `feeds` that have messages waiting in the outbox.
    pub async fn with_unsent_messages(&self, feeds: &[FeedNo]) -> Result<Vec<FeedNo>> {
        let select = sql("SELECT no FROM feeds WHERE no IN ({rows})
                            AND EXISTS (SELECT 1 FROM outbox WHERE feed_id = feeds.id AND sent_at IS NULL)");
        let rows =
            self.read().await?.run_for_keys(select, feeds.iter().map(|no| tuple![*no]).collect()).await?;
        rows.iter().map(|row| row.get("no")).collect()
    }

    /// The next rows to print on standard output. They are synced to disk before they are returned.
    ///
    /// With no `feed`, the rows of unlisted feeds are left out, because the process that scans them prints
    /// them.
    pub async fn unprinted(&self, feed: Option<FeedNo>) -> Result<Vec<OutboxRow>> {
        let select = match feed {
            Some(feed) => sql(
                "SELECT * FROM outbox WHERE sent_at IS NULL AND sink = 'stdout' AND queue = '' AND feed = ?
                               ORDER BY no LIMIT ?",
            )
            .bind(feed),
            None => sql("SELECT * FROM outbox WHERE sent_at IS NULL AND sink = 'stdout' AND queue = ''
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
        Ok(self.backlogs(sink).await?.into_iter().map(|(_, backlog)| backlog).sum())
    }

    /// The same for each queue that has any. Messages that have not been routed yet count for the [sink's](crate::SINK_QUEUE).
    pub async fn backlogs(&self, sink: Sink) -> Result<Vec<(String, Backlog)>> {
        let select =
            sql("SELECT queue, messages, (SELECT created_at FROM outbox WHERE no = first) AS oldest FROM (
                            SELECT queue, CAST(SUM(messages) AS BIGINT) AS messages, MIN(no) AS first
                            FROM outbox WHERE sent_at IS NULL AND sink = ? GROUP BY queue) AS unsent");
        let backlog = |row: &Row| {
            Ok((row.get("queue")?, Backlog { messages: row.count("messages")?, oldest: row.time("oldest")? }))
        };
        self.read().await?.all(select.bind(sink.as_str())).await?.iter().map(backlog).collect()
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
            bytes = row.count("bytes")?.saturating_add(bytes);
            if bytes > MAX_BYTES && index > 0 {
                rows.truncate(index);
                break;
            }
        }
        let payloads = read_payloads(&mut db, &rows).await?;
        // A damaged row is returned as it is, and fails when it is decoded, so that it cannot hide the others.
        let outbox_row = |(row, payload): (&Row, _)| {
            let (seq, bytes, skipped) = (row.count("seq")?, row.count("bytes")?, row.count("skipped")?);
            let (messages, message) = (message_count(row)?, row.get("message").unwrap_or_default());
            Ok(OutboxRow {
                no: row.get("no")?,
                seq,
                messages,
                bytes,
                message,
                payload,
                skipped,
                job: row.get("job").unwrap_or_default(),
            })
        };
        rows.iter().zip(payloads).map(outbox_row).collect()
    }
}

/// How many sequence numbers a row takes. Even a damaged row takes at least one, since no two rows may share one.
pub(crate) fn message_count(row: &Row) -> Result<u64> {
    Ok(row.get::<i64>("messages")?.clamp(1, u32::MAX.into()).unsigned_abs())
}

pub(crate) fn outbox_tuple(
    sink: Sink,
    feed: Option<FeedNo>,
    row: &NewOutboxRow,
    in_window: bool,
    now: Time,
) -> [Value; 10] {
    let feed_id = feed.and(row.message.feed.as_deref());
    tuple![
        sink.as_str(),
        feed,
        feed_id,
        row.payload,
        row.messages,
        row.bytes,
        now,
        json(&row.message),
        row.message.profile.as_deref(),
        in_window
    ]
}

pub(crate) async fn insert_outbox_rows(db: &mut Connection, rows: Vec<[Value; 10]>) -> Result<()> {
    let insert =
        "INSERT INTO outbox (sink, feed, feed_id, body, messages, bytes, created_at, message, profile, in_window)
                  VALUES {rows}";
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
    Ok(keys.into_iter().map(|key| key.map(|key| found.remove(&key).unwrap_or_default())).collect())
}

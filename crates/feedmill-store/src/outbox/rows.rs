//! Adding rows to the outbox, and reading them with their payloads.

use std::collections::HashMap;

use feedmill_model::{Message, Time};

use crate::db::{Connection, Row, Statement, json, sql, tuple};
use crate::error::Result;
use crate::feeds::Sink;
use crate::state::FeedNo;
use crate::store::Store;

/// The most outbox rows that are read or numbered at once.
pub const MAX_ROWS: u64 = 512;
/// The most uncompressed payload bytes in one read. The first row is returned even if it is larger.
pub const MAX_BYTES: u64 = 4 << 20;

/// The outbox of a database.
#[derive(Clone, Copy)]
pub struct Outbox<'a>(pub(super) &'a Store);

impl Store {
    /// The outbox.
    pub fn outbox(&self) -> Outbox<'_> {
        Outbox(self)
    }
}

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
    /// The sequence number of the row's last message, or 0 if [`Outbox::number`] has not assigned one.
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

/// A row as it is inserted.
pub struct Insert<'a> {
    pub row: &'a NewOutboxRow,
    pub sink: Sink,
    pub feed: Option<FeedNo>,
    /// Whether a `window.finished` must follow it.
    pub in_window: bool,
    /// The JSON of the row's message.
    pub message: String,
    /// The payload, if it is stored in the row itself.
    pub data: Option<&'a [u8]>,
    /// The name of the queue's counter, the sequence number and the job, if the row is numbered at once.
    pub numbered: Option<(String, u64, Option<String>)>,
    /// Whether a route drops the row.
    pub is_dropped: bool,
}

impl<'a> Insert<'a> {
    pub fn new(row: &'a NewOutboxRow, sink: Sink, feed: Option<FeedNo>) -> Insert<'a> {
        let message = json(&row.message);
        Insert { row, sink, feed, in_window: false, message, data: None, numbered: None, is_dropped: false }
    }

    pub async fn run(db: &mut Connection, rows: &[Insert<'_>], now: Time) -> Result<()> {
        let insert = sql!(
            "INSERT INTO outbox (sink, feed, feed_id, payload, data, messages, bytes, created_at, message, profile,
                                 in_window, queue, seq, job, sent_at)
             SELECT * FROM {rows sink:text feed:int feed_id:text payload:int data:blob messages:int bytes:int
                                 created_at:int message:text profile:text in_window:int queue:text seq:int job:text
                                 sent_at:int}"
        );
        let values = |insert: &Insert| {
            let Insert { row, numbered, .. } = insert;
            tuple![
                insert.sink.as_str(),
                insert.feed,
                insert.feed.and(row.message.feed.as_deref()),
                row.payload,
                insert.data.map(<[u8]>::to_vec),
                row.messages,
                row.bytes,
                now,
                insert.message.as_str(),
                row.message.profile.as_deref(),
                insert.in_window,
                numbered.as_ref().map_or("", |(queue, ..)| queue),
                numbered.as_ref().map(|(_, seq, _)| *seq),
                numbered.as_ref().and_then(|(.., job)| job.as_deref()),
                (numbered.is_some() || insert.is_dropped).then_some(now),
            ]
        };
        db.run_batched(insert, rows.iter().map(values).collect()).await.map(drop)
    }
}

impl Outbox<'_> {
    /// Reads the rows that `select` finds, with their payloads, up to [`MAX_BYTES`].
    pub(super) async fn read_rows(self, select: Statement) -> Result<Vec<OutboxRow>> {
        let mut db = self.0.read().await?;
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
            Ok(OutboxRow {
                no: row.get("no")?,
                seq: row.count("seq")?,
                messages: message_count(row)?,
                bytes: row.count("bytes")?,
                message: row.get("message").unwrap_or_default(),
                payload,
                skipped: row.count("skipped")?,
                job: row.get("job").unwrap_or_default(),
            })
        };
        rows.iter().zip(payloads).map(outbox_row).collect()
    }
}

/// How many sequence numbers a row takes. Even a damaged row takes at least one, since no two rows may share one.
pub fn message_count(row: &Row) -> Result<u64> {
    Ok(row.get::<i64>("messages")?.clamp(1, u32::MAX.into()).unsigned_abs())
}

/// The feed and the id of a row's payload, if it has one.
pub fn payload_key(row: &Row) -> Result<Option<(FeedNo, u64)>> {
    Ok(row.get::<Option<i64>>("feed")?.zip(row.get::<Option<i64>>("payload")?.map(i64::cast_unsigned)))
}

async fn read_payloads(db: &mut Connection, rows: &[Row]) -> Result<Vec<Option<Vec<u8>>>> {
    let mut keys = Vec::new();
    for row in rows {
        let is_apart = row.get::<Option<&[u8]>>("data")?.is_none();
        keys.extend(payload_key(row)?.filter(|_| is_apart).map(|(feed, id)| tuple![feed, id]));
    }
    let select = sql!(
        "SELECT feed, id, data FROM payloads WHERE (feed, id) IN (SELECT * FROM {rows feed:int id:int})"
    );
    let mut found = HashMap::new();
    for row in db.run_batched(select, keys).await? {
        found.insert((row.get::<i64>("feed")?, row.count("id")?), row.get::<Vec<u8>>("data")?);
    }
    let payload = |row: &Row| {
        let data = row.get::<Option<Vec<u8>>>("data")?;
        Ok(payload_key(row)?.map(|key| data.or_else(|| found.remove(&key)).unwrap_or_default()))
    };
    rows.iter().map(payload).collect()
}

//! Gives outbox rows their sequence numbers, which fixes the order of delivery.
//!
//! Only as many rows are numbered as can be pushed next. When more are waiting, feeds take turns, so that one feed's
//! backlog does not hold back the others. Each feed's own rows stay in order, and a row that is about no feed, such
//! as `window.finished`, follows every earlier row.

use std::collections::{BTreeMap, VecDeque};

use crate::Store;
use crate::error::Result;
use crate::outbox::{MAX_BYTES, MAX_ROWS, message_count};
use crate::sql::{Connection, Row, Statement, sql, tuple};

/// The most feeds that take turns in one call.
const MAX_FEEDS: u64 = 128;

/// An unnumbered row.
struct Waiting {
    no: i64,
    feed_id: Option<String>,
    messages: u64,
    bytes: u64,
}

impl Store {
    /// Whether any row for Redis has no sequence number yet.
    pub async fn has_unnumbered(&self) -> Result<bool> {
        Ok(self.read().await?.optional(oldest(1)).await?.is_some())
    }

    /// Numbers rows for Redis until they hold `messages` messages or fill a push. `last_served` is the id of the feed
    /// that had the last turn, which the caller keeps between calls.
    ///
    /// Rows cannot be numbered as they are inserted, because on PostgreSQL a later row may commit first. The write is
    /// durable, so Redis never receives a message that a power cut could undo in the database.
    pub async fn number(&self, messages: u64, last_served: &mut String) -> Result<()> {
        let mut db = self.write_durably().await?;
        let mut seq = db.one(sql("SELECT last_seq FROM meta {lock}")).await?.count("last_seq")?;
        let mut rows = waiting_rows(&db.all(oldest(MAX_ROWS)).await?)?;
        let all_fit = (rows.len() as u64) < MAX_ROWS && fitting(&rows, messages) == rows.len();
        // A row from before `feed_id` existed could belong to any feed, so nothing may overtake it.
        let has_old_rows = rows.iter().any(|row| row.feed_id.as_deref() == Some(""));
        let takes_turns = !all_fit && !has_old_rows;
        if takes_turns {
            rows.truncate(rows.iter().take_while(|row| row.feed_id.is_none()).count());
            rows.extend(in_turns(&mut db, last_served).await?);
        }
        rows.truncate(fitting(&rows, messages));
        if let Some(feed_id) = rows.last().and_then(|row| row.feed_id.as_ref()).filter(|_| takes_turns) {
            last_served.clone_from(feed_id);
        }
        let numbers = rows.iter().map(|row| {
            seq += row.messages;
            tuple![row.no, seq]
        });
        let update = sql("UPDATE outbox SET seq = v.column2 FROM (VALUES {rows}) AS v WHERE no = v.column1");
        db.run_batched(update, numbers.collect()).await?;
        db.run(sql("UPDATE meta SET last_seq = ?").bind(seq)).await?;
        db.commit().await
    }
}

fn oldest(limit: u64) -> Statement {
    sql("SELECT no, feed_id, messages, bytes FROM outbox WHERE sent_at IS NULL AND sink = 'redis' AND seq IS NULL
         ORDER BY sink, no LIMIT ?")
    .bind(limit)
}

fn waiting_rows(rows: &[Row]) -> Result<Vec<Waiting>> {
    let waiting = |row: &Row| {
        let (messages, bytes) = (message_count(row)?, row.count("bytes")?);
        Ok(Waiting { no: row.get("no")?, feed_id: row.get("feed_id")?, messages, bytes })
    };
    rows.iter().map(waiting).collect()
}

/// How many of the first rows it takes to reach `messages` messages or a full push.
fn fitting(rows: &[Waiting], mut messages: u64) -> usize {
    let mut bytes = MAX_BYTES;
    let has_room = |row: &&Waiting| {
        let has_room = messages > 0 && bytes > 0;
        (messages, bytes) = (messages.saturating_sub(row.messages), bytes.saturating_sub(row.bytes));
        has_room
    };
    rows.iter().take_while(has_room).count()
}

/// The oldest rows of the feeds after `last_served`: the first of each feed, then the second of each, and so on.
async fn in_turns(db: &mut Connection, last_served: &str) -> Result<Vec<Waiting>> {
    let mut feeds = feeds_after(db, last_served, MAX_FEEDS).await?;
    let wrapped = feeds_after(db, "", MAX_FEEDS - feeds.len() as u64).await?;
    feeds.extend(wrapped.into_iter().filter(|feed| feed.as_str() <= last_served));
    // The conditions are written so that only the index by feed can serve them. A range in place of `=` keeps
    // PostgreSQL from walking the primary key to get the order.
    let select = sql("SELECT outbox.no, feed_id, messages, bytes FROM (VALUES {rows}) AS v JOIN outbox ON outbox.no IN (
                        SELECT no FROM outbox AS own WHERE own.feed_id >= v.column1 AND own.feed_id <= v.column1
                          AND sent_at IS NULL AND sink || '' = 'redis' AND COALESCE(seq, 0) = 0
                        ORDER BY own.feed_id, own.no LIMIT ?)");
    let each = MAX_ROWS / (feeds.len() as u64).max(1);
    let found =
        db.run_batched(select.bind(each), feeds.iter().map(|feed| tuple![feed.as_str()]).collect()).await?;
    let (mut rows, mut by_feed) = (waiting_rows(&found)?, BTreeMap::<_, VecDeque<_>>::new());
    rows.sort_unstable_by_key(|row| row.no);
    rows.into_iter().for_each(|row| by_feed.entry(row.feed_id.clone()).or_default().push_back(row));
    let mut queues: Vec<_> = feeds.into_iter().filter_map(|feed| by_feed.remove(&Some(feed))).collect();
    let mut turns = Vec::new();
    while !queues.is_empty() {
        turns.extend(queues.iter_mut().filter_map(VecDeque::pop_front));
        queues.retain(|queue| !queue.is_empty());
    }
    Ok(turns)
}

/// The ids after `after` that have unnumbered rows. It skips from each id to the next, however long the backlogs are.
async fn feeds_after(db: &mut Connection, after: &str, limit: u64) -> Result<Vec<String>> {
    let select = sql("WITH RECURSIVE next (feed_id) AS (
                        SELECT (SELECT feed_id FROM outbox WHERE feed_id > ?
                                  AND sent_at IS NULL AND sink || '' = 'redis' AND COALESCE(seq, 0) = 0
                                ORDER BY feed_id LIMIT 1)
                        UNION ALL
                        SELECT (SELECT feed_id FROM outbox WHERE outbox.feed_id > next.feed_id
                                  AND sent_at IS NULL AND sink || '' = 'redis' AND COALESCE(seq, 0) = 0
                                ORDER BY outbox.feed_id LIMIT 1)
                        FROM next WHERE next.feed_id IS NOT NULL)
                      SELECT feed_id FROM next WHERE feed_id IS NOT NULL LIMIT ?");
    db.all(select.bind(after).bind(limit)).await?.iter().map(|row| row.get("feed_id")).collect()
}
